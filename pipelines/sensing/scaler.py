"""From a table's rows to what a network takes."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from rholink.quantum.errors import InputError

# Far enough for any real row, and near enough that float32 never overflows behind it.
_MAX_DEVIATIONS = 1e6
_FLOAT64_ROUNDING = 2**8 * np.finfo(np.float64).eps
_FLOAT32_ROUNDING = 4 * np.finfo(np.float32).eps
_FEW_VALUES = 8
_WEAKEST_DBM = -200


@dataclass(frozen=True, eq=False)
class Scaler:
    """Fills missing values, then standardises. Each array has one entry per feature.

    A value is missing where a sector was too weak to hear, so it is filled with the lowest value that
    its column had in training.
    """

    fill: NDArray[np.float64]
    mean: NDArray[np.float64]
    scale: NDArray[np.float64]

    @classmethod
    def fit(cls, features: NDArray) -> "Scaler":
        features = np.asarray(features, dtype=np.float64)
        fill = np.nan_to_num(np.fmin.reduce(features, axis=0))
        filled = np.where(np.isnan(features), fill, features)
        # A constant column taught the model nothing: an infinite scale keeps it silent if it varies later.
        return cls(fill, filled.mean(axis=0), np.where(_constant(filled), np.inf, filled.std(axis=0)))

    def __call__(self, features: NDArray) -> NDArray[np.float32]:
        if features.ndim != 2 or features.shape[1] != len(self.mean):
            raise InputError(
                f"The model takes rows of {len(self.mean)} features, got shape {features.shape}."
            )
        scaled = self._filled(features)
        scaled -= self.mean
        scaled /= self.scale
        return scaled.clip(-_MAX_DEVIATIONS, _MAX_DEVIATIONS, out=scaled).astype(np.float32, order="C")

    def _filled(self, features: NDArray) -> NDArray[np.float64]:
        return np.where(np.isnan(features), self.fill, features)

    def describes(self, features: NDArray) -> bool:
        """Whether it was fitted to these very rows, in any order, and but for rounding or a few edits."""
        if not len(features) or np.isinf(self.scale).all():
            return False
        scaled = self(features)[:, np.isfinite(self.scale)].astype(float)
        misfit = np.maximum(abs(scaled.mean(axis=0)), abs(scaled.std(axis=0) - 1))
        return bool(np.median(misfit) < 1e-4)


@dataclass(frozen=True, eq=False)
class FingerprintScaler(Scaler):
    """For levels in dBm of transmitters that mostly go unheard, where standardising would blow rare ones up.

    A reading becomes its height above the table's weakest, `fill`, and all columns share one scale. Each row
    is brought near to one length, since a phone or a body in the way weakens all of its readings at once.

    Attributes:
        faint: Rows that are shorter than this stay short, so that a row's strength is not lost.
    """

    faint: float

    @staticmethod
    def suits(features: NDArray) -> bool:
        """Whether these are levels in dBm, and over half are missing or stand at the table's weakest."""
        low, high = np.fmin.reduce(features, axis=None), np.fmax.reduce(features, axis=None)
        return bool(_WEAKEST_DBM <= low < high <= 0 and 2 * np.count_nonzero(features > low) < features.size)

    @classmethod
    def fit(cls, features: NDArray) -> "FingerprintScaler":
        features = np.asarray(features, dtype=np.float64)
        floor = np.full(features.shape[1], np.nanmin(features))
        heard = features > floor
        lengths = np.linalg.norm(np.where(heard, features - floor, 0), axis=1)
        silent = np.where(heard.any(axis=0), 1, np.inf)
        unscaled = cls(floor, 0 * floor, silent, float(np.median(lengths[lengths > 0])) / 2)
        rows = unscaled._filled(features)
        return replace(unscaled, mean=rows.mean(axis=0), scale=silent * np.sqrt(np.mean(rows[heard] ** 2)))

    def _filled(self, features: NDArray) -> NDArray[np.float64]:
        heights = np.where((features > self.fill) & np.isfinite(self.scale), features - self.fill, 0)
        return heights / np.hypot(np.linalg.norm(heights, axis=1, keepdims=True), self.faint)


@dataclass(frozen=True, eq=False)
class TargetScaler:
    """Centres a regression's targets, and divides all by one scale, so that distances keep their meaning."""

    mean: NDArray[np.float64]
    scale: float

    @classmethod
    def fit(cls, targets: NDArray[np.float64]) -> "TargetScaler":
        return cls(targets.mean(axis=0), float(np.sqrt(targets.var(axis=0).mean())) or 1.0)

    def __call__(self, targets: NDArray[np.float64]) -> NDArray[np.float32]:
        scaled = (targets - self.mean) / self.scale
        return scaled.clip(-_MAX_DEVIATIONS, _MAX_DEVIATIONS).astype(np.float32)

    def inverse(self, scaled: NDArray[np.floating]) -> NDArray[np.float64]:
        return self.mean + self.scale * scaled.astype(np.float64)


def _constant(columns: NDArray[np.float64]) -> NDArray[np.bool_]:
    """The columns whose values differ by rounding errors at most, as 0.3 and 0.1 + 0.2 do."""
    low, high = columns.min(axis=0), columns.max(axis=0)
    size = np.maximum(abs(low), abs(high))
    constant = high - low <= _FLOAT64_ROUNDING * size
    # A fine reading on a large offset has many values, and a count has whole ones. An error on a zero is
    # small only beside the other columns.
    suspect = high - low <= np.maximum(_FLOAT32_ROUNDING * size, np.finfo(float).eps * np.median(size))
    for column in np.flatnonzero(suspect & ~constant):
        values = np.unique(columns[:, column])
        constant[column] = len(values) <= _FEW_VALUES and (values % 1).any()
    return constant
