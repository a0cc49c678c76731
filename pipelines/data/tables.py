"""Reading a user's measurements: CSV, Parquet, NPZ, or Talon sweep logs."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from rholink.pipelines.data.columns import matching_rows, training_rows
from rholink.pipelines.data.dataset import Dataset
from rholink.pipelines.data.delimited import read_delimited
from rholink.pipelines.data.files import check_bytes, open_text, os_errors_named
from rholink.pipelines.data.names import column_key, listed
from rholink.pipelines.data.npz_table import read_npz
from rholink.pipelines.data.parquet import read_parquet
from rholink.pipelines.data.sheet import Sheet
from rholink.pipelines.data.talon import is_talon, read_talon
from rholink.quantum.errors import InputError

MAX_CLASSES = 1000

_SPREADSHEETS = (".xlsx", ".xls", ".ods")
_OTHER_FORMATS = (*_SPREADSHEETS, ".npy", ".mat", ".h5", ".pkl", ".json", ".zip", ".gz", ".png", ".jpg")


def read_table(
    path: str | Path, *, label: str | None = None, session: str | None = None, sender: str | None = None
) -> Dataset:
    """Labelled rows of at least two classes, to train on.

    `label` and `session` name columns, or give their numbers from 1. `sender` is the MAC address, or
    its last digits, whose sweeps to take from Talon logs.
    """
    dataset = _read(Path(path), None, label=label, session=session, sender=sender, labelled=True)
    classes = [] if dataset.labels is None else list(dict.fromkeys(dataset.labels.tolist()))
    if len(classes) < 2:
        raise InputError(
            f"{dataset.source} has only one class, {listed(classes)}; training needs at least two"
        )
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"{dataset.source} has {len(classes):,} classes, over the limit of {MAX_CLASSES:,}; "
            "name the classes' column with --label, or group its values"
        )
    return dataset


def read_features(
    path: str | Path,
    feature_names: Sequence[str],
    *,
    label: str | None = None,
    session: str | None = None,
    sender: str | None = None,
    labelled: bool = False,
) -> Dataset:
    """The named features in this order, to predict or score. Labels come too; `labelled` requires them."""
    return _read(Path(path), feature_names, label=label, session=session, sender=sender, labelled=labelled)


def _read(
    path: Path,
    feature_names: Sequence[str] | None,
    *,
    label: str | None,
    session: str | None,
    sender: str | None,
    labelled: bool,
) -> Dataset:
    with os_errors_named(path):
        sheet = None if path.is_dir() else _read_sheet(path, feature_names, label=label, session=session)
        if sheet is None:
            if label is not None or session is not None:
                raise InputError(
                    "Talon logs take labels and sessions from their paths; drop --label and --session"
                )
            if labelled and not path.is_dir():
                raise InputError(
                    f"{path.name} is one Talon log, without labels; give a folder <label>/<session>.txt"
                )
            return read_talon(path, sender=sender, feature_names=feature_names)
    if sender is not None:
        raise InputError(f"--sender chooses within Talon logs, and {path.name} is a table; drop it")
    if feature_names is None:
        dataset = training_rows(sheet, label=label, session=session)
    else:
        dataset = matching_rows(sheet, feature_names, label=label, session=session, labelled=labelled)
    del sheet  # The cells make room before the columns are copied into rows.
    pa.default_memory_pool().release_unused()
    return replace(dataset, features=np.ascontiguousarray(dataset.features))


def _read_sheet(
    path: Path, feature_names: Sequence[str] | None, *, label: str | None, session: str | None
) -> Sheet | None:
    """None for a Talon log."""
    _check_file(path)
    if path.suffix.lower() == ".npz":
        return read_npz(path, label=label, session=session)
    if path.suffix.lower() in (".parquet", ".pq"):
        return read_parquet(path)
    names = (label or "label", session or "session", *(feature_names or ()))
    with open_text(path, path.name) as text:
        if is_talon(text):
            return None
        return read_delimited(text, path.name, expected={column_key(name) for name in names})


def _check_file(path: Path) -> None:
    if not path.exists():
        raise InputError(f"{path} does not exist; check the path")
    if not path.is_file():
        raise InputError(f"{path} is a pipe or a device; save the data to a file and give that")
    if path.suffix.lower() in _OTHER_FORMATS:
        raise InputError(
            f"{path.name}: {path.suffix} files are not read as tables; save it as CSV, Parquet or NPZ"
        )
    check_bytes(path.stat().st_size, path.name)
