"""What scoring, training and comparing give."""

from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from rholink.pipelines.data.dataset import RowFacts, Texts
from rholink.pipelines.data.splits import SplitFacts
from rholink.pipelines.evaluation import Summary
from rholink.pipelines.records import Json, Record, inline, optional, unsaved
from rholink.pipelines.scores import ACCURACY, MEAN_ERROR, Metric, Score
from rholink.pipelines.verdicts import Verdict

from .candidate import Candidate
from .facts import ModelFacts, NoiseFacts


class Measured(Record):
    """A classifier has a `test_accuracy`, and a regression a `test_error`: its mean Euclidean distance."""

    test_accuracy: Score | None = optional()
    test_error: Score | None = optional()

    @property
    def metric(self) -> Metric:
        return ACCURACY if self.test_error is None else MEAN_ERROR

    @property
    def score(self) -> Score:
        return cast(Score, self.test_accuracy or self.test_error)


def measured(metric: Metric, score: Score) -> dict[str, Any]:
    """The arguments that give a `Measured` this score."""
    return {metric.key: score}


class SessionScore(Record):
    session: str
    test_rows: int
    test_accuracy: float | None = optional()
    test_error: float | None = optional()

    @property
    def value(self) -> float:
        return cast(float, self.test_accuracy if self.test_error is None else self.test_error)


@dataclass(frozen=True)
class Answers:
    """Each row's truth and a model's answer, as labels or `(rows, targets)`, and that answer's score."""

    truth: NDArray[Any]
    given: NDArray[Any]
    by_row: NDArray[np.float64]
    sessions: Texts | None

    @classmethod
    def of(cls, truth: NDArray[Any], given: NDArray[Any], sessions: Texts | None = None) -> "Answers":
        """A row scores 1 if its label is right and else 0, or the distance from its true targets."""
        by_row = np.linalg.norm(given - truth, axis=1) if truth.ndim == 2 else 1.0 * (given == truth)
        return cls(truth, given, by_row, sessions)


class RowScores(Summary, Measured):
    """A score with its standard error over sessions, and what lies behind it.

    Attributes:
        interval: The 95% interval of the score on new sessions, or None if the rows span fewer than two.
        classes: Those that the model has never seen come last, and count as wrong.
        confusion: Counts of rows, as `confusion[true][predicted]`.
        recall: The accuracy within each class that has test rows. Their mean is `balanced_accuracy`.
        constant_error: The mean error of always answering with the median of the test rows' targets.
        error_percentiles: From the smallest error to the largest, so that item 50 is the median.
    """

    test_rows: int
    interval: list[float] | None = None
    sessions: list[SessionScore] = field(default_factory=list)
    majority_rate: float | None = optional()
    balanced_accuracy: float | None = optional()
    recall: dict[str, float] | None = optional()
    classes: list[str] | None = optional()
    confusion: list[list[int]] | None = optional()
    targets: list[str] | None = optional()
    constant_error: float | None = optional()
    error_percentiles: list[float] | None = optional()
    answers: Answers | None = unsaved(default=None, compare=False)

    def remark(self) -> str:
        if self.constant_error is not None:
            error = Score(self.constant_error).text(MEAN_ERROR)
            return f" One answer for every row has a mean error of {error}."
        return f" The majority rate is {self.majority_rate:.1%}."


class BackendScores(RowScores):
    """`raw` is before the backend's mitigation, and the exact score is without its noise, if it has any."""

    raw: RowScores | None = optional()
    exact_accuracy: float | None = optional()
    exact_error: float | None = optional()

    @property
    def exact(self) -> float | None:
        return self.exact_error if self.metric.distance else self.exact_accuracy

    def with_exact(self, value: float) -> "BackendScores":
        return (
            replace(self, exact_error=value) if self.metric.distance else replace(self, exact_accuracy=value)
        )


class ScoredModel(Record):
    left_out: int
    split: RowFacts
    model: ModelFacts = inline()
    scores: BackendScores = inline()


class Tuning(Record):
    """The best of `tried` settings of one rival.

    Attributes:
        validation: Its accuracy on the validation rows, or its mean error. None if the table is too small to
            spare any, and the settings are then the usual ones.
        max_rows: How many training rows it can afford.
    """

    name: str
    scaling: str
    settings: Json
    tried: int
    validation: float | None
    max_rows: int


class ControlScore(Measured):
    """A rival of the QNN. `by_row` scores each of its answers, and `by_session` follows `sessions`."""

    name: str
    train_rows: int
    by_session: list[float] | None = optional()
    error_percentiles: list[float] | None = optional()
    tuning: Tuning | None = optional()
    circuit_parameters: int | None = optional()
    total_parameters: int | None = optional()
    losses: list[float] | None = optional()
    by_row: NDArray[np.float64] = unsaved(default=None, compare=False)


class LearningCurve(Record):
    """The loss after each epoch of a twin of the QNN that leaves the validation rows out of its training."""

    train_rows: int
    validation_rows: int
    training: list[float]
    validation: list[float]


class Fold(Measured):
    """One round of a cross-validation, with the circuits and the rival that its own training rows chose."""

    test_sessions: list[str]
    train_rows: int
    test_rows: int
    left_out: int
    circuits: list[str]
    rival: Tuning


class TrainedModel(ScoredModel):
    """The first of `controls` is the rival that validation picked.

    With `folds`, each score is of the folds' models, and `model` has learned from every row.
    """

    split: SplitFacts
    controls: list[ControlScore]
    verdict: Verdict = inline()
    learning_curve: LearningCurve | None = optional()
    folds: list[Fold] | None = optional()


class AccuracyCurve(Record):
    """One model of a comparison. `accuracies[size][seed]`, or `errors`, have this `mean` and `deviation`.

    `picked[size][seed]` names the tuned rival that validation picked.
    """

    name: str
    accuracies: list[list[float]] | None = optional()
    errors: list[list[float]] | None = optional()
    mean: list[float]
    deviation: list[float] | None
    train_rows: list[int]
    picked: list[list[str]] | None = optional()
    circuit_parameters: int | None
    total_parameters: int | None


class AccuracyCurves(Record):
    sizes: list[int]
    seeds: int
    models: list[AccuracyCurve]


class ComparedModels(Record):
    left_out: int
    split: SplitFacts
    features: list[str]
    searched: Candidate
    test_accuracy: float | None = optional()
    test_error: float | None = optional()
    verdict: Verdict = inline()
    comparison: AccuracyCurves


class PredictedRows(Record):
    """`predictions` counts the rows of each class. A regression has each target's lowest and highest."""

    source: str
    notes: list[str]
    origin: str
    features: list[str]
    training_noise: NoiseFacts | None
    rows: int
    labels: list[str] | None = optional()
    predictions: dict[str, int] | None = optional()
    ranges: dict[str, list[float]] | None = optional()
