"""A table's cells before any column has a role: what the CSV, Parquet and NPZ readers all give."""

from dataclasses import dataclass

import pyarrow as pa

from rholink.pipelines.data.dataset import Indices
from rholink.pipelines.data.names import quoted
from rholink.quantum.errors import InputError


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
    features_declared: bool = False

    def title(self, column: int) -> str:
        """How messages call a column."""
        name = self.names[column] if self.names else ""
        return f"column {quoted(name) if name else column + 1}"

    def fault(self, column: int, position: int, problem: str) -> InputError:
        """The error for one cell."""
        return InputError(f"{self.source}, row {self.rows[position]}, {self.title(column)}: {problem}")
