"""Keeps Numba's machine code on disk, where that is possible."""

import pickle
import zlib
from contextlib import suppress
from typing import Any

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
