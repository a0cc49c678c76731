"""Decides how many threads a kernel may use, and keeps Numba's thread pool safe to use."""

import os
import threading
from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import torch

# One caller at a time gets Numba's threads, since not all its threading layers allow more.
_pool = threading.Lock()
_forked = False


def _note_fork() -> None:
    global _forked
    _forked = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


@cache
def start() -> int:
    """Starts Numba's threads and returns their number."""
    threads = torch.get_num_threads()
    count = numba.get_num_threads()
    # Numba shares torch's OpenMP, and has just overwritten its thread count.
    if torch.get_num_threads() != threads:
        torch.set_num_threads(threads)
    return count


def allowed() -> int:
    """Torch's thread count; one in a forked process, where OpenMP's threads no longer exist."""
    return 1 if _forked else min(torch.get_num_threads(), start())


def launch(entry: Callable[..., None], count: int, *arguments: Any) -> None:
    """Calls a kernel whose last argument says whether its `count` shares run at once, or in turn."""
    if count > 1 and _pool.acquire(blocking=False):
        try:
            numba.set_num_threads(count)
            entry(*arguments, True)
        finally:
            _pool.release()
    else:
        entry(*arguments, False)
