"""The circuits whose shots are in the fixture `ledger-format-1-gates`."""

import numpy as np
import torch
from qiskit import QuantumCircuit
from qiskit.circuit import Gate, Parameter
from qiskit.circuit.library import PermutationGate, zz_feature_map
from qiskit.quantum_info import random_clifford, random_unitary

from rholink.quantum.backend import Request
from rholink.quantum.experiment import Experiment


class Matrix(Gate):
    """A gate that only its matrix defines."""

    def __init__(self, matrix):
        super().__init__("mine", len(matrix).bit_length() - 1, [])
        self._matrix = matrix

    def __array__(self, dtype=None, copy=None):
        return np.array(self._matrix, dtype=dtype)


def asking(circuit, **reading):
    inputs = torch.linspace(0.2, 1.4, 2 * circuit.num_parameters, dtype=torch.float64).reshape(2, -1)
    return Request(Experiment(circuit, circuit.parameters, **reading), inputs, inputs.new_empty(0))


def around(operation):
    circuit = QuantumCircuit(2)
    circuit.ry(Parameter("x"), 0)
    circuit.append(operation, range(operation.num_qubits))
    return circuit


def unambiguous():
    inner = QuantumCircuit(2, name="block")
    inner.h(0)
    inner.cry(0.4, 0, 1, ctrl_state=0)
    labelled = around(inner.to_gate(label="mine"))
    labelled.barrier()
    labelled.crx(Parameter("y"), 0, 1, label="turn")
    labelled.x(0, label="flip")
    others = [random_unitary(4, seed=0).to_instruction(), random_clifford(2, seed=0), PermutationGate([1, 0])]
    circuits = [labelled, *map(around, others)]
    return [*map(asking, circuits), asking(zz_feature_map(2), observables=["XY", "ZZ"])]


def delayed(*length):
    circuit = QuantumCircuit(1)
    circuit.ry(Parameter("x"), 0)
    circuit.delay(length[0], 0, length[1])
    return asking(circuit)
