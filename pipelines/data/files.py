"""Opening a user's file, with one line for each way in which that fails."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from rholink.quantum.errors import InputError

MAX_BYTES = 2**30
MAX_VALUES = 100_000_000
MAX_COLUMNS = 20_000


def check_bytes(size: int, source: str) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{source} holds {size:,} bytes, over the limit of {MAX_BYTES:,}; give a part of it")


@contextmanager
def os_errors_named(path: str | Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{error.filename or path}: {error.strerror or error}") from error


def check_shape(rows: int, columns: int, source: str) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"{source} has {columns:,} columns, over the limit of {MAX_COLUMNS:,}; keep fewer")
    if rows * columns > MAX_VALUES:
        raise InputError(f"{source} has over {MAX_VALUES:,} values, which is the limit; give a part of it")


@contextmanager
def open_text(path: Path, source: str) -> Iterator[TextIO]:
    try:
        with path.open(encoding="utf-8-sig") as text:
            yield text
    except UnicodeDecodeError:
        raise InputError(f"{source} is not UTF-8 text; save it as UTF-8 (in Excel: 'CSV UTF-8')") from None
