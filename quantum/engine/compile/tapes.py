"""Lays a density matrix's moves out as the tables that the CPU kernels read.

A channel cannot be undone, so the way back needs the state before each rotor. Where those would take much
memory, only checkpoints are kept, and the states between two of them are computed again.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .density import PROJECTION, UNBORN, Apply, Density, Finish
from .fuse import NO_ROTOR
from .transfer import product

# A block works on this many groups of 16 values at a time, within the first-level cache.
CHUNK = 8
# Scratch space starts with three chunks, two rotors' matrices and their slopes; then 8 vectors a factor.
MATRICES = 3 * 16 * CHUNK
TRAIL = MATRICES + 48
_MOST_KEPT_VECTORS = 4 << 20

# A block has `letters` values in each of its `groups`, and its matrix and the transpose start at `first`
# and `middle` in `row_starts`. A finish has no letters, `groups` values in each branch, and in
# `projections` its readings from `first` and its branches from `middle` to `last`.
MOVE = np.dtype(
    [(name, "i8") for name in ("letters", "groups", "size_before", "first", "middle", "last")]
    + [("shifts", "i8", (2,)), ("rotors", "i8", (2,))],
    align=True,
)
# REDO is RUN without the readings. UNDO takes slopes from `source` to `target`, and `state` is what the move
# was given. An address counts vectors into the kept memory or, if it is negative, into the scratch space.
RUN, REDO, UNDO = range(3)
ACTION = np.dtype([(name, "i8") for name in ("kind", "move", "source", "target", "state")], align=True)

# Processor cycles for one value of 16 lanes, forwards. Going back, a rotor takes twice as long.
_BLOCK_CYCLES, _ROTOR_CYCLES, _FINISH_CYCLES, _SETUP_CYCLES, _FACTOR_CYCLES = 4, 2, 2, 100, 150
# What each value adds once a state has outgrown the second-level cache, and again beyond the third.
_CACHE_VECTORS, _MISS_CYCLES = (1 << 13, 1 << 17), 8


class Tapes(NamedTuple):
    """The moves, their sparse matrices, and the actions of each kind of sweep."""

    moves: np.ndarray
    row_starts: np.ndarray
    columns: np.ndarray
    entries: np.ndarray
    constants: np.ndarray
    projections: np.ndarray
    forward: np.ndarray
    keeping: np.ndarray
    back: np.ndarray
    kept_size: int
    scratch_size: int


class Layout:
    """Where each state lies, and what that costs. State i is the one that move i is given."""

    def __init__(self, density: Density, gradients: bool) -> None:
        self._density, self._gradients = density, gradients
        self._sizes = [1, *(move.size for move in density.moves)]
        # Kernels work on four groups at once. The odd vector keeps states off the same cache sets.
        room = [-(-size // 64) * 64 + 1 for size in self._sizes]
        start, largest = TRAIL + 8 * len(density.rotors.axes), max(room)
        self._spare = [-(start + number * largest) for number in range(4)]
        self.scratch_size = start + (4 if gradients else 2) * largest
        self._passing = [0, *(self._spare[state % 2] for state in range(1, len(room)))]
        self._places = list(self._passing)
        needed = [i for i, move in enumerate(density.moves) if gradients and i and _rotors(move)]
        total = sum(room[state] for state in needed)
        shared = total if total <= _MOST_KEPT_VECTORS else math.isqrt(total * largest)
        # Each segment is its checkpoint and the last state that it needs; the rest share one area.
        self._segments, used = [[0, 0]], 0
        self.kept_size = room[0] + shared
        for state in needed:
            if used + room[state] > shared:
                self._places[state], used = self.kept_size, 0
                self.kept_size += room[state]
                self._segments.append([state, state])
            else:
                self._places[state], self._segments[-1][1] = room[0] + used, state
                used += room[state]

    @property
    def cycles(self) -> int:
        """Roughly what one tile of rows costs, with the way back if there are gradients."""
        passes = rotors = 0
        for move, (before, after) in zip(self._density.moves, pairwise(self._sizes), strict=True):
            size, each = max(before, after), _BLOCK_CYCLES if isinstance(move, Apply) else _FINISH_CYCLES
            passes += _SETUP_CYCLES + size * (
                each + _MISS_CYCLES * sum(size > most for most in _CACHE_VECTORS)
            )
            rotors += _ROTOR_CYCLES * size * _rotors(move)
        rotors += _FACTOR_CYCLES * len(self._density.rotors.axes)
        if not self._gradients:
            return passes + rotors
        return (passes + rotors) * (2 if len(self._segments) == 1 else 3) + passes + 3 * rotors

    def tapes(self, dtype: np.dtype) -> Tapes:
        moves, matrices, projections = [], [np.zeros((0, 16))], [np.zeros(0, PROJECTION)]
        rows = projected = 0
        for move, before in zip(self._density.moves, self._sizes, strict=False):
            if isinstance(move, Apply):
                matrix = product(move.block.fixed, move.block.qubits)
                letters = len(matrix)
                matrices.append(np.zeros((2 * letters, 16)))
                matrices[-1][:letters, :letters], matrices[-1][letters:, :letters] = matrix, matrix.T
                pairs = ([*move.shifts, UNBORN][:2], [*move.block.rotors, NO_ROTOR][:2])
                moves.append((letters, move.size // letters, before, rows, rows + letters, 0, *pairs))
                rows += 2 * letters
            else:
                projections += [move.readings, move.branches]
                first, middle = projected, projected + len(move.readings)
                projected = middle + len(move.branches)
                pairs = ([move.shift, UNBORN], [NO_ROTOR, NO_ROTOR])
                moves.append((0, move.rest, before, first, middle, projected, *pairs))
        stacked = np.concatenate(matrices)
        owners, columns = np.nonzero(stacked)
        return Tapes(
            moves=np.array(moves, dtype=MOVE),
            row_starts=np.searchsorted(owners, np.arange(rows + 1)).astype(np.uint32),
            columns=columns.astype(np.uint32),
            entries=stacked[owners, columns].astype(dtype),
            constants=np.ascontiguousarray(self._density.constants[:, 1:], dtype),
            projections=np.concatenate(projections, dtype=PROJECTION),
            forward=np.array(_forwards(RUN, self._passing, 0, len(moves)), dtype=ACTION),
            keeping=np.array(_forwards(RUN, self._places, 0, len(moves)), dtype=ACTION),
            back=np.array(self._backwards() if self._gradients else [], dtype=ACTION),
            kept_size=self.kept_size,
            scratch_size=self.scratch_size,
        )

    def _backwards(self) -> list[tuple[int, ...]]:
        actions: list[tuple[int, ...]] = []
        end, slopes = len(self._density.moves), self._spare[2:]
        for checkpoint, last_needed in reversed(self._segments):
            # The last segment's states are still there.
            if actions:
                actions += _forwards(REDO, self._places, checkpoint, last_needed)
            for move in reversed(range(checkpoint, end)):
                actions.append((UNDO, move, slopes[1 - move % 2], slopes[move % 2], self._places[move]))
            end = checkpoint
        return actions


def _forwards(kind: int, places: list[int], first: int, last: int) -> list[tuple[int, ...]]:
    return [(kind, move, places[move], places[move + 1], 0) for move in range(first, last)]


def _rotors(move: Apply | Finish) -> int:
    return sum(rotor != NO_ROTOR for rotor in move.block.rotors) if isinstance(move, Apply) else 0
