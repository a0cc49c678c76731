"""How the tour's quick check of Aer's channel is shown."""

import numpy as np

from rholink.pipelines.noise.study import ChannelCheck
from rholink.pipelines.noise.verdicts import p_text
from rholink.pipelines.report.page import Picture, Section
from rholink.pipelines.report.style import add_footnote

from .plots import channel_plot, deviations_plot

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
    """The verdict is left to whoever shows these."""
    within = np.mean(np.abs(result.pauli_deviations) <= 2)
    arrivals = (
        f"Points are {result.origin}, with bars of two standard errors. Lines are the formula, not a fit."
    )
    deviations = (
        f"{within:.1%} of the Pauli expectations lie within two standard errors of the formula, where shot "
        "noise alone leaves about 95%."
    )
    pictures = [
        Picture("noise-theory", channel_plot(result), arrivals),
        Picture("noise-deviations", deviations_plot(result.pauli_deviations), deviations),
    ]
    for picture in pictures:
        add_footnote(picture.figure, "(Simulated on Aer)")
    text = f"{result.probes} To study other noises, run rholink noise."
    return [Section("Noise against theory", text, pictures)]
