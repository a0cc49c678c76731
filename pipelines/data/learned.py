"""What a model remembers of the rows that it learned from, so that no score counts them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rholink.pipelines.data.dataset import Dataset, Indices, Texts, whole_rows
from rholink.pipelines.data.names import public_column
from rholink.pipelines.records import Json, from_data

SKETCH_SIZE = 6
_PERIOD = 2.0  # In typical deviations.
_TRACED_COLUMNS = 64
_SAMPLE_ROWS = 512
_BLOCK_VALUES = 1 << 21
_NOT_HEARD = -10.0
_FARTHEST = 1e9
_NAMES = ("feature_names", "class_names", "session_names")


@dataclass(frozen=True, eq=False)
class Learned:
    """A table in outline. Unlike a hash, a sketch is still recognised after the numbers were rounded.

    Attributes:
        centre, scale, directions: Turn a row into its sketch, a few random projections of it.
        rises: A bit for each of the `traced` columns: whether a row lies above the last of its recording.
        classes, sessions: Each row's position in `class_names` and `session_names`.
        trained: False for the held-out rows, which only help to recognise the table.
        class_bits: For each class, −log₂ of the chance that two of its rows agree in every column.
    """

    feature_names: tuple[str, ...]
    class_names: tuple[str, ...]
    session_names: tuple[str, ...]
    centre: NDArray[np.float64]
    scale: NDArray[np.float64]
    directions: NDArray[np.float64]
    sketches: NDArray[np.float32]
    rises: NDArray[np.uint8]
    classes: NDArray[np.int32]
    sessions: NDArray[np.int32]
    trained: NDArray[np.bool_]
    class_bits: NDArray[np.float64]

    @classmethod
    def of(cls, train: Dataset, held_out: Dataset | None = None) -> "Learned":
        train = train.as_read
        parts = [train] if held_out is None else [train, held_out.as_read]
        class_names, classes = _numbered([names_of(part.labels, len(part)) for part in parts])
        session_names, sessions = _numbered([names_of(part.sessions, len(part)) for part in parts])
        centre, scale = _centre_and_scale(_spread_sample(train.features))
        directions = np.linalg.qr(np.random.default_rng(0).normal(size=(len(centre), SKETCH_SIZE)))[0]
        values = np.concatenate([part.features[:, traced(len(centre))] for part in parts])
        by_class = (np.flatnonzero(classes[: len(train)] == each) for each in range(len(class_names)))
        outline = cls(
            tuple(map(public_column, train.feature_names)),
            class_names,
            session_names,
            centre,
            scale,
            directions,
            np.empty(0, np.float32),
            np.packbits(values > values[previous_rows(sessions, classes)], axis=1),
            classes,
            sessions,
            np.arange(len(classes)) < len(train),
            np.array([_agreement_bits(train.features[_spread_sample(rows)]) for rows in by_class]),
        )
        return replace(outline, sketches=np.concatenate([outline.sketch(part.features) for part in parts]))

    @property
    def period(self) -> float | None:
        """The projections of a narrow table would give its rows back, so only their remainders are kept."""
        return _PERIOD if len(self.centre) <= 2 * SKETCH_SIZE else None

    def sketch(self, features: NDArray[np.float64]) -> NDArray[np.float32]:
        def project(rows: NDArray[np.float64]) -> NDArray[np.float32]:
            standard = ((rows - self.centre) / self.scale).clip(-_FARTHEST, _FARTHEST)
            standard[np.isnan(standard)] = _NOT_HEARD
            if not (period := self.period):
                return (standard @ self.directions).astype(np.float32)
            return (standard @ self.directions % period).astype(np.float32) % period  # It may round up.

        return np.concatenate([*map(project, np.array_split(features, 1 + features.size // _BLOCK_VALUES))])

    def names(self) -> dict[str, tuple[str, ...]]:
        return {name: getattr(self, name) for name in _NAMES}

    def arrays(self) -> dict[str, NDArray[Any]]:
        return {name: value for name, value in vars(self).items() if name not in _NAMES}

    @classmethod
    def restore(cls, names: Json, arrays: Mapping[str, NDArray[Any]]) -> "Learned":
        return from_data(cls, {**names, **arrays})


def names_of(column: Texts | None, rows: int) -> Texts:
    """A table without sessions, or without labels, is one nameless group."""
    return np.full(rows, "") if column is None else column


def traced(columns: int) -> slice:
    return slice(None, None, -(-columns // _TRACED_COLUMNS))


def previous_rows(sessions: NDArray[np.integer], classes: NDArray[np.integer]) -> Indices:
    """The row before each in its recording, which is one class in one session. The first has itself."""
    order, previous = np.lexsort((classes, sessions)), np.arange(len(classes))
    follows = (np.diff(sessions[order]) == 0) & (np.diff(classes[order]) == 0)
    previous[order[1:][follows]] = order[:-1][follows]
    return previous


def _numbered(columns: list[Texts]) -> tuple[tuple[str, ...], NDArray[np.int32]]:
    names, numbers = np.unique(np.concatenate(columns), return_inverse=True)
    return tuple(names.tolist()), numbers.astype(np.int32)


def _spread_sample(rows: NDArray[Any]) -> NDArray[Any]:
    return rows[:: 1 + len(rows) // _SAMPLE_ROWS]


def _centre_and_scale(sample: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Medians, since one wild value would otherwise make all other rows look alike."""
    heard = np.ma.masked_invalid(sample)
    centre = np.ma.median(heard, axis=0).filled(0.0)
    # Rounding errors are no spread.
    deviations = np.ma.masked_less_equal(abs(heard - centre), 1e-6 * abs(centre))
    return centre, np.ma.median(deviations, axis=0).filled(np.where(centre == 0, 1, abs(centre)))


def _agreement_bits(rows: NDArray[np.float64]) -> float:
    """As if the columns were independent, but no more than the whole rows that agree by chance allow."""
    rows = np.nan_to_num(rows, nan=np.inf) + 0.0
    ordered = np.sort(rows, axis=0)
    place = np.arange(1, len(ordered))[:, None]
    first_equal = np.maximum.accumulate(np.where(ordered[1:] != ordered[:-1], place, 0), axis=0)
    agreeing, pairs = (place - first_equal).sum(axis=0), place.sum()
    bits = float(-np.log2((agreeing + 1) / (pairs + 1)).sum())
    return min(bits, float(np.log2((pairs + 1) / equal))) if (equal := _chance_pairs(rows)) else bits


def _chance_pairs(rows: NDArray[np.float64]) -> int:
    """Pairs of equal rows, but for a reading that is held or is the commonest, such as a receiver's floor.

    Unlike copies, chance also makes rows that agree in half of the columns, or many that recur often.
    """
    if min(rows.shape) < 2:
        return 0
    rows = rows[np.r_[True, (rows[1:] != rows[:-1]).any(axis=1)]]
    counts, *halves = (
        np.unique(whole_rows(part), return_counts=True)[1]
        for part in (rows, *np.array_split(rows, 2, axis=1))
    )
    others = np.sort(counts)[:-1]
    by_chance = min(map(len, halves)) < len(counts) or (others > 3).any()
    return int((others * (others - 1) // 2).sum()) if by_chance else 0
