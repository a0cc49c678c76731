import itertools

import numpy as np
import pytest
import torch
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import ParameterVector
from qiskit.circuit.random import random_circuit
from qiskit.quantum_info import DensityMatrix, Statevector, random_statevector
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, amplitude_damping_error, depolarizing_error

from rholink.hardware import get_backend
from rholink.hardware.aer import device as aer
from rholink.hardware.aer import runs as aer_runs
from rholink.hardware.aer.device import AerDevice, AerProgram
from rholink.hardware.device import Batch, Template
from rholink.hardware.noise.models import get_noise
from rholink.hardware.transpile import basis_change
from rholink.quantum import Experiment, Request, ansatz, embedding
from rholink.quantum.states.channels import depolarizing_circuit
from rholink.quantum.states.density import qubits_for

EPSILONS = (0, 0.03, 0.5, 0.97, 1)


def qnn(name, qubits, layers):
    features, circuit = embedding("angle", qubits=qubits), ansatz(name, qubits=qubits, layers=layers)
    return Experiment(features.compose(circuit), features.parameters, circuit.parameters)


def whole_state_probabilities(template, noise, row):
    """Qiskit's own density matrix of all qubits, with nothing fused or reordered."""
    noisy = noise.apply(template)
    values = dict(zip(template.circuit.parameters, row, strict=True))
    state = DensityMatrix(noisy.circuit.assign_parameters(values, strict=False))
    for basis in template.bases:
        turned = state
        for qubit, choices, letter in zip(noisy.measured, noisy.endings, basis, strict=True):
            turned = turned.evolve(choices[letter], [qubit])
        yield turned.probabilities(noisy.measured)


def ideal_probabilities(template, row):
    state = Statevector(template.circuit.assign_parameters(row))
    for basis in template.bases:
        turned = state
        for qubit, letter in zip(template.measured, basis, strict=True):
            turned = turned.evolve(basis_change(letter), [qubit])
        yield turned.probabilities(template.measured)


@pytest.mark.parametrize("dimension", [2, 3, 4, 6, 8, 16, 32])
def test_the_global_channel_inside_aer_equals_the_formula(dimension):
    qubits, simulator = qubits_for(dimension), AerSimulator(method="statevector", fusion_enable=False)
    # A state of rank two, in the first `dimension` levels, and one more qubit that purifies it.
    halves = np.zeros((2, 2**qubits), complex)
    halves[:, :dimension] = random_statevector(2 * dimension, seed=dimension).data.reshape(2, -1)
    for epsilon in EPSILONS:
        channel = depolarizing_circuit(dimension, epsilon)
        channel = transpile(channel, basis_gates=["u", "cx", "cz", "cswap"], optimization_level=0)
        circuit = QuantumCircuit(channel.num_qubits + 1)
        circuit.initialize(halves.ravel(), [*range(qubits), channel.num_qubits])
        circuit.compose(channel, inplace=True)
        circuit.save_density_matrix(range(qubits))
        arrived = simulator.run(circuit, shots=1).result().data()["density_matrix"].data
        mixed = np.diag(np.arange(2**qubits) < dimension) / dimension
        expected = (1 - epsilon) * halves.T @ halves.conj() + epsilon * mixed
        np.testing.assert_allclose(arrived, expected, rtol=0, atol=1e-10)


@pytest.mark.parametrize("qubits", [1, 2, 3, 4, 5, 10])
def test_global_noise_on_the_device_equals_the_formula(qubits):
    generator = np.random.default_rng(qubits)
    circuit = qnn("strong", max(qubits, 2), 1).template
    bases = tuple({"".join(generator.choice(list("XYZ"), qubits)): None for _ in range(3)})
    template = Template(circuit, tuple(generator.permutation(qubits).tolist()), bases)
    angles = generator.normal(size=(3, circuit.num_parameters))
    ideal = np.array([list(ideal_probabilities(template, row)) for row in angles])
    for epsilon in EPSILONS:
        found = AerProgram(template, get_noise(f"global:{epsilon}")).probabilities(angles)
        np.testing.assert_allclose(found, (1 - epsilon) * ideal + epsilon / 2**qubits, rtol=0, atol=1e-10)


@pytest.mark.parametrize("seed", range(12))
def test_the_narrow_register_keeps_the_joint_distribution(seed):
    generator = np.random.default_rng(seed)
    angles, circuit = ParameterVector("a", 8), QuantumCircuit(6)
    for index, angle in enumerate(angles):
        piece = random_circuit(3, 1, max_operands=2, reset=index == 3, seed=100 * seed + index)
        qubits = (index // 2 + generator.permutation(3)).tolist()
        circuit.compose(piece, qubits, inplace=True)
        circuit.ry(2 * angle + angles[0] * angle if index == 5 else angle, qubits[0])
    if seed % 3 == 0:
        circuit.append(depolarizing_error(0.2, 3), [5, 3, 4])
    model = NoiseModel(["u", "cx"] if seed % 2 else ["rz", "sx", "cx"])
    model.add_all_qubit_quantum_error(amplitude_damping_error(0.05), ["u", "sx", "measure"])
    model.add_all_qubit_quantum_error(amplitude_damping_error(0.1).tensor(depolarizing_error(0.05, 1)), "cx")
    measured = tuple(generator.permutation(6)[: 1 + seed % 6].tolist())
    choices = [generator.choice(["X", "Z", "XYZ"]) for _ in measured]
    template = Template(circuit, measured, tuple(map("".join, itertools.product(*choices)))[::4][:3])
    rows = generator.normal(size=(2, 8))
    rows[:, ::3] = rows[0, ::3]
    noise = get_noise(model)
    expected = [list(whole_state_probabilities(template, noise, row)) for row in rows]
    np.testing.assert_allclose(AerProgram(template, noise).probabilities(rows), expected, rtol=0, atol=1e-12)


def test_a_chain_is_measured_basis_by_basis_on_few_qubits():
    template = Template(qnn("mps", 7, 1).template, tuple(range(7)), ("Z" * 7, "X" * 7))
    noise, row = get_noise("amplitude-damping:0.05"), np.arange(template.circuit.num_parameters) / 3
    simulation = AerProgram(template, noise)
    assert simulation.memory_bytes < 16 * 4**7 / 2
    expected = list(whole_state_probabilities(template, noise, row))
    np.testing.assert_allclose(simulation.probabilities(row[None])[0], expected, rtol=0, atol=1e-12)


def test_the_papers_circuit_on_a_device_needs_a_fraction_of_its_density_matrix():
    experiment = qnn("mps", 10, 3)
    request = Request(experiment, torch.zeros(1, 10), torch.zeros(54))
    assert get_backend("aer", noise="fake_fez").plan([request]).memory_bytes < 16 * 4**10 / 32


@pytest.mark.parametrize("noise", [None, "depolarizing:0.01"])
def test_repeated_rows_are_simulated_once_and_get_their_own_shots(noise, monkeypatch):
    circuit = QuantumCircuit(9)
    circuit.ry(ParameterVector("a", 1)[0], 8)
    circuit.h(0)
    template = Template(circuit, tuple(range(9)), ("Z" * 9,))
    simulated, simulate = [], aer_runs._simulate
    monkeypatch.setattr(aer_runs, "_simulate", lambda *a: simulated.append(simulate(*a)) or simulated[-1])
    monkeypatch.setattr(aer, "_WINDOW_NUMBERS", 512 * 30)
    angles, shots = np.tile([[0], [np.pi]], (20, 1)), np.arange(1000, 1040)
    counts = list(AerDevice(get_noise(noise)).sample([Batch(template, angles, shots)]))
    assert list(map(len, simulated)) == [2, 2]
    assert [each.counts.sum() for each in counts] == shots.tolist()
    ones = np.array([each.counts @ each.bits / each.counts.sum() for each in counts])
    np.testing.assert_allclose(ones[:, 8], angles[:, 0] / np.pi, atol=0.03)
    assert ones[:, 0].std() == pytest.approx(0.5 / np.sqrt(1020), rel=0.35)
