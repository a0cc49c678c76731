"""The engine's memory: how much it may take, and the workspaces that calls pass on to each other."""

import math
from collections import deque

import numpy as np
import psutil
import torch

from rholink.quantum.errors import InputError

from .lanes import ALIGNMENT

_CPU = torch.device("cpu")
_MOST_REUSED_BYTES = 128 << 20


class Workspace:
    """Aligned memory for one call."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._memory = np.empty(size + ALIGNMENT, np.uint8)
        self.address = -(-self._memory.ctypes.data // ALIGNMENT) * ALIGNMENT


# Touching fresh memory can take as long as the step itself.
_idle: deque[Workspace] = deque(maxlen=4)


def take_workspace(size: int) -> Workspace:
    try:
        workspace = _idle.pop()
    except IndexError:
        return Workspace(size)
    return workspace if workspace.size >= size else Workspace(size)


def give_back(workspace: Workspace) -> None:
    if workspace.size <= _MOST_REUSED_BYTES:
        _idle.append(workspace)


def free_bytes(device: torch.device = _CPU) -> int:
    if device.type != "cuda":
        return psutil.virtual_memory().available
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached


def spare_bytes(device: torch.device = _CPU) -> int:
    """What may be spent on speed alone: more threads, or more rows at once."""
    return free_bytes(device) // 3


def require(needed_bytes: int, what: str, cure: str, device: torch.device = _CPU) -> None:
    free = free_bytes(device)
    if needed_bytes > free:
        raise InputError(f"{what} needs {_size(needed_bytes)} of memory, and {_size(free)} is free; {cure}.")


def _size(count: int) -> str:
    return f"{count / 2**30:,.1f} GiB" if count < 2**60 else f"about 10^{round(math.log10(count))} bytes"
