"""Simulation along the qubits instead of along time, for chains, rings and whatever else has narrow cuts.

The sum over paths (`events.py`) is taken one qubit after another, as a vector over the states of a cut
(`sections.py`). That is the exact contraction of a matrix-product state with its conjugate, in real numbers:
c gates across a cut make about 4ᶜ states, at any width. Vectors come in from both ends of the line, and meet
at a qubit that a term reads. Terms that agree on all the qubits so far share them.
"""

from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from .events import EFFECTS, Site, TermEffects, sites_of, term_effects
from .fuse import Fused
from .lines import labellings, lines
from .sections import PADDING, EventEdges, sections_of, tables_of

# Forward and back, for each state that a move writes and for the move itself.
_STATE_CYCLES, _MOVE_CYCLES = 14, 150
# About this share of a cut's states lies on some path.
_USEFUL_SHARE = 0.5
_MOST_STATES, _MOST_FACTORS, _MOST_TERMS = 1 << 28, 1 << 16, 1 << 20
# Scratch memory starts with the weight of each code, and then its derivative.
WEIGHT_VECTORS = 2 * (PADDING + 1)


def _record(*integers: str) -> list[tuple[str, str]]:
    return [(name, "i8") for name in integers]


# A table: `size` rows of `width` entries. Move m is undone by the m-th from the end.
MOVE = np.dtype(_record("start", "size", "width", "factor"))
# The moves from `first` up to `end` take the vector at `source` to `target`. The first reads `effect`.
LEG = np.dtype(_record("first", "end", "effect", "source", "target"))
# Reads `effect` from the vector at `left`, and multiplies by the one at `right`.
MEETING = np.dtype([*_record("move", "effect", "left", "right", "output"), ("coefficient", "f8")])


class Trellis(NamedTuple):
    """The vectors take `kept_size` numbers, of which the first is 1."""

    entries: np.ndarray
    moves: np.ndarray
    legs: np.ndarray
    meetings: np.ndarray
    effects: np.ndarray
    widest: int
    kept_size: int
    scratch_size: int


class Branches(NamedTuple):
    """The vectors that reach a site from one side. Each comes by these moves from its parent, a vector at
    the site before, and reads an effect there."""

    moves: range
    parents: np.ndarray
    effects: np.ndarray


class Meetings(NamedTuple):
    """The terms that meet at a site's reading, with their vectors among the branches from each side."""

    move: int
    effects: np.ndarray
    left: np.ndarray
    right: np.ndarray
    outputs: np.ndarray
    coefficients: np.ndarray


class Route(NamedTuple):
    """Each list runs over the sites, and starts at its own end of the line."""

    from_left: list[Branches]
    from_right: list[Branches]
    meetings: list[Meetings]

    def total(self, costs: list[float]) -> float:
        """The sum of a cost for each move, over all the times that it is made."""
        sums = [0, *accumulate(costs)]
        legs = self.from_left + self.from_right
        return sum(len(leg.parents) * (sums[leg.moves.stop] - sums[leg.moves.start]) for leg in legs) + sum(
            len(meeting.left) * costs[meeting.move] for meeting in self.meetings
        )


class TrellisPlan:
    """A line and the route along it. `estimate` guesses `cycles` without building the tables."""

    def __init__(self, sites: list[Site], sections: list[EventEdges], read: TermEffects) -> None:
        self._sections = sections
        factors = [event.factor for site in sites for event in site.events]
        self.factors = factors + factors[::-1]
        sizes = [_USEFUL_SHARE * (1 << section.target_bits) for section in sections]
        costs = [_MOVE_CYCLES + _STATE_CYCLES * size for size in sizes + sizes[-2::-1] + [1]]
        places = [place for place, site in enumerate(sites) if site.effects.any()] or [0]
        routes = [_route(sites, read, places[k]) for k in sorted({0, len(places) // 2, len(places) - 1})]
        self.route = min(routes, key=lambda route: route.total(costs))
        self.estimate = self.route.total(costs)

    @cached_property
    def tables(self) -> list[np.ndarray]:
        return tables_of(self._sections)

    @cached_property
    def cycles(self) -> float:
        """What one tile of rows costs, forward and back."""
        return self.route.total([_MOVE_CYCLES + _STATE_CYCLES * len(table) for table in self.tables])

    @cached_property
    def trellis(self) -> Trellis:
        """The tables and the route as the CPU kernels read them."""
        distinct = {id(table): table for table in self.tables}
        starts = dict(zip(distinct, accumulate((t.size for t in distinct.values()), initial=0), strict=False))
        moves = [
            (starts[id(t)], *t.shape, factor) for t, factor in zip(self.tables, self.factors, strict=True)
        ]
        sizes = [len(table) for table in self.tables]
        legs, kept, longest = [], 1, 0
        addresses: list[list[np.ndarray]] = []
        for side in (self.route.from_left, self.route.from_right):
            addresses.append([np.zeros(1, np.int64)])
            for steps, parents, effects in side:
                sources = targets = addresses[-1][-1][parents]
                if steps:
                    targets = kept + sizes[steps[-1]] * np.arange(len(parents))
                    kept += sizes[steps[-1]] * len(parents)
                    longest = max(longest, sum(sizes[steps.start : steps.stop]))
                    legs.append(_records(LEG, steps.start, steps.stop, effects, sources, targets))
                addresses[-1].append(targets)
        meetings = [
            _records(
                MEETING, at.move, at.effects, left[at.left], right[at.right], at.outputs, at.coefficients
            )
            for at, left, right in zip(
                self.route.meetings, addresses[0][1:], addresses[1][:0:-1], strict=True
            )
        ]
        return Trellis(
            entries=np.concatenate([table.ravel() for table in distinct.values()]),
            moves=np.array(moves, MOVE),
            legs=np.concatenate([np.zeros(0, LEG), *legs]),
            meetings=np.concatenate(meetings),
            effects=EFFECTS,
            widest=max(sizes),
            kept_size=kept,
            scratch_size=WEIGHT_VECTORS + kept + 2 * max(sizes) + longest,
        )


def plan_trellis(fused: Fused, most_cycles: float) -> TrellisPlan | None:
    """The cheapest line that is found, or None if each would take more than about `most_cycles`."""
    if fused.needs_state_vector or not fused.qubits or len(fused.axes) > _MOST_FACTORS:
        return None
    if (len(fused.terms) or fused.outputs) > min(_MOST_TERMS, most_cycles / _MOVE_CYCLES):
        return None
    read = term_effects(fused)
    best, most_states = None, min(_MOST_STATES, most_cycles / _STATE_CYCLES / _USEFUL_SHARE)
    for circuit, its_read in labellings(fused, read):
        sites = sites_of(circuit, its_read)
        for line in lines(circuit):
            lined_up = [sites[qubit] for qubit in line]
            if sections := sections_of([event for site in lined_up for event in site.events], most_states):
                best = (lined_up, sections)
                # Another line has to be clearly better.
                most_states = 0.9 * sum(1 << section.target_bits for section in sections)
    return best and TrellisPlan(*best, read)


def _route(sites: list[Site], read: TermEffects, middle: int) -> Route:
    """Each term meets as near to the middle as it can, between the first and the last qubit that it reads."""
    reads = np.array([site.effects for site in sites]) > 0
    places = np.clip(middle, reads.argmax(0), len(sites) - 1 - reads[::-1].argmax(0))
    starts = [0, *accumulate(len(site.events) for site in sites)]
    # From the left a vector stops just before the site's reading, and from the right just after it.
    stops = [0, *(start - 1 for start in starts[1:])]
    back_stops = [starts[-1], *(2 * starts[-1] - start for start in starts[:0:-1])]
    from_left, left = _branches(sites, stops, places)
    from_right, right = _branches(sites[::-1], back_stops, len(sites) - 1 - places)
    meetings = []
    for place, site in enumerate(sites):
        terms = np.flatnonzero(places == place)
        fields = (site.effects, left, right, read.outputs, read.coefficients)
        meetings.append(Meetings(stops[place + 1], *(field[terms] for field in fields)))
    return Route(from_left, from_right, meetings)


def _branches(sites: list[Site], stops: list[int], places: np.ndarray) -> tuple[list[Branches], np.ndarray]:
    """The branches at each site, and each term's branch at the place where it meets."""
    branches, branch_of = [], np.zeros(len(places), np.int64)
    for place, (first, end) in enumerate(pairwise(stops)):
        terms = np.flatnonzero(places >= place)
        keys = branch_of[terms] * len(EFFECTS) + (sites[place - 1].effects[terms] if place else 0)
        distinct, branch_of[terms] = np.unique(keys, return_inverse=True)
        branches.append(Branches(range(first, end), *np.divmod(distinct, len(EFFECTS))))
    return branches, branch_of


def _records(dtype: np.dtype, *fields: np.ndarray | int) -> np.ndarray:
    records = np.empty(np.broadcast(*fields).shape, dtype)
    for name, field in zip(dtype.names or (), fields, strict=True):
        records[name] = field
    return records
