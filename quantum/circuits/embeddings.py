"""Circuits that turn a row of numbers into a state."""

from itertools import combinations

from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector

from rholink.quantum.errors import InputError, check_count

from .amplitudes import AmplitudeGate
from .names import EMBEDDING_NAMES, check_name

_MOST_AMPLITUDE_QUBITS = 18


def embedding(name: str, qubits: int, *, prefix: str = "x") -> QuantumCircuit:
    """Builds an embedding whose parameters are named `prefix[i]`.

    `angle` is RY(xᵢ) on each qubit. `iqp` is H and RZ(xᵢ) on each qubit, then RZZ(xᵢxⱼ) on all pairs.
    These take one number a qubit. `amplitude` takes 2ⁿ, and prepares the state x/‖x‖.
    """
    check_name("embedding", name, (*EMBEDDING_NAMES, "amplitude"))
    if qubits < 1:
        raise InputError(f"An embedding needs at least 1 qubit, got {qubits}.")
    circuit = QuantumCircuit(qubits, name=name)
    if name == "amplitude":
        check_count("The qubits of an amplitude embedding", qubits, _MOST_AMPLITUDE_QUBITS)
        circuit.append(AmplitudeGate(ParameterVector(prefix, 2**qubits)), circuit.qubits, copy=False)
        return circuit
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
