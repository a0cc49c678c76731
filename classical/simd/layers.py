"""The layers of a Swin block and their gradients, on `(count, channels)` vectors with an image in each lane.

`count` and the channels are multiples of 4. A `layer` points to a weight and a bias, and `slopes` to their
gradients, which are added to. `dx` is the gradient of `x`.
"""

from .lanes import ahead, kernel
from .registers import (
    NO,
    TILE,
    YES,
    Floats,
    Table,
    Vectors,
    add_tile_totals,
    broadcast,
    copysign,
    exp,
    larger,
    sqrt,
    tile_product,
    total,
)

NORM_EPSILON = 1e-5

_multiply = tile_product(TILE, 4)


@kernel
def linear(x: Vectors, y: Vectors, layer: Table, count: int, inputs: int, outputs: int, add: bool) -> None:
    weight, bias = layer[0], layer[1]
    for t in range(0, count, 4):
        tokens = (ahead(x, t * inputs), 1, inputs)
        for o in range(0, outputs, TILE):
            out, rows = (ahead(y, t * outputs + o), 1, outputs), (ahead(weight, o * inputs), inputs, 1)
            _multiply(out, rows, tokens, inputs, ahead(bias, o), add)


@kernel
def linear_back(
    dx: Vectors, dy: Vectors, layer: Table, count: int, inputs: int, outputs: int, add: bool
) -> None:
    weight = layer[0]
    for t in range(0, count, 4):
        tokens = (ahead(dy, t * outputs), 1, outputs)
        for i in range(0, inputs, TILE):
            out = (ahead(dx, t * inputs + i), 1, inputs)
            _multiply(out, (ahead(weight, i), 1, inputs), tokens, outputs, None, add)


@kernel
def linear_slopes(x: Vectors, dy: Vectors, slopes: Table, count: int, inputs: int, outputs: int) -> None:
    weight, bias = slopes[0], slopes[1]
    for o in range(0, outputs, TILE):
        rows = (ahead(dy, o), 1, outputs)
        for i in range(0, inputs, 4):
            add_tile_totals((ahead(weight, o * inputs + i), inputs, 1), rows, (ahead(x, i), inputs, 1), count)
    for o in range(outputs):
        summed = broadcast(0)
        for t in range(0, count, 2):
            summed += dy[t * outputs + o] + dy[(t + 1) * outputs + o]
        bias[o] += total(summed)


@kernel
def norm(x: Vectors, y: Vectors, kept: Vectors, layer: Table, count: int, channels: int) -> None:
    """Keeps `channels + 1` vectors a token: the standardised values, and 1 / their former deviation."""
    weight, bias, share = layer[0], layer[1], broadcast(1 / channels)
    for t in range(count):
        token, out, unit = ahead(x, t * channels), ahead(y, t * channels), ahead(kept, t * (channels + 1))
        mean = spread = broadcast(0)
        for c in range(0, channels, 2):
            mean += token[c] + token[c + 1]
        mean *= share
        for c in range(0, channels, 2):
            first, second = token[c] - mean, token[c + 1] - mean
            spread += first * first + second * second
        unit[channels] = scale = 1 / sqrt(spread * share + NORM_EPSILON)
        for c in range(channels):
            unit[c] = value = (token[c] - mean) * scale
            out[c] = value * weight[c] + bias[c]


@kernel
def norm_back(
    dx: Vectors, dy: Vectors, kept: Vectors, layer: Table, slopes: Table, count: int, channels: int, add: bool
) -> None:
    weight, share = layer[0], broadcast(1 / channels)
    for t in range(count):
        out, token, unit = ahead(dx, t * channels), ahead(dy, t * channels), ahead(kept, t * (channels + 1))
        mean = along = broadcast(0)
        for c in range(0, channels, 2):
            first, second = token[c] * weight[c], token[c + 1] * weight[c + 1]
            mean += first + second
            along += first * unit[c] + second * unit[c + 1]
        mean, along, scale = mean * share, along * share, unit[channels]
        for c in range(channels):
            value = (token[c] * weight[c] - mean - along * unit[c]) * scale
            out[c] = out[c] + value if add else value
    for c in range(channels):
        mean = along = broadcast(0)
        for t in range(count):
            mean += dy[t * channels + c]
            along += dy[t * channels + c] * kept[t * (channels + 1) + c]
        slopes[0][c] += total(along)
        slopes[1][c] += total(mean)


@kernel
def gelu(x: Vectors, derivative: Vectors, size: int) -> None:
    """In place. The normal distribution is Abramowitz and Stegun's 26.2.17, good to 7.5e-8."""
    for i in range(size):
        value = x[i]
        density = exp(value * value * -0.5) * 0.3989422804014327
        t = 1 / (1 + 0.2316419 * copysign(value, 1))
        series = t * (
            0.31938153 + t * (-0.356563782 + t * (1.781477937 + t * (t * 1.330274429 - 1.821255978)))
        )
        below = 0.5 + copysign(0.5 - density * series, value)
        x[i] = value * below
        derivative[i] = below + value * density


@kernel
def _dots(out: Vectors, token: Vectors, window: Vectors, channels: int, size: int) -> None:
    """The products of one head of a token with that of each token of a window."""
    a = b = c = d = broadcast(0)
    for i in range(size):
        a += token[i] * window[i]
        b += token[i] * window[i + channels]
        c += token[i] * window[i + 2 * channels]
        d += token[i] * window[i + 3 * channels]
    out[0], out[1], out[2], out[3] = a, b, c, d


@kernel
def _mix(out: Vectors, shares: Vectors, transpose: bool, window: Vectors, channels: int, size: int) -> None:
    """One head of a window, multiplied by a 4 × 4 matrix."""
    down, across = (1, 4) if transpose else (4, 1)
    for t in range(4):
        row, token = ahead(shares, t * down), ahead(out, t * channels)
        a, b, c, d = row[0], row[across], row[2 * across], row[3 * across]
        for i in range(size):
            near = a * window[i] + b * window[i + channels]
            token[i] = near + c * window[i + 2 * channels] + d * window[i + 3 * channels]


@kernel
def _offset(first: int, second: int) -> int:
    """The row of the position bias for two tokens of a window."""
    return 3 * ((first >> 1) - (second >> 1)) + (first & 1) - (second & 1) + 4


@kernel
def attend(
    qkv: Vectors, y: Vectors, kept: Vectors, bias: Floats, mask: Floats, count: int, channels: int, heads: int
) -> None:
    """Attention in one window. Keys and values lie `count` tokens apart. Keeps 4 × 4 shares for each head."""
    size = channels // heads
    scale = 1 / sqrt(size)
    for head in range(heads):
        query, shares = ahead(qkv, head * size), ahead(kept, 16 * head)
        key, value = ahead(query, count * channels), ahead(query, 2 * count * channels)
        for t in range(4):
            row = ahead(shares, 4 * t)
            _dots(row, ahead(query, t * channels), key, channels, size)
            for s in range(4):
                row[s] = row[s] * scale + (bias[_offset(t, s) * heads + head] + mask[4 * t + s])
            top, summed = larger(larger(row[0], row[1]), larger(row[2], row[3])), broadcast(0)
            for s in range(4):
                row[s] = exp(row[s] - top)
                summed += row[s]
            summed = 1 / summed
            for s in range(4):
                row[s] *= summed
        _mix(ahead(y, head * size), shares, NO, value, channels, size)


@kernel
def attend_back(
    qkv: Vectors,
    dqkv: Vectors,
    dy: Vectors,
    kept: Vectors,
    scores: Vectors,
    dbias: Floats,
    count: int,
    channels: int,
    heads: int,
) -> None:
    """`scores` is room for 16 vectors."""
    size, apart = channels // heads, count * channels
    scale = 1 / sqrt(size)
    for head in range(heads):
        query, dquery, dout = ahead(qkv, head * size), ahead(dqkv, head * size), ahead(dy, head * size)
        shares = ahead(kept, 16 * head)
        for t in range(4):
            row, mean = ahead(scores, 4 * t), broadcast(0)
            _dots(row, ahead(dout, t * channels), ahead(query, 2 * apart), channels, size)
            for s in range(4):
                mean += row[s] * shares[4 * t + s]
            for s in range(4):
                slope = (row[s] - mean) * shares[4 * t + s]
                dbias[_offset(t, s) * heads + head] += total(slope)
                row[s] = slope * scale
        _mix(dquery, scores, NO, ahead(query, apart), channels, size)
        _mix(ahead(dquery, apart), scores, YES, query, channels, size)
        _mix(ahead(dquery, 2 * apart), shares, YES, dout, channels, size)
