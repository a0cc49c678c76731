"""How the tour's quick check of Aer's channel is shown."""

import numpy as np

from rholink.pipelines.noise.study import ChannelCheck
from rholink.pipelines.noise.verdicts import p_text
from rholink.pipelines.report.page import Picture, Section

from .plots import check_plot

# Nobody asks for this check, so it should seldom cry wolf.
_SIGNIFICANCE = 0.01


def check_verdict(result: ChannelCheck) -> str:
    test, p_value = result.test, result.test.p_value or 0.0
    outcome = "agrees with" if p_value >= _SIGNIFICANCE else "departs from"
    return (
        f"Aer's depolarizing channel {outcome} (1−ε)ρ + εI/n at the {_SIGNIFICANCE:.0%} level: χ² = "
        f"{test.chi_squared:,.0f} for {test.degrees_of_freedom:,} degrees of freedom, {p_text(p_value)}."
    )


def sections(result: ChannelCheck) -> list[Section]:
    text = f"{result.probes} {check_verdict(result)} To study other noises, run rholink noise."
    within = np.mean(np.abs(result.pauli_deviations) <= 2)
    caption = (
        f"Left: points are {result.origin}, with bars of two standard errors; lines are the formula, "
        f"not a fit. Right: {within:.1%} of the Pauli expectations lie within two standard errors of the "
        "formula, where shot noise alone leaves about 95%."
    )
    return [Section("Noise against theory", text, [Picture("noise-theory", check_plot(result), caption)])]
