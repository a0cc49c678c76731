"""Finding well-calibrated parts of a chip that have one shape and do not touch each other."""

import itertools
import math
from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np
import rustworkx
from numpy.typing import NDArray
from qiskit.transpiler import Target

from rholink.hardware.device import Array

Coupler = tuple[int, int]
Part = tuple[int, ...]

# A qubit or coupler is bad if its error is this many times the chip's median.
_BAD_RATIO = 8
# A part may have this many times the error of the best one, plus a margin for circuits with next to none.
_WORST_RATIO, _WORST_MARGIN = 2, 0.02
# What has no calibration counts as next to broken, and is used only where nothing else will do.
_UNKNOWN_ERROR = 0.99
_MAX_PLACEMENTS, _MAX_MATCHING_STEPS = 20_000, 10**6
_MAX_CANDIDATES = 4000
_SEARCH_STEPS = 3000


class PartFinder:
    """Reads a calibration once, and remembers the parts that it has found for each shape."""

    def __init__(self, target: Target) -> None:
        size = target.num_qubits
        qubits = [(qubit,) for qubit in range(size)]
        self._readout, self._gate = (_errors(target, [name], qubits) for name in ("measure", "sx"))
        self._couplers, self._coupler = couplers_of(target), np.ones((size, size))
        for pair, error in zip(
            self._couplers, _errors(target, target.operation_names, self._couplers), strict=True
        ):
            self._coupler[pair] = self._coupler[pair[::-1]] = error
        seconds = [
            (entry and entry.duration) or 0.0
            for name in target.operation_names
            for pair, entry in target[name].items()
            if pair is not None and len(pair) == 2
        ]
        self.gate_seconds = float(np.median([0.0, *seconds]))
        rates = _decay_rates(target)
        self._idle = self.gate_seconds * np.nan_to_num(rates)
        self._gate[np.isnan(rates)] = self._gate[np.isnan(rates)].clip(min=_UNKNOWN_ERROR)
        self._found: dict[tuple[int, tuple[Coupler, ...], int, bool], list[Part]] = {}

    def find(self, size: int, shape: tuple[Coupler, ...], load: int, *, several: bool) -> list[Part]:
        """The best part or, if `several`, as many good ones as fit, best first. Empty if there is none.

        Args:
            shape: The couplers that join `size` qubits into one piece. A part lists where those qubits go.
            load: About how many gates each coupler carries, which weighs gate errors against readout.
        """
        key = size, shape, load, several
        if key not in self._found:
            self._found[key] = self._search(*key)
        return self._found[key]

    def _search(self, size: int, shape: tuple[Coupler, ...], load: int, several: bool) -> list[Part]:
        places = self._placements(size, shape, _BAD_RATIO)
        if not len(places):
            places, several = self._placements(size, shape, math.inf), False
        if not len(places):
            return []
        errors = (self._readout + 2 * load * (2 * self._gate + self._idle))[places].sum(axis=1)
        for first, second in shape:
            errors += load * self._coupler[places[:, first], places[:, second]]
        order = np.argsort(errors, kind="stable")
        order = order[errors[order] <= _WORST_RATIO * errors.min() + _WORST_MARGIN]
        # Of the ways to lay the shape on the same qubits, only the best matters.
        order = order[np.sort(np.unique(np.sort(places[order]), axis=0, return_index=True)[1])]
        order = order[:_MAX_CANDIDATES] if several else order[:1]
        chosen = _separated(self._touched(places[order]), errors[order]) if len(order) > 1 else [0]
        return [tuple(places[order[index]].tolist()) for index in sorted(chosen)]

    def _placements(self, size: int, shape: tuple[Coupler, ...], ratio: float) -> NDArray[np.intp]:
        usable = _within(self._readout, ratio) & _within(self._gate, ratio)
        errors = np.array([self._coupler[pair] for pair in self._couplers])
        pairs = itertools.compress(self._couplers, _within(errors, ratio))
        chip = _graph(len(usable), pairs)
        chip.remove_nodes_from(np.flatnonzero(~usable).tolist())
        matches = rustworkx.vf2_mapping(
            chip, _graph(size, shape), subgraph=True, induced=False, call_limit=_MAX_MATCHING_STEPS
        )
        found = [sorted(match, key=match.__getitem__) for match in itertools.islice(matches, _MAX_PLACEMENTS)]
        return np.array(found, dtype=np.intp).reshape(-1, size)

    def _touched(self, places: NDArray[np.intp]) -> NDArray[np.bool_]:
        """`(parts, qubits + couplers)`. Two parts overlap or are neighbours just if they share an entry."""
        qubits = np.zeros((len(places), len(self._readout)), dtype=bool)
        np.put_along_axis(qubits, places, True, axis=1)
        ends = np.array(self._couplers, dtype=np.intp).reshape(-1, 2)
        return np.hstack([qubits, qubits[:, ends].any(axis=2)])


def couplers_of(target: Target) -> tuple[Coupler, ...]:
    return tuple(sorted({(min(pair), max(pair)) for pair in target.qargs or () if len(pair) == 2}))


def is_connected(size: int, couplers: Iterable[Coupler]) -> bool:
    return rustworkx.is_connected(_graph(size, couplers))


def _separated(touched: NDArray[np.bool_], errors: Array) -> list[int]:
    """Local search for the most parts that share nothing, and among those for the least error."""
    generator = np.random.default_rng(0)
    by_entry = np.ascontiguousarray(touched.T)
    clashes = cache(lambda part: np.asarray(by_entry[touched[part]].any(axis=0)))
    # A part that touches less of the chip leaves more room for others.
    bulk = touched.sum(axis=1) + 2 * errors / (errors.mean() or 1)

    def filled(chosen: list[int]) -> list[int]:
        free = np.ones(len(errors), dtype=bool)
        for part in chosen:
            free &= ~clashes(part)
        while len(options := np.flatnonzero(free)):
            chosen.append(int(options[np.argmin(bulk[options] + generator.gumbel(size=len(options)))]))
            free &= ~clashes(chosen[-1])
        return chosen

    def worth(chosen: list[int]) -> tuple[int, float]:
        return len(chosen), -errors[chosen].sum()

    best = current = filled([])
    for step in range(_SEARCH_STEPS):
        polishing = step >= 2 * _SEARCH_STEPS // 3
        forced = int(generator.integers(len(errors)))
        trial = filled([forced, *(part for part in current if not clashes(forced)[part])])
        best = max(best, trial, key=worth)
        if polishing:
            current = best
        elif len(trial) >= len(current):
            current = trial
    return best


def _errors(target: Target, names: Iterable[str], places: Sequence[tuple[int, ...]]) -> Array:
    """The worst error of these gates in each place. IBM marks what is broken with 1, or leaves it out."""
    gates = [target[name] for name in names if name in target]
    errors = np.zeros(len(places))
    for index, place in enumerate(places if gates else ()):
        entries = [gate[on] for gate in gates for on in (place, place[::-1]) if on in gate]
        errors[index] = max(((entry and entry.error) or 0.0 for entry in entries), default=1.0)
    # No real gate is perfect, so a zero among measured errors is a gap in the calibration.
    return np.where(errors > 0, errors, _UNKNOWN_ERROR if ((errors > 0) & (errors < 1)).any() else 0.0)


def _decay_rates(target: Target) -> Array:
    """Each qubit's infidelity for each second that it waits. NaN if it lacks a time that others have."""
    if not target.qubit_properties:
        return np.zeros(target.num_qubits)
    times = np.array(
        [[getattr(each, t, 0) or math.nan for t in ("t1", "t2")] for each in target.qubit_properties]
    )
    times[:, np.isnan(times).all(axis=0)] = math.inf
    return (1 / times) @ np.array([1 / 6, 1 / 3])


def _within(errors: Array, ratio: float) -> NDArray[np.bool_]:
    known = errors[errors < _UNKNOWN_ERROR]
    typical = float(np.median(known)) if len(known) else 0.0
    return (errors < 1) & (errors <= (ratio * typical if typical else math.inf))


def _graph(size: int, couplers: Iterable[Coupler]) -> rustworkx.PyGraph:
    graph = rustworkx.PyGraph()
    graph.add_nodes_from(range(size))
    graph.add_edges_from_no_data(list(couplers))
    return graph
