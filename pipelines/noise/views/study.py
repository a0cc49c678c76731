"""How the noise study is shown."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from rholink.pipelines.noise.cost import CircuitFit, Misses, NoiseCost, TaskFacts
from rholink.pipelines.noise.findings import SweepPoint
from rholink.pipelines.noise.fit import SIGNIFICANCE
from rholink.pipelines.noise.study import NoiseEntry, NoiseStudy
from rholink.pipelines.noise.verdicts import (
    NEGLIGIBLE_CHANGE,
    epsilon_text,
    half_interval,
    is_clear,
    noise_verdict,
    p_text,
    short_verdict,
    span,
)
from rholink.pipelines.report.figures import difference_label, interval_of, paired_differences
from rholink.pipelines.report.labels import plain
from rholink.pipelines.report.page import Picture, Section, Table
from rholink.pipelines.report.style import add_footnote
from rholink.pipelines.scores import METRICS, Metric, Score

from . import plots

_FIT_COLUMNS = ("Fitted ε (95%)", "Predicted ε", "Fits the law?")
_FIDELITY, _PURITY = Metric("fidelity", "fidelity", 1, 4), Metric("purity", "purity", 1, 4)
_LEAK, _EPSILON = Metric("leak", "leak", 100, 2, "%"), Metric("epsilon", "ε", 1, 3)
_LAW = {
    "not ruled out": "is not ruled out for",
    "probably not": "probably fails for",
    "no": "fails for",
    "not tested": "could not be tested for",
}
_NAMED_IN_ANSWER = 3


def summary(result: NoiseStudy, *remarks: str) -> Table:
    below = [" ".join([_method(result), *map(_scoring_text, result.tasks)]), *remarks, _verdicts(result)]
    return replace(_overview(result), remarks="\n" + "\n\n".join(below))


def sections(result: NoiseStudy) -> list[Section]:
    """Each figure says that it is simulated, since it may be copied without its caption."""
    found = unlabelled_sections(result)
    for picture in (each for section in found for each in section.pictures):
        add_footnote(picture.figure, "(Simulated on Aer)")
    return found


def unlabelled_sections(result: NoiseStudy) -> list[Section]:
    return [
        Section(
            "Noise against depolarizing theory", _answer(result), [_overview(result)], [_verdicts(result)]
        ),
        *(_cost_section(task, place, result.noises) for place, task in enumerate(result.tasks)),
        _theory_section(result),
        Section("Strength, depth and shots", "", list(_sweeps(result.noises)), folded=True),
    ]


def _answer(result: NoiseStudy) -> str:
    by_verdict: dict[str, list[str]] = {}
    for entry in result.noises:
        by_verdict.setdefault(short_verdict([entry.findings.plain.fit]), []).append(entry.name)
    clauses = [f"{words} {_listed(by_verdict[key])}" for key, words in _LAW.items() if key in by_verdict]
    sentences = [f"On the probe states, the depolarizing law ρ → (1−ε)ρ + εI/n {'; it '.join(clauses)}."]
    for place, task in enumerate(result.tasks):
        if task.clean:
            sentences.append(_largest_cost(task, {entry.name: entry.costs[place] for entry in result.noises}))
    return " ".join([*sentences, f"All of this was {result.origin}."])


def _listed(names: Sequence[str]) -> str:
    if len(names) > _NAMED_IN_ANSWER + 1:
        names = [*names[:_NAMED_IN_ANSWER], f"{len(names) - _NAMED_IN_ANSWER} others"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _largest_cost(task: TaskFacts, costs: Mapping[str, NoiseCost]) -> str:
    metric = METRICS[key := next(iter(task.clean))]
    cases = f"{task.cases:,} {'simulated ' * task.subject.simulated_data}{task.subject.noun}"
    subject = f"On {cases}, the {task.subject.title}'s {metric.name}"
    clear = {
        name: change
        for name, cost in costs.items()
        if is_clear(change := cost.change[key], metric, task.cases)
    }
    if not clear:
        return f"{subject} shows no clear change."
    name = max(clear, key=lambda each: abs(clear[each].value))
    most = " most" * (len(costs) > 1)
    return f"{subject} changes{most} under {name}, by {clear[name].text(metric, difference=True)}."


def _method(result: NoiseStudy) -> str:
    return f"{result.probes} Source: {result.origin}."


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
    remarks = ["Probes are test states. The predicted ε comes from error rates alone."]
    if not tasks:
        return Table(columns, [row[:-1] for row in rows], remarks[0])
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
    return Section("The test of the law", text, [*tables, picture], folded=True)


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
    by_strength = [(entry.name, entry.by_strength) for entry in noises if entry.by_strength]
    by_depth = [(entry.name, entry.findings.by_depth) for entry in noises]
    rounds = (
        "A round is a layer of rotations and CX gates and then its inverse, so it adds only noise. Noise on "
        "gates grows with depth, and noise at the end does not."
    )
    for name, sweeps, label, caption in (
        (
            "strength",
            by_strength,
            "Strength, as a multiple of the named one",
            "Each noise, weaker and stronger.",
        ),
        ("depth", by_depth, "Rounds of gates after the preparation", rounds),
    ):
        if sweeps:
            reading = "Bars are 95% intervals. Squares mark where one ε does not describe the noise."
            yield Picture(f"noise-{name}", plots.epsilon_plot(sweeps, label), f"{caption} {reading}")
        if sweeps and noises[0].findings.plain.arrival.fidelity:
            reading = (
                f"The states that arrive, against {name}. Lines are the law at each point's fitted ε, and "
                "bars are two standard errors. Where points leave their lines, one ε does not describe them."
            )
            yield Picture(f"noise-{name}-states", plots.arrival_plot(sweeps, label), reading)
    caption = (
        "Random parts of the same shots. More shots narrow ε and expose smaller departures: under "
        "depolarizing noise the middle curve keeps falling with shot noise, and under any other it levels "
        "off."
    )
    yield Picture("noise-shots", plots.shots_plot(noises), caption)


def _cost_section(task: TaskFacts, place: int, noises: list[NoiseEntry]) -> Section:
    names, costs = [entry.name for entry in noises], [entry.costs[place] for entry in noises]
    subject, stages, suffix = task.subject, _stages(costs), f"{task.subject.kind}-{place}"
    method = f"Theory is the depolarizing law at the ε fitted on the {subject.title}'s circuits."
    if task.calibration_cases:
        method += (
            " Mitigation works on the same shots: readout correction, and then rescaling by an ε fitted on "
            f"{task.calibration_cases:,} other {subject.noun}, whose error the scores include."
        )
    if costs[0].pilots:
        method += " In place of rescaling, the receiver can decode with the ε that it estimates from pilots."
    details: list[str | Table | Picture] = [f"The {subject.title}: {subject.model}.", method]
    for key, clean in task.clean.items():
        metric = METRICS[key]
        cells = [[each[key].text(metric) if each else None for each in found] for found in stages.values()]
        caption = f"The {metric.name}, ± one standard error. Without this noise it is {clean.text(metric)}."
        if any(None in column for column in cells):
            caption += " A dash: too little signal to correct."
        details.append(Table(["Noise", *stages], list(zip(names, *cells, strict=True)), caption))
    caption = (
        "A few of the values that the circuits return, with bars of two standard errors. Mitigation trades "
        "bias for wider bars. Mitigated points that still miss zero show noise that is not depolarizing."
    )
    mitigation = Picture(f"noise-mitigation-{suffix}", plots.mitigation_plot(names, costs), caption)
    pictures = list(_cost_pictures(task, suffix, names, costs)) if task.clean else []
    details += [_fits_table(subject.title, names, costs), mitigation]
    text = "\n\n".join([_scoring_text(task), *subject.notes])
    return Section(f"The cost to the {subject.title}", text, pictures, details)


def _cost_pictures(
    task: TaskFacts, suffix: str, names: list[str], costs: list[NoiseCost]
) -> Iterator[Picture]:
    """Of the task's first score, which is the one that the verdicts speak of."""
    metric = METRICS[key := next(iter(task.clean))]
    caption = (
        f"The {task.subject.title}'s {metric.name} at each stage, with bars of one standard error. Points "
        f"share their {task.subject.noun}, so differences are surer than the bars suggest."
    )
    yield Picture(f"noise-cost-{suffix}", plots.cost_plot(task, key, names, _stages(costs)), caption)
    if task.cases < 2:
        return
    for name, other, found, reading in (
        ("change", "without it", [cost.change for cost in costs], "the noise has no clear cost"),
        ("theory-miss", "by theory", [cost.theory_miss for cost in costs], "one ε may sum the noise up"),
    ):
        rows = {
            plain(noise): interval_of(metric, each[key].value, half_interval(each[key], task.cases))
            for noise, each in zip(names, found, strict=True)
        }
        figure = paired_differences(rows, difference_label(metric, f"under the noise − {other}"))
        if least := NEGLIGIBLE_CHANGE.get(key):
            low, high = figure.axes[0].get_xlim()
            figure.axes[0].set_xlim(min(low, -least), max(high, least))
        caption = f"Paired over {task.cases:,} {task.subject.noun}. Where a bar crosses zero, {reading}."
        yield Picture(f"noise-{name}-{suffix}", figure, caption)


def _stages(costs: list[NoiseCost]) -> plots.ByStage:
    stages: plots.ByStage = {
        "Theory at the fitted ε": [cost.theory for cost in costs],
        "Raw": [cost.raw for cost in costs],
        "Readout corrected": [cost.readout_corrected for cost in costs],
        "Rescaled": [cost.rescaled.scores if cost.rescaled else None for cost in costs],
        "Decoded with the pilots' ε": [cost.pilots.scores if cost.pilots else None for cost in costs],
    }
    return {stage: found for stage, found in stages.items() if any(found)}


def _fits_table(title: str, names: list[str], costs: list[NoiseCost]) -> Table:
    columns, rows = ["Noise", *_FIT_COLUMNS, "Raw miss", "Mitigated miss"], []
    for name, cost in zip(names, costs, strict=True):
        misses = map(_miss_text, (cost.values.raw, cost.values.mitigated))
        pilots = [cost.pilots.epsilon.text(_EPSILON)] if cost.pilots else []
        rows.append([name, *_fit_cells(cost.fits), *misses, *pilots])
    caption = (
        f"On the {title}'s own circuits, a miss is the RMS difference from the values without this noise, "
        f"with what the error bars account for in brackets. The {title}'s first row: {costs[0].origin}."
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
    cases = f"{task.cases:,} {task.subject.noun} of {task.subject.source}{caution}"
    how = task.subject.conditions and f", {task.subject.conditions}"
    return f"The {task.subject.title} is scored on {cases}{how}."
