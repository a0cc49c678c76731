"""Compiles kernels once for each machine, and runs them on torch's threads."""

import hashlib
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
import torch

from .simd import LANES
from .simd_caching import cached

# Numba's cache watches only one file, but also keys on what a function closes over.
_FILES = sorted(Path(__file__).parent.glob("simd*.py"))
VERSION = f"{LANES} {hashlib.sha256(b''.join(map(Path.read_bytes, _FILES))).hexdigest()}"

_PROCESS = os.getpid()


def entry_point(function: Callable[..., None]) -> Any:
    return cached(numba.njit(nogil=True, parallel=True, error_model="numpy")(function))


@cache
def _pool_size() -> int:
    threads = torch.get_num_threads()
    size = numba.get_num_threads()
    # Numba shares torch's OpenMP, and has just overwritten its thread count.
    if torch.get_num_threads() != threads:
        torch.set_num_threads(threads)
    # The work queue aborts the process when two threads use it at once.
    return 1 if numba.threading_layer() == "workqueue" else size


def claim_threads(jobs: int) -> int:
    """The threads for the next kernel: torch's, or one after a fork, which OpenMP's do not survive."""
    threads = min(_pool_size(), torch.get_num_threads(), jobs if os.getpid() == _PROCESS else 1)
    if threads > 1:
        numba.set_num_threads(threads)
    return threads
