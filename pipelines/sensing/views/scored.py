"""One model: its score, its circuit and its mistakes."""

from collections.abc import Sequence

from qiskit import QuantumCircuit
from qiskit.circuit import Gate

from rholink.pipelines.data.dataset import RowFacts
from rholink.pipelines.report.figures import circuit_diagram, confusion_picture
from rholink.pipelines.report.page import Picture, Section, Table
from rholink.pipelines.scores import ACCURACY
from rholink.pipelines.sensing.circuits import build_ansatz, build_circuit
from rholink.pipelines.sensing.facts import NoiseFacts
from rholink.pipelines.sensing.results import BackendScores, ScoredModel
from rholink.pipelines.sensing.settings import QNNArchitecture

COUNT_COLUMNS = ("Circuit parameters", "All parameters")
_FEATURES_IN_SUMMARY = 6


def summary(
    result: ScoredModel,
    *,
    rivals: Sequence[tuple[str, float, None, int | None]] = (),
    verdict: str = "",
    remarks: Sequence[str] = (),
) -> Table:
    model, scores = result.model, result.scores
    members, counts = model.members, (model.circuit_parameters, model.total_parameters)
    name = f"QNN ({members[0].architecture})" if len(members) == 1 else f"Ensemble of {len(members)} QNNs"
    rows = [
        (name, scores.test_accuracy.value, *counts),
        ("The same, before correction", scores.raw.test_accuracy.value if scores.raw else None, *counts),
        ("The same, exact and without noise", scores.exact_accuracy, *counts),
        *rivals,
        ("Always the commonest class", scores.majority_rate, None, None),
    ]
    lines = [
        verdict,
        history_text(model.training_noise, model.refitted_on),
        score_text(scores),
        _features_text(model.features, _FEATURES_IN_SUMMARY),
        *remarks,
        data_text(result.split),
    ]
    cells = [[label, f"{share:.1%}", *rest] for label, share, *rest in rows if share is not None]
    return Table(["Model", "Test accuracy", *COUNT_COLUMNS], cells, "\n".join(filter(None, lines)))


def sections(result: ScoredModel, table: Table | None = None, more: Sequence[Picture] = ()) -> list[Section]:
    members, scores = result.model.members, result.scores
    first = members[0].architecture
    caption = f"Test rows by true and predicted class ({scores.origin}). Mistakes lie off the diagonal."
    confusion = confusion_picture("sensing-confusion", scores.confusion, scores.classes, caption)
    circuit = Picture(
        "sensing-circuit",
        circuit_diagram(_drawn_circuit(first)),
        f"{first}. A linear layer gives the angles x, training sets w, and the head reads ⟨Z⟩ of each qubit.",
    )
    rows = [
        [str(one.architecture), one.architecture.head, one.circuit_parameters, one.total_parameters]
        for one in members
    ]
    text = _features_text(result.model.features)
    if len(members) > 1:
        text += "\n\nThe members' probabilities are averaged. The figures show the first."
    return [
        Section("Sensing: accuracy", "", [table or summary(result), confusion]),
        Section("Sensing: the QNN", text, [Table(["Circuit", "Head", *COUNT_COLUMNS], rows), circuit, *more]),
    ]


def data_text(split: RowFacts) -> str:
    kind = "Simulated data, not measurements" if split.simulated else "Data"
    return " ".join([f"{kind}: {split.source}.", split.description, *split.notes])


def history_text(noise: NoiseFacts | None, refit: str | None = None) -> str:
    trained = f"The model was trained with {noise.description}." if noise else ""
    if noise and (count := noise.sampled_trajectories):
        trained += f" Where the density matrix cost too much, training sampled {count:,} trajectories a row."
    return " ".join(filter(None, [trained, refit and f"Its head was refitted to measured values ({refit})."]))


def score_text(scores: BackendScores) -> str:
    accuracy = scores.test_accuracy.text(ACCURACY)
    text = f"On {scores.test_rows:,} test rows ({scores.origin}): {accuracy} standard error"
    if scores.raw:
        text += f"; before correction, {scores.raw.test_accuracy.text(ACCURACY)}"
    if scores.exact_accuracy is not None:
        text += f"; exact simulation without noise gets {scores.exact_accuracy:.1%} of the same rows right"
    return f"{text}."


def _features_text(features: Sequence[str], limit: int | None = None) -> str:
    """With a limit, the first few and the last, which is where a column that does not belong tends to be."""
    names = list(features)
    if limit and len(names) > limit:
        names[limit // 2 : -(limit // 2)] = ["…"]
    return f"Features ({len(features):,}): {', '.join(names)}."


def _drawn_circuit(architecture: QNNArchitecture) -> QuantumCircuit:
    """The IQP embedding is one box, since its gates on every pair would crowd the ansatz out."""
    if architecture.embedding != "iqp":
        return build_circuit(architecture).circuit
    circuit = QuantumCircuit(architecture.qubits)
    circuit.append(Gate("IQP(x)", architecture.qubits, []), circuit.qubits)
    return circuit.compose(build_ansatz(architecture))
