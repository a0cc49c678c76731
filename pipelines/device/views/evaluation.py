"""Each model's stages, side by side."""

from dataclasses import replace

import numpy as np
from matplotlib.figure import Figure

from rholink.pipelines.device.origin import DeviceRecord
from rholink.pipelines.device.run import DeviceEvaluation, MeasuredModel
from rholink.pipelines.device.stages import FittedStage
from rholink.pipelines.noise.verdicts import epsilon_text, loss_verdict, p_text
from rholink.pipelines.report.figures import COLORS, new_figure
from rholink.pipelines.report.page import Picture, Section, Table
from rholink.pipelines.scores import ACCURACY, PSNR, SSIM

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
    "depolarizing that best explains a stage's values, and below 0 where mitigation overshoots. ± is one "
    "standard error."
)


def summary(result: DeviceEvaluation) -> Table:
    remarks = [result.device.text, _KEY, *(f"{_cases_text(each)} {_verdict(each)}" for each in result.models)]
    return replace(_score_table(result.models), caption="\n\n".join(remarks))


def sections(result: DeviceEvaluation) -> list[Section]:
    device, verdicts = result.device, [f"{each.name}: {_verdict(each)}" for each in result.models]
    found = [Section(device.heading, "\n\n".join([device.text, *verdicts]), [_score_table(result.models)])]
    found += [_model_section(each, device) for each in result.models]
    return [*device.labelled(found), jobs_section(result, device)]


def _label(model: MeasuredModel, stage: str) -> str:
    return _STAGES[stage].format(measured="Simulated" if model.simulated else "Measured")


def _score_table(models: list[MeasuredModel]) -> Table:
    scored = {key for model in models for key in model.compared.best.scores()}
    shown = [each for each in (ACCURACY, SSIM, PSNR) if each.key in scored]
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
        sentences.append(f"One ε does not describe all of this noise ({p_text(fit.p_value)}).")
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
        Picture(f"ibm-{subject.kind}-shifts", _shifts_plot(model), caption),
    ]
    origins = [
        f"{_label(model, name)}: {stages[name].summary.origin}." for name in stages if name.endswith("raw")
    ]
    if not subject.copies:
        origins.append("The exact and predicted scores have no shot noise.")
    title = f"{model.name}: the {subject.title} on {device.device}" + ", simulated" * device.simulated
    text = "\n\n".join([_cases_text(model), " ".join(origins), " ".join(subject.notes)])
    return Section(title, text, pictures)


def _shifts_plot(model: MeasuredModel) -> Figure:
    figure, axes = new_figure(height=4.2)
    axes.axhline(0, color="black", linewidth=0.8)
    for name, stage in model.compared.stages.items():
        if stage.fit and (shifts := stage.shifts):
            style = {
                "color": COLORS[name.endswith("raw")],
                "label": f"{_label(model, name)} (ε = {stage.fit.epsilon:.3f})",
            }
            if name.startswith("predicted"):
                axes.plot(shifts.signal, shifts.shift, **style)
            else:
                bars = 2 * np.array(shifts.error)
                axes.errorbar(shifts.signal, shifts.shift, bars, fmt="o", markersize=4, capsize=2, **style)
    value = model.evaluation.subject.value_name
    axes.set(xlabel=f"Exact {value}, less that of I/n", ylabel=f"Shift from the exact {value}")
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    return figure
