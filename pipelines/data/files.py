"""Opening a user's file, with one line for each way in which that fails."""

from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO, TextIOWrapper
from pathlib import Path
from typing import TextIO

import charset_normalizer

from rholink.quantum.errors import InputError

MAX_BYTES = 2**30
MAX_VALUES = 100_000_000
MAX_COLUMNS = 20_000
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]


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
def damage_named(source: str, kind: str) -> Iterator[None]:
    """For a library whose errors on a damaged file may be of any type."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{source} is damaged or is not {kind}; save it again") from error


@contextmanager
def open_text(file: Path | bytes, source: str) -> Iterator[TextIO]:
    # A table is no prose to judge an encoding by. With a sample of one byte, the first that fits is taken.
    match = charset_normalizer.from_bytes(
        file if isinstance(file, bytes) else file.read_bytes(),
        steps=1,
        chunk_size=1,
        cp_isolation=_ENCODINGS,
        preemptive_behaviour=False,
    ).best()
    if match is None:
        raise not_text(source)
    encoding = "utf_8_sig" if match.encoding == "utf_8" else match.encoding
    del match  # It holds the whole file twice.
    try:
        with TextIOWrapper(BytesIO(file) if isinstance(file, bytes) else file.open("rb"), encoding) as text:
            yield text
    except UnicodeDecodeError:
        raise not_text(source) from None


def not_text(source: str) -> InputError:
    return InputError(
        f"{source} is not text in UTF-8, Windows-1252 or UTF-16 with a byte-order mark; "
        "save it as UTF-8 (in Excel: 'CSV UTF-8')"
    )
