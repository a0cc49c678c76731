"""MAT files as sheets. One wrong byte can crash SciPy's reader, so it runs in a process of its own."""

import faulthandler
import sys
from concurrent.futures import BrokenExecutor
from functools import cache
from pathlib import Path
from typing import Any

import psutil

from rholink.pipelines.data.files import MAX_BYTES, damage_named
from rholink.pipelines.data.matlab import KIND, open_matlab
from rholink.pipelines.data.request import ReadRequest
from rholink.pipelines.data.tables.arrays import read_arrays
from rholink.pipelines.data.tables.sheet import Sheet

_IDLE_SECONDS = 1  # One process reads all files of a folder, and then ends.
_MAX_MEMORY = 5 * MAX_BYTES


def read_matlab(path: Path, source: str, request: ReadRequest) -> Sheet:
    path.open("rb").close()  # A file that may not be read is not damaged.
    with damage_named(source, KIND):
        try:
            return _reader().submit(_read, path.absolute(), source, request).result()
        except BrokenExecutor:
            _reader.cache_clear()
            raise


@cache
def _reader() -> Any:
    from joblib.externals.loky import ProcessPoolExecutor  # Unlike Python's, it needs no `__main__` guard.

    return ProcessPoolExecutor(1, timeout=_IDLE_SECONDS, initializer=_limit_memory)


def _limit_memory() -> None:
    """A shape that is declared inside a cell array cannot be sized up, so the memory is bounded instead."""
    if sys.platform == "linux":
        process = psutil.Process()
        limit, hard = process.memory_info().data + _MAX_MEMORY, process.rlimit(psutil.RLIMIT_DATA)[1]
        if hard == psutil.RLIM_INFINITY:
            process.rlimit(psutil.RLIMIT_DATA, (limit, hard))


def _read(path: Path, source: str, request: ReadRequest) -> Sheet:
    faulthandler.disable()  # Loky turns it on after the initializer, and a crash would print a page.
    with open_matlab(path, source) as arrays:
        return read_arrays(arrays, request)
