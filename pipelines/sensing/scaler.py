"""From a table's rows to what a network takes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rholink.quantum.errors import InputError

# Far enough for any real row, and near enough that float32 never overflows behind it.
_MAX_DEVIATIONS = 1e6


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
        return cls(
            fill, filled.mean(axis=0), np.where(np.ptp(filled, axis=0) > 0, filled.std(axis=0), np.inf)
        )

    def __call__(self, features: NDArray) -> NDArray[np.float32]:
        if features.ndim != 2 or features.shape[1] != len(self.mean):
            raise InputError(
                f"The model takes rows of {len(self.mean)} features, got shape {features.shape}."
            )
        scaled = np.where(np.isnan(features), self.fill, features)
        scaled -= self.mean
        scaled /= self.scale
        return scaled.clip(-_MAX_DEVIATIONS, _MAX_DEVIATIONS, out=scaled).astype(np.float32, order="C")
