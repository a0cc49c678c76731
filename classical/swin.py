"""Swin Transformer encoder and decoder (Liu et al., 2021), with patches of 4 and windows of 2.

Tokens are laid out as `(rows, columns, batch, channels)`. With the batch inside, gathering windows
copies long runs of memory, and attention among four tokens is a few elementwise products over all
windows at once. General attention code would multiply thousands of 4 × 4 matrices, one at a time.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import pixel_unshuffle

PATCH = 4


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

        # Rows and columns of each window's four tokens, (4, windows). A single window is never shifted.
        within = torch.cartesian_prod(torch.arange(2), torch.arange(2))
        starts = torch.arange(int(shifted and grid > 2), grid, 2)
        rows, columns = (within[:, None] + torch.cartesian_prod(starts, starts)).unbind(-1)
        order = (rows % grid * grid + columns % grid).flatten()
        # A shifted window that wraps round an edge joins tokens that are no neighbours.
        region = 2 * (rows // grid) + columns // grid
        mask = torch.where(region[:, None] == region, 0.0, -torch.inf)
        down, across = (within[:, None] - within + 1).unbind(-1)
        self.register_buffer("order", order, persistent=False)
        self.register_buffer("inverse_order", order.argsort(), persistent=False)
        self.register_buffer("offsets", 3 * down + across, persistent=False)
        self.register_buffer("mask", mask[..., None, None], persistent=False)

    def forward(self, tokens: Tensor) -> Tensor:
        batch, channels = tokens.shape[2:]
        windows = tokens.flatten(0, 1).index_select(0, self.order)
        split = (4, len(self.order) // 4, batch, self.heads, channels // self.heads)
        query, key, value = (project(windows).view(split) for project in (self.query, self.key, self.value))
        # Axes: querying token, attended token, window, batch, head.
        bias = self.position_bias[self.offsets][:, :, None, None] + self.mask
        scores = torch.add(bias, (query[:, None] * key).sum(-1), alpha=split[-1] ** -0.5)
        attended = (scores.softmax(1)[..., None] * value).sum(1).view_as(windows)
        return self.output(attended.index_select(0, self.inverse_order)).view_as(tokens)


class SwinBlock(nn.Module):
    """Window attention, then an MLP, each after a layer norm and inside a residual connection."""

    def __init__(self, channels: int, heads: int, grid: int, *, shifted: bool, expansion: int = 2) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(channels)
        self.attention = WindowAttention(channels, heads, grid, shifted=shifted)
        self.mlp = feed_forward(channels, expansion)

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = tokens + self.attention(self.attention_norm(tokens))
        return tokens + self.mlp(tokens)


class PatchMerging(nn.Module):
    """Halves the grid and doubles the channels."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(4 * channels)
        self.reduce = nn.Linear(4 * channels, 2 * channels, bias=False)

    def forward(self, tokens: Tensor) -> Tensor:
        rows, columns, batch, channels = tokens.shape
        quads = tokens.reshape(rows // 2, 2, columns // 2, 2, batch, channels).permute(0, 2, 4, 3, 1, 5)
        return self.reduce(self.norm(quads.flatten(3)))


class PatchExpansion(nn.Module):
    """Doubles the grid and halves the channels."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(channels)
        self.expand = nn.Linear(channels, 2 * channels)

    def forward(self, tokens: Tensor) -> Tensor:
        rows, columns, batch, channels = tokens.shape
        quads = self.expand(self.norm(tokens)).view(rows, columns, batch, 2, 2, channels // 2)
        return quads.permute(0, 3, 1, 4, 2, 5).reshape(2 * rows, 2 * columns, batch, channels // 2)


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
        patches = pixel_unshuffle(images, PATCH).permute(2, 3, 0, 1).contiguous()
        tokens = self.embed_patches(patches) + self.embed_epsilon(epsilon[:, None])
        return self.norm(self.stages(tokens)).permute(2, 0, 1, 3).flatten(1)


class SwinDecoder(nn.Module):
    """The encoder's mirror: `(batch, latent_size)` and ε `(batch,)` → one token of `width` for each patch."""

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
        tokens = self.embed_latent(latent).unflatten(1, self.coarsest).permute(1, 2, 0, 3).contiguous()
        return self.norm(self.stages(tokens + self.embed_epsilon(epsilon[:, None])))


def feed_forward(channels: int, expansion: int) -> nn.Sequential:
    """Normalises, expands and contracts the channels: the body of a residual connection."""
    hidden = expansion * channels
    return nn.Sequential(
        nn.LayerNorm(channels), nn.Linear(channels, hidden), nn.GELU(), nn.Linear(hidden, channels)
    )


def _stage(channels: int, heads: int, grid: int, depth: int) -> nn.Sequential:
    return nn.Sequential(
        *(SwinBlock(channels, heads, grid, shifted=index % 2 == 1) for index in range(depth))
    )
