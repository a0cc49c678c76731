"""A circuit and its reading, compiled for pure states if that is possible, or else for mixed ones."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from qiskit import QuantumCircuit
from torch import Tensor

from rholink.quantum.angles import Columns
from rholink.quantum.backend import Plan, Request
from rholink.quantum.branches import without_branches
from rholink.quantum.conditions import has_branches
from rholink.quantum.errors import InputError
from rholink.quantum.lower import DENSE, Step, is_channel, light_cone, lower

from .autograd import evaluate
from .compile.transfer import check_channel, transfer_matrix, without_dust
from .mixed import CompiledMixed
from .reading import Reading
from .routes import Route, can_defer, cheaper_route, mixed_route, pure_route
from .segments import Segmented

_PRECISIONS = (torch.float32, torch.float64)
# A product of k noisy operators is a sum of 2ᵏ Pauli strings or more, which a density matrix never needs.
_MOST_ADDED_TERMS = 1 << 16
CYCLES_PER_SECOND = 3e9


@dataclass(frozen=True)
class EnginePlan(Plan):
    """`cpu_seconds` is one core's time, estimated from sizes alone, and so the same on every machine."""

    cpu_seconds: float = 0.0


class Simulation:
    """Answers requests whose inputs and weights are those of `columns`."""

    def __init__(self, circuit: QuantumCircuit, columns: Columns, reading: Reading) -> None:
        steps = _without_first_resets(lower(circuit, columns, keep_dense=True, with_phase=reading.state))
        self._outputs, self._state = reading.outputs, reading.state
        if reading.state:
            _require_pure(steps)
        holders = 0
        if has_branches(circuit):
            steps = without_branches(steps, circuit.num_qubits, reading.coherent_qubits())
            holders = len({qubit for step in steps for qubit in step.qubits if qubit >= circuit.num_qubits})
        # For each measured qubit, the probability of reading the first index given the second.
        self._misreadings: np.ndarray | None = None
        self.compiled = route = self._route(steps, columns, reading, holders)
        self._evaluate = route if isinstance(route, Segmented) else partial(evaluate, route)

    def values(self, request: Request) -> Tensor:
        inputs, weights = checked(request)
        if not inputs.shape[0]:
            values = (inputs.sum(1, keepdim=True) + weights.sum()).expand(0, self._outputs)
            return torch.complex(*values.chunk(2, dim=1)) if self._state else values
        values = self._evaluate(inputs, weights)
        if self._misreadings is not None:
            for place, matrix in enumerate(values.new_tensor(self._misreadings)):
                values = (matrix[:, :, None] * values.unflatten(1, (-1, 1, 2, 1 << place))).sum(3).flatten(1)
        return values

    def _route(self, steps: list[Step], columns: Columns, reading: Reading, holders: int) -> Route:
        """`holders` is the number of qubits that were added to keep measured bits."""
        if any(map(is_channel, steps)):
            steps, reading = _fold_last_channels(light_cone(steps, reading.qubits)[0], reading)
        if not (can_defer(steps) and (ideal := self._ideal(reading))):
            return mixed_route(steps, columns, reading)
        if not (fresh := holders + sum(map(is_channel, steps))):
            return pure_route(steps, columns, ideal)
        route = cheaper_route(steps, columns, reading, ideal, fresh)
        if isinstance(route, CompiledMixed):
            self._misreadings = None
        return route

    def _ideal(self, reading: Reading) -> Reading | None:
        """A reading of a pure state that, with `_misreadings`, gives the same outputs."""
        if (reading.effects == np.eye(4)).all():
            return reading
        if not reading.probabilities:
            return reading.in_paulis(_MOST_ADDED_TERMS)
        effects = reading.outcome_effects()
        if effects[..., 1:3].any():
            return None
        self._misreadings = (effects[..., [0, 3]] @ np.array([[1, 1], [1, -1]])).clip(min=0)
        return reading


def plan(work: Iterable[tuple[Simulation, Request]], gradients: bool) -> EnginePlan:
    """What these requests cost together. One that cannot fit is refused, as it would be in a run."""
    gates = peak_bytes = 0
    cycles = 0.0
    for simulation, request in work:
        route, (inputs, _) = simulation.compiled, checked(request)
        rows, needed = len(inputs), 0
        if isinstance(route, Segmented):
            needed, cycles = route.between_bytes(rows, inputs), cycles + route.between_cycles(rows)
        for compiled in route.parts if isinstance(route, Segmented) else [route]:
            gates += compiled.gates
            if inputs.is_cpu:
                runner = compiled.on_cpu(inputs.dtype, rows, gradients)
                needed, cycles = needed + runner.memory_bytes(rows, gradients), cycles + runner.cycles(rows)
            else:
                needed += compiled.in_torch(inputs.dtype, inputs.device).memory_bytes(rows)
        peak_bytes = max(peak_bytes, needed)
    return EnginePlan(gates=gates, memory_bytes=peak_bytes, cpu_seconds=cycles / CYCLES_PER_SECOND)


def checked(request: Request) -> tuple[Tensor, Tensor]:
    inputs, weights = request.inputs, request.weights
    # The kernels read raw memory, so this check is not only a courtesy.
    together = weights.is_cpu if inputs.is_cpu else weights.device == inputs.device
    if not (together and weights.dtype is inputs.dtype in _PRECISIONS):
        raise InputError(
            "Inputs and weights must both be float32 or float64, on one device; got "
            f"{inputs.dtype} on {inputs.device} and {weights.dtype} on {weights.device}."
        )
    return inputs, weights


def _require_pure(steps: list[Step]) -> None:
    for step in steps:
        if step.kept is not None and step.name != DENSE:
            raise InputError(
                f"After '{step.name}' on qubits {list(step.qubits)} the circuit has no one state vector, "
                "which state=True and a kernel need. Remove it, or read observables or measured qubits."
            )


def _without_first_resets(steps: list[Step]) -> list[Step]:
    """Drops the resets of qubits that are still in |0⟩, and refuses what is neither gate nor channel."""
    touched: set[int] = set()
    kept = []
    for step in steps:
        if is_channel(step):
            check_channel(step)
        if step.name != "reset" or step.qubits[0] in touched:
            touched.update(step.qubits)
            kept.append(step)
    return kept


def _fold_last_channels(steps: list[Step], reading: Reading) -> tuple[list[Step], Reading]:
    """Moves the one-qubit channels that no gate follows into the reading; the state may then be pure."""
    effects, busy, kept = reading.effects.copy(), set[int](), []
    for step in reversed(steps):
        if not is_channel(step) or len(step.qubits) > 1 or step.qubits[0] in busy:
            busy.update(step.qubits)
            kept.append(step)
        elif step.qubits[0] in reading.qubits:
            effects[reading.qubits.index(step.qubits[0])] @= transfer_matrix(step)
    return kept[::-1], replace(reading, effects=without_dust(effects))
