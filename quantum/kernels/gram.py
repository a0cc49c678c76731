"""The linear algebra of kernel matrices, with autograd."""

import torch
from torch import Tensor

_EIGHTH_TURN = (1 + 1j) / 2**0.5


def fidelities(states: Tensor, others: Tensor | None = None) -> Tensor:
    """|⟨a|b⟩|² for `(n, amplitudes)` and `(m, amplitudes)` → `(n, m)`. Without `others`, among `states`."""
    if others is not None:
        overlaps = states @ others.mH
        return overlaps.real.square() + overlaps.imag.square()
    # The overlaps' real part is symmetric and their imaginary part antisymmetric, so one real product holds
    # both, at half the cost: (Re + Im)/√2 on one side of its diagonal, and (Re − Im)/√2 on the other.
    mixed = torch.nn.functional.linear(_as_real(states), _as_real(states * _EIGHTH_TURN))
    squares = mixed * mixed
    matrix = squares + squares.T
    matrix.detach().diagonal().fill_(1)
    return matrix


def _as_real(states: Tensor) -> Tensor:
    return torch.view_as_real(states).flatten(1)


def nearest_semidefinite(matrix: Tensor) -> Tensor:
    """A symmetric matrix with its negative eigenvalues set to zero."""
    values, vectors = torch.linalg.eigh(matrix.detach())
    if not (values < 0).any():
        return matrix
    kept = values.clamp(min=0)
    nearest = (vectors * kept) @ vectors.T
    if matrix.requires_grad:
        # The Daleckii–Krein formula, since the gradient of `eigh` is NaN where eigenvalues coincide.
        sizes = values.abs()
        slopes = ((kept[:, None] + kept) / (sizes[:, None] + sizes)).nan_to_num(1)
        nearest = (
            nearest + vectors @ (slopes * (vectors.T @ (matrix - matrix.detach()) @ vectors)) @ vectors.T
        )
    return (nearest + nearest.T) / 2
