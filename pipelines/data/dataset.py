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

    NaN stands for a reading that is missing, or was not heard. `source` is a name fit for a report, and
    `notes` are sentences on what the reader left out or assumed. Test rows have `facts`, which stay those
    of the whole test set in any part of it. If the reader left out identifiers, `with_identifiers` names the
    features together with them.

    Attributes:
        targets: (rows, T) quantities to predict, in place of `labels`.
        recordings: Each row's unbroken recording. Without them, a session's consecutive rows are one.
        in_files: Whether the `recordings` are the files of a folder, under names fit for a report.
        missing: What marked a missing reading in the file, besides an empty cell.
        window: How many consecutive frames each row was made from.
        frames: For windows, the rows as they were read: the last frame of each window.
        places: In a part of a table, each row's position in the whole, which shows where rows are missing.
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
    targets: NDArray[np.float64] | None = None
    target_names: tuple[str, ...] = ()
    recordings: Texts | None = None
    missing: str | None = None
    window: int = 1
    frames: "Dataset | None" = None
    places: Indices | None = None
    in_files: bool = False

    def __post_init__(self) -> None:
        if self.features.ndim != 2 or self.features.shape[1] != len(self.feature_names):
            raise ValueError(f"features must be (rows, {len(self.feature_names)}), not {self.features.shape}")
        for name, values in self._by_row().items():
            shape = (len(self), len(self.target_names)) if name == "targets" else (len(self),)
            if values.shape != shape:
                raise ValueError(f"{name} must be {shape}, not {values.shape}")

    def __len__(self) -> int:
        return len(self.features)

    @property
    def as_read(self) -> "Dataset":
        """The rows before any windows were cut. Checksums and the rule on copies go by these."""
        return self if self.frames is None else self.frames

    def take(self, indices: ArrayLike) -> "Dataset":
        """The rows at these positions, or where this mask is true."""
        rows = np.asarray(indices)
        parts = {name: values[rows] for name, values in self._by_row().items()}
        places = np.arange(len(self)) if self.places is None else self.places
        frames = None if self.frames is None else self.frames.take(rows)
        return replace(self, features=self.features[rows], places=places[rows], frames=frames, **parts)

    def _by_row(self) -> dict[str, Any]:
        names = ("labels", "sessions", "targets", "recordings")
        return {name: values for name in names if (values := getattr(self, name)) is not None}


def whole_rows(table: NDArray[Any]) -> NDArray[np.void]:
    """Each row's bytes as one value, which NumPy sorts and matches far quicker than with `axis=0`."""
    return np.ascontiguousarray(table).view(f"V{table.itemsize * table.shape[1]}").ravel()
