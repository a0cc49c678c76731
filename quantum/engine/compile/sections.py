"""The trellis of a line of events: what crosses each cut, and the tables that lead from cut to cut.

All that the events on one side of a cut need to know of the other side is which of them it makes
anticommute. Those patterns form a linear space over bits, one for each direction, and a *state* is a pattern
from each. A CX across the cut adds at most one bit to each space, and any number of gates may add none.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numba import njit

from rholink.classical.simd.caching import cached

from .events import Event

# An entry of a table is source << CODE_BITS | 2 × case + whether to subtract. PADDING weighs nothing.
CODE_BITS, PADDING = 4, 8
MOST_STATE_BITS = 24
# An edge is source | target << 24 | case << 48.
_TARGET, _CASE = MOST_STATE_BITS, 2 * MOST_STATE_BITS
_STATE_MASK = (1 << MOST_STATE_BITS) - 1


class _Crossing(NamedTuple):
    """A basis of the patterns after an event, and in it the event's strings and then the basis before."""

    basis: list[int]
    coordinates: list[int]


class EventEdges(NamedTuple):
    """An event's edges, which are all sums of `edges`. Taking string k flips the sign of the sources that
    have an odd number of the bits `signs[k]`."""

    edges: tuple[int, ...]
    signs: tuple[int, ...]
    phases: tuple[int, ...]
    target_bits: int


def sections_of(events: Sequence[Event], most_states: float) -> list[EventEdges] | None:
    """None as soon as all cuts together have more states than that."""
    rightwards, leftwards = [_Crossing([], [])], [_Crossing([], [])]
    guess = states = 0
    for crossing in _crossings(events):
        rightwards.append(crossing)
        # The two spaces differ by a few bits at most, so one of them tells a hopeless case.
        if (guess := guess + 4 ** len(crossing.basis)) > 16 * most_states:
            return None
    for crossing, other in zip(_crossings(events[::-1]), rightwards[-2::-1], strict=True):
        leftwards.append(crossing)
        bits = len(crossing.basis) + len(other.basis)
        if bits > MOST_STATE_BITS or (states := states + (1 << bits)) > most_states:
            return None
    leftwards.reverse()
    return [_section(event, *rightwards[k : k + 2], *leftwards[k : k + 2]) for k, event in enumerate(events)]


def _crossings(events: Sequence[Event]) -> Iterator[_Crossing]:
    """The basis prefers recent strings, so that a circuit that repeats along the line has equal sections."""
    ahead, basis = -1, list[int]()
    for event in events:
        ahead &= ~event.bit
        patterns = [string.clashes for string in event.strings if string] + basis
        basis, coordinates = [], []
        pivots: dict[int, tuple[int, int]] = {}
        for pattern in patterns:
            rest, parts = pattern & ahead, 0
            while pivot := pivots.get(rest.bit_length()):
                rest, parts = rest ^ pivot[0], parts ^ pivot[1]
            if rest:
                pivots[rest.bit_length()] = (rest, parts | 1 << len(basis))
                parts = 1 << len(basis)
                basis.append(pattern & ahead)
            coordinates.append(parts)
        yield _Crossing(basis, coordinates)


def _section(
    event: Event, before: _Crossing, after: _Crossing, back_before: _Crossing, back_after: _Crossing
) -> EventEdges:
    """The low bits of a state hold the pattern from the left, and the high bits the one from the right."""
    taken = [k for k, string in enumerate(event.strings) if string]
    low, next_low, count = len(before.basis), len(after.basis), len(taken)
    right, left = after.coordinates, back_before.coordinates
    edges = [(left[i] << low, right[i], 1 << k) for i, k in enumerate(taken)]
    for i, pattern in enumerate(before.basis):
        edges.append((1 << i, right[count + i], bool(pattern & event.bit)))
    for i, pattern in enumerate(back_after.basis):
        edges.append((left[count + i] << low, 1 << next_low + i, bool(pattern & event.bit)))
    # The sign of moving the string to its place in time, and its Zs past the Xs that were taken so far.
    masks = [string.z | event.bit if string else 0 for string in event.strings]
    patterns = list(enumerate(before.basis + back_before.basis))
    return EventEdges(
        tuple(source | target << _TARGET | case << _CASE for source, target, case in edges),
        tuple(
            mask and sum((pattern & mask).bit_count() % 2 << i for i, pattern in patterns) for mask in masks
        ),
        event.phases,
        next_low + len(back_after.basis),
    )


def tables_of(sections: Sequence[EventEdges]) -> list[np.ndarray]:
    """A table `(targets, entries)` for each section, and then for each one backwards, last to first.

    They leave out the states that are on no path from end to end. Equal tables are one object.
    """

    def arrays(section: EventEdges, kinds: bytes) -> tuple[np.ndarray, ...]:
        return *(np.array(field, np.int64) for field in section[:3]), np.frombuffer(kinds, np.int8)

    @cache
    def reach(section: EventEdges, kinds: bytes) -> bytes:
        return _reach(*arrays(section, kinds), section.target_bits).tobytes()

    @cache
    def link(section: EventEdges, kinds: bytes, wanted: bytes) -> tuple[np.ndarray, np.ndarray, bytes]:
        forward, backward, useful = _link(*arrays(section, kinds), np.frombuffer(wanted, np.bool_))
        return forward, backward, useful.tobytes()

    reached = [bytes(1)]
    for section in sections:
        reached.append(reach(section, reached[-1]))
    wanted, forwards, backwards = b"\1", [], []
    for section, kinds in zip(sections[::-1], reached[-2::-1], strict=True):
        forward, backward, wanted = link(section, kinds, wanted)
        forwards.append(forward)
        backwards.append(backward)
    return forwards[::-1] + backwards


@njit
def _live_edges(edges: np.ndarray, signs: np.ndarray, phases: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """Rows of source, target, case and power of i. A state's kind is 0 if real, 1 if imaginary, or −1."""
    every = np.zeros(1 << len(edges), np.int64)
    for k in range(len(edges)):
        for i in range(1 << k):
            every[(1 << k) + i] = every[i] ^ edges[k]
    live, count = np.empty((len(every), 4), np.int32), 0
    for edge in every:
        source, case = edge & _STATE_MASK, edge >> _CASE
        flips = source & (signs[0] * (case & 1) ^ signs[1] * (case >> 1))
        for shift in (16, 8, 4, 2, 1):
            flips ^= flips >> shift
        live[count, 0], live[count, 1], live[count, 2] = source, edge >> _TARGET & _STATE_MASK, case
        live[count, 3] = kinds[source] + phases[case] + 2 * flips & 3
        count += (kinds[source] | phases[case]) >= 0
    return live[:count]


@cached
@njit(nogil=True)
def _reach(
    edges: np.ndarray, signs: np.ndarray, phases: np.ndarray, kinds: np.ndarray, bits: int
) -> np.ndarray:
    """The targets' kinds. Every whole path is real, so the paths to a useful state agree on its kind."""
    live, reached = _live_edges(edges, signs, phases, kinds), np.full(1 << bits, -1, np.int8)
    for k in range(len(live)):
        reached[live[k, 1]] = live[k, 3] & 1
    return reached


@cached
@njit(nogil=True)
def _link(
    edges: np.ndarray, signs: np.ndarray, phases: np.ndarray, kinds: np.ndarray, wanted: np.ndarray
) -> tuple:
    """The tables to the wanted targets and back from them, and the sources that they use."""
    live, useful = _live_edges(edges, signs, phases, kinds), np.zeros(len(kinds), np.bool_)
    count = 0
    for k in range(len(live)):
        if wanted[live[k, 1]]:
            useful[live[k, 0]] = True
            for column in range(4):
                live[count, column] = live[k, column]
            count += 1
    sources, targets = _numbered(useful), _numbered(wanted)
    return _table(live[:count], 0, sources, targets), _table(live[:count], 1, targets, sources), useful


@njit
def _numbered(chosen: np.ndarray) -> np.ndarray:
    """The number of chosen states before each one, and last of all their count."""
    numbers = np.zeros(len(chosen) + 1, np.int32)
    for state in range(len(chosen)):
        numbers[state + 1] = numbers[state] + chosen[state]
    return numbers


@njit
def _table(live: np.ndarray, column: int, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Reads from the states in this column of the edges. Where no path is left, one state stays, at zero."""
    filled, width = np.zeros(max(targets[-1], 1), np.int8), 1
    for k in range(len(live)):
        filled[targets[live[k, 1 - column]]] += 1
        width = max(width, filled[targets[live[k, 1 - column]]])
    table = np.full((len(filled), width), PADDING, np.int32)
    for k in range(len(live)):
        target = targets[live[k, 1 - column]]
        filled[target] -= 1
        table[target, filled[target]] = (
            sources[live[k, column]] << CODE_BITS | 2 * live[k, 2] | live[k, 3] >> 1
        )
    return table
