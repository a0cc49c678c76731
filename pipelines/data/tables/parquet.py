"""Parquet files as sheets."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from rholink.pipelines.data.files import check_shape
from rholink.pipelines.data.names import tidy
from rholink.pipelines.data.tables.sheet import Sheet
from rholink.quantum.errors import InputError


def read_parquet(path: Path, source: str) -> Sheet:
    from pyarrow.parquet import ParquetFile  # It loads the cloud file systems, which no other table needs.

    with path.open("rb") as file:
        try:
            parquet = ParquetFile(file)
            check_shape(parquet.metadata.num_rows, parquet.metadata.num_columns, source)
            table = parquet.read()
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{source} is damaged or is not a Parquet file; save it again") from error
    return Sheet(
        source, tuple(map(tidy, table.column_names)), tuple(table.columns), np.arange(len(table)) + 1
    )
