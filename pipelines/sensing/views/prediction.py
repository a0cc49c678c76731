"""How many rows were given each class, or how far each target's estimates range."""

from dataclasses import replace

from rholink.pipelines.report.page import Section, Table
from rholink.pipelines.sensing.results import PredictedRows

from .history import history_text


def summary(result: PredictedRows) -> Table:
    return replace(_table(result), remarks=" ".join([_answer(result), *_details(result)]))


def sections(result: PredictedRows) -> list[Section]:
    return [Section("Predictions", _answer(result), [_table(result)], _details(result))]


def _table(result: PredictedRows) -> Table:
    if result.ranges is not None:
        rows = [[name, *(f"{end:.7g}" for end in ends)] for name, ends in result.ranges.items()]
        return Table(["Target", "Lowest estimate", "Highest estimate"], rows)
    return Table(["Predicted class", "Rows"], list((result.predictions or {}).items()))


def _answer(result: PredictedRows) -> str:
    return f"{result.rows:,} rows of {result.source}, each in predictions.csv ({result.origin})."


def _details(result: PredictedRows) -> list[str]:
    return [each for each in (history_text(result.training_noise), *result.notes) if each]
