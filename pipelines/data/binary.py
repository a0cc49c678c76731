"""Parquet and NPZ files as sheets."""

import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from rholink.pipelines.data.files import check_bytes, check_shape
from rholink.pipelines.data.names import column_key, listed, quoted, tidy
from rholink.pipelines.data.sheet import Sheet
from rholink.quantum.errors import InputError


def read_parquet(path: Path) -> Sheet:
    try:
        with pq.ParquetFile(path) as file:
            check_shape(file.metadata.num_rows, file.metadata.num_columns, path.name)
            table = file.read()
    except (pa.ArrowException, OSError) as error:
        if isinstance(error, PermissionError):
            raise
        raise InputError(f"{path.name} is damaged or is not a Parquet file; save it again") from error
    return Sheet(
        path.name, tuple(map(tidy, table.column_names)), tuple(table.columns), np.arange(len(table)) + 1
    )


def read_npz(path: Path, *, label: str | None, session: str | None) -> Sheet:
    """Arrays `X` (rows, F), `y` and `session` (rows,), and `feature_names` (F,). Only `X` must be there."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            members = zipfile.ZipFile(file).infolist()
            check_bytes(sum(member.file_size for member in members), f"{path.name}, unpacked,")
            features = _array(archive, path.name, "X", required=True)
            labels = _array(archive, path.name, label or "y", required=label is not None)
            sessions = _array(archive, path.name, session or "session", required=session is not None)
            names = _array(archive, path.name, "feature_names", required=False)
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise InputError(f"{path.name} is damaged or is not an NPZ file; save it with numpy.savez") from error
    assert features is not None
    if features.ndim != 2 or not features.shape[1]:
        raise InputError(f"{path.name}: X has shape {features.shape}; reshape it to (rows, features)")
    if features.dtype.kind not in "biuf":
        raise InputError(
            f"{path.name}: X holds {features.dtype} values; give real numbers, such as magnitudes"
        )
    rows, width = features.shape
    check_shape(rows, width, path.name)

    def vector(values: NDArray[Any], name: str, length: int) -> pa.Array:
        if values.shape not in ((length,), (length, 1), (1, length)) or values.dtype.kind not in "biufSUM":
            raise InputError(
                f"{path.name}: {name} holds {values.dtype} values of shape {values.shape}; "
                f"to match X it needs {length:,} numbers or strings in one dimension"
            )
        values = values.ravel()
        return pa.array(values.astype(str) if values.dtype.kind == "M" else values.tolist())

    columns = [pa.array(column.astype(np.float64)) for column in features.T]
    header = None if names is None else [tidy(str(n)) for n in vector(names, "feature_names", width)]
    roles = {}
    for role, name, values in (("label", label or "y", labels), ("session", session or "session", sessions)):
        if values is not None:
            roles[role] = len(columns)
            columns.append(vector(values, name, rows))
            if header is not None:
                header.append(role)
    return Sheet(
        path.name,
        None if header is None else tuple(header),
        tuple(pa.chunked_array([column]) for column in columns),
        np.arange(rows) + 1,
        label=roles.get("label"),
        session=roles.get("session"),
        features_declared=True,
    )


def _array(archive: np.lib.npyio.NpzFile, source: str, name: str, *, required: bool) -> NDArray[Any] | None:
    found = [name] if name in archive else [key for key in archive if column_key(key) == column_key(name)]
    if not found:
        if required:
            raise InputError(
                f"{source} has no array {quoted(name)}, only {listed(archive.files) or 'none'}; "
                "save it with numpy.savez(path, X=features, y=labels)"
            )
        return None
    try:
        return np.asarray(archive[found[0]])
    except (ValueError, MemoryError) as error:
        raise InputError(
            f"{source}: array {quoted(name)} is damaged or holds pickled Python objects, which are never "
            "loaded; convert it with .astype(float) or .astype(str) and save it again"
        ) from error
