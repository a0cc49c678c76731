"""Reading a user's measurements: CSV, Parquet, NPZ, or Talon sweep logs."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from rholink.pipelines.data.dataset import Dataset
from rholink.pipelines.data.files import check_bytes, open_text, os_errors_named
from rholink.pipelines.data.labels import check_classes
from rholink.pipelines.data.names import column_key, quoted
from rholink.pipelines.data.request import ReadRequest
from rholink.pipelines.data.tables.columns import matching_rows, training_rows
from rholink.pipelines.data.tables.delimited import read_delimited
from rholink.pipelines.data.tables.npz import read_npz
from rholink.pipelines.data.tables.parquet import read_parquet
from rholink.pipelines.data.tables.sheet import Sheet
from rholink.pipelines.data.talon.logs import is_talon, read_talon
from rholink.pipelines.files import MAC_ADDRESS, public_name
from rholink.quantum.errors import InputError

_OTHER_FORMATS = (
    ".xlsx",
    ".xls",
    ".ods",
    ".npy",
    ".mat",
    ".h5",
    ".pkl",
    ".json",
    ".zip",
    ".gz",
    ".png",
    ".jpg",
)


def read_table(path: str | Path, **options: Any) -> Dataset:
    """Labelled rows of at least two classes, to train on. The options are those of `ReadRequest`."""
    dataset = _read(Path(path), ReadRequest(**options))
    assert dataset.labels is not None
    if (dataset.labels == dataset.labels[0]).all():
        raise InputError(
            f"{dataset.source} has only one class, {quoted(dataset.labels[0])}; training needs at least two"
        )
    check_classes(dataset.labels, dataset.source)
    return dataset


def read_features(
    path: str | Path, names: Sequence[str], *, labelled: bool = False, **options: Any
) -> Dataset:
    """The named features in this order, to predict or score. Labels come too; `labelled` requires them."""
    return _read(Path(path), ReadRequest(feature_names=names, labelled=labelled, **options))


def _read(path: Path, request: ReadRequest) -> Dataset:
    with os_errors_named(path):
        sheet = None if path.is_dir() else _read_sheet(path, request)
        if sheet is None:
            return read_talon(path, request)
    if request.sender is not None:
        raise InputError(f"--sender chooses within Talon logs, and {sheet.source} is a table; drop it")
    dataset = (training_rows if request.feature_names is None else matching_rows)(sheet, request)
    del sheet  # The cells make room before the columns are copied into rows.
    pa.default_memory_pool().release_unused()
    notes = tuple(MAC_ADDRESS.sub("[device]", note) for note in dataset.notes)  # They name columns.
    return replace(dataset, features=np.ascontiguousarray(dataset.features), notes=notes)


def _read_sheet(path: Path, request: ReadRequest) -> Sheet | None:
    """None for a Talon log."""
    source, suffix = public_name(path), path.suffix.lower()
    if not path.exists():
        raise InputError(f"{path} does not exist; check the path")
    if not path.is_file():
        raise InputError(f"{path} is a pipe or a device; save the data to a file and give that")
    if suffix in _OTHER_FORMATS:
        raise InputError(
            f"{source}: {path.suffix} files are not read as tables; save it as CSV, Parquet or NPZ"
        )
    check_bytes(path.stat().st_size, source)
    if suffix == ".npz":
        return read_npz(path, request)
    if suffix in (".parquet", ".pq"):
        return read_parquet(path, source)
    roles = request.label or "label", request.session or "session", request.usual_label, request.usual_session
    # The number of a column says nothing of the header, and may well stand in a row of data.
    names = [*(role for role in roles if role and not role.isdecimal()), *(request.feature_names or ())]
    with open_text(path, source) as text:
        if is_talon(text):
            return None
        return read_delimited(text, source, expected={column_key(name) for name in names})
