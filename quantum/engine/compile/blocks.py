"""Lays a schedule out as the tables that the CPU's state-vector kernels read.

Lanes hold the same block of 16 rows or, where rows are few or the state is huge, 16 blocks of one row.
"""

from typing import NamedTuple

import numpy as np

from rholink.classical.simd.lanes import LANES

from .frames import Span
from .fuse import Fused, X
from .schedule import MIX, PHASES, Move, Schedule

TURN_X, TURN_Y, TWIST = range(4, 7)
# Keeps the planes of a state off the same cache sets.
PADDING = 5
# A longer run of diagonal gates is quicker as one table of phases.
_MOST_TWISTS = 5

STAGE = np.dtype(
    [(name, "i8") for name in ("first", "last", "size_before", "size", "members", "offsets", "blocks")],
    align=True,
)
OPERATION = np.dtype([(name, "i8") for name in ("kind", "flip", "size", "first", "last")], align=True)
# `inside` is a parity mask for indices within a block, `parity` the same mask for whole indices.
TERM = np.dtype([("index", "i8"), ("inside", "i8"), ("parity", "i8"), ("coefficient", "f8")], align=True)

# Processor cycles per amplitude of 16 lanes, forward and back. READ and PHASES are the default.
_CYCLES = {MIX: 16, TURN_X: 9, TURN_Y: 9, TWIST: 9, PHASES: 50}
_READ_CYCLES, _COPY_CYCLES, _LANE_COPY_CYCLES, _SETUP_CYCLES = 14, 12, 150, 80
# For each number of a state that comes from a table or goes to one, forward and back.
_TABLE_CYCLES = 4


class Blocks(NamedTuple):
    """Stages, their operations and the terms of those, each a range in the next table.

    A stage's `members` and `offsets` point into `indices`: amplitude i of block b has the index
    `indices[members + i] ^ indices[offsets + b]`. Going from index i − 1 to i changes the measured
    outcome by `outcome_steps[lowest set bit of i]`. Where the outputs are `amplitudes`, those steps go from
    outcome to index instead. A row brings `loaded` numbers, for the first `loaded_size` amplitudes.
    """

    stages: np.ndarray
    operations: np.ndarray
    terms: np.ndarray
    indices: np.ndarray
    outcome_steps: np.ndarray
    size: int = 0
    block_size: int = 0
    outcomes: int = 0
    planes: int = 0
    amplitudes: int = 0
    loaded: int = 0
    loaded_size: int = 0


_NO_INDICES = np.zeros(0, np.int64)
NO_BLOCKS = Blocks(np.zeros(0, STAGE), np.zeros(0, OPERATION), np.zeros(0, TERM), _NO_INDICES, _NO_INDICES)


def subset_sums(masks: list[int]) -> np.ndarray:
    """Entry i is the XOR of `masks[k]` for each bit k of i."""
    sums = np.zeros(1 << len(masks), dtype=np.int64)
    for bit, mask in enumerate(masks):
        sums[1 << bit : 2 << bit] = sums[: 1 << bit] ^ mask
    return sums


def _block_basis(moves: list[Move], bits: int, block_bits: int) -> Span:
    """Spans the moves' flips, topped up with low bits; ordered so that a small state fills a prefix."""
    span, ordered = Span(), Span()
    for move in moves:
        span.add(move.flip)
    for bit in range(bits):
        if len(span) < block_bits:
            span.add(1 << bit)
    for mask in span.echelon() if len(span) < bits else [1 << bit for bit in range(bits)]:
        ordered.add(mask)
    return ordered


def _operations(fused: Fused, move: Move) -> list[tuple[int, list[tuple[int, int, float]]]]:
    """The cheapest kernels for a move."""
    if move.kind == PHASES and len(move.terms) <= _MOST_TWISTS:
        return [(TWIST, [term]) for term in move.terms]
    if move.kind == MIX:
        rotor, parity, _ = move.terms[0]
        if len(fused.rotors[rotor]) == 1:
            kind = TURN_X if fused.rotors[rotor][0].axis == X else TURN_Y
            return [(kind, [(int(fused.starts[rotor]), parity, 1.0)])]
    return [(move.kind, move.terms)]


def lay_out(fused: Fused, plan: Schedule, block_bits: int) -> Blocks:
    stages, indices = [], []
    operations: list[tuple[int, ...]] = []
    terms: list[tuple[int, int, int, float]] = []
    bits_before, position = len(fused.loaded), 0
    for moves in plan.stages:
        bits = moves[-1].bits if moves else bits_before
        block = _block_basis(moves, bits, block_bits)
        tops = [mask.bit_length() - 1 for mask in block.basis]
        sizes = [1 << sum(top < limit for top in tops) for limit in range(bits + 1)]
        first = len(operations)
        for move in moves:
            size = sizes[move.bits]
            for kind, parts in _operations(fused, move):
                operations.append((kind, block.flip(move.flip), size, len(terms), len(terms) + len(parts)))
                terms += [(index, block.parity(mask) & size - 1, mask, c) for index, mask, c in parts]
        members = subset_sums(block.basis)
        offsets = subset_sums([1 << bit for bit in range(bits) if bit not in tops])
        places = (position, position + len(members), len(offsets))
        stages.append((first, len(operations), sizes[bits_before], len(members), *places))
        indices += [members, offsets]
        bits_before, position = bits, position + len(members) + len(offsets)
    return Blocks(
        stages=np.array(stages, dtype=STAGE),
        operations=np.array(operations, dtype=OPERATION),
        terms=np.array(terms, dtype=TERM),
        indices=np.concatenate(indices),
        outcome_steps=np.bitwise_xor.accumulate(
            np.array([*(plan.places or plan.outcomes), 0], dtype=np.int64)
        ),
        size=1 << plan.bits,
        block_size=1 << min(plan.bits, block_bits),
        outcomes=fused.outputs if fused.probabilities else 0,
        planes=1 if plan.real else 2,
        amplitudes=fused.outputs // 2 if fused.state else 0,
        loaded=fused.loaded_numbers,
        loaded_size=1 << len(fused.loaded),
    )


def cycles(fused: Fused, plan: Schedule, block_bits: int, tile_rows: int) -> float:
    """Roughly what one tile of rows costs, forward and back."""
    total = (
        _TABLE_CYCLES * tile_rows * (fused.loaded_numbers + fused.state * fused.outputs) * (1.0 + plan.real)
    )
    for moves in filter(None, plan.stages):
        bits = moves[-1].bits
        blocks = 1 << max(bits - block_bits, 0)
        passes = -(-blocks * tile_rows // LANES)
        if len(plan.stages) > 1 or tile_rows < LANES:
            total += (
                passes * (1 << bits) / blocks * (_COPY_CYCLES if tile_rows == LANES else _LANE_COPY_CYCLES)
            )
        for move in moves:
            for kind, _ in _operations(fused, move):
                total += passes * (
                    (1 << move.bits) / blocks * _CYCLES.get(kind, _READ_CYCLES) + _SETUP_CYCLES
                )
    return total / 2 if plan.real else total
