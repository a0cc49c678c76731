"""The Cholesky map from latent vectors to density matrices."""

from math import isqrt
from numbers import Integral

import torch
from torch import Tensor
from torch.nn.functional import pad

from .errors import InputError


def dimension_for(latent_size: int) -> int:
    """n = ⌈√N⌉, the smallest dimension whose Cholesky factor has room for N real numbers."""
    if latent_size < 1:
        raise InputError(f"A latent vector needs at least 1 number, got {latent_size}.")
    return isqrt(latent_size - 1) + 1


def check_dimension(dimension: int) -> None:
    if not isinstance(dimension, Integral) or dimension < 1:
        raise InputError(f"A state needs a whole dimension of at least 1, got {dimension!r}.")


def qubits_for(dimension: int) -> int:
    """The qubits that hold an n-level state in their first n basis states."""
    check_dimension(dimension)
    return max(1, int(dimension - 1).bit_length())


def lower_triangle(numbers: Tensor) -> Tensor:
    """Packs `(..., N)` real numbers into complex lower triangular matrices, `(..., n, n)`.

    The first n numbers are the diagonal. The others are the real and imaginary parts, in turn, of the
    entries below it, row by row. Entries past the last number are zero.
    """
    n = dimension_for(numbers.shape[-1])
    numbers = pad(numbers, (0, n * n - numbers.shape[-1]))
    rows, columns = torch.tril_indices(n, n, -1, device=numbers.device)
    below = torch.complex(numbers[..., n::2], numbers[..., n + 1 :: 2])
    matrix = torch.diag_embed(numbers[..., :n]).to(below.dtype)
    matrix[..., rows, columns] = below
    return matrix


def cholesky_factor(y: Tensor) -> Tensor:
    """L = `lower_triangle(y / ‖y‖)`: `(..., N)` → `(..., n, n)`, with tr LL† = 1."""
    y = torch.as_tensor(y)
    if y.ndim == 0 or y.shape[-1] == 0 or y.is_complex():
        raise InputError(f"Latent vectors must be real, with shape (..., N); got {y.dtype} {tuple(y.shape)}.")
    y = y.to(torch.promote_types(y.dtype, torch.float32))
    largest = y.detach().abs().amax(dim=-1, keepdim=True)
    unusable = ~(largest.isfinite() & (largest > 0)).flatten()
    if unusable.any():
        row = int(unusable.nonzero()[0])
        raise InputError(f"Latent vector {row} is all zeros or holds NaN or infinity, so it has no state.")
    y = y / largest  # Keeps the squares in the norm from overflowing or vanishing.
    return lower_triangle(y / torch.linalg.vector_norm(y, dim=-1, keepdim=True))


def density_matrix(y: Tensor) -> Tensor:
    """ρ = LL†, where L is the lower triangular matrix filled with y / ‖y‖.

    Args:
        y: `(..., N)` real latent vectors, of any length and any norm but zero.

    Returns:
        `(..., n, n)` with n = ⌈√N⌉: Hermitian, positive semidefinite, of trace 1, with autograd.
    """
    factor = cholesky_factor(y)
    return factor @ factor.mH
