"""Resets and measurements as gates on fresh qubits, so that a state vector can stand for a mixed state."""

from dataclasses import replace

import numpy as np
from qiskit.circuit import Qubit

from rholink.hardware.noise.models import NoisyCircuit

_MEASUREMENT = [np.diag([1, 0]), np.diag([0, 1])]


def on_fresh_qubits(noisy: NoisyCircuit) -> NoisyCircuit | None:
    """The same outcomes without a channel, or None if the circuit has any but these two."""
    circuit, used = noisy.circuit.copy_empty_like(), set[Qubit]()
    for step in noisy.circuit.data:
        if step.name not in ("reset", "kraus"):
            circuit._append(step)
            used.update(step.qubits)
        elif step.name == "kraus" and not np.array_equal(step.operation.params, _MEASUREMENT):
            return None
        elif step.qubits[0] in used:
            circuit.add_bits([fresh := Qubit()])
            circuit.cx(step.qubits[0], fresh)
            if step.name == "reset":
                circuit.cx(fresh, step.qubits[0])
                used.remove(step.qubits[0])
    pure = replace(noisy, circuit=circuit)
    return None if pure.mixed else pure
