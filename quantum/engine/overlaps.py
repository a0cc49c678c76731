"""CPU kernels for the fidelities among float32 states, and for their slopes.

The overlaps' real part is symmetric and their imaginary part antisymmetric. So their difference holds both,
and that is one real product: of the states with the states times 1 + i. It is summed over panels of
amplitudes that stay in the cache, and the threads share the panels.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from numba import prange
from torch import Tensor

from rholink.classical.simd import threads
from rholink.classical.simd.caching import entry_point, fingerprint
from rholink.classical.simd.lanes import ahead, clear, kernel
from rholink.classical.simd.registers import (
    NO,
    TILE,
    WIDTH,
    YES,
    add_tile_totals,
    floats_at,
    tile_product,
    vectors_at,
)

from .cpu.workspaces import give_back, take_workspace

# The numbers in a row of a panel. A further vector keeps the rows off the same cache sets.
_PANEL = 256
_ZERO, _HALF = np.float32(0), np.float32(0.5)
_multiply = tile_product(4, TILE)


class OverlapCall(NamedTuple):
    """Sizes, and the addresses of contiguous tensors. Going back, `matrix` holds its slopes.

    `rows` is `points` rounded up to whole tiles, and `numbers` is twice the amplitudes of a state. A panel
    has `vectors` in a row. Each thread has `room` bytes of the workspace: its two panels, and then a square.
    """

    threads: int
    points: int
    rows: int
    numbers: int
    vectors: int
    room: int
    workspace: int
    states: int
    sums: int
    matrix: int
    state_slopes: int


def fidelities_among(states: Tensor) -> tuple[Tensor, Tensor]:
    """`(n, amplitudes)` → `(n, n)`, and the sums that `state_slopes` needs."""
    count = states.shape[0]
    matrix = torch.empty(count, count, dtype=torch.float32, device="cpu")
    sums = torch.empty_like(matrix)
    _run(states, sums, matrix, 0)
    return matrix, sums


def state_slopes(states: Tensor, sums: Tensor, slopes: Tensor) -> Tensor:
    found = torch.empty_like(states)
    _run(states, sums, slopes, found.data_ptr())
    return found


def _run(states: Tensor, sums: Tensor, matrix: Tensor, found: int) -> None:
    count, amplitudes = states.shape
    rows, vectors = -(-count // 4) * 4, max(min(2 * amplitudes, _PANEL) // WIDTH, TILE)
    shares = min(threads.allowed(), -(-2 * amplitudes // _PANEL))
    room = 4 * rows * (2 * (vectors + 1) * WIDTH + rows)
    workspace = take_workspace(shares * room)
    addresses = workspace.address, states.data_ptr(), sums.data_ptr(), matrix.data_ptr(), found
    threads.launch(
        _overlaps, shares, OverlapCall(shares, count, rows, 2 * amplitudes, vectors, room, *addresses)
    )
    give_back(workspace)


@kernel
def _part(call: OverlapCall, thread: int, part: int) -> int:
    """The address of a thread's first or second panel, or its square."""
    return call.workspace + thread * call.room + part * 4 * call.rows * (call.vectors + 1) * WIDTH


@kernel
def _pack(call: OverlapCall, panel: int, first: int, turn: float) -> None:
    """The states' numbers from `first` on, times 1 + i × `turn`."""
    pitch, width, factor = call.vectors + 1, min(call.numbers, _PANEL), np.float32(turn)
    if width < call.vectors * WIDTH:
        clear(vectors_at(panel), call.points * pitch)
    clear(ahead(vectors_at(panel), call.points * pitch), (call.rows - call.points) * pitch)
    for row in range(call.points):
        source = ahead(floats_at(call.states), row * call.numbers + first)
        target = ahead(floats_at(panel), row * pitch * WIDTH)
        for k in range(width // 2):
            re, im = source[2 * k], source[2 * k + 1]
            target[2 * k], target[2 * k + 1] = re - factor * im, im + factor * re


@kernel
def _add_sums(call: OverlapCall, thread: int) -> None:
    plain, turned, square = _part(call, thread, 0), _part(call, thread, 1), _part(call, thread, 2)
    rows, pitch = call.rows, call.vectors + 1
    clear(vectors_at(square), rows * rows // WIDTH)
    for first in range(thread * _PANEL, call.numbers, call.threads * _PANEL):
        _pack(call, plain, first, 0.0)
        _pack(call, turned, first, 1.0)
        for i in range(0, rows, TILE):
            left = ahead(vectors_at(plain), i * pitch), pitch, 1
            for j in range(0, rows, 4):
                out = ahead(floats_at(square), i * rows + j), rows, 1
                add_tile_totals(out, left, (ahead(vectors_at(turned), j * pitch), 1, pitch), call.vectors)


@kernel
def _store_matrix(call: OverlapCall) -> None:
    count, sums, matrix = call.points, floats_at(call.sums), floats_at(call.matrix)
    for thread in range(call.threads):
        square = floats_at(_part(call, thread, 2))
        for i in range(count):
            for j in range(count):
                sums[i * count + j] = square[i * call.rows + j] + (sums[i * count + j] if thread else _ZERO)
    for i in range(count):
        matrix[i * count + i] = 1
        for j in range(i):
            one, other = sums[i * count + j], sums[j * count + i]
            matrix[i * count + j] = matrix[j * count + i] = (one * one + other * other) * _HALF


@kernel
def _load_slopes(call: OverlapCall) -> None:
    """The slopes of the sums, in the first thread's square."""
    count, rows, sums, slopes = call.points, call.rows, floats_at(call.sums), floats_at(call.matrix)
    square = floats_at(_part(call, 0, 2))
    clear(vectors_at(_part(call, 0, 2)), rows * rows // WIDTH)
    for i in range(count):
        for j in range(i):
            both = slopes[i * count + j] + slopes[j * count + i]
            square[i * rows + j], square[j * rows + i] = (
                both * sums[i * count + j],
                both * sums[j * count + i],
            )


@kernel
def _store_slopes(call: OverlapCall, thread: int) -> None:
    turned, found, square = _part(call, thread, 0), _part(call, thread, 1), floats_at(_part(call, 0, 2))
    rows, pitch = call.rows, call.vectors + 1
    for first in range(thread * _PANEL, call.numbers, call.threads * _PANEL):
        # A state is in the sums of its row, and in those of its column.
        for turn, down, across, adds in ((1.0, rows, np.int64(1), NO), (-1.0, np.int64(1), rows, YES)):
            _pack(call, turned, first, turn)
            for k in range(0, call.vectors, TILE):
                right = ahead(vectors_at(turned), k), pitch, 1
                for i in range(0, rows, 4):
                    out = ahead(vectors_at(found), i * pitch + k), pitch, 1
                    _multiply(out, (ahead(square, i * down), down, across), right, call.points, None, adds)
        for row in range(call.points):
            source = ahead(floats_at(found), row * pitch * WIDTH)
            target = ahead(floats_at(call.state_slopes), row * call.numbers + first)
            for k in range(min(call.numbers, _PANEL)):
                target[k] = source[k]


@kernel
def _run_thread(call: OverlapCall, thread: int) -> None:
    if call.state_slopes:
        _store_slopes(call, thread)
    else:
        _add_sums(call, thread)


def _compile(sources: str) -> Any:
    @entry_point
    def overlaps(call: OverlapCall, parallel: bool) -> None:
        _ = sources
        if call.state_slopes:
            _load_slopes(call)
        if parallel:
            for thread in prange(call.threads):
                _run_thread(call, np.int64(thread))
        else:
            for turn in range(call.threads):
                _run_thread(call, turn)
        if not call.state_slopes:
            _store_matrix(call)

    return overlaps


_overlaps = _compile(fingerprint())
