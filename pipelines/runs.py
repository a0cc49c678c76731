"""Run folders. A run is unfinished until its `results.json` appears, and never changes after that."""

import hashlib
import itertools
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from filelock import FileLock, Timeout

from rholink.quantum.errors import InputError

from .files import SCRATCH_NAMES, write_atomically
from .records import Json, from_data, to_data

if TYPE_CHECKING:
    from pandas import DataFrame

T = TypeVar("T")
RESULTS = "results.json"
CHECKPOINT = "checkpoint.pt"
_UNFINISHED = ".unfinished"
_LOCK = ".rholink-lock"
_FORMULA = re.compile(r"(?![+-][\d.]+$)[=+\-@\t\r]")
# Format 1 of the marker was a hash of every option that its command had, given or not.
_TABLE_OPTIONS = "seed paper data label session sender test test_sessions epochs"
_FORMAT_1_OPTIONS = {
    "search": f"{_TABLE_OPTIONS} ansatz embedding qubits layers learning_rate angle_scale input_noise "
    "circuit head max_two_qubit_gates device fraction max_rows",
    "compare sensing": f"{_TABLE_OPTIONS} seeds search sizes",
    "compare transcoder": "seed paper data experiments copies states epsilon seeds samples size channels "
    "task epochs",
}


@dataclass(frozen=True)
class Run:
    """An unfinished run, whose folder belongs to this process alone."""

    folder: Path

    def write_bytes(self, name: str, data: bytes) -> None:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, data)

    def pinned(self, name: str, settings: T) -> T:
        """These settings, or those that the run began with. Defaults may have changed since then."""
        marker = json.loads((self.folder / _UNFINISHED).read_bytes())
        if name in marker["settings"]:
            return from_data(type(settings), marker["settings"][name])
        marker["settings"][name] = to_data(settings)
        write_atomically(self.folder / _UNFINISHED, json.dumps(marker).encode())
        return settings

    def write_csv(self, name: str, table: "DataFrame") -> None:
        """Writes a table without its index. Text that a spreadsheet would evaluate gets a leading `'`."""
        safe = table.rename(columns=spreadsheet_text)
        for position, dtype in enumerate(safe.dtypes):
            if dtype.kind == "O":
                safe.isetitem(position, safe.iloc[:, position].map(spreadsheet_text))
        self.write_bytes(name, safe.to_csv(index=False).encode(errors="replace"))


@contextmanager
def open_run(
    command: str,
    options: Mapping[str, object],
    *,
    defaults: Mapping[str, object] = {},
    out: Path | None = None,
) -> Iterator[Run]:
    """Claims `out`, or else `runs/<command>-<number>`.

    An unfinished run of the same command, options and input files is taken up again. Options that have their
    `defaults` do not count, so a new option orphans no run. A run that wrote nothing leaves no folder.
    """
    identify = cache(_identify)
    chosen = {name: value for name, value in options.items() if value != defaults.get(name)}
    spelled_out = {name: options.get(name) for name in _FORMAT_1_OPTIONS.get(command, "").split()} | chosen
    identities = [
        hashlib.sha256(json.dumps([command, each], sort_keys=True, default=identify).encode()).hexdigest()
        for each in (chosen, spelled_out)
    ]
    with ExitStack() as stack:
        for folder in [out] if out else _default_folders(command):
            try:
                run = stack.enter_context(_claim(folder, identities))
                break
            except InputError:
                if out:
                    raise
        yield run


def _identify(path: Path) -> str:
    """Stands for a path in a run's identity, so that changed data does not resume an old run."""
    if not path.is_file():
        return str(path.resolve())
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _default_folders(command: str) -> Iterator[Path]:
    """The unfinished runs of this command, then new names in rising order."""
    root, stem = Path("runs"), command.replace(" ", "-")
    yield from sorted(marker.parent for marker in root.glob(f"{stem}-[0-9]*/{_UNFINISHED}"))
    numbers = [path.name.removeprefix(f"{stem}-") for path in root.glob(f"{stem}-*")]
    last = max((int(number) for number in numbers if number.isdecimal()), default=0)
    for number in itertools.count(last + 1):
        yield root / f"{stem}-{number:03}"


@contextmanager
def _claim(folder: Path, identities: list[str]) -> Iterator[Run]:
    _check_free(folder, identities)
    created = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / _LOCK).acquire(blocking=False)
    except Timeout:
        raise InputError(f"Another process is running in {folder}. Wait, or choose another --out.") from None
    try:
        with lock:
            _check_free(folder, identities)  # Another process may have used it since the first look.
            for scratch in filter(Path.is_file, folder.glob(SCRATCH_NAMES)):  # A killed process left it.
                scratch.unlink()
            try:
                marker = {
                    "format": 2,
                    "identity": identities[0],
                    "settings": _marker(folder).get("settings", {}),
                }
                write_atomically(folder / _UNFINISHED, json.dumps(marker).encode())
                yield Run(folder)
            finally:
                if (folder / RESULTS).exists() or _contents(folder) == {_UNFINISHED}:
                    (folder / CHECKPOINT).unlink(missing_ok=True)
                    (folder / _UNFINISHED).unlink()
    finally:
        with suppress(OSError):  # `rmdir` stops at the first folder that holds something.
            if not (folder / _UNFINISHED).exists():
                (folder / _LOCK).unlink(missing_ok=True)
            for path in created:
                path.rmdir()


def _check_free(folder: Path, identities: list[str]) -> None:
    if not folder.exists():
        return
    if not folder.is_dir():
        raise InputError(f"{folder} is a file. Give --out a new or empty folder.")
    contents = _contents(folder)
    if RESULTS in contents:
        raise InputError(f"{folder} holds a finished run, which is never overwritten. Choose another --out.")
    if _UNFINISHED in contents and (marker := _marker(folder))["identity"] not in identities:
        if marker["format"] > 1:
            raise InputError(
                f"{folder} holds an unfinished run with other settings or data. "
                "Repeat that command to resume it, or choose another --out."
            )
        if contents != {_UNFINISHED}:  # Otherwise its work is elsewhere, as in the ledger, or there is none.
            raise InputError(
                f"{folder} holds an unfinished run of an earlier release, whose searches and comparisons "
                "resume under the same command. For any other run, choose another --out."
            )
    if contents and _UNFINISHED not in contents:
        raise InputError(f"{folder} holds other files. Give --out a new or empty folder.")


def _marker(folder: Path) -> Json:
    text = (folder / _UNFINISHED).read_text(errors="replace") if (folder / _UNFINISHED).exists() else ""
    with suppress(ValueError):
        return json.loads(text)
    return {"format": 1, "identity": text}


def _contents(folder: Path) -> set[str]:
    return {path.name for path in folder.iterdir() if not path.match(SCRATCH_NAMES)} - {_LOCK}


def spreadsheet_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
