"""The linear algebra of kernel matrices, with autograd."""

from typing import Any

import torch
from torch import Tensor

from rholink.quantum.transforms import as_complex, transformed

_EIGHTH_TURN = (1 + 1j) / 2**0.5
# A product of fewer terms is done before oneDNN has found its kernel.
_FEW_TERMS = 2**22


def fidelities(states: Tensor, others: Tensor | None = None) -> Tensor:
    """|⟨a|b⟩|² for `(n, amplitudes)` and `(m, amplitudes)` → `(n, m)`. Without `others`, among `states`."""
    if others is None and len(states) and not transformed():
        return _SymmetricFidelities.apply(states)
    overlaps = states @ (states if others is None else others).mH
    return overlaps.real.square() + overlaps.imag.square()


class _SymmetricFidelities(torch.autograd.Function):
    """The overlaps' real part is symmetric and their imaginary part antisymmetric.

    So their sum holds both, and that is one real product, at half the cost of a complex one.
    """

    @staticmethod
    def forward(ctx: Any, states: Tensor) -> Tensor:
        plain, turned, sums = _overlap_sums(states)
        ctx.save_for_backward(states, plain, turned, sums)
        squares = sums * sums
        return (squares + squares.T).fill_diagonal_(1)

    @staticmethod
    def backward(ctx: Any, slopes: Tensor) -> Tensor:
        states, *parts = ctx.saved_tensors
        # A second derivative must follow the parts too.
        plain, turned, sums = _overlap_sums(states) if torch.is_grad_enabled() else parts
        of_sums = (slopes + slopes.T).mul_(sums).mul_(2)
        of_plain, of_turned = (
            as_complex(_product(of_sums, turned.T)),
            as_complex(_product(of_sums.T, plain.T)),
        )
        return of_plain.add_(of_turned, alpha=_EIGHTH_TURN.conjugate())


def _overlap_sums(states: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The states as real rows, the same turned by 45°, and their product: (Re + Im)/√2 of each overlap."""
    plain, turned = (torch.view_as_real(each).flatten(1) for each in (states, states * _EIGHTH_TURN))
    return plain, turned, _product(plain, turned)


def _product(left: Tensor, right: Tensor) -> Tensor:
    """`left @ right.T`. Torch leaves float32 to MKL, which on AMD's processors takes twice oneDNN's time."""
    large = left.is_cpu and left.dtype is torch.float32 and left.numel() * len(right) > _FEW_TERMS
    if large and not torch.is_grad_enabled() and torch.backends.mkldnn.is_available():
        return torch.ops.mkldnn._linear_pointwise(left, right, None, "none", [], "")
    return torch.nn.functional.linear(left, right)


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
