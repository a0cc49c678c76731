"""How the noise study is shown, and the tour's quick check of Aer's channel."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from rholink.pipelines.ibm.origin import device_text, labelled
from rholink.pipelines.ibm.plan import dry_run_table, plan_table
from rholink.pipelines.report.page import Picture, Section, Table

from . import plots
from .fit import SIGNIFICANCE
from .verdicts import KINDS, Data, epsilon_text, noise_verdict, p_text, scores_of, short_verdict, span

# Nobody asks for the tour's check, so it should seldom cry wolf.
_CHECK_SIGNIFICANCE = 0.01
_FIT_COLUMNS = ("Noise", "Fitted ε (95%)", "Predicted ε", "Fits the law?")


def summary(result: Data) -> Table:
    if "noises" not in result:
        return dry_run_table(result["plan"], _predictions_text(result))
    table = _overview(result)
    verdicts = [noise_verdict(entry, result["tasks"]) for entry in result["noises"]]
    device = [device_text(result["device"])] if "plan" in result else []
    return Table(table.columns, table.rows, "\n\n".join([table.caption, *device, *verdicts]))


def sections(result: Data) -> list[Section]:
    question = (
        "How far is each noise from ρ → (1−ε)ρ + εI/n, which ε does it amount to, and what does it cost?"
    )
    verdicts = "\n\n".join(noise_verdict(entry, result["tasks"]) for entry in result["noises"])
    found = [
        Section("Summary", question, [_overview(result)]),
        Section("Verdicts", verdicts),
        _theory_section(result),
        Section("Strength, depth and shots", "", list(_sweeps(result["noises"]))),
        *(_cost_section(result, place) for place in range(len(result["tasks"]))),
    ]
    if "plan" not in result:
        return found
    plan = plan_table(result["plan"], _predictions_text(result))
    return [*labelled(found, result["device"]), Section("Plan", device_text(result["device"]), [plan])]


def check_verdict(result: Data) -> str:
    outcome = "agrees with" if result["p_value"] >= _CHECK_SIGNIFICANCE else "departs from"
    return (
        f"Aer's depolarizing channel {outcome} (1−ε)ρ + εI/n at the {_CHECK_SIGNIFICANCE:.0%} level: χ² = "
        f"{result['chi_squared']:,.0f} for {result['degrees_of_freedom']:,} degrees of freedom, "
        f"{p_text(result['p_value'])}."
    )


def check_sections(result: Data) -> list[Section]:
    text = f"{_probes_text(result)} {check_verdict(result)} To study other noises, run rholink noise."
    within = np.mean(np.abs(result["pauli_deviations"]) <= 2)
    caption = (
        f"Left: points are {result['origin']}, with bars of two standard errors; lines are the formula, "
        f"not a fit. Right: {within:.1%} of the Pauli expectations lie within two standard errors of the "
        "formula, where shot noise alone leaves about 95%."
    )
    return [
        Section("Noise against theory", text, [Picture("noise-theory", plots.check_plot(result), caption)])
    ]


def _probes_text(result: Data) -> str:
    return (
        f"Circuits prepare {result['states']} random pure states of n = {result['dimension']:,} levels, and "
        f"read each in {result['bases']} Pauli bases with {result['shots']:,} shots."
    )


def _overview(result: Data) -> Table:
    """Each row comes from one set of circuits, since the same noise gives other circuits another ε."""
    noises, tasks = result["noises"], result["tasks"]
    rows: list[list[str | None]] = [
        ["none", task["circuits"], None, None, None, _score_cell(task, task["clean"])] for task in tasks
    ]
    for entry in noises:
        fit = entry["fit"] | {"predicted_epsilon": entry["predicted_epsilon"]}
        rows.append([entry["name"], f"Probes, n = {result['dimension']:,}", *_fit_cells([fit]), None])
        rows += [
            [entry["name"], task["circuits"], *_fit_cells(cost["fits"]), _score_cell(task, cost["raw"])]
            for task, cost in zip(tasks, entry["costs"], strict=True)
        ]
    source = noises[0]["origin"] if "plan" in result else "simulated on Aer, with no real device"
    remarks = [f"{_probes_text(result)} Source: {source}. The predicted ε comes from error rates alone."]
    remarks += [f"The {KINDS[task['kind']]} {_scoring_text(task)}." for task in tasks]
    columns = [_FIT_COLUMNS[0], "Circuits", *_FIT_COLUMNS[1:]]
    if not tasks:
        return Table(columns, [row[:-1] for row in rows], " ".join(remarks))
    remarks.append("± is one standard error. The probes test the law more sharply than a model's circuits.")
    return Table([*columns, "Score"], rows, " ".join(remarks))


def _score_cell(task: Data, scores: Data) -> str | None:
    return next((f"{score.name} {score.text(scores)}" for score in scores_of(task)), None)


def _fit_cells(fits: list[Data]) -> list[str]:
    return [epsilon_text(fits), span([fit["predicted_epsilon"] for fit in fits]), short_verdict(fits)]


def _theory_section(result: Data) -> Section:
    noises = result["noises"]
    text = (
        f"{_probes_text(result)} The noise acts on their preparation and their measurement. ε is fitted to "
        f"the raw counts, and Pearson's test rejects the law at the {SIGNIFICANCE:.0%} level, so it also "
        "rejects a truly depolarizing noise once in twenty runs. Where the law is rejected, ε holds for "
        "these circuits only."
    )
    tests = [
        [
            each["name"],
            *(each["fit"]["test"][name] for name in ("chi_squared", "degrees_of_freedom")),
            None if each["fit"]["p_value"] is None else p_text(each["fit"]["p_value"]),
            *(_share(each["fit"]["test"][name]) for name in ("departure", "detectable")),
        ]
        for each in noises
    ]
    caption = (
        "The departure is how far the outcome probabilities lie from the law, relative to it and beyond shot "
        "noise (RMS). A departure of the detectable size is caught four times in five."
    )
    items: list[Table | Picture] = [
        Table(["Noise", "χ²", "Degrees of freedom", "Test", "Departure", "Detectable"], tests, caption)
    ]
    if noises[0]["fidelity"]:
        items.append(_states_table(noises))
    caption = (
        "Global depolarizing leaves about 19 points in 20 inside the band. Points that spread beyond it show"
        " noise that treats some states or bases worse than others."
    )
    items.append(Picture("noise-expectations", plots.expectations_plot(noises), caption))
    return Section("Theory beside measurement", text, items)


def _states_table(noises: list[Data]) -> Table:
    columns = ["Noise", "Fidelity", "in theory", "Purity", "in theory"]
    rows = [[each["name"]] for each in noises]
    caption = "Means over the probes, ± one standard error of shot noise. Theory is at the fitted ε."
    for row, each in zip(rows, noises, strict=True):
        for name in ("fidelity", "purity"):
            row += [f"{each[name]['value']:.4f} ± {each[name]['error']:.4f}", f"{each[name]['theory']:.4f}"]
        if leak := each["leak"]:
            row.append(f"{leak['value']:.2%} ± {leak['error']:.2%}")
        if distance := each["distance"]:
            row += [f"{distance['value']:.3f}", f"{distance['floor']:.3f}"]
    if noises[0]["leak"]:
        columns.append("Leak")
        caption += " The leak is the share of shots outside the n levels."
    if noises[0]["distance"]:
        columns += ["Distance", "Floor"]
        caption += (
            " The distance from the nearest depolarizing channel runs from 0 to 1 (trace distance of Choi "
            "states). Shot noise alone keeps it below the floor 19 times in 20."
        )
    return Table(columns, rows, caption)


def _sweeps(noises: list[Data]) -> Iterator[Picture]:
    states = (
        "Lines for fidelity and purity are the law at each point's fitted ε, and bars are two standard "
        "errors. Where points leave their lines, one ε no longer describes the state."
    )
    reading = (
        states if noises[0]["fidelity"] else "Filled squares mark where one ε does not describe the noise."
    )
    if swept := [entry for entry in noises if entry["by_strength"]]:
        figure = plots.sweep_plot(swept, "by_strength", "factor", "Strength, as a multiple of the named one")
        yield Picture("noise-strength", figure, f"Each named noise, made weaker and stronger. {reading}")
    figure = plots.sweep_plot(noises, "by_depth", "depth", "Rounds of gates after the preparation")
    caption = (
        "A round is a layer of rotations and CX gates and then its inverse, so it adds only noise. Noise on "
        f"gates grows with depth, and noise at the end does not. {reading}"
    )
    yield Picture("noise-depth", figure, caption)
    caption = (
        "Random parts of the same shots. More shots narrow ε and expose smaller departures: under "
        "depolarizing noise the middle curve keeps falling with shot noise, and under any other it levels "
        "off."
    )
    yield Picture("noise-shots", plots.shots_plot(noises), caption)


def _cost_section(result: Data, place: int) -> Section:
    task, names = result["tasks"][place], [entry["name"] for entry in result["noises"]]
    costs, kind = [entry["costs"][place] for entry in result["noises"]], task["kind"]
    text = (
        f"The {KINDS[kind]} ({task['model']}) {_scoring_text(task)}. Theory is the depolarizing law at "
        "the ε fitted on these circuits. Mitigation works on the same shots: readout correction, "
        f"and then rescaling by an ε fitted on {task['calibration_cases']:,} other cases. Their "
        "errors include that of this ε."
    )
    if kind == "transcoder":
        text += (
            " In place of rescaling, the receiver can decode with the ε that it estimates from pilot states."
        )
    items: list[Table | Picture] = [_fits_table(names, costs)]
    stages = [stage for stage in plots.STAGES if any(cost.get(stage) for cost in costs)]
    for score in scores_of(task):
        rows = [
            [name, *(cost[stage] and score.text(cost[stage]) for stage in stages)]
            for name, cost in zip(names, costs, strict=True)
        ]
        caption = (
            f"The {score.name}, ± one standard error. Without this noise it is {score.text(task['clean'])}."
        )
        if any(None in row for row in rows):
            caption += " A dash means that too little signal was left to correct."
        items.append(Table(["Noise", *(plots.STAGES[stage] for stage in stages)], rows, caption))
    if task["clean"]:
        caption = (
            "Where the measured score meets theory, one ε sums up what the noise does to this model. Bars "
            "are one standard error. All points share their cases, so differences are surer than the bars "
            "suggest."
        )
        items.append(Picture(f"noise-cost-{kind}-{place}", plots.cost_plot(task, names, costs), caption))
    caption = (
        "A few of the values that the circuits return, with bars of two standard errors. Mitigation trades "
        "bias for wider bars. Mitigated points that still miss zero show noise that is not depolarizing."
    )
    items.append(Picture(f"noise-mitigation-{kind}-{place}", plots.mitigation_plot(names, costs), caption))
    return Section(f"The cost to the {KINDS[kind]}", "\n\n".join([text, *task["notes"]]), items)


def _fits_table(names: list[str], costs: list[Data]) -> Table:
    columns = [*_FIT_COLUMNS, "Raw miss", "Mitigated miss"]
    rows: list[list[Any]] = []
    for name, cost in zip(names, costs, strict=True):
        fits, shown = cost["fits"], [cost["values"][stage] for stage in ("raw", "mitigated")]
        misses = [each and _miss_text(each["rms_miss"], each["rms_error"]) for each in shown]
        rows.append([name, *_fit_cells(fits), *misses])
        if pilots := cost.get("pilots"):
            rows[-1].append(f"{pilots['epsilon']:.3f} ± {pilots['epsilon_error']:.3f}")
    caption = (
        "On the model's own circuits. A miss is the RMS difference from the values without this noise, with "
        f"what the error bars account for in brackets. Source of the first row: {costs[0]['origin']}."
    )
    if "pilots" in costs[0]:
        columns.append("Pilots' ε")
        caption += " The pilots' ε includes the channel's own, and not what readout correction undid."
    return Table(columns, rows, caption)


def _miss_text(miss: float, error: float) -> str:
    return f"{miss:.3f}" + ("" if np.isnan(error) else f" ({error:.3f})")


def _predictions_text(result: Data) -> str:
    parts = "; ".join(f"{name} {span(each)}" for name, each in result["predicted_epsilons"].items())
    return f"The predicted ε, for the probes over their depths: {parts}."


def _scoring_text(task: Data) -> str:
    cases = f"{task['cases']:,} {'rows' if task['kind'] == 'sensing' else 'images'} of {task['source']}"
    return f"is scored on {cases}" + (" (not measurements)" if task["simulated_data"] else "")


def _share(share: float | None) -> str | None:
    return None if share is None else f"{share:.1%}"
