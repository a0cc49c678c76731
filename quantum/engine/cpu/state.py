"""CPU kernels that take a tile's state vector through its stages, and back.

Amplitude i of the tile's row r is number `i * tile_rows + r` of a plane.
"""

from typing import NamedTuple

import numpy as np

from rholink.classical.simd.lanes import (
    LANES,
    Lanes,
    Pointer,
    ahead,
    clear,
    doubles,
    filled,
    inlined,
    kernel,
    lowest_bit,
    odd,
    scalars,
)
from rholink.quantum.engine.compile.blocks import PADDING, TURN_X, TURN_Y, TWIST, Blocks
from rholink.quantum.engine.compile.schedule import MIX, PHASES, READ_IMAGINARY

from . import gates
from .gates import Planes
from .rotors import Factors, add_torque, quaternion

_PATCH = 8


class BlockMemory(NamedTuple):
    """The amplitudes in hand. `offsets` has one entry per block that shares the lanes."""

    state: Planes
    adjoint: Planes
    table: Pointer
    signs: Pointer
    offsets: np.ndarray
    tile_rows: int


def state_vectors(blocks: Blocks, tile_rows: int) -> tuple[int, int]:
    """The vectors of memory that a tile's state takes, and those that a thread needs beside it."""
    state = blocks.planes * (blocks.size * tile_rows // LANES + PADDING)
    return state, state + 5 * (blocks.block_size + PADDING) + 2 * (blocks.outcomes * tile_rows // LANES + 1)


@kernel
def plane_vectors(blocks: Blocks, tile_rows: int) -> int:
    return blocks.size * tile_rows // LANES + PADDING


@kernel
def _signs(block: BlockMemory, parity: int) -> Lanes:
    """−1 in the lanes where the block's offset swaps the roles of 0 and 1."""
    if block.tile_rows == LANES:
        return filled(block.signs, 1 - 2 * odd(block.offsets[0] & parity))
    for lane in range(len(block.offsets)):
        scalars(block.signs)[lane] = 1 - 2 * odd(block.offsets[lane] & parity)
    return block.signs[0]


@kernel
def _parity_table(block: BlockMemory, terms: np.ndarray, values: Pointer, scale: float, size: int) -> None:
    """table[i] = scale × Σ ±coefficient × values[index], with the sign of each term's parity at i."""
    clear(block.table, size)
    for k in range(len(terms)):
        term = terms[k]
        block.table[term.inside] += (
            _signs(block, term.parity) * values[term.index] * (scale * term.coefficient)
        )
    gates.walsh(block.table, size)


@kernel
def _parity_sums(block: BlockMemory, terms: np.ndarray, sums: Pointer, size: int) -> None:
    """The transpose of `_parity_table`."""
    gates.walsh(block.table, size)
    for k in range(len(terms)):
        term = terms[k]
        sums[term.index] += _signs(block, term.parity) * block.table[term.inside] * term.coefficient


@inlined  # A call would copy all the tables' addresses, which takes as long as a small gate.
def _operate(
    blocks: Blocks, number: int, block: BlockMemory, factors: Factors, outputs: Pointer, back: bool
) -> None:
    operation = blocks.operations[number]
    kind, flip, size, real = operation.kind, operation.flip, operation.size, blocks.planes == 1
    terms = blocks.terms[operation.first : operation.last]
    index, parity, sign = terms[0].index, terms[0].inside, _signs(block, terms[0].parity)
    state, adjoint = block.state, block.adjoint
    if kind == MIX:
        w, x, y, z = quaternion(factors, index)
        if back:
            x, y, z = gates.undo_mix(state, adjoint, flip, parity, size, w, x, y * sign, z * sign)
            add_torque(factors, index, x, y * sign, z * sign)
        else:
            gates.mix(state, flip, parity, size, w, x, y * sign, z * sign)
    elif kind == TURN_X or kind == TURN_Y:  # noqa: SIM109
        sign = sign if kind == TURN_Y else filled(outputs, 1.0)
        cos, sin = factors.cos[index], factors.sin[index] * sign
        for half in range(blocks.planes):
            # RY turns each plane by itself; RX turns each imaginary part with its partner's real part.
            u, v, u_flip = (half, half, 0) if kind == TURN_Y else (1, 0, half * flip)
            if back:
                pair, partner = Planes(state[u], state[v]), Planes(adjoint[u], adjoint[v])
                slope = gates.undo_turn(pair, partner, u_flip, u_flip ^ flip, parity, size, cos, sin)
                factors.slopes[index] += slope * sign
            else:
                gates.turn(state[u], state[v], u_flip, u_flip ^ flip, parity, size, cos, sin)
    elif kind == TWIST:
        cos, sin = factors.cos[index], factors.sin[index] * sign
        if back:
            factors.slopes[index] += gates.undo_twist(state, adjoint, parity, size, cos, sin) * sign
        else:
            gates.twist(state, parity, size, cos, sin)
    elif kind == PHASES:
        _parity_table(block, terms, factors.turns, 0.5, size)
        if back:
            gates.undo_phases(state, adjoint, block.table, size)
            _parity_sums(block, terms, factors.slopes, size)
        else:
            gates.shift_phases(state, block.table, size)
    elif back:
        _parity_table(block, terms, outputs, 1.0, size)
        gates.undo_overlap(state, adjoint, real, kind == READ_IMAGINARY, flip, size, block.table)
    else:
        gates.overlap(state, real, kind == READ_IMAGINARY, flip, size, block.table)
        _parity_sums(block, terms, outputs, size)


@kernel
def _transpose(whole: Pointer, part: Pointer, members: np.ndarray, offsets: np.ndarray, back: bool) -> None:
    """Copies between a row and its blocks, in patches so that strided lines do not evict each other."""
    for first in range(0, len(members) - _PATCH + 1, _PATCH):
        for lane in range(len(offsets)):
            offset = offsets[lane]
            for step in range(_PATCH):
                _move(
                    whole,
                    members[np.uint64(first + step)] ^ offset,
                    part,
                    (first + step) * LANES + lane,
                    back,
                )
    for i in range(len(members) // _PATCH * _PATCH, len(members)):
        for lane in range(len(offsets)):
            _move(whole, members[i] ^ offsets[lane], part, i * LANES + lane, back)


@kernel
def _move(whole: Pointer, index: int, part: Pointer, place: int, back: bool) -> None:
    if back:
        whole[index] = part[place]
    else:
        part[place] = whole[index]


@kernel
def _fetch(whole: Pointer, part: Pointer, members: np.ndarray, block: BlockMemory, size: int) -> None:
    """Copies `members` into the block, and zeroes the rest of its `size` amplitudes."""
    offsets = block.offsets
    first_zero = len(members) if len(offsets) * block.tile_rows == LANES else 0
    clear(ahead(part, first_zero), size - first_zero)
    if block.tile_rows == LANES:
        for i in range(len(members)):
            part[i] = whole[members[i] ^ offsets[0]]
    else:
        _transpose(scalars(whole), scalars(part), members, offsets, False)


@kernel
def _put_back(whole: Pointer, part: Pointer, members: np.ndarray, block: BlockMemory) -> None:
    offsets = block.offsets
    if block.tile_rows == LANES:
        for i in range(len(members)):
            whole[members[i] ^ offsets[0]] = part[i]
    else:
        _transpose(scalars(whole), scalars(part), members, offsets, True)


@kernel
def _probabilities(
    blocks: Blocks,
    state: Planes,
    adjoint: Planes,
    outputs: Pointer,
    sums: Pointer,
    tile_rows: int,
    back: bool,
) -> None:
    """Outcome o of row r is number `o * tile_rows + r` of `outputs`. Long sums need float64."""
    values, count = scalars(outputs), blocks.outcomes * tile_rows
    for k in range(count):
        sums[k] = 0.0
    for plane in range(blocks.planes):
        amplitudes, partners, outcome = scalars(state[plane]), scalars(adjoint[plane]), 0
        for i in range(blocks.size):
            for row in range(tile_rows):
                amplitude = amplitudes[i * tile_rows + row]
                if back:
                    partners[i * tile_rows + row] = values[outcome * tile_rows + row] * amplitude
                else:
                    sums[outcome * tile_rows + row] += amplitude * amplitude
            outcome ^= blocks.outcome_steps[lowest_bit(i + 1)]
    for k in range(0 if back else count):
        values[k] = sums[k]


@kernel
def sweep_state(
    blocks: Blocks,
    factors: Factors,
    kept: Pointer,
    scratch: Pointer,
    outputs: Pointer,
    tile_rows: int,
    back: bool,
) -> None:
    """Forward: adds to `outputs`, and leaves the state in `kept`. Back: reads their slopes from `outputs`."""
    plane, part = plane_vectors(blocks, tile_rows), blocks.block_size + PADDING
    state, adjoint = Planes(kept, ahead(kept, plane)), Planes(scratch, ahead(scratch, plane))
    table = ahead(scratch, blocks.planes * plane)
    signs, sums = ahead(table, blocks.block_size), doubles(ahead(table, 5 * part))
    near_state = Planes(ahead(table, part), ahead(table, 2 * part))
    near_adjoint = Planes(ahead(table, 3 * part), ahead(table, 4 * part))
    in_place = len(blocks.stages) == 1 and tile_rows == LANES and blocks.size == blocks.block_size
    if in_place:
        near_state, near_adjoint = state, adjoint
    signs[0] = filled(signs, 1.0)
    for k in range(blocks.planes):
        if not back and not blocks.loaded:
            clear(state[k], blocks.size if in_place else 1)
            state[k][0] = filled(kept, 1.0 - k)
        elif back and in_place and not blocks.amplitudes:
            clear(adjoint[k], blocks.size)
    if back and blocks.outcomes:
        _probabilities(blocks, state, adjoint, outputs, sums, tile_rows, back)
    for step in range(len(blocks.stages)):
        stage = blocks.stages[len(blocks.stages) - 1 - step if back else step]
        members = blocks.indices[stage.members : stage.members + stage.size]
        offsets = blocks.indices[stage.offsets : stage.offsets + stage.blocks]
        fetched = members[: stage.size if back else stage.size_before]
        returned = members[: stage.size_before if back else stage.size]
        fetched_adjoint = members[: stage.size if step or blocks.outcomes or blocks.amplitudes else 0]
        for first in range(0, stage.blocks, LANES // tile_rows):
            shared = offsets[first : first + LANES // tile_rows]
            block = BlockMemory(near_state, near_adjoint, table, signs, shared, tile_rows)
            for k in range(0 if in_place else blocks.planes):
                _fetch(state[k], near_state[k], fetched, block, stage.size)
                if back:
                    _fetch(adjoint[k], near_adjoint[k], fetched_adjoint, block, stage.size)
            for k in range(stage.last - stage.first):
                _operate(
                    blocks, stage.last - 1 - k if back else stage.first + k, block, factors, outputs, back
                )
            for k in range(0 if in_place else blocks.planes):
                _put_back(state[k], near_state[k], returned, block)
                if back:
                    _put_back(adjoint[k], near_adjoint[k], returned, block)
    if blocks.outcomes and not back:
        _probabilities(blocks, state, adjoint, outputs, sums, tile_rows, back)
