"""The limits on a circuit's size, checked without writing out its loops and nested gates."""

from qiskit import QuantumCircuit
from qiskit.circuit import AnnotatedOperation, ControlFlowOp, ForLoopOp, Operation, PowerModifier
from qiskit.circuit.library import (
    DiagonalGate,
    HamiltonianGate,
    Isometry,
    PauliEvolutionGate,
    StatePreparation,
    UnitaryGate,
)

from .circuits.amplitudes import is_embedding
from .errors import InputError

MAX_CIRCUIT_QUBITS = 10_000
MAX_GATES = 1_000_000
MAX_BLOCKS = 50_000
MAX_NESTING = 50


def check_size(circuit: QuantumCircuit, *, repeats: int = 1, dense_gates_whole: bool = False) -> None:
    """Refuses a circuit that, `repeats` times over, would be too large once it is written out."""
    if circuit.num_qubits > MAX_CIRCUIT_QUBITS:
        raise InputError(
            f"A circuit may have up to {MAX_CIRCUIT_QUBITS:,} qubits; this one has {circuit.num_qubits:,}."
        )
    _checked(repeats * _GateCounter(dense_gates_whole).of_circuit(circuit, 0))


def too_many_gates(most_gates: int) -> InputError:
    return InputError(
        f"With its loops, powers and nested gates written out, the circuit has over {most_gates:,} gates, "
        "which is the limit. Use a shorter one."
    )


def _checked(gates: int) -> int:
    if gates > MAX_GATES:
        raise too_many_gates(MAX_GATES)
    return gates


def dense_size(operation: Operation) -> int:
    """Roughly the gates of an operation that is given by a matrix or a vector, and 0 for any other."""
    if isinstance(operation, HamiltonianGate):
        return 4**operation.num_qubits
    if isinstance(operation, UnitaryGate):
        return 4**operation.num_qubits // 2
    if isinstance(operation, Isometry):
        return 2 * operation.params[0].size
    if isinstance(operation, DiagonalGate | StatePreparation) or is_embedding(operation):
        return 2 * len(operation.params)
    return 0


class _GateCounter:
    def __init__(self, dense_gates_whole: bool) -> None:
        self._dense_gates_whole = dense_gates_whole
        # Holds each block too, so that no other gets its id.
        self._counted: dict[int, tuple[QuantumCircuit, int]] = {}

    def of_circuit(self, circuit: QuantumCircuit, depth: int) -> int:
        """At least 1, since empty blocks take time too."""
        if id(circuit) not in self._counted:
            if depth > MAX_NESTING or len(self._counted) > MAX_BLOCKS:
                raise InputError(
                    f"A circuit may have up to {MAX_BLOCKS:,} custom gates and loops, nested up to "
                    f"{MAX_NESTING} deep, and this one is over that limit. Use a shorter or flatter one."
                )
            gates = _checked(len(circuit))
            for step in circuit.data:
                if not step.is_standard_gate():
                    gates = _checked(gates - 1 + self._of_operation(step.operation, depth + 1))
            self._counted[id(circuit)] = circuit, max(gates, 1)
        return self._counted[id(circuit)][1]

    def _of_operation(self, operation: Operation, depth: int) -> int:
        if isinstance(operation, ControlFlowOp):
            turns = len(operation.params[0][: MAX_GATES + 1]) if isinstance(operation, ForLoopOp) else 1
            return max(turns, 1) * sum(self.of_circuit(block, depth) for block in operation.blocks)
        if isinstance(operation, AnnotatedOperation):
            gates = self._of_operation(operation.base_op, depth)
            for modifier in operation.modifiers:
                if isinstance(modifier, PowerModifier):
                    gates = _checked(gates * max(1, int(min(abs(modifier.power), MAX_GATES + 1))))
            return gates
        # Finding the definitions of these is the very work that must be bounded.
        if gates := dense_size(operation):
            return 1 if self._dense_gates_whole else gates
        if isinstance(operation, PauliEvolutionGate):
            operators = operation.operator if isinstance(operation.operator, list) else [operation.operator]
            reps, order = (getattr(operation.synthesis, name, 1) for name in ("reps", "order"))
            return max(1, sum(map(len, operators)) * reps * 5 ** min(order // 2, 20))
        definition = getattr(operation, "definition", None)
        return 1 if definition is None else self.of_circuit(definition, depth)
