"""One model: its score beside the controls, its circuit, its training and its mistakes."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from qiskit import QuantumCircuit
from qiskit.circuit import Gate

from rholink.pipelines.report.figures import circuit_diagram, confusion_picture, learning_curves
from rholink.pipelines.report.page import Picture, Section, Table
from rholink.pipelines.sensing.circuits import build_ansatz, build_circuit
from rholink.pipelines.sensing.search.table import REFUSED
from rholink.pipelines.sensing.settings import QNNArchitecture

Result = Mapping[str, Any]
_FEATURES_IN_SUMMARY = 6


def data_text(split: Result) -> str:
    kind = "Simulated data, not measurements" if split["simulated"] else "Data"
    return " ".join([f"{kind}: {split['source']}.", split["description"], *split["notes"]])


def trials_text(search: Result) -> str:
    states = Counter(trial["state"] for trial in search["trials"])
    skipped = states.pop(REFUSED, 0)
    counts = ", ".join(f"{count:,} {state}" for state, count in states.most_common())
    text = f"The search trained {states.total():,} trials: {counts}."
    if skipped:
        text += f" It skipped {skipped:,} more that it could not afford; trials.csv gives each one's reason."
    return text


def control_name(control: Result, split: Result) -> str:
    fewer = control["train_rows"] < split["train_rows"]
    return control["name"] + (f", trained on {control['train_rows']:,} rows" if fewer else "")


def summary(result: Result) -> Table:
    members = result["members"]
    name = f"QNN ({_architecture(members[0])})" if len(members) == 1 else f"Ensemble of {len(members)} QNNs"
    counts = [result["circuit_parameters"], result["total_parameters"]]
    rows = [[name, f"{result['test_accuracy']:.1%}", *counts]]
    if "raw" in result:
        rows.append(["The same, before correction", f"{result['raw']['test_accuracy']:.1%}", *counts])
    if "exact_accuracy" in result:
        rows.append(["The same, exact and without noise", f"{result['exact_accuracy']:.1%}", *counts])
    remarks = [result.get("verdict", "")]
    for control in result.get("controls", []):
        label = control_name(control, result["split"])
        rows.append([label, f"{control['test_accuracy']:.1%}", None, control.get("total_parameters")])
    rows.append(["Always the commonest class", f"{result['majority_rate']:.1%}", None, None])
    remarks += [_history_text(result), _score_text(result), _features_text(result, _FEATURES_IN_SUMMARY)]
    if "search" in result:
        remarks.append(trials_text(result["search"]))
    if "noisy" in result:
        remarks.append(_score_text(result["noisy"]))
    caption = "\n".join(filter(None, [*remarks, data_text(result["split"])]))
    return Table(["Model", "Test accuracy", "Circuit parameters", "All parameters"], rows, caption)


def predictions(result: Result) -> Table:
    caption = f"{result['rows']:,} rows of {result['source']}, each in predictions.csv ({result['origin']})."
    rows = list(result["predictions"].items())
    return Table(
        ["Predicted class", "Rows"],
        rows,
        " ".join(filter(None, [caption, _history_text(result), *result["notes"]])),
    )


def sections(result: Result) -> list[Section]:
    members = result["members"]
    first = _architecture(members[0])
    confusion = confusion_picture(
        "sensing-confusion",
        result["confusion"],
        result["classes"],
        f"Test rows by true and predicted class ({result['origin']}). Mistakes lie off the diagonal.",
    )
    circuit = Picture(
        "sensing-circuit",
        circuit_diagram(_drawn_circuit(first)),
        f"{first}. A linear layer gives the angles x, training sets w, and the head reads ⟨Z⟩ of each qubit.",
    )
    model: list[Table | Picture] = [_members(members), circuit]
    if "losses" in members[0]:
        model.append(_curves(result))
    text = _features_text(result)
    if len(members) > 1:
        text += "\n\nThe members' probabilities are averaged. The figures show the first."
    return [
        Section("Sensing: accuracy", "", [summary(result), confusion]),
        Section("Sensing: the QNN", text, model),
    ]


def _features_text(result: Result, limit: int | None = None) -> str:
    """With a limit, the first few and the last, which is where a column that does not belong tends to be."""
    if not (names := list(result.get("features", []))):
        return ""
    if limit and len(names) > limit:
        names[limit // 2 : -(limit // 2)] = ["…"]
    return f"Features ({len(result['features']):,}): {', '.join(names)}."


def _history_text(result: Result) -> str:
    noise, refit = result.get("training_noise"), result.get("refitted_on")
    trained = noise and f"The model was trained with {noise['description']}."
    return " ".join(filter(None, [trained, refit and f"Its head was refitted to measured values ({refit})."]))


def _score_text(scored: Result) -> str:
    text = f"On {scored['test_rows']:,} test rows ({scored['origin']}): {_accuracy(scored)} standard error"
    if "raw" in scored:
        text += f"; before correction, {_accuracy(scored['raw'])}"
    if "exact_accuracy" in scored:
        text += f"; exact simulation without noise gets {scored['exact_accuracy']:.1%} of the same rows right"
    return f"{text}."


def _accuracy(scored: Result) -> str:
    return f"{scored['test_accuracy']:.1%} ± {scored['test_accuracy_error']:.1%}"


def _architecture(member: Result) -> QNNArchitecture:
    return QNNArchitecture(**member["architecture"])


def _drawn_circuit(architecture: QNNArchitecture) -> QuantumCircuit:
    """The IQP embedding is one box, since its gates on every pair would crowd the ansatz out."""
    if architecture.embedding != "iqp":
        return build_circuit(architecture).circuit
    circuit = QuantumCircuit(architecture.qubits)
    circuit.append(Gate("IQP(x)", architecture.qubits, []), circuit.qubits)
    return circuit.compose(build_ansatz(architecture))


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
