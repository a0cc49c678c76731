"""Rows of measurements, whatever file they came from."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rholink.pipelines.records import Record

Texts = NDArray[np.str_]
Indices = NDArray[np.intp]


class RowFacts(Record):
    """What a report says of the rows that score a model. `left_out` counts those it had learned from."""

    source: str
    simulated: bool
    test_rows: int
    left_out: int
    train_sessions: list[str]
    test_sessions: list[str]
    description: str
    notes: list[str]


@dataclass(frozen=True, eq=False)
class Dataset:
    """Features (rows, F) in recording order, with a class and a session for each row where known.

    NaN stands only for a Talon sector that was not heard. `source` is a name fit for a report, and
    `notes` are sentences on what the reader left out or assumed. Test rows have `facts`, which stay those
    of the whole test set in any part of it. If the reader left out identifiers, `with_identifiers` names the
    features together with them.
    """

    features: NDArray[np.float64]
    labels: Texts | None
    sessions: Texts | None
    feature_names: tuple[str, ...]
    source: str
    simulated: bool = False
    notes: tuple[str, ...] = ()
    facts: RowFacts | None = None
    with_identifiers: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.features.ndim != 2 or self.features.shape[1] != len(self.feature_names):
            raise ValueError(f"features must be (rows, {len(self.feature_names)}), not {self.features.shape}")
        for name, values in (("labels", self.labels), ("sessions", self.sessions)):
            if values is not None and values.shape != (len(self),):
                raise ValueError(f"{name} must be ({len(self)},), not {values.shape}")

    def __len__(self) -> int:
        return len(self.features)

    def take(self, indices: ArrayLike) -> "Dataset":
        """The rows at these positions, or where this mask is true."""
        rows = np.asarray(indices)
        return replace(
            self,
            features=self.features[rows],
            labels=None if self.labels is None else self.labels[rows],
            sessions=None if self.sessions is None else self.sessions[rows],
        )


def whole_rows(table: NDArray[Any]) -> NDArray[np.void]:
    """Each row's bytes as one value, which NumPy sorts and matches far quicker than with `axis=0`."""
    return np.ascontiguousarray(table).view(f"V{table.itemsize * table.shape[1]}").ravel()
