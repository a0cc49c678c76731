"""Each model's stages, side by side."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from matplotlib.figure import Figure

from rholink.pipelines.device.origin import DeviceRecord
from rholink.pipelines.device.run import DeviceEvaluation, MeasuredModel
from rholink.pipelines.device.stages import FittedStage
from rholink.pipelines.noise.verdicts import epsilon_text, loss_verdict, p_text
from rholink.pipelines.report.figures import (
    difference_label,
    interval_of,
    mark_simulated_data,
    paired_differences,
)
from rholink.pipelines.report.page import Picture, Section, Table
from rholink.pipelines.report.style import COLORS, add_legend, new_figure
from rholink.pipelines.scores import METRICS

from .planned import jobs_section

_STAGES = {
    "exact": "Exact",
    "predicted_raw": "Predicted, raw",
    "predicted_corrected": "Predicted, corrected",
    "raw": "{measured}, raw",
    "corrected": "{measured}, corrected",
    "extrapolated": "{measured}, extrapolated",
    "refitted": "{measured}, head refitted",
}
_KEY = (
    "Predicted is the noise model of the device's calibration, and corrected is after mitigation. ε is the "
    "share of the signal that a stage loses, fitted as depolarizing noise; it is below 0 where mitigation "
    "overshoots. ± is one standard error."
)


def summary(result: DeviceEvaluation) -> Table:
    remarks = [result.device.text, *(f"{_cases_text(each)} {_verdict(each)}" for each in result.models)]
    return replace(_score_table(result.models), remarks="\n" + "\n\n".join(remarks))


def sections(result: DeviceEvaluation) -> list[Section]:
    device = result.device
    answer = " ".join([device.brief, *filter(None, map(_answer, result.models))])
    found = [Section(device.heading, answer, [_score_table(result.models)])]
    found += [_model_section(each, device) for each in result.models]
    return [*device.labelled(found), jobs_section(result, device)]


def _answer(model: MeasuredModel) -> str:
    """The best stage's first score, beside the exact one."""
    stages, subject = model.compared.stages, model.evaluation.subject
    name = next(each for each in ("extrapolated", "corrected", "raw") if each in stages)
    if not (change := stages[name].change):
        return ""
    metric = METRICS[key := next(iter(change))]
    found, exact = (stages[each].summary.scores()[key].text(metric, error=False) for each in (name, "exact"))
    cases = f"{len(model.evaluation.cases):,} {'simulated ' * subject.simulated_data}{subject.noun}"
    return (
        f"On {cases}, the {subject.title}'s {name} {metric.name} is {found}, against {exact} without the "
        f"device's noise: a change of {change[key].text(metric, difference=True)}."
    )


def _label(model: MeasuredModel, stage: str) -> str:
    return _STAGES[stage].format(measured="Simulated" if model.simulated else "Measured")


def _score_table(models: list[MeasuredModel]) -> Table:
    scored = {key for model in models for key in model.compared.best.scores()}
    shown = [each for key, each in reversed(METRICS.items()) if key in scored]
    rows = [
        [
            model.name if name == "exact" else "",
            _label(model, name),
            *(scores[each.key].text(each, unit=False) if each.key in scores else None for each in shown),
            _epsilon(name, stage),
        ]
        for model in models
        for name, stage in model.compared.stages.items()
        for scores in [stage.summary.scores()]
    ]
    return Table(["Model", "Stage", *(each.heading for each in shown), "Fitted ε (95%)"], rows, _KEY)


def _epsilon(name: str, stage: FittedStage) -> str | None:
    if stage.fit is None:
        return None
    return f"{stage.fit.epsilon:.3f}" if name.startswith("predicted") else epsilon_text([stage.fit])


def _cases_text(model: MeasuredModel) -> str:
    subject = model.evaluation.subject
    cases = f"{len(model.evaluation.cases):,} of {model.available:,} {subject.noun} of {subject.source}"
    cases += " (not measurements)" * subject.simulated_data
    how = subject.conditions and f", {subject.conditions}"
    return f"{model.name}: {cases}{how}.{model.compared.best.remark()}"


def _verdict(model: MeasuredModel) -> str:
    stages, fit = model.compared.stages, model.compared.fit
    if model.compared.unpredicted or not (predicted := stages["predicted_raw"].fit):
        sentences = [f"There is no prediction. {model.compared.unpredicted}"]
    else:
        sentences = [loss_verdict(fit, predicted.epsilon)]
    if fit.p_value is not None and fit.rejected:
        title = model.evaluation.subject.title
        sentences.append(f"One ε does not describe all of the {title}'s noise ({p_text(fit.p_value)}).")
    if refitted := stages.get("refitted"):
        sentences.append(f"The head refitted on {refitted.training_rows:,} training rows is in model/.")
    return " ".join(sentences)


def _model_section(model: MeasuredModel, device: DeviceRecord) -> Section:
    subject, stages = model.evaluation.subject, model.compared.stages
    caption = (
        "What the noise does to the circuits' values: means over groups of equally many, with bars of two "
        "standard errors. Depolarizing noise gives a straight line of slope −ε through the origin, and no "
        "noise gives zero. Where points leave the line of their colour, the calibration does not explain the "
        "run."
    )
    summaries = {_label(model, name): stage.summary for name, stage in stages.items() if name != "refitted"}
    pictures = [
        *model.evaluation.pictures(summaries),
        *_changes_picture(model),
        Picture(f"ibm-{subject.kind}-shifts", _shifts_plot(model), caption),
    ]
    mark_simulated_data(pictures, simulated=subject.simulated_data)
    origins = [
        f"{_label(model, name)}, for the {subject.title}: {stages[name].summary.origin}."
        for name in stages
        if name.endswith("raw")
    ]
    if not subject.copies:
        origins.append(f"The {subject.title}'s exact and predicted scores have no shot noise.")
    title = f"{model.name}: the {subject.title} on {device.device}" + ", simulated" * device.simulated
    text = "\n\n".join([_cases_text(model), _verdict(model), " ".join(subject.notes)])
    return Section(title, text, pictures, [" ".join(origins)])


def _changes_picture(model: MeasuredModel) -> Iterator[Picture]:
    stages, subject = model.compared.stages, model.evaluation.subject
    changes = {_label(model, name): stage.change for name, stage in stages.items() if stage.change}
    if not changes or len(model.evaluation.cases) < 2:
        return
    metric = METRICS[key := next(iter(stages["raw"].change or ()))]
    rows = {
        label: interval_of(metric, each[key].value, 2 * (each[key].error or 0))
        for label, each in changes.items()
    }
    label = difference_label(metric, "stage − exact")
    figure = paired_differences(rows, label, interval="Mean ± two standard errors")
    caption = f"How far each stage is from the exact {metric.name}, paired over the same {subject.noun}."
    yield Picture(f"ibm-{subject.kind}-changes", figure, caption)


def _shifts_plot(model: MeasuredModel) -> Figure:
    figure, axes = new_figure(height=2.2)
    axes.axhline(0, color="black", linewidth=0.7)
    for name, stage in model.compared.stages.items():
        if stage.fit and (shifts := stage.shifts):
            style = {
                "color": COLORS[raw := name.endswith("raw")],
                "label": f"{_label(model, name)}, ε = {stage.fit.epsilon:.3f}",
            }
            if name.startswith("predicted"):
                axes.plot(shifts.signal, shifts.shift, **style)
            else:
                bars = 2 * np.array(shifts.error)
                axes.errorbar(shifts.signal, shifts.shift, bars, fmt="os"[raw], elinewidth=0.7, **style)
    value = model.evaluation.subject.value_name
    axes.set(xlabel=f"Exact {value} − that of the fully mixed state", ylabel=f"Shift from the exact {value}")
    return add_legend(figure)
