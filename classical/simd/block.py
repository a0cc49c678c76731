"""A whole Swin block, forward and back. Nothing in it looks beyond a window, so it runs a few windows at a
time, from its first layer to its last, while they are in the processor's cache."""

from typing import NamedTuple

from .lanes import ahead, kernel
from .layers import attend, attend_back, gelu, linear, linear_back, linear_slopes, norm, norm_back
from .registers import NO, YES, Table, Vectors, floats_at, integers_at, vectors_at

# Where each layer's weight and bias stand in the table. The key and the value follow the query.
_FIRST_NORM, _QUERY, _OUTPUT, _SECOND_NORM, _EXPAND, _CONTRACT, _POSITION = 0, 2, 8, 10, 12, 14, 16


class BlockShape(NamedTuple):
    """Sizes, and the addresses of each window's 4 token numbers and of its 4 × 4 mask."""

    channels: int
    hidden: int = 0
    heads: int = 0
    windows: int = 0
    order: int = 0
    mask: int = 0


def kept_size(block: BlockShape) -> int:
    """The vectors that the forward pass keeps for each token."""
    return 8 * block.channels + 2 + 2 * block.hidden + 4 * block.heads


def work_size(block: BlockShape) -> int:
    """The vectors of scratch space for each token."""
    return 5 * block.channels + block.hidden + 4


@kernel
def _divide(kept: Vectors, count: int, channels: int, hidden: int) -> tuple[Vectors, ...]:
    size = count * channels
    first_norm = ahead(kept, 6 * size)
    second_norm = ahead(first_norm, size + count)
    expanded = ahead(second_norm, size + count)
    derivative = ahead(expanded, count * hidden)
    shares = ahead(derivative, count * hidden)
    qkv, attended, second = ahead(kept, size), ahead(kept, 4 * size), ahead(kept, 5 * size)
    return kept, first_norm, qkv, shares, attended, second, second_norm, expanded, derivative


@kernel
def _move(block: BlockShape, grid: Vectors, chunk: Vectors, start: int, count: int, gather: bool) -> None:
    """Copies tokens between the grids and a chunk, where they stand window by window."""
    channels, area, order = block.channels, 4 * block.windows, integers_at(block.order)
    for t in range(count):
        place = (start + t) % area
        there, here = ahead(grid, (start + t - place + order[place]) * channels), ahead(chunk, t * channels)
        source, target = (there, here) if gather else (here, there)
        for c in range(channels):
            target[c] = source[c]


@kernel
def block_forward(
    block: BlockShape,
    source: int,
    target: int,
    layers: Table,
    kept: Vectors,
    x: Vectors,
    start: int,
    count: int,
) -> None:
    channels, hidden, heads = block.channels, block.hidden, block.heads
    first, first_norm, qkv, shares, attended, second, second_norm, expanded, derivative = _divide(
        kept, count, channels, hidden
    )
    _move(block, vectors_at(source), x, start, count, YES)
    norm(x, first, first_norm, ahead(layers, _FIRST_NORM), count, channels)
    for k in range(3):
        part = ahead(qkv, k * count * channels)
        linear(first, part, ahead(layers, _QUERY + 2 * k), count, channels, channels, NO)
    for t in range(0, count, 4):
        at, mask = t * channels, ahead(floats_at(block.mask), 4 * ((start + t) % (4 * block.windows)))
        own = ahead(shares, 4 * t * heads)
        attend(ahead(qkv, at), ahead(attended, at), own, layers[_POSITION], mask, count, channels, heads)
    linear(attended, x, ahead(layers, _OUTPUT), count, channels, channels, YES)
    norm(x, second, second_norm, ahead(layers, _SECOND_NORM), count, channels)
    linear(second, expanded, ahead(layers, _EXPAND), count, channels, hidden, NO)
    gelu(expanded, derivative, count * hidden)
    linear(expanded, x, ahead(layers, _CONTRACT), count, hidden, channels, YES)
    _move(block, vectors_at(target), x, start, count, NO)


@kernel
def block_back(
    block: BlockShape,
    source: int,
    target: int,
    layers: Table,
    slopes: Table,
    kept: Vectors,
    dx: Vectors,
    start: int,
    count: int,
) -> None:
    """From the output's gradient at `source` to the input's at `target`."""
    channels, hidden, heads, size = block.channels, block.hidden, block.heads, count * block.channels
    first, first_norm, qkv, shares, attended, second, second_norm, expanded, derivative = _divide(
        kept, count, channels, hidden
    )
    inner, dqkv, wide = ahead(dx, size), ahead(dx, 2 * size), ahead(dx, 5 * size)
    _move(block, vectors_at(source), dx, start, count, YES)
    linear_slopes(expanded, dx, ahead(slopes, _CONTRACT), count, hidden, channels)
    linear_back(wide, dx, ahead(layers, _CONTRACT), count, hidden, channels, NO)
    for i in range(count * hidden):
        wide[i] *= derivative[i]
    linear_slopes(second, wide, ahead(slopes, _EXPAND), count, channels, hidden)
    linear_back(inner, wide, ahead(layers, _EXPAND), count, channels, hidden, NO)
    layer, slope = ahead(layers, _SECOND_NORM), ahead(slopes, _SECOND_NORM)
    norm_back(dx, inner, second_norm, layer, slope, count, channels, YES)
    linear_slopes(attended, dx, ahead(slopes, _OUTPUT), count, channels, channels)
    linear_back(inner, dx, ahead(layers, _OUTPUT), count, channels, channels, NO)
    for t in range(0, count, 4):
        at, own, dbias = t * channels, ahead(shares, 4 * t * heads), slopes[_POSITION]
        attend_back(
            ahead(qkv, at), ahead(dqkv, at), ahead(inner, at), own, wide, dbias, count, channels, heads
        )
    for k in range(3):
        part = ahead(dqkv, k * size)
        linear_slopes(first, part, ahead(slopes, _QUERY + 2 * k), count, channels, channels)
        linear_back(inner, part, ahead(layers, _QUERY + 2 * k), count, channels, channels, k > 0)
    layer, slope = ahead(layers, _FIRST_NORM), ahead(slopes, _FIRST_NORM)
    norm_back(dx, inner, first_norm, layer, slope, count, channels, YES)
    _move(block, vectors_at(target), dx, start, count, NO)
