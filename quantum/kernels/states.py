"""Fidelities from each point's state, which only the exact engine has."""

import operator
from dataclasses import dataclass
from functools import reduce
from typing import Any

import torch
from qiskit import QuantumCircuit
from qiskit.circuit import CircuitInstruction, Parameter, Qubit
from torch import Tensor

from rholink.quantum.backend import Backend, Request, Result
from rholink.quantum.engine.compile.cones import state_cycles
from rholink.quantum.engine.engine import EXACT
from rholink.quantum.errors import InputError
from rholink.quantum.experiment import MOST_STATE_QUBITS, Experiment
from rholink.quantum.memory import require
from rholink.quantum.wiring import IDLE, unlinked_circuits, written_out

from .gram import fidelities
from .pairs import PairCircuits

# A smaller state is computed sooner than it is looked up.
_LEAST_KEPT_AMPLITUDES = 256
_FEW_NUMBERS = 2**22
# Wider states are compared with pairs, on a kernel in which each point has so many.
_QUICK_STATE_QUBITS, _PAIRS_PER_POINT = 16, 200
_WHEN_TOO_WIDE = 'link fewer qubits, or use a few layers of standard gates with entanglement="linear"'


@dataclass(frozen=True)
class _Kept:
    """The states of one call's points, factor by factor, and the row that each point has in them."""

    weights: bytes
    rows: dict[bytes, int]
    states: list[Tensor]


class StateOverlaps:
    """A map whose qubits fall into unlinked sets makes product states, whose fidelities multiply.

    A factor that is a long chain or ring has no state here: its pairs of points run on the trellis.
    """

    def __init__(self, feature_map: Experiment) -> None:
        self._factors, self._chains = list[Experiment](), list[PairCircuits]()
        roles = feature_map.inputs, feature_map.weights
        for circuit in _factors(feature_map):
            if chain := _as_chain(circuit, feature_map):
                self._chains.append(chain)
            else:
                self._factors.append(Experiment(circuit, *roles, state=True))
        self._amplitudes = sum(factor.outputs for factor in self._factors)
        self._kept: _Kept | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_kept": None}

    def requests(self, backend: Backend, x: Tensor, y: Tensor | None, weights: Tensor) -> list[Request]:
        points = self._points(x, y)
        pairs = [each for chain in self._chains for each in chain.requests(backend, x, y, weights)[0]]
        return [Request(factor, points, weights) for factor in self._factors] + pairs

    def measure(self, backend: Backend, x: Tensor, y: Tensor | None, weights: Tensor, keep: bool) -> Result:
        """With `keep`, the next such call reuses the states: Pegasos sends its support vectors every time."""
        points = self._points(x, y)
        if keep and _LEAST_KEPT_AMPLITUDES <= self._amplitudes <= _FEW_NUMBERS // max(len(points), 1):
            states = self._recalled(backend, points, weights)
        else:
            states = self._computed(backend, points, weights)
        parts = [
            fidelities(each) if y is None else fidelities(*each.split([len(x), len(y)])) for each in states
        ]
        parts += [chain.measure(backend, x, y, weights).values for chain in self._chains]
        return Result(reduce(operator.mul, parts), EXACT)

    def _points(self, x: Tensor, y: Tensor | None) -> Tensor:
        """Both sets together, if their states fit."""
        points, columns = (x, len(x)) if y is None else (torch.cat([x, y]), len(y))
        numbers = 2 * len(points) * self._amplitudes + len(x) * columns
        if points.is_cpu and numbers > _FEW_NUMBERS:
            what = f"A pair of states with {self._amplitudes:,} amplitudes each"
            require(8 * self._amplitudes * x.itemsize, what, _WHEN_TOO_WIDE)
            what = f"A kernel of {len(x):,} × {columns:,} points with {self._amplitudes:,} amplitudes each"
            require(2 * numbers * x.itemsize, what, "evaluate it in blocks")
        return points

    def _computed(self, backend: Backend, points: Tensor, weights: Tensor) -> list[Tensor]:
        requests = [Request(factor, points, weights) for factor in self._factors]
        return [each.values for each in backend.run(requests)]

    def _recalled(self, backend: Backend, points: Tensor, weights: Tensor) -> list[Tensor]:
        kept, stamp = self._kept, weights.numpy().tobytes()
        known = kept.rows if kept and kept.weights == stamp else {}
        names = [point.tobytes() for point in points.numpy()]
        new = [place for place, name in enumerate(names) if name not in known]
        states = self._computed(backend, points[new], weights)
        if kept and len(new) < len(names):
            sources = torch.tensor([known.get(name, 0) for name in names])
            fresh, states = states, [each.index_select(0, sources) for each in kept.states]
            for whole, part in zip(states, fresh, strict=True):
                whole[new] = part
        self._kept = _Kept(stamp, {name: place for place, name in enumerate(names)}, states)
        return states


def _as_chain(circuit: QuantumCircuit, feature_map: Experiment) -> PairCircuits | None:
    """The factor's pairs, if those cost less than its states would."""
    width = circuit.num_qubits
    if width > _QUICK_STATE_QUBITS and all(step.is_standard_gate() for step in circuit.data):
        pairs = PairCircuits(Experiment(circuit, feature_map.inputs, feature_map.weights, measured=[0]))
        if pairs.trellis_within(state_cycles(min(width, MOST_STATE_QUBITS), len(circuit)) / _PAIRS_PER_POINT):
            return pairs
    if width > MOST_STATE_QUBITS:
        raise InputError(
            f"This feature map links {width} qubits, too many for a state vector and too closely for a "
            f"chain; {_WHEN_TOO_WIDE}."
        )
    return None


def _factors(feature_map: Experiment) -> list[QuantumCircuit]:
    """Circuits whose fidelities multiply to the map's."""
    circuit = feature_map.circuit
    if circuit.num_clbits:
        return [circuit]
    return unlinked_circuits(circuit, _uncancelled(circuit, set(feature_map.inputs))) or [QuantumCircuit(1)]


def _uncancelled(circuit: QuantumCircuit, features: set[Parameter]) -> list[CircuitInstruction]:
    """The steps, without the last gates that are the same for all points and so meet their own inverse."""
    needed, kept = set[Qubit](), []
    for step in reversed([each for each in written_out(circuit) if each.qubits and each.name not in IDLE]):
        cancels = step.is_standard_gate() and needed.isdisjoint(step.qubits)
        if not cancels or any(features & getattr(value, "parameters", set()) for value in step.params):
            needed.update(step.qubits)
            kept.append(step)
    return kept[::-1]
