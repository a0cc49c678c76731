"""Tells when tensors carry more than their memory holds."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch._C import _are_functorch_transforms_active
from torch.autograd import forward_ad


def transformed() -> bool:
    """Whether `torch.func` or forward-mode AD is at work, which only torch's own operations can follow."""
    return _are_functorch_transforms_active() or forward_ad._current_level >= 0


@contextmanager
def lasting_tensors() -> Iterator[None]:
    """For tables that outlive a call, and so must not belong to its transform or its inference mode."""
    with torch.inference_mode(False), torch._C._DisableFuncTorch():
        yield
