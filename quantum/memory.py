"""How much memory a simulation may take."""

import math

import psutil
import torch

from .errors import InputError

_CPU = torch.device("cpu")


def _free_bytes(device: torch.device = _CPU) -> int:
    if device.type != "cuda":
        return psutil.virtual_memory().available
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached


def spare_bytes(device: torch.device = _CPU) -> int:
    """What may be spent on speed alone: more threads, or more rows at once."""
    return _free_bytes(device) // 3


def require(needed_bytes: int, what: str, cure: str, device: torch.device = _CPU) -> None:
    free = _free_bytes(device)
    if needed_bytes > free:
        raise InputError(f"{what} needs {_size(needed_bytes)} of memory, and {_size(free)} is free; {cure}.")


def _size(count: int) -> str:
    return f"{count / 2**30:,.1f} GiB" if count < 2**60 else f"about 10^{round(math.log10(count))} bytes"
