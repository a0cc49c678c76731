"""How a calibration is shown."""

from dataclasses import replace

import numpy as np
from matplotlib.figure import Figure
from scipy import special

from rholink.hardware.noise.names import FITTED_FILE
from rholink.pipelines.report.figures import COLORS, new_figure
from rholink.pipelines.report.page import Picture, Section, Table

from .fitting import PREDICTIONS
from .results import PREDICTORS, Calibration

_MOST_POINTS = 1500


def summary(result: Calibration) -> Table:
    clear = [cause for cause in result.causes if cause.rms > 2 * cause.rms_error]
    main = "; ".join(f"{cause.name}, {cause.rms:.3f}" for cause in clear[:3])
    remarks = [
        _origin(result),
        _verdict(result),
        f"What clearly moves the values most, as an RMS: {main}."
        if clear
        else "No one kind of error stands out.",
        _drift(result),
        _USE,
    ]
    return replace(_scores(result), caption="\n\n".join([_scores(result).caption, *remarks]))


_USE = (
    f"The fit is in {FITTED_FILE}. Give its folder as --noise to simulate or train under it, as --device "
    "to rehearse on it, or as --qubits-of to run on the qubits that it describes."
)


def sections(result: Calibration) -> list[Section]:
    scatter = (
        "Each held-out value against its prediction; a perfect one lies on the line, but for shot noise. "
        f"{PREDICTIONS} has the numbers."
    )
    causes = Table(
        ["Kind of error", "RMS effect", "Largest at"],
        [[each.name, f"{each.rms:.4f} ± {each.rms_error:.4f}", each.largest] for each in result.causes],
        "How far the fitted circuits' values would move without each kind, ± one standard error. Errors that "
        "act alike on these circuits can stand in for each other, which the standard errors show.",
    )
    drift = []
    if result.predictions["job"].nunique() > 1:
        drift = [Picture("calibration-jobs", _jobs_plot(result), "The RMS error in each held-out job.")]
    found = [
        Section(
            f"The noise of {result.noise.patch}" + ", from simulated results" * result.simulated,
            "\n\n".join([_verdict(result), _origin(result), _USE]),
            [_scores(result), Picture("calibration-held-out", _scatter(result), scatter)],
        ),
        Section("Which errors matter", "", [causes]),
        Section("Drift", _drift(result), drift),
    ]
    if result.probes and result.plan:
        return [*result.probes.labelled(found), Section("Plan", "", [result.plan.table()])]
    return found


def _scores(result: Calibration) -> Table:
    held = result.held_out
    rows = [
        [label, f"{held.rms[name]:.4f}" + (f" ± {error:.4f}" if (error := held.rms_error[name]) else "")]
        for name, label in PREDICTORS.items()
    ]
    caption = (
        f"The RMS error of {held.values:,} predicted expectation values in {held.circuits:,} circuits that "
        f"the fit did not see ({held.which}), ± one standard error."
    )
    return Table(
        ["Prediction", "RMS error"], [*rows, ["Shot noise alone", f"{held.shot_noise:.4f}"]], caption
    )


def _origin(result: Calibration) -> str:
    text = (
        f"The noise of {result.noise.patch} was fitted to {result.fitted_to}, starting from the calibration "
        f"of {result.calibrated[:10]}."
    )
    return f"{text} {result.probes.text}" if result.probes else text


def _verdict(result: Calibration) -> str:
    held = result.held_out
    rival = PREDICTORS[held.rival].lower()
    if (
        held.lead_error is None
        or abs(held.lead) <= special.stdtrit(held.circuits - 1, 0.975) * held.lead_error
    ):
        text = f"These circuits cannot tell the fit from {rival}."
    else:
        text = (
            f"The fit predicts {'better' if held.lead > 0 else 'worse'} than {rival}, its best rival, by "
            f"{abs(held.lead):.4f} ± {held.lead_error:.4f}."
        )
    return f"{text} Its 95% intervals hold {held.coverage:.0%} of the measured values."


def _drift(result: Calibration) -> str:
    if result.drifted is None:
        return "The circuits name no two jobs on the same qubits, so drift cannot be seen."
    if result.drifted:
        return f"The device drifted between the {result.jobs:,} jobs, so later ones count for more."
    return f"No drift shows between the {result.jobs:,} jobs."


def _scatter(result: Calibration) -> Figure:
    figure, grid = new_figure(1, len(PREDICTORS), width=10.4, height=3.1, sharex=True, sharey=True)
    shown = result.predictions.sample(min(_MOST_POINTS, len(result.predictions)), random_state=0)
    for axes, color, (name, label) in zip(grid, COLORS, PREDICTORS.items(), strict=False):
        axes.axline((0, 0), slope=1, color="black", linewidth=0.8)
        axes.scatter(shown[name], shown["measured"], s=6, alpha=0.5, color=color, linewidths=0)
        axes.set(xlabel="Predicted", aspect="equal")
        axes.set_title(f"{label}\nRMS {result.held_out.rms[name]:.3f}", size=10)
    grid[0].set_ylabel("Simulated" if result.simulated else "Measured")
    return figure


def _jobs_plot(result: Calibration) -> Figure:
    table = result.predictions
    squares = table[list(PREDICTORS)].sub(table["measured"], axis=0) ** 2
    rms = np.sqrt(squares.groupby(table["job"], sort=False).mean())
    figure, axes = new_figure()
    for name, label in PREDICTORS.items():
        axes.plot(range(1, len(rms) + 1), rms[name], marker="o", markersize=4, label=label)
    axes.set(xlabel="Held-out job, in the file's order", ylabel="RMS error", ylim=(0, None))
    axes.xaxis.get_major_locator().set_params(integer=True)
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    return figure
