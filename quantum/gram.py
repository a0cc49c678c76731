"""The linear algebra of kernel matrices, with autograd."""

import torch
from torch import Tensor

# A symmetric matrix is computed in strips of this many rows, up to the diagonal.
_STRIP_ROWS = 128


def fidelities(states: Tensor, others: Tensor | None = None) -> Tensor:
    """|⟨a|b⟩|² for `(n, amplitudes)` and `(m, amplitudes)` → `(n, m)`. Without `others`, among `states`."""
    if others is not None:
        return _squared(states @ others.mH)
    count = len(states)
    strips = [
        _squared(states[start : start + _STRIP_ROWS] @ states[: start + _STRIP_ROWS].mH)
        for start in range(0, max(count, 1), _STRIP_ROWS)
    ]
    lower = torch.cat([torch.nn.functional.pad(strip, (0, count - strip.shape[1])) for strip in strips])
    lower = lower.tril(-1)
    return lower + lower.T + torch.eye(count, dtype=lower.dtype, device=lower.device)


def _squared(overlaps: Tensor) -> Tensor:
    return overlaps.real.square() + overlaps.imag.square()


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
