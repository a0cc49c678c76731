"""Motion over time: each row as statistics of the last few rows of its recording."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.indexers import BaseIndexer

from rholink.pipelines.data.dataset import Dataset, Indices
from rholink.quantum.errors import check_count

MAX_WINDOW = 10**6
STATISTICS = ("mean", "spread", "trend")


def windows(dataset: Dataset, length: int | None = None) -> Dataset:
    """One window for each row, which ends at that row. A recording's first rows have shorter ones.

    Labels play no part, so a prediction cuts the same windows as training.

    Args:
        length: None cuts a part of a table again, at the table's length and from that part's rows alone.
    """
    length, frames = dataset.window if length is None else length, dataset.as_read
    check_count("The window", length, MAX_WINDOW)
    if length == 1:
        return dataset if frames is dataset else replace(frames, notes=dataset.notes, facts=dataset.facts)
    return replace(
        dataset,
        features=_statistics(frames.features, _first_rows(frames, length), length),
        feature_names=tuple(f"{each}({name})" for each in STATISTICS for name in frames.feature_names),
        window=length,
        frames=frames,
    )


def straddling(dataset: Dataset, part: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The windows that hold rows both of `part` and of the rest."""
    crossings = np.cumsum(_changes(part))
    return crossings != crossings[_first_rows(dataset, dataset.window)]


def window_notes(train: Dataset) -> list[str]:
    """Says so if the recordings are too short for their windows, as where sessions take turns row by row."""
    lengths = np.arange(len(train)) - _first_rows(train, train.window) + 1
    if 2 * (usual := int(np.median(lengths))) > train.window:
        return []
    return [
        f"Half of the training windows hold at most {usual:,} of their {train.window:,} rows, since none "
        "crosses a session, a recording or a split. Check that each recording's rows stand together."
    ]


def _first_rows(dataset: Dataset, length: int) -> Indices:
    """Where each window begins. A recording ends where its name or session changes, or rows are missing."""
    rows = np.arange(len(dataset))
    begins = np.zeros(len(dataset), dtype=bool)
    skipped = None if dataset.places is None else dataset.places - rows
    for names in (dataset.sessions, dataset.recordings, skipped):
        if names is not None:
            begins |= _changes(names)
    return np.maximum(np.maximum.accumulate(np.where(begins, rows, 0)), rows - length + 1)


def _changes(values: NDArray[Any]) -> NDArray[np.bool_]:
    return values != np.concatenate([values[:1], values[:-1]])


class _Since(BaseIndexer):
    first: Indices

    def get_window_bounds(
        self, num_values: int, min_periods: Any, center: Any, closed: Any, step: Any
    ) -> tuple[Indices, Indices]:
        return self.first, np.arange(1, num_values + 1)


def _statistics(frames: NDArray[np.float64], first: Indices, length: int) -> NDArray[np.float64]:
    """Running statistics, whose cost does not grow with the window. They are of the readings that were heard.

    The spread is the root of the standard deviation, which tells slight motions apart. The trend is how far
    the last quarter lies above the mean, which tells a motion from its reverse.
    """
    table, recent = pd.DataFrame(frames), np.maximum(first, np.arange(len(first)) - max(length // 4 - 1, 0))
    whole, last_quarter = (table.rolling(_Since(first=each), min_periods=1) for each in (first, recent))
    mean = whole.mean()
    return np.hstack([mean, whole.std(ddof=0).fillna(0) ** 0.5, (last_quarter.mean() - mean).fillna(0)])
