"""The layout of the Swin networks' tokens, `(groups, ..., channels, lanes)`, and layers that work on it.

The batch is dealt into groups with one image in each lane of a SIMD register. Every step of a layer is
then a whole-register operation, however few the channels and however small the windows. Where the kernels
do not run there is one lane, which is the usual layout.
"""

import torch
from torch import Tensor, nn

from .simd.autograd import LINEAR, NORM, LayerJob, apply, suits
from .simd.block import BlockShape
from .simd.registers import WIDTH

# With fewer images than this, most lanes would be empty.
_FEWEST = 4


def pack(batch: Tensor, lanes: int | None = None) -> Tensor:
    """`(batch, ...)` → `(groups, ..., lanes)`. Zeros fill the last group."""
    if lanes is None:
        lanes = WIDTH if batch.is_cpu and batch.dtype is torch.float32 and len(batch) >= _FEWEST else 1
    if spare := -len(batch) % lanes:
        batch = torch.cat([batch, batch.new_zeros(spare, *batch.shape[1:])])
    return batch.unflatten(0, (len(batch) // lanes, lanes)).movedim(1, -1)


def unpack(groups: Tensor, batch: int) -> Tensor:
    images = groups.movedim(-1, 1).contiguous().flatten(0, 1)
    return images if len(images) == batch else images[:batch]


def linear(layer: nn.Linear, tokens: Tensor) -> Tensor:
    bias = layer.weight.new_zeros(layer.out_features) if layer.bias is None else layer.bias
    return _run(layer, LayerJob(LINEAR, BlockShape(layer.in_features), layer.out_features), tokens, bias)


def norm(layer: nn.LayerNorm, tokens: Tensor) -> Tensor:
    channels = len(layer.weight)
    return _run(layer, LayerJob(NORM, BlockShape(channels), channels), tokens, layer.bias)


def _run(layer: nn.Linear | nn.LayerNorm, job: LayerJob, tokens: Tensor, bias: Tensor) -> Tensor:
    weights = (layer.weight, bias)
    if suits(job, tokens, weights):
        return apply(layer, job, tokens, weights)
    return layer(tokens.movedim(-1, 1)).movedim(1, -1)
