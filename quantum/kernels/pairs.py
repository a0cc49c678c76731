"""Fidelities from a circuit for each pair of points: φ(x), the inverse of φ(y), and a count of all zeros."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.exceptions import QiskitError
from qiskit.quantum_info import Clifford
from torch import Tensor

from rholink.quantum.backend import Backend, Request, Result
from rholink.quantum.engine.compile.trellis import plan_trellis
from rholink.quantum.engine.compiled import Compiled
from rholink.quantum.engine.engine import Engine, simulation_of
from rholink.quantum.engine.reading import MOST_LISTED_OUTCOMES
from rholink.quantum.errors import InputError
from rholink.quantum.experiment import Experiment
from rholink.quantum.memory import require
from rholink.quantum.transforms import transformed
from rholink.quantum.wiring import written_out

# A pair's indices and result, beside its two points.
_NUMBERS_PER_PAIR = 12


class _AllZeros(Experiment):
    """The first outcome alone, which shots, the trellis and a density matrix give at any width."""

    def __init__(self, whole: Experiment) -> None:
        super().__init__(whole.circuit, whole.inputs, whole.weights, measured=whole.measured)
        self.outputs = 1


class PairCircuits:
    """Each pair of different points runs once, and equal points give 1."""

    def __init__(self, feature_map: Experiment) -> None:
        whole = _there_and_back(feature_map)
        self._all_zeros, self._outcomes = _AllZeros(whole), whole.outputs

    def trellis_within(self, cycles: float) -> bool:
        """Whether the exact engine has a trellis that runs a tile of pairs in so many cycles."""
        route = simulation_of(self._all_zeros).compiled
        plan = plan_trellis(route.fused, cycles) if isinstance(route, Compiled) else None
        return plan is not None and plan.estimate < cycles

    def requests(
        self, backend: Backend, x: Tensor, y: Tensor | None, weights: Tensor
    ) -> tuple[list[Request], Tensor]:
        """The circuits to run, and which of them fills each entry: 0 for none, or else its number from 1."""
        points, columns = (x, len(x)) if y is None else (torch.cat([x, y]), len(y))
        needed = 8 * len(x) * columns * (_NUMBERS_PER_PAIR + 2 * points.shape[1])
        require(needed, f"A kernel of {len(x):,} × {columns:,} points", "evaluate it in blocks")
        first, second, entries = map(torch.from_numpy, _distinct_pairs(points, len(x), columns))
        inputs = torch.cat([points[first], points[second]], dim=1)
        # Shots go in one request, so that a device prices all pairs before it buys any.
        noisy = backend.shots is None and not isinstance(backend, Engine)
        window = MOST_LISTED_OUTCOMES // self._outcomes if noisy else 0
        requests = [
            Request(self._all_zeros, each, weights) for each in (inputs.split(window) if window else [inputs])
        ]
        return requests, entries.to(x.device)

    def measure(self, backend: Backend, x: Tensor, y: Tensor | None, weights: Tensor) -> Result:
        requests, entries = self.requests(backend, x, y, weights)
        return _as_matrix([_first_outcome(backend.run([each])[0]) for each in requests], entries)


def _distinct_pairs(points: Tensor, rows: int, columns: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each pair's two points, and the entries of the first `rows` points against the last `columns`."""
    names = np.arange(len(points))
    # Equal points share their circuits, unless each wants a gradient of its own.
    if not points.requires_grad and not transformed():
        _, firsts, places = np.unique(points.cpu().numpy(), return_index=True, return_inverse=True, axis=0)
        names = firsts[places]
    left, right = names[:rows, None], names[None, len(points) - columns :]
    codes = np.where(left == right, -1, np.minimum(left, right) * len(points) + np.maximum(left, right))
    distinct = np.unique(codes[codes >= 0])
    first, second = np.divmod(distinct, max(len(points), 1))
    return first, second, np.where(codes < 0, 0, distinct.searchsorted(codes) + 1)


def _there_and_back(feature_map: Experiment) -> Experiment:
    circuit, inputs, weights = feature_map.circuit, feature_map.inputs, feature_map.weights
    undo = _inverse(circuit)
    prefix = "y" * (1 + max((len(parameter.name) for parameter in (*inputs, *weights)), default=0))
    others = ParameterVector(prefix, len(inputs))
    undo.assign_parameters(dict(zip(inputs, others, strict=True)), inplace=True, strict=False)
    # The inverse also undoes any routing, so each qubit ends where it began.
    layout = circuit.layout
    measured = layout.initial_index_layout(filter_ancillas=True) if layout else range(circuit.num_qubits)
    return Experiment(circuit.compose(undo), [*inputs, *others], weights, measured=measured)


def _inverse(circuit: QuantumCircuit) -> QuantumCircuit:
    """Gate by gate, since Qiskit inverts no Clifford, and loses the phase of a CU with further controls."""
    undo = circuit.copy_empty_like()
    undo.global_phase = 0
    try:
        for step in reversed([*written_out(circuit)]):
            gate = step.operation
            undo.append(gate.adjoint() if isinstance(gate, Clifford) else gate.inverse(), step.qubits)
    except QiskitError as error:
        raise InputError(f"With noise or shots, the feature map needs an inverse: {error}") from error
    return undo


def _first_outcome(result: Result) -> Result:
    """A copy of that column alone, so that the others can be freed."""
    errors = None if result.errors is None else result.errors[:, 0].clone()
    raw = result.raw and _first_outcome(result.raw)
    return Result(result.values[:, 0].clone(), result.origin, errors, raw, source=result.source)


def _as_matrix(results: Sequence[Result], entries: Tensor) -> Result:
    first = results[0]

    def spread(parts: list[Any], for_equal_points: float) -> Tensor:
        return torch.cat([parts[0].new_full((1,), for_equal_points), *parts])[entries]

    errors = None if first.errors is None else spread([each.errors for each in results], 0)
    raw = first.raw and _as_matrix([each.raw for each in results if each.raw], entries)
    return Result(
        spread([each.values for each in results], 1), first.origin, errors, raw, source=first.source
    )
