"""What a search gives."""

from rholink.pipelines.records import Record
from rholink.pipelines.sensing.results import BackendScores, TrainedModel

from .settings import SearchSettings
from .table import FinishedTrial


class SearchFacts(Record):
    settings: SearchSettings
    seconds: float
    train_rows: int
    validation_rows: int
    validation_sessions: list[str] | None
    importance: dict[str, float]
    trials: list[FinishedTrial]
    winners: list[int]


class SearchedModel(TrainedModel):
    search: SearchFacts


class TouredModel(SearchedModel):
    """`noisy` is the score of a few test rows on the tour's backend."""

    noisy: BackendScores
