"""Knowing a recording by its ups and downs, which no rounding, offset or change of unit reverses.

Each column tells by itself, so some may be edited or missing. The rows must be in their old order.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import scipy  # Its parts load when they are first used, which saves most commands some time.
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from rholink.pipelines.data.dataset import Indices, whole_rows
from rholink.pipelines.data.learned import Learned, previous_rows, traced

_SURE_MOVES = 30  # Noise follows a given zigzag of this length at most about once in a million times.
_MOVES_PER_EDIT = 200


def retraced_rows(
    learned: Learned, features: NDArray[np.float64], columns: Indices, classes: Indices, sessions: Indices
) -> NDArray[np.bool_]:
    """Which rows stand in the place of a training row, in a recording that most columns retrace.

    Args:
        columns, classes, sessions: As `learned` numbers them. A column that is missing is -1.
    """
    columns = columns[traced(len(columns))]
    rises = np.unpackbits(learned.rises, axis=1, count=len(columns))[:, columns >= 0].astype(bool)
    values, previous = features[:, columns[columns >= 0]], previous_rows(learned.sessions, learned.classes)
    recordings = pd.factorize((learned.classes.astype(np.intp) << 32) + learned.sessions)[0]
    copied = np.zeros(len(features), dtype=bool)
    for old, new in _session_pairings(learned.sessions, sessions):
        partner = pd.Index(_places(classes, new)).get_indexer(_places(learned.classes, old))
        rows = np.flatnonzero((partner >= 0) & (partner[previous] >= 0))
        now, before = values[partner[rows]], values[partner[previous[rows]]]
        up, down, rose = now > before, now < before, rises[rows]
        marks = np.hstack([up, down, (up & ~rose) | (down & rose)])
        for groups in (recordings[rows], learned.sessions[rows], 0 * rows) if len(rows) else ():
            members = scipy.sparse.csr_array((np.ones(len(rows), np.int32), (groups, np.arange(len(rows)))))
            ups, downs, wrong = np.hsplit(members @ marks, 3)
            telling = 2 * np.minimum(ups, downs) >= _SURE_MOVES
            agreeing = telling & (wrong * _MOVES_PER_EDIT <= ups + downs)
            for group in np.flatnonzero(2 * agreeing.sum(axis=1) > telling.sum(axis=1)):
                own = rows[groups == group]
                if not _is_cycle(rises[own][:, agreeing[group]]):
                    copied[partner[own[learned.trained[own]]]] = True
    return copied


def _session_pairings(
    old: NDArray[np.integer], new: Indices
) -> Iterator[tuple[NDArray[np.integer], Indices]]:
    """Numbers the sessions of both tables alike: by name, not at all, and those with new names by size."""
    yield old, new
    yield 0 * old, 0 * new
    by_size = {size: number for number, size in enumerate(np.bincount(new)) if number > old.max()}
    yield np.array([by_size.get(size, -1) for size in np.bincount(old)])[old], new


def _places(classes: NDArray[np.integer], sessions: NDArray[np.integer]) -> NDArray[np.uint64]:
    """A hash of each row's recording and its turn in it."""
    recordings = (classes.astype(np.intp) << 32) + sessions
    turns = pd.Series(recordings).groupby(recordings).cumcount().to_numpy(np.uint64)
    return pd.util.hash_array(recordings) + turns


def _is_cycle(rises: NDArray[np.bool_]) -> bool:
    """A round that is repeated again and again belongs to the experiment, and any new day has it too."""
    trace = rises[:, (rises[1:] != rises[:-1]).sum(axis=0).argmax()]
    windows = np.packbits(sliding_window_view(trace, _SURE_MOVES), axis=1)
    return 2 * len(np.unique(whole_rows(windows))) < len(windows)
