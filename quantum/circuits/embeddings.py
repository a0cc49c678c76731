"""Circuits that turn one number per qubit into a state."""

from itertools import combinations

from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector

from rholink.quantum.errors import InputError

from .names import EMBEDDING_NAMES, check_name


def embedding(name: str, qubits: int, *, prefix: str = "x") -> QuantumCircuit:
    """Builds an embedding with one parameter per qubit, named `prefix[i]`.

    `angle` is RY(xᵢ) on each qubit. `iqp` is H and RZ(xᵢ) on each qubit, then RZZ(xᵢxⱼ) on all pairs.
    """
    check_name("embedding", name, EMBEDDING_NAMES)
    if qubits < 1:
        raise InputError(f"An embedding needs at least 1 qubit, got {qubits}.")
    circuit = QuantumCircuit(qubits, name=name)
    features = ParameterVector(prefix, qubits)
    for qubit, feature in enumerate(features):
        if name == "angle":
            circuit.ry(feature, qubit)
        else:
            circuit.h(qubit)
            circuit.rz(feature, qubit)
    if name == "iqp":
        for first, second in combinations(range(qubits), 2):
            circuit.rzz(features[first] * features[second], first, second)
    return circuit
