"""How the noise study is shown."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import norm

from rholink.pipelines.report.figures import COLORS, new_figure
from rholink.pipelines.report.page import Picture, Section

_SIGNIFICANCE = 0.01


def verdict(result: Mapping[str, Any]) -> str:
    outcome = "agrees with" if result["p_value"] >= _SIGNIFICANCE else "departs from"
    return (
        f"Aer's depolarizing channel {outcome} (1−ε)ρ + εI/n at the {_SIGNIFICANCE:.0%} level: "
        f"χ² = {result['chi_squared']:.1f} for {result['degrees_of_freedom']} measurements, "
        f"p = {result['p_value']:.2g}."
    )


def sections(result: Mapping[str, Any]) -> list[Section]:
    text = (
        f"Circuits prepare {len(result['probes'])} random states of dimension n = {result['dimension']}, and "
        f"Aer applies the channel to them. {verdict(result)}"
    )
    within = np.mean(np.abs(result["pauli_deviations"]) <= 2)
    caption = (
        f"Left: points are {result['origin']}, with bars of two standard errors; lines are the formula, "
        f"not a fit. Right: {within:.1%} of the Pauli expectations lie within two standard errors of the "
        "formula, where shot noise alone leaves about 95%."
    )
    return [Section("Noise against theory", text, [Picture("noise-theory", _theory_plot(result), caption)])]


def _theory_plot(result: Mapping[str, Any]) -> Figure:
    figure, (left, right) = new_figure(1, 2, width=9.4, height=3.7, width_ratios=(3, 2))
    for probe, color in zip(result["probes"], COLORS, strict=False):
        left.plot(result["epsilons"], probe["overlap_theory"], color=color, linewidth=1)
        bars, label = 2 * np.array(probe["overlap_error"]), f"{probe['purity']:.2f}"
        left.errorbar(result["epsilons"], probe["overlap"], bars, fmt="o", ms=3.5, color=color, label=label)
    left.set(xlabel="Channel strength ε", ylabel="Overlap of the sent and received states")
    left.legend(title="Purity of the sent state", frameon=False)

    deviations = result["pauli_deviations"]
    reach = max(4.0, float(np.abs(deviations).max()))
    right.hist(deviations, np.linspace(-reach, reach, 25), density=True, alpha=0.55, label="Aer")
    grid = np.linspace(-reach, reach, 200)
    right.plot(grid, norm.pdf(grid), color="black", linewidth=1, label="Shot noise")
    right.set(xlabel="Measured − formula (standard errors)", ylabel="Density")
    right.legend(frameon=False)
    return figure
