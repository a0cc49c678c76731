"""The kernels as differentiable torch functions of tokens `(..., channels, WIDTH)`."""

import weakref
from array import array
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import torch
from numba import prange
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.autograd.function import once_differentiable

from . import threads
from .block import BlockShape, block_back, block_forward, kept_size, work_size
from .caching import entry_point, fingerprint
from .lanes import ahead, kernel
from .layers import linear, linear_back, linear_slopes, norm, norm_back
from .registers import NO, WIDTH, table_at, vectors_at

LINEAR, NORM, BLOCK = range(3)
# Tokens that go through a layer together: enough to share the sums over lanes, few enough to stay in cache.
_CHUNK = 16

_spare_room: weakref.WeakKeyDictionary[nn.Module, deque[Tensor]] = weakref.WeakKeyDictionary()


class _Call(NamedTuple):
    """One pass over all tokens. Sizes are in vectors a token; from `tokens` on come addresses."""

    kind: int
    windows: int
    threads: int
    outputs: int
    kept_size: int
    work_size: int
    parameters: int
    tokens: int
    target: int  # The output, or the input's gradient: 0 if nobody wants that.
    kept: int  # 0 if there will be no backward pass.
    work: int
    source: int  # The output's gradient; 0 in the forward pass.
    table: int  # Points to the parameters, and then to each thread's gradients of them.


@kernel
def _run_share(call: _Call, block: BlockShape, thread: int) -> None:
    inputs, outputs, layers = block.channels, call.outputs, table_at(call.table)
    slopes = ahead(layers, (1 + thread) * call.parameters)
    work = ahead(vectors_at(call.work), thread * _CHUNK * (call.work_size + call.kept_size))
    end = call.windows * (thread + 1) // call.threads * 4
    for start in range(call.windows * thread // call.threads * 4, end, _CHUNK):
        count = min(_CHUNK, end - start)
        kept = ahead(work, _CHUNK * call.work_size)
        if call.kept:
            kept = ahead(vectors_at(call.kept), start * call.kept_size)
        x = ahead(vectors_at(call.tokens), start * inputs)
        if call.source:
            dy, dx = (
                ahead(vectors_at(call.source), start * outputs),
                ahead(vectors_at(call.target), start * inputs),
            )
            if call.kind == BLOCK:
                block_back(block, call.source, call.target, layers, slopes, kept, work, start, count)
            elif call.kind == NORM:
                norm_back(dx, dy, kept, layers, slopes, count, inputs, NO)
            else:
                linear_slopes(x, dy, slopes, count, inputs, outputs)
                if call.target:
                    linear_back(dx, dy, layers, count, inputs, outputs, NO)
        else:
            y = ahead(vectors_at(call.target), start * outputs)
            if call.kind == BLOCK:
                block_forward(block, call.tokens, call.target, layers, kept, work, start, count)
            elif call.kind == NORM:
                norm(x, y, kept, layers, count, inputs)
            else:
                linear(x, y, layers, count, inputs, outputs, NO)


def _compile(version: str) -> Any:
    @entry_point
    def run(call: _Call, block: BlockShape, parallel: bool) -> None:
        _ = version
        if parallel:
            for thread in prange(call.threads):
                _run_share(call, block, np.int64(thread))
        else:
            for turn in range(call.threads):
                _run_share(call, block, turn)

    return run


_run = _compile(f"{WIDTH} {fingerprint()}")


def _aligned(tokens: Tensor) -> Tensor:
    """The values as plain memory. Torch may leave out a minus sign, or all of a tensor of zeros."""
    address = tokens.data_ptr()
    if address and not address % (4 * WIDTH) and tokens.is_contiguous() and not tokens.is_neg():
        return tokens
    return torch.empty(tokens.shape, dtype=tokens.dtype, device="cpu").copy_(tokens)


class LayerJob(NamedTuple):
    """A layer. A linear layer or a norm uses only the `channels` of `block`."""

    kind: int
    block: BlockShape
    outputs: int
    buffers: tuple[Tensor, ...] = ()  # Keeps alive what `block` points to.

    def sizes(self) -> tuple[int, int]:
        if self.kind == BLOCK:
            return kept_size(self.block), work_size(self.block)
        return (self.outputs + 1) * (self.kind == NORM), 0

    def launch(
        self, tokens: Tensor, weights: Sequence[Tensor], target: Tensor, kept: Tensor, source: Tensor | None
    ) -> Tensor:
        """Runs forward, or back from the gradient `source`. Gives the gradients of the weights by thread."""
        windows, sizes = tokens.numel() // (4 * self.block.channels * WIDTH), self.sizes()
        count = min(windows, threads.allowed())
        work = tokens.new_empty(count * _CHUNK * sum(sizes), WIDTH)
        table = array("q", map(Tensor.data_ptr, weights))
        *starts, size = accumulate(() if source is None else map(Tensor.numel, weights), initial=0)
        slopes = tokens.new_zeros(count, size)
        first = slopes.data_ptr()
        table.extend([first + 4 * (thread * size + start) for thread in range(count) for start in starts])
        addresses = [
            0 if each is None or not each.numel() else each.data_ptr()
            for each in (tokens, target, kept, work, source)
        ]
        counts = self.kind, windows, count, self.outputs, *sizes, len(weights)
        threads.launch(_run, count, _Call._make([*counts, *addresses, table.buffer_info()[0]]), self.block)
        return slopes


class _Layer(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, job: LayerJob, kept: Tensor, tokens: Tensor, *weights: Tensor) -> Tensor:
        result = tokens.new_empty(*tokens.shape[:-2], job.outputs, WIDTH)
        job.launch(tokens, weights, result, kept, None)
        ctx.job = job
        ctx.save_for_backward(tokens, kept, *weights)
        return result

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        tokens, kept, *weights = ctx.saved_tensors
        wanted = ctx.needs_input_grad[2] or ctx.job.kind != LINEAR
        result = tokens.new_empty(tokens.shape if wanted else 0)
        slopes = ctx.job.launch(tokens, weights, result, kept, _aligned(gradient))
        parts = (slopes.sum(0) if len(slopes) > 1 else slopes[0]).split_with_sizes(
            [*map(Tensor.numel, weights)]
        )
        shaped = [
            part.view_as(like) if like.ndim > 1 else part for part, like in zip(parts, weights, strict=True)
        ]
        return None, None, result if wanted else None, *shaped


def suits(job: LayerJob, tokens: Tensor, weights: Sequence[Tensor]) -> bool:
    """Whether the kernels can run this. They trust every address and size that passes here."""
    channels = job.block.channels
    return (
        tokens.shape[-2:] == (channels, WIDTH)
        and channels % 4 == job.outputs % 4 == job.block.hidden % 4 == 0
        and tokens.numel() % (4 * channels * WIDTH) == 0 < tokens.numel()
        and all(each.is_cpu and each.dtype is torch.float32 for each in (tokens, *weights))
        and all(weight.is_contiguous() and not weight.is_neg() for weight in weights)
        # Only torch's own operations can follow torch.func and forward-mode AD.
        and not torch._C._are_functorch_transforms_active()
        and forward_ad._current_level < 0
    )


def _borrow(owner: nn.Module, size: int) -> Tensor:
    """Room for a layer's activations, which goes back to the layer once autograd lets go of it.

    Freed memory would go back to the system, whose fresh pages are slow to touch.
    """
    spare = _spare_room.setdefault(owner, deque(maxlen=1))
    room = None
    with suppress(IndexError):
        room = spare.pop()
    if room is None or not size <= len(room) <= 2 * size:
        room = torch.empty(size, dtype=torch.float32, device="cpu")
    loan = room.numpy()
    weakref.finalize(loan, spare.append, room)
    return torch.from_numpy(loan)


def apply(owner: nn.Module, job: LayerJob, tokens: Tensor, weights: Sequence[Tensor]) -> Tensor:
    if torch.compiler.is_dynamo_compiling():  # It cannot trace the kernels.
        return torch.compiler.disable(apply)(owner, job, tokens, weights)
    size = tokens.numel() // job.block.channels * job.sizes()[0]
    if size and torch.is_grad_enabled():
        kept = _borrow(owner, size)
    else:
        kept = tokens.new_empty(0)
        _spare_room.pop(owner, None)
    return _Layer.apply(job, kept, _aligned(tokens), *weights)
