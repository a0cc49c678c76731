"""A circuit's gates as they were written, with their names and labels, in the angles of its template."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from qiskit import QuantumCircuit
from qiskit.circuit import BoxOp, ControlledGate, Gate, Instruction, Operation, Parameter
from qiskit.circuit.library import CXGate, HGate, RYGate, RZGate, get_standard_gate_name_mapping

from .angles import CONSTANT, Columns, Polynomial, weighted_sum
from .circuits.amplitudes import AmplitudeGate
from .conditions import refuse_branches
from .lower import definition_of, has_parameters

_STANDARD = get_standard_gate_name_mapping()
# The gates whose parameters are angles of the template, and the order in which `lower` meets those.
_ANGLE_ORDER = {
    **dict.fromkeys(("rx", "ry", "rz", "p", "u1"), (0,)),
    **dict.fromkeys(("u", "u3"), (2, 0, 1)),
    "u2": (1, 0),
}


class Written(NamedTuple):
    """An operation. If it has `parts`, those are what runs, and it gives only its name and label."""

    operation: Operation
    qubits: tuple[int, ...]
    clbits: tuple[int, ...] = ()
    parts: "list[Written] | None" = None

    def append_to(self, circuit: QuantumCircuit) -> None:
        """Appends what runs."""
        if self.parts is None:
            circuit.append(self.operation, self.qubits, self.clbits, copy=False)
        for part in self.parts or ():
            part.append_to(circuit)


def as_written(template: QuantumCircuit, source: QuantumCircuit | None) -> list[Written]:
    """The gates of `source`, which `template` spells out, or else the template's own."""
    refuse_branches(source)
    circuit = template if source is None else source
    reader = _Reader(Columns(circuit.parameters, ()), None if source is None else iter(template.parameters))
    return list(reader.read(circuit, range(circuit.num_qubits), range(circuit.num_clbits)))


class _Reader(NamedTuple):
    columns: Columns
    angles: Iterator[Parameter] | None

    def read(
        self, circuit: QuantumCircuit, qubits: Sequence[int], clbits: Sequence[int]
    ) -> Iterator[Written]:
        position = dict(zip([*circuit.qubits, *circuit.clbits], [*qubits, *clbits], strict=True))
        for step in circuit.data:
            operation, standard = step.operation, step.is_standard_gate()
            wires, bits = (tuple(position[bit] for bit in each) for each in (step.qubits, step.clbits))
            if standard and self.angles and step.is_parameterized():
                yield self._standard(operation, [*map(self.columns.polynomial, step.params)], wires)
            elif self.angles and isinstance(operation, AmplitudeGate) and has_parameters(operation):
                parts = [
                    Written(
                        CXGate() if place is None else RYGate(next(self.angles)), tuple(wires[q] for q in on)
                    )
                    for on, place, _ in operation.rotations()
                ]
                yield Written(operation, wires, parts=parts)
            elif standard or not _opens(operation) or (definition := definition_of(operation)) is None:
                yield Written(operation, wires, bits)
            elif isinstance(operation, BoxOp):
                yield from self.read(definition, wires, bits)
            else:
                yield Written(operation, wires, bits, list(self.read(definition, wires, bits)))

    def _standard(self, gate: Gate, values: list[Polynomial], wires: tuple[int, ...]) -> Written:
        if gate.name in _ANGLE_ORDER:
            angles = {index: self._angle(values[index]) for index in _ANGLE_ORDER[gate.name]}
            return Written(gate.base_class(*map(angles.get, sorted(angles)), label=gate.label), wires)
        if gate.name == "crx":
            # The transpiler writes it as H, CRZ, H, which takes half as many SX as its definition.
            back, forth = (RZGate(self._angle(weighted_sum([(half, values[0])]))) for half in (-0.5, 0.5))
            gates = (HGate(), forth, CXGate(), back, CXGate(), HGate())
            return Written(gate, wires, parts=[Written(each, wires[-each.num_qubits :]) for each in gates])
        general, arguments = _STANDARD[gate.name], [{CONSTANT: 1.0}, *values]
        own, definition, parts = Columns(general.params, ()), general.definition, []
        for step in definition.data:
            qubits = tuple(wires[definition.find_bit(qubit).index] for qubit in step.qubits)
            inner = [
                weighted_sum((scale, arguments[k]) for (_, k), scale in own.polynomial(value).items())
                for value in step.params
            ]
            parts.append(
                self._standard(step.operation, inner, qubits) if inner else Written(step.operation, qubits)
            )
        return Written(gate, wires, parts=parts)

    def _angle(self, polynomial: Polynomial) -> Parameter | float:
        assert self.angles is not None
        varies = any(any(pair) for pair, coefficient in polynomial.items() if coefficient)
        return next(self.angles) if varies else sum(polynomial.values())


def _opens(operation: Operation) -> bool:
    """Qiskit's own fixed gates stay closed, since its transpiler has better ways than their definitions."""
    if isinstance(operation, ControlledGate) and operation.ctrl_state < 2**operation.num_ctrl_qubits - 1:
        return True  # X gates round the plain gate.
    if isinstance(operation, Instruction) and "qiskit.circuit.library" not in operation.base_class.__module__:
        return True
    return has_parameters(operation)
