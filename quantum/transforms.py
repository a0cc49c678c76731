"""What it takes to work under torch.func and forward-mode AD."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor
from torch._C import _are_functorch_transforms_active
from torch.autograd import forward_ad


def transformed() -> bool:
    """Whether `torch.func` or forward-mode AD is at work, which only torch's own operations can follow."""
    return _are_functorch_transforms_active() or forward_ad._current_level >= 0


def conjugate(tensor: Tensor) -> Tensor:
    """`tensor.conj()`, on which torch.autograd's vectorised forward mode fails while it is a lazy view."""
    if forward_ad._current_level >= 0 and not _are_functorch_transforms_active():
        return tensor.conj_physical()
    return tensor.conj()


def as_complex(parts: Tensor) -> Tensor:
    """From `(rows, 2n)`, each real part before its imaginary part, to `(rows, n)`. A view where it can be."""
    if transformed() or not parts.is_contiguous():
        return torch.complex(parts[:, ::2], parts[:, 1::2])
    return torch.view_as_complex(parts.view(len(parts), -1, 2))


@contextmanager
def lasting_tensors() -> Iterator[None]:
    """For tables that outlive a call, and so must not belong to its transform or its inference mode."""
    with torch.inference_mode(False), torch._C._DisableFuncTorch():
        yield
