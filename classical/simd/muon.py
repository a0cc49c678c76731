"""Muon's whole step as one kernel, which takes each matrix from gradient to new weights while it is in cache.

A round of Newton–Schulz is X ← P X, where P is a polynomial of G = X Xᵀ. So the rounds can run on the small
square G alone, as G ← P G P, and X is multiplied once, by the product of the Ps. All of those commute, so
their products are symmetric, and only half of each is computed.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numba import prange
from torch import Tensor

from . import threads
from .caching import entry_point, fingerprint
from .lanes import ahead, kernel, scalars
from .registers import (
    NO,
    WIDTH,
    YES,
    Vectors,
    broadcast,
    floats_at,
    larger,
    sqrt,
    tile_product,
    total,
    transpose_tile,
    vectors_at,
)

NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
# Rounding errors in G grow twelvefold a round, and would show after more than these.
MAX_ROUNDS = 4
_RUN = 256  # The terms of a product that are summed in one pass, so that its factors stay in cache.

_multiply = tile_product(WIDTH, 1)


class Update(NamedTuple):
    """The step of one matrix. The first three are addresses."""

    weight: int
    gradient: int
    average: int
    rows: int
    columns: int
    rounds: int
    momentum: float
    decay: float
    rate: float


_RECORD = np.dtype(
    [(name, "i8" if kind is int else "f4") for name, kind in Update.__annotations__.items()], True
)


def _tiles(size: int) -> int:
    return (size + WIDTH - 1) // WIDTH


_tiles_in_kernel = kernel(_tiles)


@kernel
def _product(
    out: Vectors, left: Vectors, right: Vectors, shape: tuple[int, int, int], symmetric: bool
) -> None:
    """out = leftᵀ right. `shape` counts the tiles of out's rows, of its columns and of the sum.

    A row of t vectors takes t | 1, since rows a power of two apart would crowd each other out of the cache.
    """
    rows, columns, steps = shape[0], shape[1], shape[2] * WIDTH
    down, across = rows | 1, columns | 1
    for start in range(0, steps, _RUN):
        for i in range(rows):
            factor = (scalars(ahead(left, start * down + i)), 1, down * WIDTH)
            for j in range(i + 1 if symmetric else columns):
                tile = (ahead(out, i * WIDTH * across + j), across, 1)
                other = (ahead(right, start * across + j), across, 1)
                _multiply(tile, factor, other, min(_RUN, steps - start), None, start > 0)
                if symmetric and j < i:
                    transpose_tile((ahead(out, j * WIDTH * across + i), across, 1), tile)


@kernel
def _polynomial(work: Vectors, side: int, rounds: int) -> Vectors:
    """The product of all rounds' P. `work` holds four square matrices, of which the first is G."""
    linear, cubic, quintic = NEWTON_SCHULZ
    size, shape = side * WIDTH * (side | 1), (side, side, side)
    gram, factor, result, spare = work, ahead(work, size), ahead(work, 2 * size), ahead(work, 3 * size)
    for done in range(rounds):
        _product(factor, gram, gram, shape, YES)
        for row in range(side * WIDTH):
            start = row * (side | 1)
            for i in range(start, start + side):
                factor[i] = factor[i] * quintic + gram[i] * cubic
            scalars(ahead(factor, start))[row] += linear
        if done + 1 < rounds:
            _product(spare, factor, gram, shape, YES)
            _product(gram, spare, factor, shape, YES)
        if done:
            _product(spare, result, factor, shape, YES)
            result, spare = spare, result
        else:
            result, factor = factor, result
    return result


@kernel
def _step(update: Any, matrix: Vectors) -> None:
    rows, columns = _tiles_in_kernel(update.rows), _tiles_in_kernel(update.columns)
    size, stride = rows * WIDTH * (columns | 1), (columns | 1) * WIDTH
    out, flipped = ahead(matrix, size), ahead(matrix, 2 * size)
    work = ahead(flipped, columns * WIDTH * (rows | 1))
    momentum, decay, rate = update.momentum, update.decay, update.rate
    for i in range(size):
        matrix[i] = broadcast(0)
    for row in range(update.rows):
        gradient = ahead(floats_at(update.gradient), row * update.columns)
        average = ahead(floats_at(update.average), row * update.columns)
        line = ahead(scalars(matrix), row * stride)
        for i in range(update.columns):
            slope = gradient[i]
            average[i] = mean = slope + momentum * (average[i] - slope)
            line[i] = slope + momentum * (mean - slope)
    squares = broadcast(0)
    for i in range(size):
        squares += matrix[i] * matrix[i]
    scale = 1 / larger(sqrt(total(squares)), 1e-12)
    for i in range(size):
        matrix[i] *= scale
    for i in range(rows):
        for j in range(columns):
            tile = (ahead(matrix, i * WIDTH * (columns | 1) + j), columns | 1, 1)
            transpose_tile((ahead(flipped, j * WIDTH * (rows | 1) + i), rows | 1, 1), tile)
    side, is_tall = min(rows, columns), update.rows > update.columns
    tall = matrix if is_tall else flipped
    _product(work, tall, tall, (side, side, max(rows, columns)), YES)
    factor = _polynomial(work, side, update.rounds)
    left, right = (flipped, factor) if is_tall else (factor, matrix)
    _product(out, left, right, (rows, columns, side), NO)
    for row in range(update.rows):
        weight, line = (
            ahead(floats_at(update.weight), row * update.columns),
            ahead(scalars(out), row * stride),
        )
        for i in range(update.columns):
            weight[i] = weight[i] * decay - line[i] * rate


def _compile(version: str) -> Any:
    @entry_point
    def run(updates: np.ndarray, count: int, work: int, size: int, parallel: bool) -> None:
        _ = version
        if not parallel:
            for i in range(len(updates)):
                _step(updates[i], vectors_at(work))
        else:
            for thread in prange(count):
                for i in range(np.int64(thread), len(updates), count):
                    _step(updates[i], ahead(vectors_at(work), np.int64(thread) * size))

    return run


_run = _compile(f"{WIDTH} {fingerprint()}")


def suits(tensors: Sequence[Tensor], rounds: int) -> bool:
    return 0 < rounds <= MAX_ROUNDS and all(
        each.is_cpu and each.dtype is torch.float32 and each.is_contiguous() and not each.is_neg()
        for each in tensors
    )


def apply(updates: list[Update]) -> None:
    # Dealt to the threads in order of cost, so that each gets about the same.
    updates = sorted(updates, key=lambda each: each.rows * each.columns * min(each.rows, each.columns))
    shapes = {(_tiles(each.rows) | 1, _tiles(each.columns) | 1) for each in updates}
    size = WIDTH * max(3 * rows * columns + 4 * min(rows, columns) ** 2 for rows, columns in shapes)
    count = min(len(updates), threads.allowed())
    work = torch.empty(count, size, WIDTH, dtype=torch.float32, device="cpu")
    threads.launch(_run, count, np.array(updates, _RECORD), count, work.data_ptr(), size)
