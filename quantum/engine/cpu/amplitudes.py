"""CPU kernels that move whole state vectors between rows of a table and a tile, and their slopes back.

In a table, each complex amplitude is its real part and then its imaginary part.
"""

import math

import numpy as np
from numba import njit

from rholink.classical.simd.lanes import (
    OPTIONS,
    Lanes,
    Pointer,
    ahead,
    clear,
    doubles,
    kernel,
    lowest_bit,
    narrowed,
    rounded,
    scalars,
)
from rholink.quantum.engine.compile.blocks import Blocks

from .rotors import Factors, rotated
from .state import plane_vectors

# Amplitudes go in patches, so that the rows' strided cache lines do not evict each other.
_PATCH = 16


@njit(**OPTIONS, fastmath={"reassoc", "contract"})
def _dot(left: Pointer, right: Pointer, count: int) -> float:
    total = 0.0
    for k in range(count):
        total += np.float64(left[k]) * right[k]
    return total


@kernel
def load_state(blocks: Blocks, kept: Pointer, table: Pointer, pitch: int, rows: int, tile_rows: int) -> None:
    """Starts the tile from the table's rows, normalised."""
    plane, parts = plane_vectors(blocks, tile_rows), blocks.loaded // blocks.loaded_size
    clear(kept, blocks.planes * plane)
    scales = scalars(ahead(kept, plane - 1))  # In the padding.
    for row in range(rows):
        numbers = ahead(table, row * pitch)
        scales[row] = 1 / math.sqrt(_dot(numbers, numbers, blocks.loaded))
    patch = min(_PATCH, blocks.loaded_size)
    for first in range(0, blocks.loaded_size, patch):
        for part in range(parts):
            state = scalars(ahead(kept, part * plane))
            for row in range(rows):
                numbers, scale = ahead(table, row * pitch + part), scales[row]
                for i in range(first, first + patch):
                    state[i * tile_rows + row] = numbers[i * parts] * scale


@kernel
def store_start_slopes(
    blocks: Blocks, adjoint: Pointer, table: Pointer, slopes: Pointer, pitch: int, rows: int, tile_rows: int
) -> None:
    """The adjoint of `load_state`."""
    plane, parts = plane_vectors(blocks, tile_rows), blocks.loaded // blocks.loaded_size
    patch = min(_PATCH, blocks.loaded_size)
    for first in range(0, blocks.loaded_size, patch):
        for part in range(parts):
            partners = scalars(ahead(adjoint, part * plane))
            for row in range(rows):
                found = ahead(slopes, row * pitch + part)
                for i in range(first, first + patch):
                    found[i * parts] = partners[i * tile_rows + row]
    for row in range(rows):
        numbers, found = ahead(table, row * pitch), ahead(slopes, row * pitch)
        square = _dot(numbers, numbers, blocks.loaded)
        along, scale = _dot(numbers, found, blocks.loaded) / square, 2 / math.sqrt(square)
        for k in range(blocks.loaded):
            found[k] = (found[k] - along * numbers[k]) * scale


@kernel
def restore_sign(factors: Factors, whole_turns: Lanes) -> None:
    """Each whole turn that was taken off an angle negated the state. The global phase makes up for that."""
    last, half = len(factors.axes) - 1, whole_turns * 0.5
    rest = narrowed(factors.cos, half - rounded(half))
    sign = 1.0 - rest * rest * 8.0
    factors.cos[last] *= sign
    factors.sin[last] *= sign


@kernel
def store_state(
    blocks: Blocks, factors: Factors, kept: Pointer, table: Pointer, rows: int, tile_rows: int
) -> None:
    """Writes the amplitudes in the order of the outcomes, times the global phase."""
    last, patch = len(factors.axes) - 1, min(_PATCH, blocks.amplitudes)
    re, im = scalars(kept), scalars(ahead(kept, plane_vectors(blocks, tile_rows)))
    zero = np.float32(0)  # Widens to either precision.
    i = 0
    for first in range(0, blocks.amplitudes, patch):
        start = i
        for row in range(rows):
            cos, sin = scalars(ahead(factors.cos, last))[row], scalars(ahead(factors.sin, last))[row]
            numbers, i = ahead(table, 2 * row * blocks.amplitudes), start
            for outcome in range(first, first + patch):
                x = re[i * tile_rows + row] if i < blocks.size else zero
                y = im[i * tile_rows + row] if i < blocks.size and blocks.planes == 2 else zero
                numbers[2 * outcome + 1], numbers[2 * outcome] = rotated(y, x, cos, sin)
                i ^= blocks.outcome_steps[lowest_bit(outcome + 1)]


@kernel
def load_state_slopes(
    blocks: Blocks, factors: Factors, memory: tuple[Pointer, ...], table: Pointer, rows: int, tile_rows: int
) -> None:
    """The adjoint of `store_state`: half the slopes become the adjoint state."""
    kept, adjoint, spare = memory
    last, patch, plane = (
        len(factors.axes) - 1,
        min(_PATCH, blocks.amplitudes),
        plane_vectors(blocks, tile_rows),
    )
    re, im = scalars(kept), scalars(ahead(kept, plane))
    p_re, p_im, sums = scalars(adjoint), scalars(ahead(adjoint, plane)), doubles(spare)
    clear(adjoint, blocks.planes * plane if rows < tile_rows else 0)
    clear(spare, 2)
    i = 0
    for first in range(0, blocks.amplitudes, patch):
        start = i
        for row in range(rows):
            cos, sin = scalars(ahead(factors.cos, last))[row], scalars(ahead(factors.sin, last))[row]
            numbers, i, slope = ahead(table, 2 * row * blocks.amplitudes), start, 0.0
            for outcome in range(first, first + patch):
                if i < blocks.size:
                    place = i * tile_rows + row
                    x, y = rotated(numbers[2 * outcome], numbers[2 * outcome + 1], cos * 0.5, sin * 0.5)
                    p_re[place] = x
                    slope -= y * re[place]
                    if blocks.planes == 2:
                        p_im[place] = y
                        slope += x * im[place]
                i ^= blocks.outcome_steps[lowest_bit(outcome + 1)]
            sums[row] += slope
    for row in range(rows):
        scalars(ahead(factors.slopes, last))[row] = sums[row]
