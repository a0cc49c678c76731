"""Joins the CPU kernels to torch's autograd."""

from typing import Any

import torch
from torch import Tensor
from torch._C._functorch import is_legacy_batchedtensor

from rholink.quantum.transforms import as_complex, transformed

from .compiled import Compiled
from .mixed import CompiledMixed


class _Adjoint(torch.autograd.Function):
    """One backward sweep gives the gradients of all inputs and weights."""

    @staticmethod
    def forward(ctx: Any, per_row: Tensor, weights: Tensor, compiled: Compiled | CompiledMixed) -> Tensor:
        rows, gradients = per_row.shape[0], True in ctx.needs_input_grad
        runner = compiled.on_cpu(per_row.dtype, rows, gradients)
        outputs, kept = runner.forward(dense(per_row), dense(weights), rows, gradients)
        ctx.save_for_backward(per_row, weights)
        ctx.parts = [compiled, runner, kept]
        return _typed(compiled, outputs)

    @staticmethod
    def backward(ctx: Any, slopes: Tensor) -> tuple[Tensor | None, ...]:
        per_row, weights = ctx.saved_tensors
        compiled, runner, kept = parts = ctx.parts
        if needs_torch(slopes):
            return *_slopes_in_torch(compiled, per_row, weights, slopes), None
        # The sweep uses the kept states up, so a second one on a retained graph starts afresh.
        parts[2] = None
        return *runner.backward(dense(per_row), dense(weights), dense(slopes), kept), None


# `Function.apply` first prepares for torch.func, which never gets here, and that takes as long as a kernel.
_apply = super(torch.autograd.Function, _Adjoint).apply


def needs_torch(slopes: Tensor) -> bool:
    """Whether a backward pass must be made of torch's own operations."""
    # `jacobian(vectorize=True)` sends a whole batch of slopes as one tensor without memory.
    return torch.is_grad_enabled() or transformed() or is_legacy_batchedtensor(slopes)


def dense(tensor: Tensor) -> Tensor:
    """The values as plain memory. Torch may leave out a minus sign, or all of a tensor of zeros."""
    if tensor.is_contiguous() and tensor.data_ptr() and not tensor.is_neg() and not tensor.is_conj():
        return tensor
    return torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu").copy_(tensor)


def _typed(compiled: Compiled | CompiledMixed, outputs: Tensor) -> Tensor:
    """A kernel's table, as complex numbers if it holds amplitudes. Autograd has no views to follow then."""
    return outputs.view(outputs.dtype.to_complex()) if compiled.gives_state else outputs


def _in_torch(compiled: Compiled | CompiledMixed, per_row: Tensor, weights: Tensor) -> Tensor:
    outputs = compiled.in_torch(per_row.dtype, per_row.device)(per_row, weights)
    return as_complex(outputs) if compiled.gives_state else outputs


def _slopes_in_torch(
    compiled: Compiled | CompiledMixed, per_row: Tensor, weights: Tensor, slopes: Tensor
) -> list[Tensor | None]:
    """The same gradients by torch operations, which autograd and its transforms can follow."""
    with torch.enable_grad():
        # Fresh views keep the two apart where the columns were computed from the weights.
        views = [per_row.view_as(per_row), weights.view_as(weights)]
        outputs = _in_torch(compiled, *views)
    wanted = [view for view in views if view.requires_grad]
    found = iter(torch.autograd.grad(outputs, wanted, slopes, create_graph=torch.is_grad_enabled()))
    return [next(found) if view.requires_grad else None for view in views]


def evaluate(compiled: Compiled | CompiledMixed, inputs: Tensor, weights: Tensor) -> Tensor:
    """The outputs, `(rows, outputs)`, with autograd, on the tensors' own device. Amplitudes are complex."""
    per_row = compiled.columns.per_row(inputs, weights)
    if not per_row.is_cpu or transformed():
        return _in_torch(compiled, per_row, weights)
    # A trace would not see the bare kernel, and so would return empty memory.
    if torch.is_grad_enabled() or torch._C._is_tracing():
        return _apply(per_row, weights, compiled)
    rows = per_row.shape[0]
    runner = compiled.on_cpu(per_row.dtype, rows, False)
    return _typed(compiled, runner.forward(dense(per_row), dense(weights), rows, False)[0])
