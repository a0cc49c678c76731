"""NPZ files as sheets."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from rholink.pipelines.data.files import check_shape
from rholink.pipelines.data.names import is_session_name, listed, quoted, tidy
from rholink.pipelines.data.npz import Npz
from rholink.pipelines.data.request import ReadRequest
from rholink.pipelines.data.tables.sheet import Sheet
from rholink.quantum.errors import InputError

_ROWS_AT_ONCE = 1024  # So many are transposed within the processor's cache.


def read_npz(path: Path, request: ReadRequest) -> Sheet:
    """Arrays `X` (rows, F), `y` and `session` (rows,), and `feature_names` (F,). Only `X` must be there."""
    npz = Npz(path)
    columns = _feature_columns(npz)
    rows, header = len(columns[0]), None
    if names := npz.find("feature_names"):
        header = [tidy(str(name)) for name in _vector(npz, names, len(columns))]
    roles = {}
    for role, given, usual in (
        ("label", request.label, (request.usual_label, "y")),
        ("session", request.session, (request.usual_session, "session", *filter(is_session_name, npz.names))),
    ):
        if name := (npz.find(*filter(None, usual)) if given is None else _require(npz, given)):
            roles[role] = len(columns)
            columns.append(_vector(npz, name, rows))
    return Sheet(
        npz.source,
        None if header is None else (*header, *roles),
        tuple(pa.chunked_array([column]) for column in columns),
        np.arange(rows) + 1,
        label=roles.get("label"),
        session=roles.get("session"),
        features_declared=True,
    )


def _require(npz: Npz, name: str) -> str:
    if found := npz.find(name):
        return found
    raise InputError(
        f"{npz.source} has no array {quoted(name)}, only {listed(npz.names) or 'none'}; "
        "save it with numpy.savez(path, X=features, y=labels)"
    )


def _feature_columns(npz: Npz) -> list[pa.Array]:
    name, source = _require(npz, "X"), npz.source
    shape, _ = npz.header(name)
    if len(shape) != 2 or not shape[1]:
        raise InputError(f"{source}: X has shape {shape}; reshape it to (rows, features)")
    check_shape(shape[0], shape[1], source)
    features = npz.read(name)
    if features.dtype.kind not in "biuf":
        raise InputError(f"{source}: X holds {features.dtype} values; give real numbers, such as magnitudes")
    columns = np.empty(shape[::-1])
    for start in range(0, len(features), _ROWS_AT_ONCE):
        columns[:, start : start + _ROWS_AT_ONCE] = features[start : start + _ROWS_AT_ONCE].T
    return [pa.array(column) for column in columns]


def _vector(npz: Npz, name: str, length: int) -> pa.Array:
    values = npz.read(name)
    if values.shape not in ((length,), (length, 1), (1, length)) or values.dtype.kind not in "biufSUM":
        raise InputError(
            f"{npz.source}: {name} holds {values.dtype} values of shape {values.shape}; "
            f"to match X it needs {length:,} numbers or strings in one dimension"
        )
    values = values.ravel()
    return pa.array(values.astype(str) if values.dtype.kind == "M" else values.tolist())
