"""Keeps Numba's machine code on disk, where that is possible."""

from contextlib import suppress
from typing import Any


def cached(compiled: Any) -> Any:
    with suppress(RuntimeError):  # Where no folder is writable, each process compiles for itself.
        compiled.enable_caching()
    return compiled
