"""How many rows were given each class."""

from rholink.pipelines.report.page import Section, Table
from rholink.pipelines.sensing.results import PredictedRows

from .scored import history_text


def summary(result: PredictedRows) -> Table:
    rows = f"{result.rows:,} rows of {result.source}, each in predictions.csv ({result.origin})."
    caption = " ".join(filter(None, [rows, history_text(result.training_noise), *result.notes]))
    return Table(["Predicted class", "Rows"], list(result.predictions.items()), caption)


def sections(result: PredictedRows) -> list[Section]:
    return [Section("Predictions", "", [summary(result)])]
