"""Amplitude embedding: the gate that takes |0…0⟩ to x/‖x‖, and its rotations for noise and devices.

Ladders of RY split the norm between the halves of x, then their halves, and so on. Where two neighbours
are both zero such an angle has no derivative, and near there it magnifies the noise of shots. So the
ladders prepare x in turned axes, in which no pair is small, and a last RY on each qubit turns it back.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import torch
from qiskit import QuantumCircuit
from qiskit.circuit import (
    BoxOp,
    CircuitInstruction,
    ControlFlowOp,
    Gate,
    Instruction,
    Operation,
    ParameterExpression,
    Qubit,
)
from torch import Tensor

from rholink.quantum.errors import InputError
from rholink.quantum.ladders import gray_codes, ladder_angles
from rholink.quantum.transforms import transformed

# Each row takes the best of these angles for its axes. Every qubit adds its own offset to them.
_AXES = (0.0, math.pi / 2, 0.0, math.pi / 2, math.pi / 4, -math.pi / 4)
_OFFSETS = (0.15, 0.15, 1.0, 1.0, 1.0, 1.0)
_GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))
# The squares of such norms are exact enough in float32.
_SAFE_NORMS = (1e-12, 1e12)


class AmplitudeGate(Gate):
    """Takes |0…0⟩ to its 2ⁿ real parameters, normalised. What it does to other states depends on them."""

    def __init__(self, amplitudes: Sequence[float | ParameterExpression], *, inverted: bool = False) -> None:
        name = "amplitudes_dg" if inverted else "amplitudes"
        super().__init__(name, len(amplitudes).bit_length() - 1, list(amplitudes))
        self.inverted = inverted

    def inverse(self, annotated: bool = False) -> "AmplitudeGate":
        return AmplitudeGate(self.params, inverted=not self.inverted)

    def rotations(self) -> list[tuple[tuple[int, ...], int | None, float]]:
        """The qubits of each CX and RY. An RY also has its place in `amplitude_angles`, and a sign."""
        places = iter(range(angle_count(self.num_qubits)))
        gates = [(wires, next(places) if len(wires) == 1 else None) for wires in _wires(self.num_qubits)]
        return [(*gate, -1.0) for gate in gates[::-1]] if self.inverted else [(*gate, 1.0) for gate in gates]

    def _define(self) -> None:
        if self.is_parameterized():
            return
        angles = amplitude_angles(torch.tensor([[*map(float, self.params)]], dtype=torch.float64))[0].tolist()
        circuit = QuantumCircuit(self.num_qubits)
        for wires, place, sign in self.rotations():
            circuit.cx(*wires) if place is None else circuit.ry(sign * angles[place], *wires)
        self.definition = circuit


def angle_count(qubits: int) -> int:
    return 1 if qubits == 1 else 2**qubits - 1 + qubits


def _wires(qubits: int) -> Iterator[tuple[int, ...]]:
    for target in reversed(range(qubits)):
        yield (target,)
        for before, after in pairwise(gray_codes(qubits - 1 - target)):
            yield from [(target + (before ^ after).bit_length(), target), (target,)]
        if target < qubits - 1:
            yield qubits - 1, target
    yield from [(qubit,) for qubit in range(qubits) if qubits > 1]


def normalisable(amplitudes: Tensor) -> Tensor:
    """`(rows, 2ⁿ)` amplitudes, scaled if their squares could overflow. A row that is no state is refused."""
    if not transformed():
        if not len(amplitudes):
            return amplitudes
        least, most = torch.linalg.vector_norm(amplitudes.detach(), dim=1).aminmax()
        if _SAFE_NORMS[0] < least.item() and most.item() < _SAFE_NORMS[1]:
            return amplitudes
        if len(broken := (~amplitudes.isfinite()).nonzero()):
            row, place = broken[0].tolist()
            value = amplitudes[row, place].item()
            raise InputError(f"Amplitude {place} of row {row} is {value}. Check inputs and weights.")
        if len(zeros := (amplitudes == 0).all(dim=1).nonzero()):
            raise InputError(
                f"All {amplitudes.shape[1]} amplitudes of row {int(zeros[0])} are zero, which is no state. "
                "Drop that row, or add a constant feature."
            )
    return amplitudes / amplitudes.detach().abs().amax(dim=1, keepdim=True)


def amplitude_angles(amplitudes: Tensor, *, checked: bool = True) -> Tensor:
    """`(rows, 2ⁿ)` real amplitudes → the angles of their `AmplitudeGate`, with autograd."""
    norms = normalisable(amplitudes) if checked else amplitudes
    qubits, angles = amplitudes.shape[1].bit_length() - 1, []
    if qubits > 1:
        angles.append(_best_axes(norms.detach(), qubits))
        norms = _in_axes(norms, angles[0])
    for _ in range(qubits):
        even, odd = norms[:, ::2], norms[:, 1::2]
        angles.append(ladder_angles(2 * torch.atan2(odd, even)))
        norms = torch.hypot(even, odd)
    return torch.cat(angles[::-1], dim=1)


def _best_axes(amplitudes: Tensor, qubits: int) -> Tensor:
    """`(rows, qubits)`. The offsets are irrational, so that plain data lies on no pole and causes no tie."""
    offsets = np.sin(_GOLDEN_ANGLE * np.arange(1, len(_AXES) * qubits + 1) ** 2).reshape(-1, qubits)
    choices = amplitudes.new_tensor(np.c_[list(_AXES)] + np.c_[list(_OFFSETS)] * offsets)
    pairs = _in_axes(amplitudes[:, None], choices).square().unflatten(-1, (-1, 2)).sum(-1)
    return choices[pairs.reciprocal().sum(-1).argmin(1)]


def _in_axes(amplitudes: Tensor, axes: Tensor) -> Tensor:
    """Undoes RY(`axes[..., q]`) on each qubit q."""
    for half in (axes / 2).split(1, dim=-1):
        even, odd, cos, sin = amplitudes[..., ::2], amplitudes[..., 1::2], half.cos(), half.sin()
        amplitudes = torch.cat([cos * even + sin * odd, cos * odd - sin * even], dim=-1)
    return amplitudes


def is_embedding(operation: Operation) -> bool:
    """Whether it is an `AmplitudeGate`, or qiskit-machine-learning's `raw_feature_vector` of real numbers."""
    return isinstance(operation, AmplitudeGate) or (
        type(operation).__name__ == "ParameterizedInitialize"
        and all(isinstance(value, ParameterExpression) or not value.imag for value in operation.params)
    )


def with_amplitude_gates(circuit: QuantumCircuit) -> QuantumCircuit:
    """The circuit with each embedding as an `AmplitudeGate` on qubits in |0⟩, outside any block."""
    if not _holds_embedding(circuit):
        return circuit
    plain, used = circuit.copy_empty_like(), set[Qubit]()
    for step in _opened(circuit, plain):
        operation = step.operation
        if is_embedding(operation) and not isinstance(operation, AmplitudeGate):
            for qubit in step.qubits:
                if qubit in used:
                    plain.reset(qubit)
            operation = AmplitudeGate([getattr(value, "real", value) for value in operation.params])
        elif is_embedding(operation) and not operation.inverted and not used.isdisjoint(step.qubits):
            raise InputError(
                "An amplitude embedding needs its qubits in |0⟩; put it before their gates, or reset them."
            )
        if step.name == "reset":
            used.difference_update(step.qubits)
        elif step.name not in ("barrier", "delay", "id"):
            used.update(step.qubits)
        plain.append(operation, step.qubits, step.clbits, copy=False)
    return plain


def _blocks(operation: Operation) -> Sequence[QuantumCircuit]:
    """What a user has wrapped up. A library gate's definition holds no embedding, and may be slow to find."""
    if isinstance(operation, ControlFlowOp):
        return operation.blocks
    wrapped = type(operation) in (Gate, Instruction) and operation.definition is not None
    return [operation.definition] if wrapped else []


def _holds_embedding(circuit: QuantumCircuit) -> bool:
    operations = (step.operation for step in circuit.data if not step.is_standard_gate())
    return any(is_embedding(each) or any(map(_holds_embedding, _blocks(each))) for each in operations)


def _opened(circuit: QuantumCircuit, plain: QuantumCircuit) -> Iterator[CircuitInstruction]:
    """The steps, with each block that holds an embedding opened. Its phase goes to `plain`."""
    for step in circuit.data:
        blocks = [] if step.is_standard_gate() else _blocks(step.operation)
        if not any(map(_holds_embedding, blocks)):
            yield step
        elif step.is_control_flow() and not isinstance(step.operation, BoxOp):
            raise InputError(f"An amplitude embedding cannot stand inside '{step.name}'; move it out.")
        else:
            plain.global_phase += blocks[0].global_phase
            outer = dict(
                zip([*blocks[0].qubits, *blocks[0].clbits], [*step.qubits, *step.clbits], strict=True)
            )
            for inner in _opened(blocks[0], plain):
                yield inner.replace(
                    qubits=[*map(outer.get, inner.qubits)], clbits=[*map(outer.get, inner.clbits)]
                )
