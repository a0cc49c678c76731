"""Joins the CPU kernels to torch's autograd."""

from typing import Any

import torch
from torch import Tensor

from .compiled import Compiled
from .mixed import CompiledMixed


class _Adjoint(torch.autograd.Function):
    """One backward sweep gives the gradients of all inputs and weights."""

    @staticmethod
    def forward(ctx: Any, per_row: Tensor, weights: Tensor, compiled: Compiled | CompiledMixed) -> Tensor:
        rows, gradients = per_row.size(0), True in ctx.needs_input_grad
        runner = compiled.on_cpu(per_row.dtype, rows, gradients)
        outputs, kept = runner.forward(_dense(per_row), _dense(weights), rows, gradients)
        ctx.save_for_backward(per_row, weights)
        ctx.parts = [compiled, runner, kept]
        return outputs

    @staticmethod
    def backward(ctx: Any, slopes: Tensor) -> tuple[Tensor | None, ...]:
        per_row, weights = ctx.saved_tensors
        compiled, runner, kept = parts = ctx.parts
        if torch.is_grad_enabled():
            return *_differentiable_slopes(compiled, per_row, weights, slopes), None
        # The sweep uses the kept states up, so a second one on a retained graph starts afresh.
        parts[2] = None
        return *runner.backward(_dense(per_row), _dense(weights), _dense(slopes), kept), None


# `Function.apply` first prepares for torch.func, which never gets here, and that takes as long as a kernel.
_apply = super(torch.autograd.Function, _Adjoint).apply


def _dense(tensor: Tensor) -> Tensor:
    """The values as plain memory. Torch stores none for some tensors of zeros, such as sgn's gradient."""
    if tensor.is_contiguous() and tensor.data_ptr():
        return tensor
    return torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu").copy_(tensor)


def _differentiable_slopes(
    compiled: Compiled | CompiledMixed, per_row: Tensor, weights: Tensor, slopes: Tensor
) -> list[Tensor | None]:
    """For `create_graph=True`: the same gradients by torch operations, which autograd can follow."""
    # Fresh views keep the two apart where the columns were computed from the weights.
    views = [per_row.view_as(per_row), weights.view_as(weights)]
    outputs = compiled.in_torch(per_row.dtype, per_row.device)(*views)
    wanted = [view for view in views if view.requires_grad]
    found = iter(torch.autograd.grad(outputs, wanted, slopes, create_graph=True))
    return [next(found) if view.requires_grad else None for view in views]


def evaluate(compiled: Compiled | CompiledMixed, inputs: Tensor, weights: Tensor) -> Tensor:
    """The outputs, `(rows, outputs)`, with autograd, on the tensors' own device."""
    per_row = compiled.columns.per_row(inputs, weights)
    # Under torch.func's transforms, tensors have no memory that a kernel could read.
    if not per_row.is_cpu or torch._C._are_functorch_transforms_active():
        return compiled.in_torch(per_row.dtype, per_row.device)(per_row, weights)
    if torch.is_grad_enabled():
        return _apply(per_row, weights, compiled)
    rows = per_row.size(0)
    runner = compiled.on_cpu(per_row.dtype, rows, False)
    return runner.forward(_dense(per_row), _dense(weights), rows, False)[0]
