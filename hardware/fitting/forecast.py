"""What a device with given errors would measure on some circuits, and how that moves with each rate."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.quantum_info import PTM, Operator

from rholink.hardware.device import Array
from rholink.hardware.noise.fitted.patch import Patch
from rholink.hardware.noise.fitted.sources import ErrorSource, channel, generators
from rholink.hardware.noise.fitted.timeline import TimedStep, Timeline
from rholink.quantum.engine.channel_slopes import (
    NO_FAMILY,
    USE,
    Contraction,
    Directions,
    Products,
    contraction,
)
from rholink.quantum.errors import InputError

from .results import MeasuredCircuit

# One value holds 4 to this power numbers for each of its channels.
MAX_LIVE_QUBITS = 8
# The numbers that one pass over all values may touch, and about how long a fit then takes.
_MOST_WORK, _MINUTES = 10**10, 30
_COMMUTATORS = 10


class Forecast:
    """A *value* is ⟨Z⟩ of a measured qubit or, where there were counts, ⟨ZZ⟩ of two that are neighbours.

    Attributes:
        terms: The source and term of each rate.
        owners: For each value, its circuit.
        qubits: For each value, its one or two qubits.
        singles: `(values, 2)`: for ⟨ZZ⟩ the values of its two qubits, and for ⟨Z⟩ twice its own.
        lengths: For each value, how many gates and errors can reach it.
    """

    def __init__(self, circuits: Sequence[MeasuredCircuit], patch: Patch) -> None:
        timeline = Timeline(patch.target, patch.qubits)
        self.sources = timeline.sources()
        self.terms = [(source, term) for source in self.sources for term in generators(source)]
        self._starts = np.cumsum([0, *(len(generators(source)) for source in self.sources)])
        schedules = [timeline.events(each.circuit, each.qubits) for each in circuits]
        uses, firsts = self._lay_out(schedules), np.cumsum([0, *map(len, schedules)])
        shapes: dict[tuple[tuple[int, ...], ...], dict[tuple[int, ...], Contraction]] = {}
        rows, contractions, self.qubits = list[tuple[float, ...]](), [], []
        for number, (each, events) in enumerate(zip(circuits, schedules, strict=True)):
            wires = tuple([event.qubits for event in events])
            known, first = shapes.setdefault(wires, {}), len(rows)
            place = {qubit: index for index, qubit in enumerate(each.qubits)}
            pairs = [pair for pair in timeline.couplers if each.zz is not None and place.keys() >= set(pair)]
            for read in (*((qubit,) for qubit in each.qubits), *pairs):
                if read not in known:
                    known[read] = _checked(contraction(wires, read))
                a, b = place[read[0]], place[read[-1]]
                value = each.z[a] if a == b or each.zz is None else each.zz[a, b]
                rows.append((number, first + a, first + b, each.shots, value))
                contractions.append(known[read])
                self.qubits.append(read)
        if (work := sum(each.size for each in contractions)) > _MOST_WORK:
            raise InputError(
                f"Fitting these circuits would take about {_MINUTES * work / _MOST_WORK:,.0f} minutes, "
                f"and the limit is {_MINUTES}. Give fewer, narrower or shallower circuits."
            )
        table = np.array(rows)
        self.owners, self.singles = table[:, 0].astype(np.intp), table[:, 1:3].astype(np.intp)
        self.shots, self.measured = table[:, 3], table[:, 4]
        self.lengths = np.array([len(each.moves) for each in contractions])
        self.two_qubit_gates = np.array([each.circuit.num_nonlocal_gates() for each in circuits])[self.owners]
        self._products = Products(contractions, firsts[self.owners].tolist(), uses)

    @cached_property
    def noiseless(self) -> Array:
        return self.values(np.zeros(len(self.terms)))

    def by_source(self, rates: Array) -> dict[ErrorSource, Array]:
        return dict(zip(self.sources, np.split(rates, self._starts[1:-1]), strict=True))

    def values(self, rates: Array) -> Array:
        own = self.by_source(rates)
        return self.values_with(lambda source, exposure: channel(source, own[source], exposure))

    def values_with(self, errors: Callable[[ErrorSource, float], Array]) -> Array:
        """`errors` gives the Pauli transfer matrix of a source that lasts so long."""
        return self._products(self._matrices(errors))[0]

    def values_and_slopes(self, rates: Array) -> tuple[Array, Array]:
        own, slants = self.by_source(rates), np.zeros((len(rates), 256))
        for source, (start, stop) in zip(self.sources, pairwise(self._starts), strict=True):
            # A step along G changes exp(L) by (G + [L, G]/2! + [L, [L, G]]/3! + …)·exp(L).
            total = part = np.array(list(generators(source).values()))
            whole = np.tensordot(own[source], part, 1)
            for order in range(2, _COMMUTATORS):
                part = (whole @ part - part @ whole) / order
                total = total + part
            slants[start:stop, : whole.size] = total.reshape(len(total), -1)
        matrices = self._matrices(lambda source, exposure: channel(source, own[source], exposure))
        return self._products(matrices, Directions(self._starts, slants))

    def _lay_out(self, schedules: list[list[TimedStep]]) -> np.ndarray:
        """Gives each distinct event with an error a place among the matrices, after those of every RZ."""
        family = {source: index for index, source in enumerate(self.sources)}
        events = [event for schedule in schedules for event in schedule]
        angles = np.array(
            [event.step.params[0] for event in events if event.step is not None and not event.source], float
        )
        turns = np.tile(np.eye(4), (len(angles), 1, 1))
        turns[:, 1, 1] = turns[:, 2, 2] = np.cos(angles)
        turns[:, 2, 1], turns[:, 1, 2] = np.sin(angles), -np.sin(angles)
        self._places: dict[tuple[ErrorSource, float, tuple[float, ...]], int] = {}
        uses, turn, end = [], 0, turns.size
        for step, qubits, source, exposure in events:
            if source is None:
                uses.append((turn, NO_FAMILY, 0.0))
                turn += 16
                continue
            key = source, exposure, tuple(step.params) if step is not None else ()
            if key not in self._places:
                self._places[key], end = end, end + 16 ** len(qubits)
            uses.append((self._places[key], family[source], exposure))
        self._table = np.concatenate([turns.ravel(), np.zeros(end - turns.size)])
        standard = get_standard_gate_name_mapping()
        gates = {(source.kind, params) for source, _, params in self._places if source.is_gate}
        self._gates = {
            gate: PTM(Operator(standard[gate[0]].base_class(*gate[1]))).data.real for gate in gates
        }
        return np.array(uses, USE)

    def _matrices(self, errors: Callable[[ErrorSource, float], Array]) -> Array:
        for (source, exposure, params), start in self._places.items():
            matrix = errors(source, exposure)
            if source.is_gate:
                matrix = matrix @ self._gates[source.kind, params]
            self._table[start : start + matrix.size] = matrix.ravel()
        return self._table


def _checked(plan: Contraction) -> Contraction:
    if plan.width > MAX_LIVE_QUBITS:
        raise InputError(
            f"A circuit is so deep that one of its values depends on {plan.width} qubits at once, and a fit "
            f"takes up to {MAX_LIVE_QUBITS}. Use narrower or shallower circuits."
        )
    return plan
