"""Swin Transformer encoder and decoder (Liu et al., 2021), with patches of 4 and windows of 2.

Tokens are laid out as `(groups, rows, columns, channels, lanes)`: see `tokens.py`. On the CPU a whole block
is one kernel. The layers' own `forward` methods compute the same on other devices and in other precisions.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from .simd.autograd import BLOCK, LayerJob, apply, suits
from .simd.block import BlockShape
from .tokens import linear, norm, pack, unpack

PATCH = 4
_EXPANSION = 2


class WindowAttention(nn.Module):
    """Multi-head self-attention inside the 2 × 2 windows of a square grid, with relative position bias."""

    order: Tensor
    inverse_order: Tensor
    offsets: Tensor
    mask: Tensor

    def __init__(self, channels: int, heads: int, grid: int, *, shifted: bool) -> None:
        super().__init__()
        if grid % 2 or channels % heads:
            raise ValueError(
                f"The grid ({grid}) must be even, and {heads} heads must divide {channels} channels."
            )
        self.heads = heads
        self.query, self.key, self.value, self.output = (nn.Linear(channels, channels) for _ in range(4))
        self.position_bias = nn.Parameter(torch.zeros(9, heads))

        # Rows and columns of each window's four tokens, (windows, 4). A single window is never shifted.
        within = torch.cartesian_prod(torch.arange(2), torch.arange(2))
        starts = torch.arange(int(shifted and grid > 2), grid, 2)
        rows, columns = (torch.cartesian_prod(starts, starts)[:, None] + within).unbind(-1)
        order = (rows % grid * grid + columns % grid).flatten()
        # A shifted window that wraps round an edge joins tokens that are no neighbours.
        region = 2 * (rows // grid) + columns // grid
        mask = torch.where(region[:, :, None] == region[:, None], 0.0, -torch.inf)
        down, across = (within[:, None] - within + 1).unbind(-1)
        self.register_buffer("order", order, persistent=False)
        self.register_buffer("inverse_order", order.argsort(), persistent=False)
        self.register_buffer("offsets", 3 * down + across, persistent=False)
        self.register_buffer("mask", mask, persistent=False)

    def forward(self, tokens: Tensor) -> Tensor:
        """Takes and gives `(..., rows, columns, channels)`."""
        windows = tokens.flatten(-3, -2).index_select(-2, self.order)
        size = tokens.shape[-1] // self.heads
        split = (*tokens.shape[:-3], len(self.mask), 4, self.heads, size)
        query, key, value = (project(windows).view(split) for project in (self.query, self.key, self.value))
        # Axes: window, querying token, attended token, head.
        bias = self.position_bias[self.offsets] + self.mask[..., None]
        scores = torch.add(bias, (query.unsqueeze(-3) * key.unsqueeze(-4)).sum(-1), alpha=size**-0.5)
        attended = (scores.softmax(-2)[..., None] * value.unsqueeze(-4)).sum(-3).reshape(windows.shape)
        return self.output(attended.index_select(-2, self.inverse_order)).view(tokens.shape)


class SwinBlock(nn.Module):
    """Window attention, then an MLP, each after a layer norm and inside a residual connection."""

    def __init__(self, channels: int, heads: int, grid: int, *, shifted: bool) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(channels)
        self.attention = WindowAttention(channels, heads, grid, shifted=shifted)
        self.mlp = feed_forward(channels)

    def forward(self, tokens: Tensor) -> Tensor:
        attention, (second_norm, expand, _, contract) = self.attention, self.mlp
        layers: list[Any] = [self.attention_norm, *attention.children(), second_norm, expand, contract]
        weights = [each for layer in layers for each in (layer.weight, layer.bias)]
        weights.append(attention.position_bias)
        order, mask, (hidden, channels) = attention.order, attention.mask, layers[-2].weight.shape
        block = BlockShape(channels, hidden, attention.heads, len(mask), order.data_ptr(), mask.data_ptr())
        job = LayerJob(BLOCK, block, channels, (order, mask))
        if tokens.shape[1] * tokens.shape[2] != len(order):
            raise ValueError(
                f"This block takes {len(order)} tokens, got {tokens.shape[1]} × {tokens.shape[2]}."
            )
        if suits(job, tokens, [*weights, mask]):
            return apply(self, job, tokens, weights)
        tokens = tokens.movedim(-1, 1)
        tokens = tokens + attention(self.attention_norm(tokens))
        return (tokens + self.mlp(tokens)).movedim(1, -1)


class PatchMerging(nn.Module):
    """Halves the grid and doubles the channels."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(4 * channels)
        self.reduce = nn.Linear(4 * channels, 2 * channels, bias=False)

    def forward(self, tokens: Tensor) -> Tensor:
        quads = tokens.unflatten(2, (-1, 2)).unflatten(1, (-1, 2)).permute(0, 1, 3, 4, 2, 5, 6)
        return linear(self.reduce, norm(self.norm, quads.flatten(3, 5)))


class PatchExpansion(nn.Module):
    """Doubles the grid and halves the channels."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(channels)
        self.expand = nn.Linear(channels, 2 * channels)

    def forward(self, tokens: Tensor) -> Tensor:
        quads = linear(self.expand, norm(self.norm, tokens)).unflatten(3, (2, 2, -1))
        return quads.transpose(2, 3).flatten(3, 4).flatten(1, 2)


class SwinEncoder(nn.Module):
    """Images `(batch, colours, size, size)` and ε `(batch,)` → `(batch, features)`.

    Stage s has `depths[s]` blocks of `width · 2^s` channels and `heads · 2^s` heads.
    """

    def __init__(self, *, size: int, colours: int, width: int, heads: int, depths: Sequence[int]) -> None:
        super().__init__()
        grid = size // PATCH
        self.embed_patches = nn.Linear(colours * PATCH**2, width)
        self.embed_epsilon = nn.Linear(1, width, bias=False)
        self.stages = nn.Sequential()
        for level, depth in enumerate(depths):
            if level:
                self.stages.append(PatchMerging(width << (level - 1)))
            self.stages.append(_stage(width << level, heads << level, grid >> level, depth))
        last = len(depths) - 1
        self.norm = nn.LayerNorm(width << last)
        self.features = (grid >> last) ** 2 * (width << last)

    def forward(self, images: Tensor, epsilon: Tensor) -> Tensor:
        squares = pack(images).unflatten(3, (-1, PATCH)).unflatten(2, (-1, PATCH))
        patches = squares.permute(0, 2, 4, 1, 3, 5, 6).flatten(3, 5)
        noise = self.embed_epsilon(epsilon[:, None]).expand(len(images), -1)
        tokens = linear(self.embed_patches, patches) + pack(noise, patches.shape[-1])[:, None, None]
        return unpack(norm(self.norm, self.stages(tokens)), len(images)).flatten(1)


class SwinDecoder(nn.Module):
    """The encoder's mirror: `(batch, latent_size)` and ε `(batch,)` → `(batch, rows, columns, width)`."""

    def __init__(self, *, latent_size: int, size: int, width: int, heads: int, depths: Sequence[int]) -> None:
        super().__init__()
        grid, last = size // PATCH, len(depths) - 1
        self.coarsest = (grid >> last, grid >> last, width << last)
        self.embed_latent = nn.Linear(latent_size, (grid >> last) ** 2 * (width << last))
        self.embed_epsilon = nn.Linear(1, width << last, bias=False)
        self.stages = nn.Sequential()
        for level in reversed(range(len(depths))):
            self.stages.append(_stage(width << level, heads << level, grid >> level, depths[level]))
            if level:
                self.stages.append(PatchExpansion(width << level))
        self.norm = nn.LayerNorm(width)

    def forward(self, latent: Tensor, epsilon: Tensor) -> Tensor:
        tokens = self.embed_latent(latent).unflatten(1, self.coarsest)
        tokens = pack(tokens + self.embed_epsilon(epsilon[:, None, None, None]))
        return unpack(norm(self.norm, self.stages(tokens)), len(latent))


def feed_forward(channels: int) -> nn.Sequential:
    """Normalises, expands and contracts the channels: the body of a residual connection."""
    hidden = _EXPANSION * channels
    return nn.Sequential(
        nn.LayerNorm(channels), nn.Linear(channels, hidden), nn.GELU(), nn.Linear(hidden, channels)
    )


def _stage(channels: int, heads: int, grid: int, depth: int) -> nn.Sequential:
    return nn.Sequential(
        *(SwinBlock(channels, heads, grid, shifted=index % 2 == 1) for index in range(depth))
    )
