"""Time evolution, exp(−iHt): the exact exponential in rotations, and a refusal of what only comes close."""

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Operation
from qiskit.circuit.library import HamiltonianGate, PauliEvolutionGate
from qiskit.quantum_info import SparseObservable, SparsePauliOp
from qiskit.synthesis import MatrixExponential, SuzukiTrotter

from .circuit_size import dense_size
from .errors import InputError
from .wiring import custom_operations


def in_eigenbasis(gate: HamiltonianGate) -> QuantumCircuit:
    """A definition that holds for any time. Qiskit has one only for a time that is a number."""
    hamiltonian, time = gate.params
    energies, states = np.linalg.eigh(hamiltonian)
    diagonal = SparsePauliOp.from_operator(np.diag(energies), atol=0, rtol=0)
    circuit = QuantumCircuit(gate.num_qubits)
    circuit.unitary(states.conj().T, circuit.qubits)
    circuit.compose(PauliEvolutionGate(diagonal, time).definition, inplace=True)
    circuit.unitary(states, circuit.qubits)
    return circuit


def refuse_product_formulas(circuit: QuantumCircuit) -> None:
    """Qiskit's `Statevector` takes such a gate as exact and its transpiler does not, so the user must say."""
    for operation in custom_operations(circuit, _inner):
        if isinstance(operation, PauliEvolutionGate) and not _evolves_exactly(operation):
            raise InputError(
                f"Qiskit simulates '{operation.label}' as an exact exponential, and its gates only "
                "approximate that. Use circuit.decompose() for those gates, or give the PauliEvolutionGate "
                "synthesis=MatrixExponential() for the exponential."
            )


def _inner(operation: Operation) -> QuantumCircuit | None:
    if isinstance(operation, PauliEvolutionGate) or dense_size(operation):
        return None
    return getattr(operation, "definition", None)


def _evolves_exactly(gate: PauliEvolutionGate) -> bool:
    if not isinstance(gate.synthesis, SuzukiTrotter):
        return isinstance(gate.synthesis, MatrixExponential)
    parts = gate.operator if isinstance(gate.operator, list) else [gate.operator]
    terms = SparsePauliOp.sum(
        [SparsePauliOp.from_sparse_observable(p) if isinstance(p, SparseObservable) else p for p in parts]
    )
    paulis = terms.paulis[terms.coeffs != 0]
    return all(paulis.commutes(pauli).all() for pauli in paulis[paulis.x.any(1)])
