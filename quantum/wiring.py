"""The gates inside a circuit's nested ones, and the qubits that they link."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import rustworkx
from qiskit import QuantumCircuit
from qiskit.circuit import AnnotatedOperation, CircuitInstruction, Clbit, ControlFlowOp, Operation, Qubit
from qiskit.circuit.library import UnitaryGate

from .circuits.amplitudes import is_embedding
from .conditions import Branching, Condition
from .dense_gates import dense_gate

IDLE = ("barrier", "delay")
_FEW_ROTATIONS = 256
# Up to here, the state of one circuit costs less than running and combining several.
_FEW_QUBITS = 6


def stays_whole(operation: Operation) -> bool:
    """Whether its parameters and controls say all, and its definition is slow or impossible to find."""
    if isinstance(operation, UnitaryGate) or is_embedding(operation):
        return True
    return (dense := dense_gate(operation)) is not None and dense.rotations > _FEW_ROTATIONS


def has_own_matrix(operation: Operation) -> bool:
    """Whether it is a user's gate with a matrix, which Qiskit's simulators prefer to its definition."""
    kind = getattr(operation, "base_class", type(operation))  # A singleton gate's own class has no module.
    return hasattr(operation, "__array__") and not kind.__module__.startswith("qiskit.")


def inner_circuit(operation: Operation) -> QuantumCircuit | None:
    """The definition of a gate that is known by it."""
    return None if stays_whole(operation) else getattr(operation, "definition", None)


def custom_operations(
    circuit: QuantumCircuit, inner: Callable[[Operation], QuantumCircuit | None]
) -> Iterator[Operation]:
    """Each operation that is no standard gate, at any depth of blocks, modifiers and `inner` circuits."""
    for step in circuit.data:
        if step.is_standard_gate():
            continue
        operation = step.operation
        while isinstance(operation, AnnotatedOperation):
            operation = operation.base_op
        yield operation
        for nested in operation.blocks if isinstance(operation, ControlFlowOp) else [inner(operation)]:
            if nested is not None:
                yield from custom_operations(nested, inner)


def written_out(circuit: QuantumCircuit) -> Iterator[CircuitInstruction]:
    """The circuit's steps, with each nested gate's own in its place. Global phases are lost."""
    return _steps_on(circuit, [*circuit.qubits, *circuit.clbits])


def _steps_on(circuit: QuantumCircuit, wires: Sequence[Qubit | Clbit]) -> Iterator[CircuitInstruction]:
    outer = dict(zip([*circuit.qubits, *circuit.clbits], wires, strict=True))
    for step in circuit.data:
        qubits, clbits = [outer[each] for each in step.qubits], [outer[each] for each in step.clbits]
        if step.is_standard_gate() or (inner := inner_circuit(step.operation)) is None:
            yield step.replace(qubits=qubits, clbits=clbits)
        else:
            yield from _steps_on(inner, [*qubits, *clbits])


def unlinked_circuits(circuit: QuantumCircuit, steps: Sequence[CircuitInstruction]) -> list[QuantumCircuit]:
    """The steps, which hold no control flow, dealt out to circuits on qubits that no step links."""
    sets: list[list[int]] = []
    for linked in sorted(linked_qubits(circuit, steps), key=len):
        if sets and len(sets[-1]) + len(linked) <= _FEW_QUBITS:
            sets[-1] += linked
        else:
            sets.append(linked)
    parts = [QuantumCircuit([circuit.qubits[place] for place in places]) for places in sets]
    part_of = {qubit: part for part in parts for qubit in part.qubits}
    for step in steps:
        if step.qubits and step.name not in IDLE and (part := part_of.get(step.qubits[0])) is not None:
            if step.clbits:
                part.add_bits({*step.clbits} - {*part.clbits})
            part._append(step)
    return parts


def linked_qubits(circuit: QuantumCircuit, steps: Iterable[CircuitInstruction]) -> list[list[int]]:
    """The sets of qubits that these steps connect, by gates or bits. Qubits that stay in |0⟩ are in none."""
    place = {bit: index for index, bit in enumerate([*circuit.qubits, *circuit.clbits])}
    graph, acted_on = rustworkx.PyGraph(), set[int]()
    graph.add_nodes_from(range(len(place)))
    for step in steps:
        if step.name not in IDLE:
            branches = step.is_control_flow() and isinstance(step.operation, Branching)
            tested = Condition(step.operation).bits if branches else ()
            wires = [place[bit] for bit in (*step.qubits, *step.clbits, *tested)]
            graph.add_edges_from_no_data([(wires[0], wire) for wire in wires[1:]])
            acted_on.update(wires if step.name != "measure" else ())
    sets = [each for each in rustworkx.connected_components(graph) if each & acted_on]
    return sorted(sorted(wire for wire in each if wire < circuit.num_qubits) for each in sets)
