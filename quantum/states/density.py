"""The Cholesky map from latent vectors to density matrices, and back."""

from math import isqrt
from numbers import Integral

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from rholink.quantum.errors import InputError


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


def latent_vector(rho: Tensor, latent_size: int | None = None) -> Tensor:
    """The inverse of `density_matrix`: `(..., n, n)` → unit vectors `(..., N)`, by default with N = n².

    It is exact if y's first n numbers are positive. A negative one comes back with its column of L
    negated, since ρ is the same. A matrix that is not positive definite is replaced by its nearest state,
    and entries of L that a shorter vector has no room for are dropped.
    """
    given = checked_matrices(rho)
    n = given.shape[-1]
    if latent_size is not None and dimension_for(latent_size) != n:
        raise InputError(
            f"States of {n} levels hold {(n - 1) ** 2 + 1} to {n * n} numbers, not {latent_size}."
        )
    rho = (given + given.mH).to(torch.complex128) / 2
    if (broken := torch.linalg.cholesky_ex(rho.detach()).info > 0).any():
        rho = rho.clone()
        rho[broken] = nearest_state(rho[broken]) + 1e-13 * torch.eye(n, device=rho.device)
    factor = torch.linalg.cholesky(rho)
    rows, columns = torch.tril_indices(n, n, -1, device=rho.device)
    below = torch.view_as_real(factor[..., rows, columns]).flatten(-2)
    numbers = torch.cat([factor.diagonal(dim1=-2, dim2=-1).real, below], dim=-1)
    return normalize(numbers[..., :latent_size], dim=-1).to(given.real.dtype)


def nearest_state(matrix: Tensor) -> Tensor:
    """The density matrices nearest to `(..., n, n)` matrices, in the Frobenius norm."""
    matrix = checked_matrices(matrix)
    values, vectors = torch.linalg.eigh((matrix + matrix.mH) / 2)
    return (vectors * nearest_probabilities(values)[..., None, :]) @ vectors.mH


def nearest_probabilities(values: Tensor) -> Tensor:
    """Projects `(..., n)` on the simplex: one shift for all, and zero for what falls below it."""
    sums = values.sort(dim=-1, descending=True).values.cumsum(dim=-1)
    shifts = (sums - 1) / torch.arange(1, values.shape[-1] + 1, device=values.device)
    return (values - shifts.amax(dim=-1, keepdim=True)).clamp(min=0)


def checked_matrices(matrices: Tensor) -> Tensor:
    """Finite, square and complex."""
    matrices = torch.as_tensor(matrices)
    if matrices.ndim < 2 or not 0 < matrices.shape[-1] == matrices.shape[-2]:
        raise InputError(f"Density matrices must have shape (..., n, n), got {tuple(matrices.shape)}.")
    if not matrices.isfinite().all():
        raise InputError("Density matrices must be finite, but these hold NaN or infinity.")
    return matrices.to(torch.promote_types(matrices.dtype, torch.complex64))
