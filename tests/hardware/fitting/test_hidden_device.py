"""The device that the benchmark hides in the stand-in is simulated rightly."""

import json
from pathlib import Path

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.quantum_info import DensityMatrix

from benchmarks.hidden_device import HiddenDevice, chances_of
from rholink.hardware.noise.names import fake_device_folders


def test_its_outcomes_are_those_of_qiskits_density_matrix():
    properties = json.loads(Path(fake_device_folders()["fake_fez"], "props_fez.json").read_bytes())
    properties["general"] = [entry | {"value": 5e-4} for entry in properties["general"]]
    circuit, angles = QuantumCircuit(5), iter(ParameterVector("angle", 15))
    for pairs in ([(0, 1), (3, 2)], [(2, 1), (3, 4)], []):
        for qubit in range(5):
            circuit.sx(qubit)
            circuit.rz(next(angles), qubit)
            circuit.sx(qubit)
        for pair in pairs:
            circuit.cz(*pair)
    rows = np.random.default_rng(0).normal(size=(2, 15))
    noisy = HiddenDevice(properties, angle=0.3, seed=0).with_errors(circuit)
    ((qubits, chances),) = chances_of(noisy, rows).items()
    assert noisy.count_ops()["cp"] == 8
    for row, found in zip(rows, chances, strict=True):
        expected = DensityMatrix(noisy.assign_parameters(row)).probabilities(qubits)
        np.testing.assert_allclose(found, expected, atol=1e-9)
