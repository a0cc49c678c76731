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
from rholink.quantum.experiment import Experiment
from rholink.quantum.memory import require
from rholink.quantum.wiring import IDLE, linked_qubits, written_out

from .gram import fidelities

# Up to here, the overlaps of one factor cost less than a further pass over the matrix would.
_FEW_QUBITS = 6
# A smaller state is computed sooner than it is looked up.
_LEAST_KEPT_AMPLITUDES = 256
_FEW_NUMBERS = 2**22


@dataclass(frozen=True)
class _Kept:
    """The states of one call's points, factor by factor, and the row that each point has in them."""

    weights: bytes
    rows: dict[bytes, int]
    states: list[Tensor]


class StateOverlaps:
    """A map whose qubits fall into unlinked sets makes product states, whose fidelities multiply."""

    def __init__(self, feature_map: Experiment) -> None:
        self._factors = [
            Experiment(circuit, feature_map.inputs, feature_map.weights, state=True)
            for circuit in _factors(feature_map)
        ]
        self._amplitudes = sum(factor.outputs for factor in self._factors)
        self._kept: _Kept | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_kept": None}

    def requests(self, x: Tensor, y: Tensor | None, weights: Tensor) -> list[Request]:
        points, columns = (x, len(x)) if y is None else (torch.cat([x, y]), len(y))
        numbers = 2 * len(points) * self._amplitudes + len(x) * columns
        if points.is_cpu and numbers > _FEW_NUMBERS:
            what = f"A kernel of {len(x):,} × {columns:,} points with {self._amplitudes:,} amplitudes each"
            require(2 * numbers * x.itemsize, what, "evaluate it in blocks, or link fewer qubits")
        return [Request(factor, points, weights) for factor in self._factors]

    def measure(self, backend: Backend, x: Tensor, y: Tensor | None, weights: Tensor, keep: bool) -> Result:
        """With `keep`, the next such call reuses the states: Pegasos sends its support vectors every time."""
        requests = self.requests(x, y, weights)
        points = requests[0].inputs
        if keep and _LEAST_KEPT_AMPLITUDES <= self._amplitudes <= _FEW_NUMBERS // max(len(points), 1):
            states, origin = self._recalled(backend, points, weights)
        else:
            states, origin = self._computed(backend, points, weights)
        parts = [
            fidelities(each) if y is None else fidelities(*each.split([len(x), len(y)])) for each in states
        ]
        return Result(reduce(operator.mul, parts), origin)

    def _computed(self, backend: Backend, points: Tensor, weights: Tensor) -> tuple[list[Tensor], str]:
        results = backend.run([Request(factor, points, weights) for factor in self._factors])
        return [each.values for each in results], results[0].origin

    def _recalled(self, backend: Backend, points: Tensor, weights: Tensor) -> tuple[list[Tensor], str]:
        kept, stamp = self._kept, weights.numpy().tobytes()
        known = kept.rows if kept and kept.weights == stamp else {}
        names = [point.tobytes() for point in points.numpy()]
        new = [place for place, name in enumerate(names) if name not in known]
        states, origin = self._computed(backend, points[new], weights)
        if kept and len(new) < len(names):
            sources = torch.tensor([known.get(name, 0) for name in names])
            fresh, states = states, [each.index_select(0, sources) for each in kept.states]
            for whole, part in zip(states, fresh, strict=True):
                whole[new] = part
        self._kept = _Kept(stamp, {name: place for place, name in enumerate(names)}, states)
        return states, origin


def _factors(feature_map: Experiment) -> list[QuantumCircuit]:
    """Circuits whose fidelities multiply to the map's."""
    circuit = feature_map.circuit
    if circuit.num_clbits:
        return [circuit]
    steps = _uncancelled(circuit, set(feature_map.inputs))
    sets: list[list[int]] = []
    for linked in sorted(linked_qubits(circuit, steps), key=len):
        if sets and len(sets[-1]) + len(linked) <= _FEW_QUBITS:
            sets[-1] += linked
        else:
            sets.append(linked)
    factors = [QuantumCircuit([circuit.qubits[place] for place in places]) for places in sets]
    factor_of = {qubit: factor for factor in factors for qubit in factor.qubits}
    for step in steps:
        factor_of[step.qubits[0]]._append(step)
    return factors or [QuantumCircuit(1)]


def _uncancelled(circuit: QuantumCircuit, features: set[Parameter]) -> list[CircuitInstruction]:
    """The steps, without the last gates that are the same for all points and so meet their own inverse."""
    needed, kept = set[Qubit](), []
    for step in reversed([each for each in written_out(circuit) if each.qubits and each.name not in IDLE]):
        cancels = step.is_standard_gate() and needed.isdisjoint(step.qubits)
        if not cancels or any(features & getattr(value, "parameters", set()) for value in step.params):
            needed.update(step.qubits)
            kept.append(step)
    return kept[::-1]
