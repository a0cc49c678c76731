"""How the noise study is shown."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from rholink.pipelines.noise.cost import CircuitFit, Misses, NoiseCost, TaskFacts
from rholink.pipelines.noise.findings import SweepPoint
from rholink.pipelines.noise.fit import SIGNIFICANCE
from rholink.pipelines.noise.study import NoiseEntry, NoiseStudy
from rholink.pipelines.noise.verdicts import epsilon_text, noise_verdict, p_text, short_verdict, span
from rholink.pipelines.report.page import Picture, Section, Table
from rholink.pipelines.scores import METRICS, Metric, Score

from . import plots

_FIT_COLUMNS = ("Fitted ε (95%)", "Predicted ε", "Fits the law?")
_FIDELITY, _PURITY = Metric("fidelity", "fidelity", 1, 4), Metric("purity", "purity", 1, 4)
_LEAK, _EPSILON = Metric("leak", "leak", 100, 2, "%"), Metric("epsilon", "ε", 1, 3)


def summary(result: NoiseStudy, *remarks: str) -> Table:
    table = _overview(result)
    return replace(table, caption="\n\n".join([table.caption, *remarks, _verdicts(result)]))


def sections(result: NoiseStudy) -> list[Section]:
    question = (
        "How far is each noise from ρ → (1−ε)ρ + εI/n, which ε does it amount to, and what does it cost?"
    )
    return [
        Section("Summary", question, [_overview(result)]),
        Section("Verdicts", _verdicts(result)),
        _theory_section(result),
        Section("Strength, depth and shots", "", list(_sweeps(result.noises))),
        *(_cost_section(task, place, result.noises) for place, task in enumerate(result.tasks)),
    ]


def _verdicts(result: NoiseStudy) -> str:
    return "\n\n".join(noise_verdict(entry, result.tasks) for entry in result.noises)


def _overview(result: NoiseStudy) -> Table:
    """Each row comes from one set of circuits, since the same noise gives other circuits another ε."""
    tasks, columns = result.tasks, ["Noise", "Circuits", *_FIT_COLUMNS]
    rows = [["none", task.subject.circuits, None, None, None, _score_cell(task.clean)] for task in tasks]
    for entry in result.noises:
        probes = _fit_cells([entry.findings.plain])
        rows.append([entry.name, f"Probes, n = {result.probes.dimension:,}", *probes, None])
        for task, cost in zip(tasks, entry.costs, strict=True):
            rows.append([entry.name, task.subject.circuits, *_fit_cells(cost.fits), _score_cell(cost.raw)])
    remarks = [f"{result.probes} Source: {result.origin}. The predicted ε comes from error rates alone."]
    if not tasks:
        return Table(columns, [row[:-1] for row in rows], remarks[0])
    remarks += [f"The {task.subject.title} {_scoring_text(task)}." for task in tasks]
    remarks.append("A score under no noise has the same shots' noise, and is a mean over a few draws of it.")
    remarks.append("± is one standard error. The probes test the law more sharply than a model's circuits.")
    return Table([*columns, "Score"], rows, " ".join(remarks))


def _score_cell(scores: dict[str, Score]) -> str | None:
    return next((f"{METRICS[key].name} {score.text(METRICS[key])}" for key, score in scores.items()), None)


def _fit_cells(circuits: Sequence[CircuitFit | SweepPoint]) -> list[str | None]:
    fits = [each.fit for each in circuits]
    return [epsilon_text(fits), span([each.predicted_epsilon for each in circuits]), short_verdict(fits)]


def _theory_section(result: NoiseStudy) -> Section:
    text = (
        f"{result.probes} The noise acts on their preparation and their measurement. ε is fitted to "
        f"the raw counts, and Pearson's test rejects the law at the {SIGNIFICANCE:.0%} level, so it also "
        "rejects a truly depolarizing noise once in twenty runs. Where the law is rejected, ε holds for "
        "these circuits only."
    )
    rows = []
    for entry in result.noises:
        test = entry.findings.plain.fit.test
        p_value = None if test.p_value is None else p_text(test.p_value)
        shares = (None if each is None else f"{each:.1%}" for each in (test.departure, test.detectable))
        rows.append([entry.name, test.chi_squared, test.degrees_of_freedom, p_value, *shares])
    caption = (
        "The departure is how far the outcome probabilities lie from the law, relative to it and beyond shot "
        "noise (RMS). A departure of the detectable size is caught four times in five."
    )
    tables = [Table(["Noise", "χ²", "Degrees of freedom", "Test", "Departure", "Detectable"], rows, caption)]
    if result.noises[0].findings.plain.arrival.fidelity:
        tables.append(_arrivals_table(result.noises))
    caption = (
        "Global depolarizing leaves about 19 points in 20 inside the band. Points that spread beyond it show"
        " noise that treats some states or bases worse than others."
    )
    picture = Picture("noise-expectations", plots.expectations_plot(result.noises), caption)
    return Section("Theory beside measurement", text, [*tables, picture])


def _arrivals_table(noises: list[NoiseEntry]) -> Table:
    columns, rows = ["Noise", "Fidelity", "in theory", "Purity", "in theory"], [[e.name] for e in noises]
    caption = "Means over the probes, ± one standard error of shot noise. Theory is at the fitted ε."
    for row, entry in zip(rows, noises, strict=True):
        arrival, distance = entry.findings.plain.arrival, entry.findings.distance
        for metric, each in ((_FIDELITY, arrival.fidelity), (_PURITY, arrival.purity)):
            row += [each.measured.text(metric), f"{each.theory:.4f}"] if each else []
        row += [arrival.leak.measured.text(_LEAK)] if arrival.leak else []
        row += [f"{distance.value:.3f}", f"{distance.floor:.3f}"] if distance else []
    if arrival.leak:
        columns.append("Leak")
        caption += " The leak is the share of shots outside the n levels."
    if distance:
        columns += ["Distance", "Floor"]
        caption += (
            " The distance from the nearest depolarizing channel runs from 0 to 1 (trace distance of Choi "
            "states). Shot noise alone keeps it below the floor 19 times in 20."
        )
    return Table(columns, rows, caption)


def _sweeps(noises: list[NoiseEntry]) -> Iterator[Picture]:
    reading = "Filled squares mark where one ε does not describe the noise."
    if noises[0].findings.plain.arrival.fidelity:
        reading = (
            "Lines for fidelity and purity are the law at each point's fitted ε, and bars are two standard "
            "errors. Where points leave their lines, one ε no longer describes the state."
        )
    if sweeps := [(entry.name, entry.by_strength) for entry in noises if entry.by_strength]:
        figure = plots.sweep_plot(sweeps, "Strength, as a multiple of the named one")
        yield Picture("noise-strength", figure, f"Each named noise, made weaker and stronger. {reading}")
    sweeps = [(entry.name, entry.findings.by_depth) for entry in noises]
    caption = (
        "A round is a layer of rotations and CX gates and then its inverse, so it adds only noise. Noise on "
        f"gates grows with depth, and noise at the end does not. {reading}"
    )
    yield Picture("noise-depth", plots.sweep_plot(sweeps, "Rounds of gates after the preparation"), caption)
    caption = (
        "Random parts of the same shots. More shots narrow ε and expose smaller departures: under "
        "depolarizing noise the middle curve keeps falling with shot noise, and under any other it levels "
        "off."
    )
    yield Picture("noise-shots", plots.shots_plot(noises), caption)


def _cost_section(task: TaskFacts, place: int, noises: list[NoiseEntry]) -> Section:
    names, costs = [entry.name for entry in noises], [entry.costs[place] for entry in noises]
    subject, stages, suffix = task.subject, _stages(costs), f"{task.subject.kind}-{place}"
    text = (
        f"The {subject.title} ({subject.model}) {_scoring_text(task)}. Theory is the depolarizing law at "
        "the ε fitted on these circuits. Mitigation works on the same shots: readout correction, and then "
        f"rescaling by an ε fitted on {task.calibration_cases:,} other cases. Their errors include that of "
        "this ε."
    )
    if costs[0].pilots:
        text += (
            " In place of rescaling, the receiver can decode with the ε that it estimates from pilot states."
        )
    items: list[Table | Picture] = [_fits_table(names, costs)]
    for key, clean in task.clean.items():
        metric = METRICS[key]
        cells = [[each[key].text(metric) if each else None for each in found] for found in stages.values()]
        caption = f"The {metric.name}, ± one standard error. Without this noise it is {clean.text(metric)}."
        if any(None in column for column in cells):
            caption += " A dash means that too little signal was left to correct."
        items.append(Table(["Noise", *stages], list(zip(names, *cells, strict=True)), caption))
    if task.clean:
        caption = (
            "Where the measured score meets theory, one ε sums up what the noise does to this model. Bars "
            "are one standard error. All points share their cases, so differences are surer than the bars "
            "suggest."
        )
        items.append(Picture(f"noise-cost-{suffix}", plots.cost_plot(task, names, stages), caption))
    caption = (
        "A few of the values that the circuits return, with bars of two standard errors. Mitigation trades "
        "bias for wider bars. Mitigated points that still miss zero show noise that is not depolarizing."
    )
    items.append(Picture(f"noise-mitigation-{suffix}", plots.mitigation_plot(names, costs), caption))
    return Section(f"The cost to the {subject.title}", "\n\n".join([text, *subject.notes]), items)


def _stages(costs: list[NoiseCost]) -> plots.ByStage:
    stages: plots.ByStage = {
        "Theory at the fitted ε": [cost.theory for cost in costs],
        "Measured": [cost.raw for cost in costs],
        "Readout corrected": [cost.readout_corrected for cost in costs],
        "Rescaled": [cost.rescaled.scores if cost.rescaled else None for cost in costs],
        "Decoded with the pilots' ε": [cost.pilots.scores if cost.pilots else None for cost in costs],
    }
    return {stage: found for stage, found in stages.items() if any(found)}


def _fits_table(names: list[str], costs: list[NoiseCost]) -> Table:
    columns, rows = ["Noise", *_FIT_COLUMNS, "Raw miss", "Mitigated miss"], []
    for name, cost in zip(names, costs, strict=True):
        misses = map(_miss_text, (cost.values.raw, cost.values.mitigated))
        pilots = [cost.pilots.epsilon.text(_EPSILON)] if cost.pilots else []
        rows.append([name, *_fit_cells(cost.fits), *misses, *pilots])
    caption = (
        "On the model's own circuits. A miss is the RMS difference from the values without this noise, with "
        f"what the error bars account for in brackets. Source of the first row: {costs[0].origin}."
    )
    if costs[0].pilots:
        columns.append("Pilots' ε")
        caption += " The pilots' ε includes the channel's own, and not what readout correction undid."
    return Table(columns, rows, caption)


def _miss_text(misses: Misses | None) -> str | None:
    if misses is None:
        return None
    return f"{misses.rms_miss:.3f}" + ("" if math.isnan(misses.rms_error) else f" ({misses.rms_error:.3f})")


def _scoring_text(task: TaskFacts) -> str:
    caution = " (not measurements)" * task.subject.simulated_data
    return f"is scored on {task.cases:,} {task.subject.noun} of {task.subject.source}{caution}"
