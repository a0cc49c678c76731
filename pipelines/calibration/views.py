"""How a calibration is shown."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from matplotlib.figure import Figure
from scipy import special

from rholink.hardware.noise.names import FITTED_FILE
from rholink.pipelines.report.figures import paired_differences
from rholink.pipelines.report.page import Picture, Section, Table
from rholink.pipelines.report.style import (
    COLORS,
    SMALL_POINTS,
    add_footnote,
    add_legend,
    new_figure,
    series_style,
)

from .fitting import PREDICTIONS
from .results import PREDICTORS, Calibration, HeldOut

_MOST_POINTS = 1500


def summary(result: Calibration) -> Table:
    remarks = [_origin(result), _verdict(result), _main_causes(result), _drift(result), _USE]
    return replace(_scores(result), remarks="\n" + "\n\n".join(remarks))


_USE = (
    f"The fit is in {FITTED_FILE}. Give its folder as --noise to simulate or train under it, as --device "
    "to rehearse on it, or as --qubits-of to run on the qubits that it describes."
)


def sections(result: Calibration) -> list[Section]:
    count = len(result.predictions)
    some = f"A random {_MOST_POINTS:,} of the {count:,}" if count > _MOST_POINTS else f"The {count:,}"
    scatter = (
        f"{some} held-out values against their predictions; a perfect one lies on the line, but for shot "
        f"noise. {PREDICTIONS} has them all."
    )
    causes = Table(
        ["Kind of error", "RMS effect", "Largest at"],
        [[each.name, f"{each.rms:.4f} ± {each.rms_error:.4f}", each.largest] for each in result.causes],
        "How far the fitted circuits' values would move without each kind, ± one standard error. Errors that "
        "act alike on these circuits can stand in for each other, which the standard errors show.",
    )
    pictures = [Picture("calibration-held-out", _scatter(result), scatter), *_leads_picture(result.held_out)]
    drift = []
    if result.predictions["job"].nunique() > 1:
        drift = [Picture("calibration-jobs", _jobs_plot(result), "The RMS error in each held-out job.")]
    found = [
        Section(
            f"The noise of {result.noise.patch}" + ", from simulated results" * result.simulated,
            " ".join(
                [*([result.probes.brief] if result.probes else []), _verdict(result), _main_causes(result)]
            ),
            [_scores(result), *pictures],
        ),
        Section("Using the fit", _USE, details=[_origin(result)]),
        Section("Drift", _drift(result), drift, folded=not result.drifted and not drift),
        Section("Which errors matter", "", [causes], folded=True),
    ]
    if result.probes and result.plan:
        return [*result.probes.labelled(found), Section("Plan", "", [result.plan.table()], folded=True)]
    if result.simulated:
        for picture in (*pictures, *drift):
            add_footnote(picture.figure, "(From simulated results)")
    return found


def _main_causes(result: Calibration) -> str:
    clear = [cause for cause in result.causes if cause.rms > 2 * cause.rms_error]
    main = ", ".join(f"{cause.name} ({cause.rms:.3f})" for cause in clear[:3])
    return (
        f"The largest clear sources of error, with the RMS shift that each gives the values: {main}."
        if clear
        else "No one kind of error stands out."
    )


def _half_interval(held: HeldOut, error: float) -> float:
    return float(special.stdtrit(held.circuits - 1, 0.975) * error)


def _leads_picture(held: HeldOut) -> Iterator[Picture]:
    rows = {
        PREDICTORS[name]: (lead.value, lead.value - reach, lead.value + reach)
        for name, lead in held.leads.items()
        if lead.error is not None
        for reach in [_half_interval(held, lead.error)]
    }
    if rows:
        caption = (
            "Paired over the held-out circuits. A bar wholly right of zero means that the fit is better."
        )
        yield Picture(
            "calibration-leads", paired_differences(rows, "Each prediction's RMS error − the fit's"), caption
        )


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
    if held.lead_error is None or abs(held.lead) <= _half_interval(held, held.lead_error):
        text = f"These circuits cannot tell the fit from {rival}."
    else:
        text = (
            f"The fit predicts {'better' if held.lead > 0 else 'worse'} than {rival}, its best rival, by "
            f"{abs(held.lead):.4f} ± {held.lead_error:.4f}."
        )
    return f"{text} The fit's 95% intervals hold {held.coverage:.0%} of the held-out values."


def _drift(result: Calibration) -> str:
    if result.drifted is None:
        return "Drift cannot be seen: that takes circuits from two jobs on the same qubits."
    if result.drifted:
        return f"The device drifted between the {result.jobs:,} jobs, so later ones count for more."
    return f"No drift shows between the {result.jobs:,} jobs."


def _scatter(result: Calibration) -> Figure:
    figure, grid = new_figure(2, 2, height=3.6, sharex=True, sharey=True)
    shown = result.predictions.sample(min(_MOST_POINTS, len(result.predictions)), random_state=0)
    for axes, color, (name, label) in zip(grid.flat, COLORS, PREDICTORS.items(), strict=False):
        axes.axline((0, 0), slope=1, color="black", linewidth=0.6)
        axes.scatter(shown[name], shown["measured"], 3, color, alpha=0.5, linewidths=0, label=label)
        axes.set(title=label, xlim=(-1.1, 1.1), ylim=(-1.1, 1.1))
        axes.text(-1, 1, f"RMS {result.held_out.rms[name]:.3f}", va="top", size=SMALL_POINTS)
    figure.supxlabel("Predicted expectation value")
    figure.supylabel(f"{'Simulated' if result.simulated else 'Measured'} expectation value")
    return figure


def _jobs_plot(result: Calibration) -> Figure:
    table = result.predictions
    squares = table[list(PREDICTORS)].sub(table["measured"], axis=0) ** 2
    rms = np.sqrt(squares.groupby(table["job"], sort=False).mean())
    figure, axes = new_figure()
    for number, (name, label) in enumerate(PREDICTORS.items()):
        axes.plot(range(1, len(rms) + 1), rms[name], label=label, **series_style(number))
    axes.set(xlabel="Held-out job, in the file's order", ylabel="RMS error", ylim=(0, None))
    axes.xaxis.get_major_locator().set_params(integer=True)
    return add_legend(figure)
