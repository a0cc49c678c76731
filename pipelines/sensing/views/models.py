"""One model: its score beside the controls, its circuit, its training and its mistakes."""

from collections.abc import Mapping
from typing import Any

from rholink.pipelines.report.figures import circuit_diagram, confusion_matrix, learning_curves
from rholink.pipelines.report.page import Picture, Section, Table
from rholink.pipelines.sensing.circuits import build_circuit
from rholink.pipelines.sensing.settings import Architecture

Result = Mapping[str, Any]


def data_text(split: Result) -> str:
    kind = "Simulated data, not measurements" if split["simulated"] else "Data"
    return " ".join([f"{kind}: {split['source']}.", split["description"], *split["notes"]])


def summary(result: Result) -> Table:
    members = result["members"]
    name = f"QNN ({_architecture(members[0])})" if len(members) == 1 else f"Ensemble of {len(members)} QNNs"
    counts = [result["circuit_parameters"], result["total_parameters"]]
    rows = [[name, f"{result['test_accuracy']:.1%}", *counts]]
    remarks = [result.get("verdict", "")]
    for control in result.get("controls", []):
        fewer = control["train_rows"] < result["split"]["train_rows"]
        label = control["name"] + (f", on {control['train_rows']:,} rows" if fewer else "")
        rows.append([label, f"{control['test_accuracy']:.1%}", None, control.get("total_parameters")])
    remarks.append(_score_text(result))
    if "noisy" in result:
        remarks.append(_score_text(result["noisy"]))
    caption = "\n".join(filter(None, [*remarks, data_text(result["split"])]))
    return Table(["Model", "Test accuracy", "Circuit parameters", "All parameters"], rows, caption)


def predictions(result: Result) -> Table:
    caption = f"{result['rows']:,} rows of {result['source']}, each in predictions.csv ({result['origin']})."
    rows = list(result["predictions"].items())
    return Table(["Predicted class", "Rows"], rows, " ".join([caption, *result["notes"]]))


def sections(result: Result) -> list[Section]:
    members = result["members"]
    first = _architecture(members[0])
    confusion = Picture(
        "sensing-confusion",
        confusion_matrix(result["confusion"], result["classes"]),
        f"Test rows by true and predicted class ({result['origin']}). Mistakes lie off the diagonal.",
    )
    circuit = Picture(
        "sensing-circuit",
        circuit_diagram(build_circuit(first).circuit),
        f"{first}. A linear layer gives the angles x, training sets w, and the head reads ⟨Z⟩ of each qubit.",
    )
    model: list[Table | Picture] = [_members(members), circuit]
    if "losses" in members[0]:
        model.append(_curves(result))
    text = "" if len(members) == 1 else "The members' probabilities are averaged. The figures show the first."
    return [
        Section("Sensing: accuracy", "", [summary(result), confusion]),
        Section("Sensing: the QNN", text, model),
    ]


def _score_text(scored: Result) -> str:
    text = (
        f"On {scored['test_rows']:,} test rows ({scored['origin']}): {scored['test_accuracy']:.1%} "
        f"± {scored['test_accuracy_error']:.1%} standard error"
    )
    if "exact_accuracy" in scored:
        return f"{text}; the exact engine gets {scored['exact_accuracy']:.1%} of the same rows right."
    return f"{text}."


def _architecture(member: Result) -> Architecture:
    return Architecture(**member["architecture"])


def _members(members: list[Result]) -> Table:
    rows = [
        [
            str(_architecture(one)),
            one["architecture"]["head"],
            one["circuit_parameters"],
            one["total_parameters"],
        ]
        for one in members
    ]
    return Table(["Circuit", "Head", "Circuit parameters", "All parameters"], rows)


def _curves(result: Result) -> Picture:
    curves = {"QNN": result["members"][0]["losses"]}
    curves |= {control["name"]: control["losses"] for control in result["controls"] if "losses" in control}
    return Picture(
        "sensing-learning",
        learning_curves({"Training loss (nats)": curves}),
        "Cross-entropy on the training rows. It should settle; a lower loss need not test better.",
    )
