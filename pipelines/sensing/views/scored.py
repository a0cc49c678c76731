"""One model: its score, its circuit and its mistakes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from qiskit import QuantumCircuit
from qiskit.circuit import Gate

from rholink.pipelines.data.dataset import RowFacts
from rholink.pipelines.report.circuits import circuit_diagram
from rholink.pipelines.report.figures import mark_simulated_data
from rholink.pipelines.report.page import Picture, Section, Table
from rholink.pipelines.scores import ACCURACY, Score
from rholink.pipelines.sensing.circuits import build_ansatz, build_circuit
from rholink.pipelines.sensing.facts import ModelFacts
from rholink.pipelines.sensing.mistakes import mistake_pictures
from rholink.pipelines.sensing.results import BackendScores, RowScores, ScoredModel
from rholink.pipelines.sensing.settings import QNNArchitecture

from .history import history_text
from .sessions import interval_text, session_picture, session_table

COUNT_COLUMNS = ("Circuit parameters", "All parameters")
_FEATURES_IN_SUMMARY = 6


def summary(result: ScoredModel) -> Table:
    return with_remarks(score_table(result), result, [_answer(result)])


def sections(result: ScoredModel) -> list[Section]:
    scores = result.scores
    items: list[Table | Picture] = [
        score_table(result),
        *session_picture(scores, {}),
        *mistake_pictures(scores),
    ]
    mark_simulated_data(items, simulated=result.split.simulated)
    details: list[str | Table] = [*details_of(result), *session_table(scores, {})]
    return [Section(title_of(scores), _answer(result), items, details), model_section(result.model)]


def title_of(scores: RowScores) -> str:
    return f"Sensing: {scores.metric.name}"


def score_table(result: ScoredModel, rivals: Sequence[Sequence[Any]] = (), *, folds: bool = False) -> Table:
    """`rivals` are further rows: a name, a `Score`, and the two counts of parameters.

    With `folds`, the scores are of each fold's own models, which have no one count of parameters.
    """
    model, scores, metric = result.model, result.scores, result.scores.metric
    members, counts = model.members, (model.circuit_parameters, model.total_parameters)
    name = f"QNN ({members[0].architecture})" if len(members) == 1 else f"Ensemble of {len(members)} QNNs"
    guess = "Always the median position" if len(scores.targets or ()) > 1 else "Always the median"
    rows = [
        ("QNN of each fold" if folds else name, scores.score, *counts),
        ("The same, before correction", scores.raw and scores.raw.score, *counts),
        ("The same, exact and without noise", None if scores.exact is None else Score(scores.exact), *counts),
        *rivals,
        (guess, Score(scores.constant_error or 0), None, None)
        if metric.distance
        else ("Always the commonest class", Score(scores.majority_rate or 0), None, None),
    ]
    columns = ["Model", "Mean error" if metric.distance else "Test accuracy", *COUNT_COLUMNS * (not folds)]
    cells = [[label, score.text(metric), *rest][: len(columns)] for label, score, *rest in rows if score]
    groups = "blocks of neighbouring rows" if scores.interval is None else "sessions"
    groups += ", widened because the folds share training rows (Nadeau and Bengio)" * folds
    caption = f"{scores.test_rows:,} test rows ({scores.origin}). ± is one standard error over {groups}."
    return Table(columns, cells, caption)


def with_remarks(table: Table, result: ScoredModel, remarks: Sequence[str]) -> Table:
    """For the terminal, which has no other text."""
    model = result.model
    lines = [
        *remarks,
        _second_scores(result.scores),
        history_text(model.training_noise, model.refitted_on),
        _features_text(model.features, _FEATURES_IN_SUMMARY),
        data_text(result.split),
    ]
    return replace(table, remarks="\n".join(filter(None, lines)))


def details_of(result: ScoredModel) -> list[str | Table]:
    scores = result.scores
    details: list[str | Table] = [data_text(result.split), _second_scores(scores)]
    if scores.recall and scores.classes and scores.confusion:
        counts = dict(zip(scores.classes, map(sum, scores.confusion), strict=True))
        rows = [[name, counts[name], Score(share).text(ACCURACY)] for name, share in scores.recall.items()]
        details.append(Table(["Class", "Test rows", "Recall"], rows, "The QNN's accuracy within each class."))
    return details


def model_section(model: ModelFacts, more: Sequence[Picture] = ()) -> Section:
    members, first = model.members, model.members[0].architecture
    circuit = Picture(
        "sensing-circuit",
        circuit_diagram(_drawn_circuit(first)),
        f"{first}. A linear layer gives the angles x, training sets w, and the head reads ⟨Z⟩ of each qubit.",
    )
    rows = [
        [str(one.architecture), one.architecture.head, one.circuit_parameters, one.total_parameters]
        for one in members
    ]
    paragraphs = [
        history_text(model.training_noise, model.refitted_on),
        "The members' answers are averaged. The figures show the first." * (len(members) > 1),
    ]
    items: list[Table | Picture] = [Table(["Circuit", "Head", *COUNT_COLUMNS], rows), circuit, *more]
    text, features = "\n\n".join(filter(None, paragraphs)), _features_text(model.features)
    return Section("Sensing: the QNN", text, items, [features], folded=True)


def simulated_text(split: RowFacts) -> str:
    return " The data are simulated." * split.simulated


def data_text(split: RowFacts) -> str:
    kind = "Simulated data, not measurements" if split.simulated else "Data"
    return " ".join([f"{kind}: {split.source}.", split.description, *split.notes])


def score_text(scores: BackendScores) -> str:
    metric, rows = scores.metric, f"{scores.test_rows:,} test rows ({scores.origin})"
    text = f"On {rows}, the {metric.name} is {scores.score.text(metric)}"
    if scores.raw:
        text += f"; before correction, {scores.raw.score.text(metric)}"
    if scores.exact is not None:
        text += f"; exact simulation without noise gives {Score(scores.exact).text(metric)} on the same rows"
    return f"{text}."


def _answer(result: ScoredModel) -> str:
    return f"{score_text(result.scores)} {interval_text(result.scores)}{simulated_text(result.split)}"


def _second_scores(scores: RowScores) -> str:
    if errors := scores.error_percentiles:
        median, most = (Score(errors[percent]).text(scores.metric) for percent in (50, 90))
        return (
            f"Errors are distances in the units of {', '.join(scores.targets or ())}. Half of the QNN's are "
            f"under {median}, and nine in ten under {most}."
        )
    if not scores.recall:
        return ""
    worst, recall = min(scores.recall.items(), key=lambda item: item[1])
    return (
        f"The QNN's balanced accuracy, the mean of the classes' recalls, is {scores.balanced_accuracy:.1%}. "
        f"The lowest recall is {recall:.1%}, for class {worst}."
    )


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
