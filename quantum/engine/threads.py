"""Decides how many threads a kernel may use, and keeps Numba's thread pool safe to use."""

import os
import threading
from functools import cache

import numba
import torch


class _Pool:
    """One caller at a time gets Numba's threads, since not all its threading layers allow more."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.release = self._lock.release

    def acquire(self, threads: int) -> bool:
        """Takes the pool, if it is free."""
        if not self._lock.acquire(blocking=False):
            return False
        numba.set_num_threads(threads)
        return True


pool = _Pool()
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
