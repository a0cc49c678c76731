"""Reading a user's measurements: a table, a file of arrays, a log, or a folder of recordings."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from rholink.pipelines.data.dataset import Dataset
from rholink.pipelines.data.files import check_bytes, open_text, os_errors_named
from rholink.pipelines.data.labels import check_classes
from rholink.pipelines.data.missing import NO_MARK, evident_mark, is_marked, mark_text
from rholink.pipelines.data.names import column_key, quoted
from rholink.pipelines.data.npz import Npy, Npz
from rholink.pipelines.data.request import ReadRequest, column_names
from rholink.pipelines.data.tables.arrays import read_arrays
from rholink.pipelines.data.tables.columns import matching_rows, training_rows
from rholink.pipelines.data.tables.delimited import read_delimited
from rholink.pipelines.data.tables.esp32 import is_esp32_log, packet_lines
from rholink.pipelines.data.tables.excel import read_excel
from rholink.pipelines.data.tables.matlab import read_matlab
from rholink.pipelines.data.tables.parquet import read_parquet
from rholink.pipelines.data.tables.recordings import find_recordings, read_recordings
from rholink.pipelines.data.tables.sheet import Sheet
from rholink.pipelines.data.tables.totals import without_totals
from rholink.pipelines.data.talon.folder import LOG_SUFFIXES
from rholink.pipelines.data.talon.logs import is_talon, read_talon
from rholink.pipelines.files import MAC_ADDRESS, public_name
from rholink.quantum.errors import InputError

_OTHER_FORMATS = (".xls", ".ods", ".h5", ".hdf5", ".pkl", ".json", ".zip", ".gz", ".png", ".jpg")


def read_table(path: str | Path, *, missing: float | str | None = None, **options: Any) -> Dataset:
    """Rows to train on, with two or more classes or with targets. The options are those of `ReadRequest`."""
    dataset = _read(Path(path), ReadRequest(missing=mark_text(missing), **options))
    if np.isnan(dataset.features).all():
        raise InputError(f"every reading of {dataset.source} is missing; check --features and --missing")
    if dataset.targets is not None:
        if not np.ptp(dataset.targets, axis=0).any():
            raise InputError(f"the targets of {dataset.source} are the same in every row; choose others")
        return dataset
    assert dataset.labels is not None
    if (dataset.labels == dataset.labels[0]).all():
        raise InputError(
            f"{dataset.source} has only one class, {quoted(dataset.labels[0])}; training needs at least two"
        )
    check_classes(dataset.labels, dataset.source)
    return dataset


def read_features(
    path: str | Path,
    names: Sequence[str],
    *,
    labelled: bool = False,
    missing: float | str | None = None,
    **options: Any,
) -> Dataset:
    """The named features in this order, to predict or score. Labels come too; `labelled` requires them."""
    request = ReadRequest(feature_names=names, labelled=labelled, missing=mark_text(missing), **options)
    return _read(Path(path), request)


def _read(path: Path, request: ReadRequest) -> Dataset:
    with os_errors_named(path):
        sheet = (
            _read_folder(path, request) if path.is_dir() else _read_sheet(path, public_name(path), request)
        )
        if sheet is None:
            return read_talon(path, request)
    dataset = (training_rows if request.feature_names is None else matching_rows)(sheet, request)
    del sheet  # The cells make room before the columns are copied into rows.
    pa.default_memory_pool().release_unused()
    dataset = _with_missing_counted(dataset, request)
    notes = tuple(MAC_ADDRESS.sub("[device]", note) for note in dataset.notes)  # They name columns.
    return replace(dataset, features=np.ascontiguousarray(dataset.features), notes=notes)


def _with_missing_counted(dataset: Dataset, request: ReadRequest) -> Dataset:
    """Only training looks for an evident mark. A model reads every later table as it read its own."""
    features, mark, notes = dataset.features, request.missing, list(dataset.notes)
    if mark is None and request.feature_names is None and (mark := evident_mark(features, dataset.source)):
        features[is_marked(features, mark)] = np.nan
        notes.append(
            f"In {dataset.source}, {mark} lies far from all other readings, and is taken to mean "
            f"'not heard'. If it is a reading, say --missing {NO_MARK}."
        )
    if count := np.count_nonzero(np.isnan(features)):
        share = f"{count:,} of {features.size:,} ({count / features.size:.2%})"
        notes.append(f"Readings missing in {dataset.source}, and taken as not heard: {share}.")
    return replace(dataset, missing=mark, notes=tuple(notes))


def _read_folder(folder: Path, request: ReadRequest) -> Sheet | None:
    """None for Talon logs."""

    def read(file: Path, title: str) -> Sheet:
        if (sheet := _read_sheet(file, title, request)) is None:
            raise InputError(f"{title} is a Talon log among tables; keep the two kinds in separate folders")
        return sheet

    files = find_recordings(folder)
    for log in [file for file in files if file.suffix.lower() in LOG_SUFFIXES][:2]:
        check_bytes(log.stat().st_size, public_name(log))
        if is_esp32_log(log):
            break
        with open_text(log, f"{public_name(log.parent)}/{public_name(log)}") as text:
            if is_talon(text):
                return None
    return read_recordings(folder, files, read, request.classes)


def _read_sheet(path: Path, source: str, request: ReadRequest) -> Sheet | None:
    """None for a Talon log."""
    suffix = path.suffix.lower()
    if not path.exists():
        raise InputError(f"{path} does not exist; check the path")
    if not path.is_file():
        raise InputError(f"{path} is a pipe or a device; save the data to a file and give that")
    if suffix in _OTHER_FORMATS:
        raise InputError(
            f"{source}: {path.suffix} files are not read as tables; save it as CSV, XLSX, Parquet, NPZ or MAT"
        )
    check_bytes(path.stat().st_size, source)
    asked = [request.label, request.session, request.usual_label, request.usual_session]
    roles = [*filter(None, asked), *column_names(request.target or request.usual_target)]
    if suffix == ".npz":
        return read_arrays(Npz(path, source), request)
    if suffix == ".npy":
        return read_arrays(Npy(path, source, roles), request)
    if suffix == ".mat":
        return read_matlab(path, source, request)
    if suffix in (".parquet", ".pq"):
        return read_parquet(path, source)
    roles += ["label"] * (request.label is None) + ["session"] * (request.session is None)
    # The number of a column says nothing of the header, and may well stand in a row of data.
    names = [*(role for role in roles if not role.isdecimal()), *(request.feature_names or ())]
    expected = {column_key(name) for name in names}
    if suffix in (".xlsx", ".xlsm"):
        return without_totals(read_excel(path, source, expected=expected), request.classes)
    if is_esp32_log(path):
        packets, notes = packet_lines(path, source)
        with open_text(packets, source) as text:
            sheet = read_delimited(text, source, expected={*expected, "rssi", "mac"}, separator=",")
        return replace(sheet, notes=(*notes, *sheet.notes))
    with open_text(path, source) as text:
        if is_talon(text):
            return None
        return without_totals(read_delimited(text, source, expected=expected), request.classes)
