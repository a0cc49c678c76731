"""Qiskit's own answers, and seeded circuits to ask it about."""

import copy

import numpy as np
import pytest
import torch
from qiskit import QuantumCircuit
from qiskit.circuit import Gate, ParameterVector
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.quantum_info import DensityMatrix, SparsePauliOp, Statevector

from rholink.quantum import Engine, Experiment, Request

GATES = {name: gate for name, gate in get_standard_gate_name_mapping().items() if isinstance(gate, Gate)}


def qiskit_values(experiment, inputs, weights):
    rows = []
    simulate = DensityMatrix if {"kraus", "reset"} & experiment.circuit.count_ops().keys() else Statevector
    for row in np.asarray(inputs):
        values = dict(zip(experiment.inputs + experiment.weights, [*row, *np.asarray(weights)], strict=True))
        state = simulate(experiment.circuit.assign_parameters(values, strict=False))
        if experiment.state:
            rows.append(state.data.view(float))
        elif experiment.measured:
            rows.append(state.probabilities(experiment.measured))
        else:
            rows.append([state.expectation_value(operator).real for operator in experiment.observables])
    return np.array(rows)


def qiskit_slope(experiment, inputs, weights, upstream, input_direction, weight_direction):
    """The derivative of Σ upstream × values along one direction, by five-point finite differences."""

    def loss(step):
        moved = (inputs + step * input_direction, weights + step * weight_direction)
        return (qiskit_values(experiment, *moved) * upstream).sum()

    step = 1e-4
    return (8 * (loss(step) - loss(-step)) - loss(2 * step) + loss(-2 * step)) / (12 * step)


def assert_matches_qiskit(experiment, backend=None, *, inputs=None, reference=None, tolerance=1e-9):
    """Values, and a slope along a random direction. `reference` is an experiment that means the same."""
    rng, reference = np.random.default_rng(0), reference or experiment
    inputs = rng.normal(size=(2, len(experiment.inputs))) if inputs is None else np.array(inputs, float)
    point = inputs, rng.normal(size=len(experiment.weights))
    tensors = [torch.tensor(each, requires_grad=True) for each in point]
    found = (backend or Engine()).run([Request(experiment, *tensors)])[0].values
    found = torch.view_as_real(found).flatten(1) if experiment.state else found
    np.testing.assert_allclose(found.detach(), qiskit_values(reference, *point), atol=tolerance, rtol=0)
    upstream, direction = rng.normal(size=found.shape), [rng.normal(size=each.shape) for each in point]
    slopes = torch.autograd.grad(found, tensors, torch.tensor(upstream), materialize_grads=True)
    total = sum((slope.numpy() * along).sum() for slope, along in zip(slopes, direction, strict=True))
    assert total == pytest.approx(qiskit_slope(reference, *point, upstream, *direction), abs=100 * tolerance)


def with_circuit(experiment, circuit):
    """The experiment with a circuit that rholink has not touched, for Qiskit to simulate."""
    reference = copy.copy(experiment)
    reference.circuit = circuit
    return reference


def random_experiment(seed, qubits, gates, names=tuple(GATES), probabilities=False):
    """Gates whose angles are constants, shared parameters and expressions; Paulis of any weight."""
    rng = np.random.default_rng(seed)
    inputs, weights = ParameterVector("x", 3), ParameterVector("w", 5)

    def angle():
        a, b = ([*inputs, *weights][index] for index in rng.choice(8, 2, replace=False))
        kinds = [a, a, a, rng.normal(), np.pi / 2, 0.5 - 2 * a, a + b, (1 - a) * b, a.sin() * b, a * a]
        return kinds[rng.integers(len(kinds))]

    circuit = QuantumCircuit(qubits)
    choices = [GATES[name] for name in names if GATES[name].num_qubits <= qubits]
    for index in rng.integers(len(choices), size=gates):
        gate = choices[index]
        wires = rng.choice(qubits, gate.num_qubits, replace=False).tolist()
        circuit.append(gate.base_class(*(angle() for _ in gate.params)), wires)
    if probabilities:
        measured = rng.choice(qubits, rng.integers(1, min(qubits, 5) + 1), replace=False)
        return Experiment(circuit, inputs, weights, measured=measured)
    labels = [["".join(rng.choice(list("IIIXYZ"), qubits)) for _ in range(count)] for count in (1, 3, 6)]
    observables = [SparsePauliOp(group, rng.normal(size=len(group))) for group in [*labels, ["Z" * qubits]]]
    return Experiment(circuit, inputs, weights, observables=observables)
