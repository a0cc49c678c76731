"""Files of named arrays as sheets: NPZ, NPY and MAT."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rholink.pipelines.data.arrays import Arrays
from rholink.pipelines.data.files import check_shape, damage_named
from rholink.pipelines.data.names import column_key, is_session_name, listed, quoted, tidy
from rholink.pipelines.data.request import ReadRequest, column_names
from rholink.pipelines.data.tables.cells import magnitudes_note
from rholink.pipelines.data.tables.sheet import Sheet
from rholink.quantum.errors import InputError

_ROWS_AT_ONCE = 1024  # So many are transposed within the processor's cache.
_LABELS = ("y", "label", "labels")


def read_arrays(arrays: Arrays, request: ReadRequest) -> Sheet:
    """Arrays `X` (rows, …), `y` and `session` (rows,), and `feature_names`. Only `X` must be there.

    An option names an array, or else a column of `X`.
    """
    label = request.label or request.usual_label
    session = request.session or request.usual_session
    targets = column_names(request.target or request.usual_target)
    label_array = None if request.regression else _role_array(arrays, request.label, label, _LABELS)
    session_names = ("session", *filter(is_session_name, arrays.names))
    session_array = _role_array(arrays, request.session, session, session_names)
    roles = [name for name in (label_array, session_array, *map(arrays.find, targets)) if name]
    name = _features_array(arrays, roles)
    shape, source = arrays.header(name)[0], arrays.source
    rows_last = _has_rows_last(shape, arrays.header(roles[0])[0] if roles else None, request)
    rows, *inner = (shape[-1], *shape[:-1]) if rows_last else shape or (0,)
    check_shape(rows, prod(inner), source)
    values = arrays.read(name)
    if values.dtype.names and not inner:
        return _records(values, source)
    if not inner or not prod(inner):
        raise InputError(f"{source}: {name} has shape {shape}; reshape it to (rows, features)")
    if values.dtype.kind not in "biufc":
        raise InputError(f"{source}: {name} holds {values.dtype} values; give numbers")
    columns = _columns(np.moveaxis(values, -1, 0) if rows_last else values)
    header = _feature_names(arrays, inner)
    notes = [
        name.upper() != "X" and f"In {source}, the features are the array {quoted(name)}.",
        rows_last and f"In {source}, the rows lie along the last axis of {quoted(name)}.",
        len(inner) > 1 and f"In {source}, each row is an array of {' × '.join(map(str, inner))} readings.",
        values.dtype.kind == "c" and magnitudes_note(source),
    ]
    keys, width, added = [column_key(each) for each in header or ()], len(columns), []

    def add(array: str, parts: Sequence[pa.Array]) -> list[int]:
        added.extend([array] if len(parts) == 1 else [f"{array}_{n}" for n in range(1, len(parts) + 1)])
        columns.extend(parts)
        return list(range(len(columns) - len(parts), len(columns)))

    def places(wanted: str | None, array: str | None, *, required: bool, wide: bool = False) -> list[int]:
        if array:
            return add(array, _quantities(arrays, array, rows) if wide else [_vector(arrays, array, rows)])
        if wanted and column_key(wanted) in keys:
            return [keys.index(column_key(wanted))]
        spare = request.feature_names is None or width > len(request.feature_names)
        if wanted and wanted.isdecimal() and 1 <= int(wanted) <= width and spare:
            return [int(wanted) - 1]
        if wanted and required:
            raise _no_array(arrays, wanted)
        return []

    label_column = places(label, label_array, required=request.label is not None)
    session_column = places(session, session_array, required=request.session is not None)
    required = request.labelled or request.target is not None
    found = [places(each, arrays.find(each), required=required, wide=True) for each in targets]
    return Sheet(
        source,
        None if header is None else (*header, *(f"{each} (array)" for each in added)),
        tuple(pa.chunked_array([column]) for column in columns),
        np.arange(rows) + 1,
        tuple(str(note) for note in notes if note),
        label=next(iter(label_column), None),
        session=next(iter(session_column), None),
        targets={
            place: added[place - width]
            if place >= width
            else header[place]
            if header
            else f"column_{place + 1}"
            for each in (found if all(found) else ())
            for place in each
        },
        features_declared=True,
    )


def _role_array(arrays: Arrays, given: str | None, wanted: str | None, usual: Sequence[str]) -> str | None:
    return arrays.find(*filter(None, [wanted]), *(usual if given is None else ()))


def _no_array(arrays: Arrays, name: str) -> InputError:
    return InputError(
        f"{arrays.source} has no array {quoted(name)}, only {listed(arrays.names) or 'none'}; "
        "save the features as X and the labels as y"
    )


def _features_array(arrays: Arrays, roles: Sequence[str]) -> str:
    """`X`, or else the only matrix that has no other role."""
    if (name := arrays.find("X")) and name not in roles:
        return name
    shapes = {name: arrays.header(name)[0] for name in arrays.names if name not in roles}
    matrices = [name for name, shape in shapes.items() if sum(size > 1 for size in shape) > 1]
    if len(matrices) != 1:
        raise _no_array(arrays, "X")
    return matrices[0]


def _has_rows_last(shape: Sequence[int], role_shape: Sequence[int] | None, request: ReadRequest) -> bool:
    """MATLAB's users often put the rows last. The labels' number tells, or else a model's features."""
    if len(shape) < 2:
        return False
    if role_shape:
        return shape[0] != max(role_shape) == shape[-1] and role_shape[0] not in shape[:1]
    return prod(shape[1:]) != len(request.feature_names or ()) == prod(shape[:-1])


def _columns(values: NDArray[Any]) -> list[pa.Array]:
    columns = np.empty((prod(values.shape[1:]), len(values)))
    for start in range(0, len(values), _ROWS_AT_ONCE):
        part = values[start : start + _ROWS_AT_ONCE].reshape(-1, len(columns))
        columns[:, start : start + _ROWS_AT_ONCE] = (
            abs(part.astype(complex)) if part.dtype.kind == "c" else part
        ).T
    return [pa.array(column) for column in columns]


def _feature_names(arrays: Arrays, inner: Sequence[int]) -> list[str] | None:
    """In an array of windows, the names may be those of the channels."""
    if not (array := arrays.find("feature_names")):
        return None
    by_channel = len(inner) == 2 and prod(arrays.header(array)[0]) == inner[1] != prod(inner)
    cells = _vector(arrays, array, inner[1] if by_channel else prod(inner)).to_pylist()
    names = [tidy(cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)) for cell in cells]
    return [f"{name}_t{time}" for time in range(inner[0]) for name in names] if by_channel else names


def _records(values: NDArray[Any], source: str) -> Sheet:
    """An array with named fields is a table like any other."""
    names = values.dtype.names or ()
    if odd := [name for name in names if values[name].ndim > 1 or values[name].dtype.kind not in "biufSUM"]:
        raise InputError(f"{source}: the field {quoted(odd[0])} must hold one real number or text a row")
    columns = tuple(pa.chunked_array([_cells(values[name], source)]) for name in names)
    return Sheet(source, tuple(map(tidy, names)), columns, np.arange(len(values)) + 1)


def _quantities(arrays: Arrays, name: str, rows: int) -> list[pa.Array]:
    """A regression's targets, which one array may hold side by side."""
    shape = arrays.header(name)[0]
    if len(shape) != 2 or rows not in shape or 1 in shape:
        return [_vector(arrays, name, rows)]
    check_shape(rows, prod(shape) // max(rows, 1), arrays.source)
    if (values := arrays.read(name)).dtype.kind not in "biuf":
        raise InputError(f"{arrays.source}: {name} holds {values.dtype} values; give real numbers")
    return _columns(values if shape[0] == rows else values.T)


def _vector(arrays: Arrays, name: str, length: int) -> pa.Array:
    values = arrays.read(name)
    if values.shape not in ((length,), (length, 1), (1, length)) or values.dtype.kind not in "biufSUM":
        raise InputError(
            f"{arrays.source}: {name} holds {values.dtype} values of shape {values.shape}; "
            f"to match X it needs {length:,} numbers or strings in one dimension"
        )
    return _cells(values.ravel(), arrays.source)


def _cells(values: NDArray[Any], source: str) -> pa.Array:
    with damage_named(source, "an array of numbers or of valid text"):
        cells = pa.array(values.astype(str) if values.dtype.kind == "M" else values.tolist())
        cells.validate(full=True)
    return cells
