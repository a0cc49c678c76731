"""Keeps Numba's machine code on disk, where that is possible."""

import hashlib
import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba import njit
from numba.core.caching import IndexDataCacheFile


class _CheckedFiles(IndexDataCacheFile):
    """Takes a damaged file for a missing one, so that the kernel is compiled again."""

    def save(self, key: Any, data: Any) -> None:
        entry = self._dump((key, data))
        with suppress(OSError):  # A full disk costs only the next process's time.
            super().save(key, (entry, zlib.crc32(entry)))

    def load(self, key: Any) -> Any:
        with suppress(Exception):  # Unpickling damaged bytes can raise anything.
            entry, checksum = super().load(key)
            if zlib.crc32(entry) == checksum:
                stored_key, data = pickle.loads(entry)
                # Two processes that save at once can give different kernels the same file.
                return data if stored_key == key else None
        return None

    def _load_index(self) -> dict[Any, str]:
        with suppress(Exception):
            return super()._load_index()
        return {}


def cached(compiled: Any) -> Any:
    with suppress(RuntimeError):  # Where no folder is writable, each process compiles for itself.
        compiled.enable_caching()
        compiled._cache._cache_file.__class__ = _CheckedFiles
    return compiled


def entry_point(function: Callable[..., None]) -> Any:
    """A kernel that Python calls, and that may start threads. It should close over a `fingerprint`."""
    return cached(njit(nogil=True, parallel=True, error_model="numpy")(function))


def fingerprint(*folders: Path) -> str:
    """A hash of the sources in these folders and in this one.

    Numba's cache watches only an entry point's own file, but also keys on what the function closes over.
    """
    files = [file for folder in (Path(__file__).parent, *folders) for file in sorted(folder.glob("*.py"))]
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()
