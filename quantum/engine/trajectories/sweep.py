"""CPU kernels that take each row along its path without jumps, and along the trajectories that branch off it.

A jump picks its operator K with the probability p = ‖Kψ‖², and leaves Kψ/√p. The way back holds p fixed. That
makes the gradient unbiased although p depends on the angles, since Σ p × ⟨Kψ|O|Kψ⟩/p is exact for any p.
A jump cannot be undone, so its result goes one level deeper, and each level has a state and an adjoint.
"""

import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numba import prange

from rholink.classical.simd.caching import entry_point, fingerprint
from rholink.classical.simd.lanes import Pointer, ahead, clear, kernel, lanes_at, scalars

from .jumps import LETTERS
from .program import Tables
from .strings import SIGN_VECTORS, StateShape, add, fill_signs, overlap, rotate


class SweepCall(NamedTuple):
    """One sweep over all rows. Going `back`, `values` holds their slopes, and `slopes` gets the angles'.

    Attributes:
        cos, sin: `(rows, rotations)`, of half the angles.
        sites: `(rows, trajectories, levels)`, where each jumps; then the number of sites. The first jumps of
            a row's trajectories are in order.
        draws: The same shape, uniform on [0, 1), to pick the operators.
        values: `(rows, 1 + trajectories, observed strings)`, the path without jumps first.
        notes: `(threads, levels + 16, 2)`, for the operator that each jump picked, and its probability.
    """

    cos: np.ndarray
    sin: np.ndarray
    sites: np.ndarray
    draws: np.ndarray
    values: np.ndarray
    slopes: np.ndarray
    notes: np.ndarray
    threads: int
    size: int
    workspace: int
    thread_vectors: int
    back: bool


def thread_vectors(size: int, levels: int) -> int:
    return SIGN_VECTORS + 1 + 2 * levels * (2 * size + 1)


@kernel
def _level(shape: StateShape, level: int) -> tuple[Pointer, Pointer]:
    """The odd vector keeps states off the same cache sets."""
    room = 2 * shape.size + 1
    state = ahead(shape.signs, SIGN_VECTORS + 1 + 2 * level * room)
    return state, ahead(state, room)


@kernel
def _advance(
    tables: Tables, call: SweepCall, shape: StateShape, row: int, level: int, first: int, last: int
) -> None:
    state, _ = _level(shape, level)
    for k in range(first, last):
        rotate(shape, state, tables.generators[k], call.cos[row, k], call.sin[row, k])


@kernel
def _retreat(
    tables: Tables, call: SweepCall, shape: StateShape, row: int, level: int, first: int, last: int
) -> None:
    state, adjoint = _level(shape, level)
    for k in range(last - 1, first - 1, -1):
        generator, cos, sin = tables.generators[k], call.cos[row, k], call.sin[row, k]
        call.slopes[row, k] += overlap(shape, adjoint, generator, state)
        rotate(shape, state, generator, cos, -sin)
        rotate(shape, adjoint, generator, cos, -sin)


@kernel
def _read(tables: Tables, call: SweepCall, shape: StateShape, level: int, values: np.ndarray) -> None:
    state, adjoint = _level(shape, level)
    clear(adjoint, 2 * shape.size if call.back else 0)
    for k in range(len(values)):
        if call.back:
            add(shape, adjoint, complex(values[k]), tables.observed[k], state)
        else:
            values[k] = overlap(shape, state, tables.observed[k], state)


@kernel
def _jump(tables: Tables, shape: StateShape, site: int, level: int, draw: float, notes: np.ndarray) -> None:
    state, after = _level(shape, level)[0], _level(shape, level + 1)[0]
    letters, effects = tables.letters[site], tables.effects[tables.channels[site]]
    weights = notes[-LETTERS:, 0]
    for k in range(LETTERS):
        weights[k] = 0.0
    for letter in range(LETTERS):
        value = math.nan
        for k in range(LETTERS):
            if effects[k, letter]:
                value = overlap(shape, state, letters[letter], state) if math.isnan(value) else value
                weights[k] += effects[k, letter] * value
    total = 0.0
    for k in range(LETTERS):
        total += max(weights[k], 0.0)
    picked, left = 0, draw * total
    for k in range(LETTERS):
        if left >= 0 and weights[k] > 0:
            picked, left = k, left - weights[k]
    notes[level, 0], notes[level, 1] = picked, weights[picked] / total
    operator, scale = tables.operators[tables.channels[site], picked], 1 / math.sqrt(notes[level, 1])
    clear(after, 2 * shape.size)
    for letter in range(LETTERS):
        add(shape, after, operator[letter] * scale, letters[letter], state)


@kernel
def _jump_back(tables: Tables, shape: StateShape, site: int, level: int, notes: np.ndarray) -> None:
    """On level 0, this adds to the adjoint of the path without jumps."""
    adjoint, after = _level(shape, level)[1], _level(shape, level + 1)[1]
    operator = tables.operators[tables.channels[site], int(notes[level, 0])]
    scale = 1 / math.sqrt(notes[level, 1])
    clear(adjoint, 2 * shape.size if level else 0)
    for letter in range(LETTERS):
        add(shape, adjoint, operator[letter].conjugate() * scale, tables.letters[site, letter], after)


@kernel
def _branch(
    tables: Tables, call: SweepCall, shape: StateShape, row: int, path: int, notes: np.ndarray
) -> None:
    """Runs a trajectory from its first jump, which is where level 0 stands, to the end and perhaps back."""
    sites, positions, depth = call.sites[row, path], tables.positions, np.int64(0)
    while sites[depth] < len(tables.channels):
        _jump(tables, shape, sites[depth], depth, call.draws[row, path, depth], notes)
        depth += 1
        _advance(tables, call, shape, row, depth, positions[sites[depth - 1]], positions[sites[depth]])
    _read(tables, call, shape, depth, call.values[row, 1 + path])
    for level in range(depth if call.back else 0, 0, -1):
        _retreat(tables, call, shape, row, level, positions[sites[level - 1]], positions[sites[level]])
        _jump_back(tables, shape, sites[level - 1], level - 1, notes)


@kernel
def _run_thread(tables: Tables, call: SweepCall, thread: int) -> None:
    signs = ahead(lanes_at(call.workspace, call.values), thread * call.thread_vectors)
    fill_signs(signs)
    shape, notes, paths = StateShape(call.size, signs), call.notes[thread], call.sites.shape[1]
    # Numba would compile each kernel once more for a literal 0.
    zero, end = np.int64(0), np.int64(len(tables.generators))
    for row in range(thread, len(call.sites), call.threads):
        state, at = _level(shape, zero)[0], zero
        clear(state, 2 * shape.size)
        scalars(state)[0] = 1.0
        for path in range(0 if call.back else paths):
            before, at = at, tables.positions[call.sites[row, path, 0]]
            _advance(tables, call, shape, row, zero, before, at)
            _branch(tables, call, shape, row, path, notes)
        _advance(tables, call, shape, row, zero, at, end)
        _read(tables, call, shape, zero, call.values[row, 0])
        if call.back:
            at = end
            for path in range(paths - 1, -1, -1):
                after, at = at, tables.positions[call.sites[row, path, 0]]
                _retreat(tables, call, shape, row, zero, at, after)
                _branch(tables, call, shape, row, path, notes)
            _retreat(tables, call, shape, row, zero, zero, at)


def _compile(sources: str) -> Any:
    @entry_point
    def sweep_rows(tables: Tables, call: SweepCall, parallel: bool) -> None:
        _ = sources
        if parallel:
            for thread in prange(call.threads):
                _run_thread(tables, call, np.int64(thread))
        else:
            for turn in range(call.threads):
                _run_thread(tables, call, turn)

    return sweep_rows


sweep_rows = _compile(fingerprint(Path(__file__).parent))
