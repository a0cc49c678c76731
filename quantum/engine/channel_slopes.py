"""Products of Z after a list of channels, and their slopes with respect to the channels themselves.

The other methods differentiate the angles of one circuit. Fitting a device takes the reverse: many circuits,
all with fixed angles, that share some unknown channels. A channel is its Pauli transfer matrix.
"""

import functools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from numba import njit

from rholink.classical.simd import threads
from rholink.classical.simd.caching import cached
from rholink.quantum.lower import light_cone

from .compile.graph import narrow_order

NO_FAMILY = -1
# One use of a channel. Its matrix starts at `start` in a flat array. If that matrix M changes by
# `exposure`·D·M, the slopes with respect to D are summed under its `family`.
USE = np.dtype([("start", "i8"), ("family", "i8"), ("exposure", "f8")])
# A qubit that is done is traced out or read, and leaves its place in |0⟩ to the next.
_TRACE, _READ = -1, -2
_ENDINGS = np.array([np.outer([1.0, 0, 0, 1], effect).ravel() for effect in np.eye(4)[[3, 0]]])
# So few qubits are not worth reordering.
_NARROW = 4


class _Numbered(NamedTuple):
    number: int
    qubits: tuple[int, ...]


class Contraction(NamedTuple):
    """How to compute one product of Z, with at most `width` qubits alive at once.

    Attributes:
        moves: `(moves, 3)`: a channel's number in the circuit, and the places of its first and last qubit.
    """

    moves: np.ndarray
    width: int

    @property
    def size(self) -> int:
        """How many numbers a sweep stores, which its time follows too."""
        return len(self.moves) * 4**self.width


class Directions(NamedTuple):
    """The matrices D of the parameters, `(parameters, 256)`. Family f has those from `starts[f]` on."""

    starts: np.ndarray
    matrices: np.ndarray


def contraction(wires: Sequence[tuple[int, ...]], read: Sequence[int]) -> Contraction:
    """For a circuit whose channels act on `wires`, one or two qubits each. Every read qubit has a channel."""
    steps, qubits = light_cone([_Numbered(*each) for each in enumerate(wires)], read)
    orders = [steps]
    if len(qubits) > _NARROW:
        orders = [_narrowed(steps, qubits), _narrowed(steps[::-1], qubits)[::-1]]
    return min((_placed(order, read) for order in orders), key=lambda each: each.width)


def _narrowed(steps: list[_Numbered], qubits: list[int]) -> list[_Numbered]:
    number = {qubit: index for index, qubit in enumerate(qubits)}
    pairs = [(number[step.qubits[0]], number[step.qubits[-1]]) for step in steps]
    return [steps[index] for index in narrow_order(pairs, len(qubits))]


def _placed(steps: list[_Numbered], read: Sequence[int]) -> Contraction:
    last = {qubit: step.number for step in steps for qubit in step.qubits}
    places: dict[int, int] = {}
    free: list[int] = []
    moves = []
    for number, qubits in steps:
        for qubit in qubits:
            if qubit not in places:
                places[qubit] = free.pop() if free else len(places)
        moves.append((number, places[qubits[0]], places[qubits[-1]]))
        for qubit in qubits:
            if last[qubit] == number:
                free.append(place := places.pop(qubit))
                moves.append((_READ if qubit in read else _TRACE, place, place))
    return Contraction(np.array(moves, np.int32), len(free))


class Products:
    """Many products of Z, each given by its contraction and by where its circuit starts in `uses`."""

    def __init__(self, contractions: Sequence[Contraction], firsts: Sequence[int], uses: np.ndarray) -> None:
        distinct = {id(each): each.moves for each in contractions}
        starts = dict(zip(distinct, np.cumsum([0, *map(len, distinct.values())]), strict=False))
        self._moves, self._uses = np.concatenate(list(distinct.values())), uses
        self._widths = np.array([each.width for each in contractions])
        self._spans = np.array(
            [
                (starts[id(each)], len(each.moves), first)
                for each, first in zip(contractions, firsts, strict=True)
            ]
        )

    def __call__(
        self, matrices: np.ndarray, directions: Directions | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The products' values and, along any `directions`, their slopes `(products, parameters)`."""
        starts, slants = directions or (np.zeros(1, np.int64), np.zeros((0, 256)))
        widths, spans, count = self._widths, self._spans, threads.allowed()
        values, slopes = np.empty(len(spans)), np.zeros((len(spans), len(slants)))

        def run_share(share: int) -> None:
            for width in np.unique(widths):
                rows = np.flatnonzero(widths == width)[share::count].copy()
                if len(rows):
                    tables = self._moves, self._uses, matrices, _orders(int(width)), starts, slants
                    _sweep(rows, spans, *tables, values, slopes)

        with ThreadPoolExecutor(count) as pool:
            list(pool.map(run_share, range(count)))
        return values, slopes


@functools.cache
def _orders(width: int) -> np.ndarray:
    """For each first and last place, the indices of the state, sorted by the letters on those places."""
    indices = np.arange(4**width, dtype=np.uint32).reshape((4,) * width).T
    orders = np.empty((width, width, 4**width), np.uint32)
    for first, last in np.ndindex(width, width):
        axes = [last, first][: 1 + (first != last)]
        orders[first, last] = np.moveaxis(indices, axes, range(len(axes))).ravel()
    return orders


@njit(fastmath=True)
def _multiply(matrix: np.ndarray, transposed: bool, given: np.ndarray, found: np.ndarray) -> None:
    found[:], letters = 0, len(given)
    for row in range(letters):
        for column in range(letters):
            entry = matrix[column * letters + row if transposed else row * letters + column]
            if entry != 0:
                for group in range(given.shape[1]):
                    found[row, group] += entry * given[column, group]


@cached
@njit(nogil=True, fastmath=True)
def _sweep(
    rows: np.ndarray,
    spans: np.ndarray,
    moves: np.ndarray,
    uses: np.ndarray,
    matrices: np.ndarray,
    orders: np.ndarray,
    starts: np.ndarray,
    slants: np.ndarray,
    values: np.ndarray,
    slopes: np.ndarray,
) -> None:
    size, endings = orders.shape[2], _ENDINGS.copy()
    state, given, found = np.empty(size), np.empty(size), np.empty(size)
    kept, sums = np.empty((spans[rows, 1].max(), size)), np.zeros((len(starts) - 1, 256))
    for row in rows:
        start, length, base = spans[row]
        for index in range(size):  # |0⟩ has the letters I and Z, whose two bits are equal.
            state[index] = not (index ^ index >> 1) & 0x5555555555555555
        # Forwards the state, and then, if slopes are wanted, backwards what is read of it.
        for turn in range(2 * length if len(slants) else length):
            back = turn >= length
            move = 2 * length - 1 - turn if back else turn
            number, first, last = moves[start + move]
            letters, order = 4 if first == last else 16, orders[first, last]
            matrix = endings[number] if number < 0 else matrices[uses[base + number].start :]
            if turn == length:
                state[:], state[0] = 0, 1
            for index in range(size):
                given[index] = state[order[index]]
            before, result = given.reshape(letters, -1), found if back else kept[move]
            _multiply(matrix, back, before, result.reshape(letters, -1))
            for index in range(size):
                state[order[index]] = result[index]
            if turn == length - 1:
                values[row] = state[0]
            if back and number >= 0 and uses[base + number].family != NO_FAMILY:
                use, after = uses[base + number], kept[move].reshape(letters, -1)
                for a in range(1, letters):
                    for b in range(letters):
                        total = 0.0
                        for group in range(size // letters):
                            total += before[a, group] * after[b, group]
                        sums[use.family, a * letters + b] += use.exposure * total
        for family in range(len(sums)):
            if sums[family].any():
                for parameter in range(starts[family], starts[family + 1]):
                    total = 0.0
                    for entry in range(256):
                        total += sums[family, entry] * slants[parameter, entry]
                    slopes[row, parameter] = total
                sums[family] = 0
