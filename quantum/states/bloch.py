"""The generalised Bloch map, ρ = (I + √(n(n−1)/2) λ·r) / n. Pure states have ‖r‖ = 1.

The n² − 1 matrices λ have tr λᵢλⱼ = 2δᵢⱼ. In order, they are the diagonal ones,
√(2/((j+1)(j+2))) (|0⟩⟨0| + … + |j⟩⟨j| − (j+1)|j+1⟩⟨j+1|), then |j⟩⟨k| + |k⟩⟨j|, then
i(|j⟩⟨k| − |k⟩⟨j|), for j < k row by row.
"""

from math import inf, isqrt, sqrt
from numbers import Integral

import torch
from torch import Tensor

from rholink.quantum.errors import InputError

from .density import check_dimension, checked_matrices
from .outcomes import Seed, as_generator

_NUMBERS_AT_ONCE = 2**20
_MAX_SAMPLED_DIMENSION = 1024


def bloch_matrix(vector: Tensor) -> Tensor:
    """`(..., n² − 1)` → `(..., n, n)`, Hermitian with trace 1. For n > 2 it need not be positive."""
    vector = torch.as_tensor(vector)
    n = isqrt(vector.shape[-1] + 1) if vector.ndim else 0
    if n < 2 or vector.shape[-1] != n * n - 1 or vector.is_complex():
        raise InputError(
            "Bloch vectors must be real, with shape (..., n² − 1) for n ≥ 2; "
            f"got {vector.dtype} {tuple(vector.shape)}."
        )
    pairs = n * (n - 1) // 2
    diagonal, real, imaginary = (vector * (sqrt(pairs) / n)).split([n - 1, pairs, pairs], dim=-1)
    above = torch.complex(real, imaginary)
    rows, columns = torch.triu_indices(n, n, 1, device=vector.device)
    matrix = torch.diag_embed(1 / n + diagonal @ _diagonals(n).to(diagonal)).to(above.dtype)
    matrix[..., rows, columns], matrix[..., columns, rows] = above, above.conj()
    return matrix


def bloch_vector(rho: Tensor) -> Tensor:
    """The inverse of `bloch_matrix`: rᵢ = √(n/(2(n−1))) tr ρλᵢ."""
    rho = checked_matrices(rho)
    n = rho.shape[-1]
    _check_levels(n)
    rows, columns = torch.triu_indices(n, n, 1, device=rho.device)
    above, diagonal = 2 * rho[..., rows, columns], rho.diagonal(dim1=-2, dim2=-1).real
    traces = torch.cat([diagonal @ _diagonals(n).to(diagonal).T, above.real, above.imag], dim=-1)
    return sqrt(n / (2 * (n - 1))) * traces


def invalid_share(
    dimension: int, radius: float | None = None, samples: int = 10_000, seed: Seed = 0
) -> tuple[float, float]:
    """How often a random Bloch vector is no state, and the standard error of that share.

    Args:
        radius: Vectors are uniform on the sphere of this radius or, by default, in the unit ball.
    """
    _check_levels(dimension)
    if dimension > _MAX_SAMPLED_DIMENSION:
        raise InputError(f"Sample states of at most {_MAX_SAMPLED_DIMENSION:,} levels, not {dimension:,}.")
    if radius is not None and not 0 <= radius < inf:
        raise InputError(f"The radius must be finite and not negative, got {radius}.")
    if not isinstance(samples, Integral) or samples < 2:
        raise InputError(f"A share needs a whole number of at least 2 samples, got {samples!r}.")
    generator, size, invalid = as_generator(seed), dimension**2 - 1, 0
    step = _NUMBERS_AT_ONCE // size
    for start in range(0, samples, step):
        vectors = torch.from_numpy(generator.normal(size=(min(step, samples - start), size)))
        lengths = (
            torch.from_numpy(generator.random((len(vectors), 1))) ** (1 / size) if radius is None else radius
        )
        matrices = bloch_matrix(lengths * vectors / vectors.norm(dim=1, keepdim=True))
        # Rounding must not count against a pure state.
        invalid += int((torch.linalg.cholesky_ex(matrices + 1e-12 * torch.eye(dimension)).info > 0).sum())
    share = invalid / samples
    return share, sqrt(share * (1 - share) / (samples - 1))


def _diagonals(n: int) -> Tensor:
    """The diagonals of the first n − 1 matrices λ, `(n − 1, n)`."""
    counts, levels = torch.arange(1, n, dtype=torch.float64)[:, None], torch.arange(n)
    return ((levels < counts).double() - counts * (levels == counts)) * (2 / (counts * (counts + 1))).sqrt()


def _check_levels(dimension: int) -> None:
    check_dimension(dimension)
    if dimension < 2:
        raise InputError("A state of one level has no Bloch vector. Use n ≥ 2.")
