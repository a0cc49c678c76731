"""What scoring, training and comparing give."""

import numpy as np
from numpy.typing import NDArray

from rholink.pipelines.data.dataset import RowFacts
from rholink.pipelines.data.splits import SplitFacts
from rholink.pipelines.evaluation import Summary
from rholink.pipelines.records import Record, inline, optional, unsaved
from rholink.pipelines.scores import Score
from rholink.pipelines.verdicts import Verdict

from .candidate import Candidate
from .facts import ModelFacts, NoiseFacts


class RowScores(Summary):
    """Accuracy with its standard error over sessions, and `confusion[true][predicted]`.

    Classes that the model has never seen come last in `classes`, and count as wrong.
    """

    test_rows: int
    test_accuracy: Score
    majority_rate: float
    classes: list[str]
    confusion: list[list[int]]

    def remark(self) -> str:
        return f" The majority rate is {self.majority_rate:.1%}."


class BackendScores(RowScores):
    """`raw` is before the backend's mitigation, and `exact_accuracy` without its noise, if it has any."""

    raw: RowScores | None = optional()
    exact_accuracy: float | None = optional()


class ScoredModel(Record):
    left_out: int
    split: RowFacts
    model: ModelFacts = inline()
    scores: BackendScores = inline()


class ControlScore(Record):
    """A rival of the QNN. `right` is whether it got each test row right."""

    name: str
    train_rows: int
    test_accuracy: Score
    circuit_parameters: int | None = optional()
    total_parameters: int | None = optional()
    losses: list[float] | None = optional()
    right: NDArray[np.bool_] = unsaved(default=None, compare=False)


class TrainedModel(ScoredModel):
    split: SplitFacts
    controls: list[ControlScore]
    verdict: Verdict = inline()


class AccuracyCurve(Record):
    """One model of a comparison. `accuracies[size][seed]` have this `mean` and `deviation` over seeds."""

    name: str
    accuracies: list[list[float]]
    mean: list[float]
    deviation: list[float] | None
    train_rows: list[int]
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
    test_accuracy: float
    verdict: Verdict = inline()
    comparison: AccuracyCurves


class PredictedRows(Record):
    """`predictions` counts the rows that were given each class."""

    source: str
    notes: list[str]
    origin: str
    features: list[str]
    training_noise: NoiseFacts | None
    rows: int
    labels: list[str]
    predictions: dict[str, int]
