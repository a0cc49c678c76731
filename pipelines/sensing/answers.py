"""From a model's answer for each row to its scores, for a QNN and its rivals alike."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rholink.pipelines.data.dataset import Dataset, Indices
from rholink.pipelines.data.names import listed, session_orders
from rholink.pipelines.data.splits import labels_of
from rholink.pipelines.scores import Metric
from rholink.pipelines.spread import Groups, grouped_score, session_interval
from rholink.pipelines.verdicts import guess_scores, metric_of
from rholink.quantum.errors import InputError

from .problem import Problem
from .results import Answers, RowScores, SessionScore, measured

PREDICTIONS = "predictions.csv"


def truth_of(rows: Dataset, problem: Problem) -> NDArray[Any]:
    """The rows' targets, or their labels as the problem spells them."""
    if not problem.regression:
        numbers = problem.targets(labels_of(rows))
        return np.where(numbers < 0, labels_of(rows), np.array(problem.classes)[numbers])
    if rows.targets is None or rows.targets.shape[1] != problem.outputs:
        wanted = listed(problem.target_names)
        raise InputError(f"{rows.source} lacks the model's targets, {wanted}; name them with --target.")
    return rows.targets


def row_scores(answers: Answers, outputs: Sequence[str], origin: str, folds: int | None = None) -> RowScores:
    """`outputs` names the model's classes or targets."""
    truth, by_row = answers.truth, answers.by_row
    metric, groups = metric_of(truth), Groups.of(answers.sessions, len(truth), folds)
    guess = float(guess_scores(truth).mean())
    details: dict[str, Any]
    if metric.distance:
        details = {"targets": [*outputs], "constant_error": guess, "error_percentiles": percentiles(by_row)}
    else:
        details = {"majority_rate": guess, **_by_class(answers, outputs)}
    return RowScores(
        origin=origin,
        test_rows=len(truth),
        interval=session_interval(by_row, groups, metric),
        sessions=session_scores(by_row, answers.sessions, metric),
        answers=answers,
        **measured(metric, grouped_score(by_row, groups, metric)),
        **details,
    )


def session_scores(
    by_row: NDArray[np.float64], sessions: NDArray[np.str_] | None, metric: Metric
) -> list[SessionScore]:
    if sessions is None:
        return []
    table = pd.Series(by_row).groupby(sessions).agg(["size", "mean"])
    table = table.loc[session_orders(table.index.tolist())[0]]
    return [
        SessionScore(session=str(name), test_rows=int(rows), **{metric.key: float(mean)})
        for name, rows, mean in table.itertuples()
    ]


def prediction_table(
    rows: Dataset, numbers: Indices, given: NDArray[Any], problem: Problem, raw: NDArray[Any] | None = None
) -> pd.DataFrame:
    """Each row's number and the model's answer, then its truth, session and recording where it has them.

    Args:
        numbers: The rows' positions in their table.
        raw: The answers before a backend's correction.
    """
    columns: dict[str, Any] = {"row": numbers + 1}

    def add(name: str, values: NDArray[Any] | None) -> None:
        if values is not None and values.ndim == 2:
            columns.update(zip((f"{name}({each})" for each in problem.target_names), values.T, strict=True))
        elif values is not None:
            columns[name] = values

    add("prediction", given)
    add("raw_prediction", raw)
    if problem.regression and rows.targets is not None:
        add("true", rows.targets)
        add("error", Answers.of(rows.targets, given).by_row)
    elif not problem.regression and rows.labels is not None:
        add("label", truth_of(rows, problem))
    add("session", rows.sessions)
    add("recording", rows.recordings if rows.in_files else None)
    return pd.DataFrame(columns)


def held_out_table(test: Dataset, given: NDArray[Any], problem: Problem) -> pd.DataFrame:
    """`prediction_table` of a split's test rows, numbered as in their file."""
    return prediction_table(
        test, np.arange(len(test)) if test.places is None else test.places, given, problem
    )


def percentiles(errors: NDArray[np.float64]) -> list[float]:
    return np.percentile(errors, np.arange(101)).tolist()


def _by_class(answers: Answers, known: Sequence[str]) -> dict[str, Any]:
    classes = pd.Index([*known, *sorted(set(answers.truth.tolist()) - set(known))])
    confusion = np.zeros((len(classes), len(classes)), dtype=int)
    np.add.at(confusion, (classes.get_indexer(answers.truth), classes.get_indexer(answers.given)), 1)
    counts = zip(classes, confusion.diagonal(), confusion.sum(axis=1), strict=True)
    recall = {name: float(right / rows) for name, right, rows in counts if rows}
    return {
        "balanced_accuracy": float(np.mean([*recall.values()])),
        "recall": recall,
        "classes": classes.tolist(),
        "confusion": confusion.tolist(),
    }
