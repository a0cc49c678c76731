"""What scoring and training a sensing model give."""

from pathlib import Path

from rholink.pipelines.data.dataset import RowFacts
from rholink.pipelines.evaluation import Summary
from rholink.pipelines.records import Record, inline, optional
from rholink.pipelines.scores import Score

from .settings import QNNArchitecture, QNNRecipe


class NoiseFacts(Record):
    """`name` is what `--noise` takes to mean this noise again. It is None for no noise, or for an object."""

    name: str | Path | None
    shots: int | None
    description: str


class Member(Record):
    """One QNN of a model. Only the run that trained it knows its recipe, seed and losses."""

    architecture: QNNArchitecture
    circuit_parameters: int
    total_parameters: int
    recipe: QNNRecipe | None = optional()
    seed: int | None = optional()
    losses: list[float] | None = optional()


class ModelFacts(Record):
    features: list[str]
    members: list[Member]
    circuit_parameters: int
    total_parameters: int
    training_noise: NoiseFacts | None
    refitted_on: str | None

    def keys(self) -> list[str]:
        return list(self)


class RowScores(Summary):
    """Accuracy with its standard error over sessions, and `confusion[true][predicted]`.

    Classes that the model has never seen come last in `classes`, and count as wrong.
    """

    test_rows: int
    test_accuracy: Score
    majority_rate: float
    classes: list[str]
    confusion: list[list[int]]


class BackendScores(RowScores):
    """`raw` is before the backend's mitigation, and `exact_accuracy` without its noise, if it has any."""

    raw: RowScores | None = optional()
    exact_accuracy: float | None = optional()


class ScoredModel(Record):
    left_out: int
    split: RowFacts
    model: ModelFacts = inline()
    scores: BackendScores = inline()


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
