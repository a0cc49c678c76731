"""The linear algebra of kernel matrices, with autograd."""

from typing import Any

import torch
from torch import Tensor

from rholink.quantum.engine.autograd import dense, needs_torch
from rholink.quantum.engine.overlaps import fidelities_among, state_slopes
from rholink.quantum.transforms import transformed

_EIGHTH_TURN = (1 + 1j) / 2**0.5


def fidelities(states: Tensor, others: Tensor | None = None) -> Tensor:
    """|⟨a|b⟩|² for `(n, 2ᵏ)` and `(m, 2ᵏ)` amplitudes → `(n, m)`. Without `others`, among `states`."""
    if others is not None or not states.shape[0] or transformed():
        overlaps = states @ (states if others is None else others).mH
        return overlaps.real.square() + overlaps.imag.square()
    if states.is_cpu and states.dtype is torch.complex64 and not torch._C._is_tracing():
        return _apply(states)
    return _symmetric(states)


def _symmetric(states: Tensor) -> Tensor:
    """One real product, as in `engine/overlaps.py`, at half the cost of a complex one."""
    both = states.resolve_conj(), states * _EIGHTH_TURN
    plain, turned = (torch.view_as_real(each).flatten(1) for each in both)
    squares = (plain @ turned.T).square()
    return (squares + squares.T).fill_diagonal_(1)


class _Fidelities(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, states: Tensor) -> Tensor:
        matrix, sums = fidelities_among(dense(states))
        ctx.save_for_backward(states, sums)
        return matrix

    @staticmethod
    def backward(ctx: Any, slopes: Tensor) -> Tensor:
        states, sums = ctx.saved_tensors
        if not needs_torch(slopes):
            return state_slopes(dense(states), sums, dense(slopes))
        with torch.enable_grad():
            matrix = _symmetric(states)
        return torch.autograd.grad(matrix, states, slopes, create_graph=torch.is_grad_enabled())[0]


# `Function.apply` first prepares for torch.func, which never gets here.
_apply = super(torch.autograd.Function, _Fidelities).apply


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
