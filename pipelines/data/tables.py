"""Reading a user's measurements: CSV, Parquet, NPZ, or Talon sweep logs."""

from collections.abc import Sequence
from pathlib import Path

from rholink.pipelines.data.binary import read_npz, read_parquet
from rholink.pipelines.data.columns import matching_rows, training_rows
from rholink.pipelines.data.dataset import Dataset
from rholink.pipelines.data.delimited import read_delimited
from rholink.pipelines.data.files import check_bytes
from rholink.pipelines.data.names import column_key, listed
from rholink.pipelines.data.talon import is_talon, read_talon
from rholink.quantum.errors import InputError

__all__ = ["Dataset", "read_features", "read_table"]

MAX_CLASSES = 1000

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
    suffix = path.suffix.lower()
    try:
        if not path.exists():
            raise InputError(f"{path} does not exist; check the path")
        if not path.is_dir():
            _check_file(path)
        if suffix not in (".npz", ".parquet", ".pq") and is_talon(path):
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
        if suffix == ".npz":
            sheet = read_npz(path, label=label, session=session)
        elif suffix in (".parquet", ".pq"):
            sheet = read_parquet(path)
        else:
            names = (label or "label", session or "session", *(feature_names or ()))
            sheet = read_delimited(path, expected={column_key(name) for name in names})
    except OSError as error:
        raise InputError(f"{error.filename or path} cannot be read: {error.strerror}") from error
    if feature_names is None:
        return training_rows(sheet, label=label, session=session)
    return matching_rows(sheet, feature_names, label=label, session=session, labelled=labelled)


def _check_file(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"{path} is a pipe or a device; save the data to a file and give that")
    if path.suffix.lower() in _OTHER_FORMATS:
        raise InputError(
            f"{path.name}: {path.suffix} files are not read as tables; save it as CSV, Parquet or NPZ"
        )
    check_bytes(path.stat().st_size, path.name)
