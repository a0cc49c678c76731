"""How a run on IBM's devices is shown. A rehearsal says that it is one in each table, figure and caption."""

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from rholink.pipelines.noise.fit import Fit
from rholink.pipelines.noise.verdicts import epsilon_text, loss_verdict, p_text
from rholink.pipelines.records import from_data
from rholink.pipelines.report.figures import COLORS, confusion_picture, new_figure
from rholink.pipelines.report.page import Picture, Section, Table
from rholink.pipelines.sensing import views as sensing
from rholink.pipelines.sensing.views.models import data_text
from rholink.pipelines.transcoding import views as transcoding
from rholink.pipelines.transcoding.views.parts import SCORES, grid_picture, with_error

from .counts import COUNTS
from .origin import Data, device_text, heading, labelled
from .plan import dry_run_table, plan_table

_VIEWS = {"sensing": sensing, "transcoder": transcoding}
_STAGES = {
    "exact": "Exact",
    "predicted_raw": "Predicted, raw",
    "predicted_corrected": "Predicted, corrected",
    "raw": "{measured}, raw",
    "corrected": "{measured}, corrected",
    "refitted": "{measured}, head refitted",
}
_KEY = (
    "Predicted is the noise model of the device's calibration, and corrected is after mitigation. ε is the "
    "depolarizing that best explains a stage's values. ± is one standard error."
)
_VALUES = {
    "sensing": ("Exact ⟨Z⟩", "Shift from the exact ⟨Z⟩"),
    "transcoder": ("Exact outcome, less that of I/n", "Shift from the exact outcome"),
}


def summary(result: Data) -> Table:
    if "device" not in result:
        return dry_run_table(result["plan"])
    if models := _models(result):
        table = _score_table(models)
        remarks = [_KEY, *(f"{_cases_text(each)} {_verdict(each)}" for each in models)]
    else:
        table = _VIEWS[result["kind"]].summary(result)
        remarks = [table.caption]
    return replace(table, caption="\n\n".join([device_text(result["device"]), *remarks]))


def sections(result: Data) -> list[Section]:
    device, models = result["device"], _models(result)
    verdicts = [f"{each['name']}: {_verdict(each)}" for each in models]
    tables = [_score_table(models)] if models else []
    found = [Section(heading(device), "\n\n".join([device_text(device), *verdicts]), tables)]
    found += [_model_section(each, device) for each in models] or _VIEWS[result["kind"]].sections(result)
    return [*labelled(found, device), _jobs_section(result)]


def _models(result: Data) -> list[Data]:
    """The models that were evaluated. A prediction has none."""
    return [result] if "stages" in result else [result[kind] for kind in _VIEWS if kind in result]


def _label(model: Data, stage: str) -> str:
    return _STAGES[stage].format(measured="Simulated" if model["simulated"] else "Measured")


def _score_table(models: list[Data]) -> Table:
    scores = [name for name in reversed(SCORES) if any(each.get(name) is not None for each in models)]
    rows = [
        [
            model["name"] if name == "exact" else "",
            _label(model, name),
            *(with_error(stage, score) if score in stage else None for score in scores),
            _epsilon(name, stage),
        ]
        for model in models
        for name, stage in model["stages"].items()
    ]
    return Table(["Model", "Stage", *(SCORES[name][0] for name in scores), "Fitted ε (95%)"], rows, _KEY)


def _epsilon(name: str, stage: Data) -> str | None:
    if "fit" not in stage:
        return None
    return (
        f"{stage['fit']['epsilon']:.3f}"
        if name.startswith("predicted")
        else epsilon_text([from_data(Fit, stage["fit"])])
    )


def _cases_text(model: Data) -> str:
    if model["kind"] == "sensing":
        data = f"{model['split']['source']}{' (not measurements)' * model['split']['simulated']}"
        cases = f"{model['test_rows']:,} of {model['available']:,} test rows of {data}"
        rate = f"The majority rate is {model['majority_rate']:.1%}."
        return f"{model['name']}: {cases}, with {model['shots']:,} shots each. {rate}"
    cases = f"{model['images']:,} of {model['available']:,} images of {model['source']}"
    channel = f"a channel of ε = {model['epsilon']:g}, on top of which the fitted ε comes"
    return f"{model['name']}: {cases}, in {model['copies']:,} copies each, through {channel}."


def _verdict(model: Data) -> str:
    stages, fit = model["stages"], model["fit"]
    if model["unpredicted"]:
        sentences = [f"There is no prediction. {model['unpredicted']}"]
    else:
        sentences = [loss_verdict(from_data(Fit, fit), stages["predicted_raw"]["fit"]["epsilon"])]
    if fit["rejected"]:
        sentences.append(f"One ε does not describe all of this noise ({p_text(fit['p_value'])}).")
    if refitted := stages.get("refitted"):
        sentences.append(f"The head refitted on {refitted['training_rows']:,} training rows is in model/.")
    return " ".join(sentences)


def _model_section(model: Data, device: Data) -> Section:
    kind = model["kind"]
    caption = (
        "What the noise does to the circuits' values: means over groups of equally many, with bars of two "
        "standard errors. Depolarizing noise gives a straight line of slope −ε through the origin, and no "
        "noise gives zero. Where points leave the line of their colour, the calibration does not explain the "
        "run."
    )
    shifts = Picture(f"ibm-{kind}-shifts", _shifts_plot(model), caption)
    if kind == "sensing":
        caption = (
            "Test rows by true and predicted class, after any correction. Mistakes lie off the diagonal."
        )
        shown = confusion_picture("ibm-sensing-confusion", model["confusion"], model["classes"], caption)
        notes = [data_text(model["split"]), "The exact and predicted scores have no shot noise."]
    else:
        caption = (
            "Sent and received pictures, with their classes; a wrong class is orange. Every row had as many "
            "copies, so what a row loses against Exact, beyond chance, is the device's noise."
        )
        rows = {_label(model, name): stage["received"] for name, stage in model["stages"].items()}
        rows.pop(_STAGES["predicted_corrected"], None)
        shown = grid_picture("ibm-transcoder-received", model["sent"], rows, caption)
        notes = model["notes"]
    shown_stages = [name for name in ("predicted_raw", "raw") if name in model["stages"]]
    origins = " ".join(f"{_label(model, name)}: {model['stages'][name]['origin']}." for name in shown_stages)
    title = f"{model['name']}: the {'QNN' if kind == 'sensing' else kind} on {device['device']}"
    title += ", simulated" * device["simulated"]
    return Section(title, "\n\n".join([_cases_text(model), origins, " ".join(notes)]), [shown, shifts])


def _shifts_plot(model: Data) -> Figure:
    figure, axes = new_figure(height=4.2)
    axes.axhline(0, color="black", linewidth=0.8)
    for name, stage in model["stages"].items():
        if "shifts" not in stage:
            continue
        signal, shift, error = (np.array(stage["shifts"][each]) for each in ("signal", "shift", "error"))
        style: dict[str, Any] = {
            "color": COLORS[name.endswith("raw")],
            "label": f"{_label(model, name)} (ε = {stage['fit']['epsilon']:.3f})",
        }
        if name.startswith("predicted"):
            axes.plot(signal, shift, **style)
        else:
            axes.errorbar(signal, shift, 2 * error, fmt="o", markersize=4, capsize=2, **style)
    axes.set(xlabel=_VALUES[model["kind"]][0], ylabel=_VALUES[model["kind"]][1])
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    return figure


def _jobs_section(result: Data) -> Section:
    device = result["device"]
    rows = [
        [
            job["job_id"],
            job["device"],
            job["calibrated"],
            job["executions"],
            f"{'about ' * job['seconds_estimated']}{job['seconds']:.1f}",
            "nobody: simulated"
            if device["simulated"]
            else ("this run", "an earlier run")[job["from_ledger"]],
        ]
        for job in device["jobs"]
    ]
    jobs = Table(["Job", "Device", "Calibrated", "Executions", "Seconds", "Bought by"], rows)
    text = f"The circuits used {len(device['qubits'])} of the device's qubits. {COUNTS} has the raw counts."
    if device["simulated"]:
        text += " A rehearsal simulates no crosstalk, twirling or decoupling."
    return Section("Plan and jobs", text, [plan_table(result["plan"]), jobs])
