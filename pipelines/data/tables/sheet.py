"""A table's cells before any column has a role: what the readers of all formats give."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rholink.pipelines.data.dataset import Indices, Texts
from rholink.pipelines.data.names import column_key, quoted
from rholink.quantum.errors import InputError


@dataclass(frozen=True, eq=False)
class Recordings:
    """The files that a sheet was joined from: their numbers of rows, and what their paths say."""

    lengths: Indices
    titles: list[str]
    names: list[str]
    classes: list[str] | None
    sessions: list[str]
    session_rule: str

    def by_row(self, values: list[str] | None) -> Texts | None:
        return None if values is None else np.repeat(values, self.lengths)


@dataclass(frozen=True, eq=False)
class Sheet:
    """Columns of equal length. `names` is None without a header; `rows` holds the file's own row numbers."""

    source: str
    names: tuple[str, ...] | None
    columns: tuple[pa.ChunkedArray, ...]
    rows: Indices
    notes: tuple[str, ...] = ()
    # Where the format itself says which columns these are.
    label: int | None = None
    session: int | None = None
    targets: Mapping[int, str] = field(default_factory=dict)
    features_declared: bool = False
    recordings: Recordings | None = None
    # Columns that are never features, and for a column of arrays, those that it was unpacked into.
    ignored: frozenset[int] = frozenset()
    elements: Mapping[int, range] = field(default_factory=dict)

    @cached_property
    def keys(self) -> list[str]:
        return [column_key(name) for name in self.names or ()]

    def name(self, column: int) -> str:
        return self.names[column] if self.names else ""

    def keeping(self, rows: NDArray[np.bool_], note: str, kind: str) -> "Sheet":
        """Only these rows, which are `kind`. No file may lose all of its own."""
        if rows.all():
            return self
        if files := self.recordings:
            files = replace(
                files, lengths=np.add.reduceat(rows.astype(np.intp), files.lengths.cumsum() - files.lengths)
            )
            if not files.lengths.all():
                raise InputError(f"{files.titles[files.lengths.argmin()]} has no packets {kind}; remove it")
        columns = tuple(column.filter(rows) for column in self.columns)
        return replace(
            self, columns=columns, rows=self.rows[rows], recordings=files, notes=(*self.notes, note)
        )

    def position(self, key: str) -> int:
        if self.keys.count(key) > 1:
            raise self.repeated_name(key)
        return self.keys.index(key)

    def repeated_name(self, key: str) -> InputError:
        first, second, *_ = (column + 1 for column, other in enumerate(self.keys) if other == key)
        return InputError(
            f"{self.source}: columns {first} and {second} are both named {quoted(key)}; rename one"
        )

    def title(self, column: int) -> str:
        """How messages call a column."""
        name = self.name(column)
        return f"column {quoted(name) if name else column + 1}"

    def fault(self, column: int, position: int, problem: str) -> InputError:
        """The error for one cell."""
        source = self.source
        if files := self.recordings:
            source = files.titles[np.searchsorted(files.lengths.cumsum(), position, side="right")]
        return InputError(f"{source}, row {self.rows[position]}, {self.title(column)}: {problem}")
