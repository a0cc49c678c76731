"""Gates that have many rotations in their definition, and a short way to act on a whole state vector."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from qiskit.circuit import AnnotatedOperation, ControlledGate, ControlModifier, Gate, Operation
from qiskit.circuit.library import (
    DiagonalGate,
    Isometry,
    MCPhaseGate,
    MCXGate,
    QFTGate,
    StatePreparation,
    UnitaryGate,
)
from qiskit.quantum_info import Operator
from torch import Tensor

from .circuits.amplitudes import AmplitudeGate

# Qiskit keeps a phase of CU outside its base gate, so U is not among these.
_BASE_GATES = frozenset("x y z h s sdg t tdg sx sxdg p rx ry rz swap rxx ryy rzz unitary".split())  # noqa: SIM905
_CONTROLLED = (ControlledGate, MCXGate, MCPhaseGate)


class DenseGate(NamedTuple):
    """How a gate acts, and what that costs beside its definition.

    Attributes:
        takes: The gate's qubits that may be in any state, as `act` wants them from the lowest bit up.
        gives: The same for the result. Those that it does not take must be in |0⟩.
        act: From `(states, 2^takes)` and `numbers()` as a tensor, to `(states, 2^gives)`.
        cycles: What `act` costs for an amplitude of 16 rows, forward and back.
        passes, rotations: Roughly the passes over the state that its definition takes, and its rotations.
    """

    takes: list[int]
    gives: list[int]
    act: Callable[[Tensor, Tensor], Tensor]
    numbers: Callable[[], np.ndarray]
    cycles: float
    passes: int
    rotations: int


def dense_gate(operation: Operation) -> DenseGate | None:
    """None for a gate that has no such form. Nothing is computed yet."""
    width = operation.num_qubits
    qubits, size = list(range(width)), 1 << width
    if isinstance(operation, UnitaryGate) and width > 2:
        return DenseGate(qubits, qubits, _multiply, operation.to_matrix, 8 * size, size**2, 2 * size**2)
    if _prepares(operation):
        return DenseGate([], qubits, _multiply, lambda: _column(operation), 0, size // 2, 2 * size)
    if isinstance(operation, Isometry):
        matrix = operation.params[0]
        gives, takes = (qubits[: length.bit_length() - 1] for length in matrix.shape)
        return DenseGate(
            takes, gives, _multiply, lambda: matrix, 8 << len(takes), matrix.size, 3 * matrix.size
        )
    if isinstance(operation, DiagonalGate):
        return DenseGate(qubits, qubits, torch.mul, lambda: np.array(operation.params, complex), 30, 3, size)
    if isinstance(operation, QFTGate):
        return DenseGate(qubits, qubits, _fourier, lambda: np.zeros(0), 60 + 16 * width, 4 * width, width**2)
    if isinstance(operation, AnnotatedOperation):
        controls = [each for each in operation.modifiers if isinstance(each, ControlModifier)]
        others = [each for each in operation.modifiers if not isinstance(each, ControlModifier)]
        if len(controls) < 2 and _is_fixed(operation.base_op):
            state = controls[0].ctrl_state if controls else 0
            return _controlled(AnnotatedOperation(operation.base_op, others), operation.base_op, width, state)
    elif type(operation) in _CONTROLLED and _is_fixed(base := operation.base_gate):
        has_ancillas = width > operation.num_ctrl_qubits + base.num_qubits
        return None if has_ancillas else _controlled(base, base, width, operation.ctrl_state)
    return None


def _prepares(operation: Operation) -> bool:
    if isinstance(operation, AmplitudeGate):
        return not operation.inverted
    from_vector = isinstance(operation, StatePreparation) and len(operation.params) == 2**operation.num_qubits
    return from_vector and operation.name == "state_preparation"


def _column(operation: Operation) -> np.ndarray:
    return np.array([complex(value) for value in operation.params])[:, None]


def _is_fixed(base: Operation) -> bool:
    in_library = isinstance(base, Gate) and base.base_class.__module__.startswith("qiskit.circuit.library")
    return base.name in _BASE_GATES and in_library and not base.is_parameterized()


def _controlled(target: Operation, base: Operation, width: int, state: int) -> DenseGate:
    controls, size = width - base.num_qubits, 1 << base.num_qubits
    qubits = [*range(controls, width), *range(controls)]

    def act(states: Tensor, matrix: Tensor) -> Tensor:
        parts = states.unflatten(1, (-1, size))
        changed = _multiply(parts[:, state : state + 1], matrix)
        return torch.cat([parts[:, :state], changed, parts[:, state + 1 :]], dim=1).flatten(1)

    passes = 4**width if isinstance(base, UnitaryGate) else controls**2 * size**2
    cycles = 100 + (8 * size >> controls)
    return DenseGate(qubits, qubits, act, lambda: Operator(target).data, cycles, passes, 2 * passes)


def _multiply(states: Tensor, matrix: Tensor) -> Tensor:
    return states @ matrix.T


def _fourier(states: Tensor, _: Tensor) -> Tensor:
    return torch.fft.ifft(states, norm="ortho")
