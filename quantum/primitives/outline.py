"""All that decides what a circuit does, as a key that its copies share and that any change alters."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import (
    AnnotatedOperation,
    Barrier,
    ControlledGate,
    Delay,
    ForLoopOp,
    IfElseOp,
    Instruction,
    Measure,
    Operation,
    ParameterExpression,
    Reset,
)
from qiskit.circuit.library import CXGate, UGate
from qiskit.quantum_info import Clifford

from rholink.quantum.circuit_size import check_size
from rholink.quantum.errors import InputError
from rholink.quantum.experiment import original_qubits
from rholink.quantum.wiring import has_own_matrix, inner_circuit, stays_whole, written_out

_PLAIN = (Measure, Barrier, Reset)
# Qiskit gives these no definition. A bare `Instruction` is a channel.
_UNDEFINED = (UGate, CXGate, ForLoopOp, Instruction)


class Outline:
    """A circuit's `structure`, and apart from that the `numbers` that its gates were given.

    Bound copies of one circuit differ in their numbers alone.
    """

    def __init__(self, circuit: QuantumCircuit) -> None:
        if not isinstance(circuit, QuantumCircuit):
            raise InputError(f"A PUB starts with a QuantumCircuit, got {type(circuit).__name__}.")
        self.circuit, self.numbers = circuit, list[float]()
        self._size_is_checked = False
        self.parameters = tuple([parameter.name for parameter in circuit.parameters])
        layout = circuit.layout and (*original_qubits(circuit), circuit.layout._input_qubit_count)
        registers = tuple([(each.name, *_places(circuit, each)) for each in circuit.cregs])
        self.structure = (circuit.num_qubits, layout, registers, self.parameters, self._steps(circuit, True))

    def _steps(self, circuit: QuantumCircuit, apart: bool) -> Hashable:
        """With `apart`, numbers are set aside, in the order in which `with_angles` replaces them."""
        place = {bit: index for bits in (circuit.qubits, circuit.clbits) for index, bit in enumerate(bits)}
        # Under a control, a global phase is no longer global.
        steps: list[Hashable] = [] if apart else [self._value(circuit.global_phase)]
        for step in circuit.data:
            steps.append(step.name)
            steps += map(place.__getitem__, step.qubits)
            if step.is_standard_gate():
                steps.append(step.label)
                for value in step.params:
                    if apart and type(value) is float:
                        self.numbers.append(value)
                        steps.append(float)
                    else:
                        steps.append(self._value(value))
            else:
                action = self._action(step.operation, circuit, apart)
                steps.append((action, *map(place.__getitem__, step.clbits)))
        return tuple(steps)

    def _action(self, operation: Operation, circuit: QuantumCircuit, apart: bool) -> Hashable:
        """What an operation's name leaves open."""
        kind: Any = getattr(operation, "base_class", type(operation))
        if kind in _PLAIN:
            return kind, operation.label
        if not self._size_is_checked:
            check_size(self.circuit, dense_gates_whole=True)
            self._size_is_checked = True
        if kind is Delay:
            return kind, str(operation.duration), operation.unit
        if kind is Clifford:
            return kind, operation.tableau.tobytes()
        if kind is AnnotatedOperation:
            base = operation.base_op
            return kind, repr(operation.modifiers), base.name, self._action(base, circuit, False)
        if kind is IfElseOp and isinstance(operation.condition, tuple):
            target, value = operation.condition
            bits = _places(circuit, target if hasattr(target, "size") else [target])
            return kind, bits, value, self._value(operation.params)
        if (inner := inner_circuit(operation)) is not None:
            values = self._value(operation.params) if has_own_matrix(operation) else None
            return kind, operation.label, values, self._steps(inner, apart)
        if kind in _UNDEFINED or stays_whole(operation):
            controlled = isinstance(operation, ControlledGate)
            controls = (operation.ctrl_state, operation.base_gate.name) if controlled else None
            return kind, operation.label, controls, self._value(operation.params)
        # Equal to nothing else, so that such a circuit is compiled anew.
        return object()

    def _value(self, value: Any) -> Hashable:
        if isinstance(value, ParameterExpression):
            return value.is_symbol(), str(value)
        if isinstance(value, np.ndarray):
            return value.dtype.str, value.shape, value.tobytes()
        if isinstance(value, QuantumCircuit):
            return self._steps(value, False)
        if isinstance(value, list | tuple):
            return tuple(map(self._value, value))
        return (value,) if isinstance(value, int | float | complex | str | range | None) else object()


def with_angles(circuit: QuantumCircuit, angles: Sequence[float | ParameterExpression]) -> QuantumCircuit:
    """The circuit with its nested gates written out, and `angles` in place of its outline's numbers."""
    result = circuit.copy_empty_like()
    result.global_phase = 0
    remaining = iter(angles)
    for step in written_out(circuit):
        if step.is_standard_gate() and step.params:
            values = [next(remaining) if type(value) is float else value for value in step.params]
            result.append(step.operation.base_class(*values), step.qubits, copy=False)
        else:
            result.append(step)
    return result


def _places(circuit: QuantumCircuit, bits: Any) -> tuple[int, ...]:
    return tuple([circuit.find_bit(bit).index for bit in bits])
