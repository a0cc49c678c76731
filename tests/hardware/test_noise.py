import numpy as np
import pytest
import torch
from qiskit import QuantumCircuit, transpile
from qiskit.circuit.library import UnitaryGate
from qiskit.circuit.random import random_circuit
from qiskit.quantum_info import Statevector
from qiskit_aer import AerSimulator
from qiskit_aer.noise import (
    NoiseModel,
    ReadoutError,
    amplitude_damping_error,
    depolarizing_error,
    pauli_error,
)
from qiskit_ibm_runtime.fake_provider import FakeGuadalupeV2
from scipy.stats import chisquare

from rholink.hardware import get_backend
from rholink.hardware.device import Template
from rholink.hardware.transpile import active_qubits, drop_idle_qubits, route
from rholink.quantum import Experiment, InputError, Request


def measure(circuit, noise, **outputs):
    request = Request(Experiment(circuit, **outputs), torch.empty(1, 0).double(), torch.empty(0).double())
    return get_backend("aer", noise=noise, shots=10**12).run([request])[0].values[0].numpy()


def aer_counts(circuit, measured, model, shots=200_000):
    measuring = QuantumCircuit(circuit.num_qubits, len(measured)).compose(circuit)
    measuring.measure(measured, range(len(measured)))
    simulator = AerSimulator(method="density_matrix", noise_model=model, seed_simulator=1)
    counts = simulator.run(measuring, shots=shots).result().get_counts().int_outcomes()
    return np.array([counts.get(outcome, 0) for outcome in range(2 ** len(measured))])


@pytest.fixture(scope="module")
def device():
    return FakeGuadalupeV2()


def test_depolarizing_follows_its_closed_form():
    circuit = QuantumCircuit(2)
    circuit.h(0)
    circuit.cx(0, 1)
    # H takes one noisy sx, and so does each qubit's change to the X or Y basis.
    expected = [0.9, 0.9**4, -(0.9**4), 0]
    values = measure(circuit, "depolarizing:0.1", observables=["ZZ", "XX", "YY", "IZ"])
    np.testing.assert_allclose(values, expected, atol=1e-5)


def test_a_fake_device_agrees_with_aers_own_model_of_it(device):
    circuit = random_circuit(4, 6, max_operands=2, seed=2)
    routed = route(Template(circuit, (3, 0, 2), ("ZZZ",)), device.target)
    counts = aer_counts(routed.circuit, routed.measured, NoiseModel.from_backend(device))
    ours = measure(circuit, "fake_guadalupe", measured=[3, 0, 2])
    assert chisquare(counts, ours * counts.sum()).pvalue > 1e-3
    assert np.abs(ours - Statevector(circuit).probabilities([3, 0, 2])).max() > 0.01


@pytest.mark.parametrize("seed", range(4))
def test_routing_keeps_the_state_and_borrows_no_qubit(device, seed):
    circuit = random_circuit(5, 4, max_operands=2, seed=seed)
    for qubit in range(5):
        circuit.cx(qubit, (qubit + 1) % 5)
    routed = route(Template(circuit, (4, 1, 0, 2), ("ZZZZ",)), device.target)
    assert len(active_qubits(routed)) == 5
    for step in routed.circuit.data:
        qubits = tuple(routed.circuit.find_bit(qubit).index for qubit in step.qubits)
        assert step.is_directive() or device.target.instruction_supported(step.name, qubits)
    small = drop_idle_qubits(routed)
    expected = Statevector(circuit).probabilities([4, 1, 0, 2])
    np.testing.assert_allclose(Statevector(small.circuit).probabilities(small.measured), expected, atol=1e-8)


def test_a_ring_that_would_fit_on_more_qubits_stays_on_its_own(device):
    ring = QuantumCircuit(10)
    ring.ry(0.7, range(10))
    for qubit in range(30):
        ring.cx(qubit % 10, (qubit + 1) % 10)
    small = drop_idle_qubits(route(Template(ring, (9, 3), ("ZZ",)), device.target))
    assert small.circuit.num_qubits == 10
    expected = Statevector(ring).probabilities([9, 3])
    np.testing.assert_allclose(Statevector(small.circuit).probabilities(small.measured), expected, atol=1e-8)


@pytest.mark.filterwarnings("ignore")
def test_a_custom_model_agrees_with_aer_in_every_basis():
    model = NoiseModel()
    model.add_all_qubit_quantum_error(amplitude_damping_error(0.05), "sx")
    model.add_quantum_error(amplitude_damping_error(0.3).tensor(depolarizing_error(0.1, 1)), "cx", [2, 0])
    model.add_quantum_error(pauli_error([("X", 0.1), ("I", 0.9)]), "measure", [0])
    model.add_readout_error(ReadoutError([[0.95, 0.05], [0.2, 0.8]]), [2])
    circuit = QuantumCircuit(3)
    circuit.u(1.1, 0.4, 0.2, 2)
    circuit.u(0.5, 1.3, 0.9, 0)
    circuit.cx(2, 0)
    labels = ["ZIZ", "XIY", "YIX", "XII", "IIY"]
    for label, value in zip(labels, measure(circuit, model, observables=labels), strict=True):
        turned = transpile(circuit, basis_gates=model.basis_gates, optimization_level=0)
        for qubit, letter in enumerate(label[::-1]):
            if letter in "XY":
                turned.rz(np.pi / 2 * (letter == "X"), qubit)
                turned.sx(qubit)
        counts = aer_counts(turned, [q for q in range(3) if label[2 - q] != "I"], model, shots=40_000)
        signs = [(-1) ** outcome.bit_count() for outcome in range(len(counts))]
        assert value == pytest.approx(counts @ signs / 40_000, abs=0.02)


def test_readout_error_alone_and_labelled_gates():
    circuit = QuantumCircuit(1)
    circuit.append(UnitaryGate([[0, 1], [1, 0]], label="link"), [0])
    readout = NoiseModel()
    readout.add_all_qubit_readout_error(ReadoutError([[0.9, 0.1], [0.25, 0.75]]))
    np.testing.assert_allclose(measure(circuit, readout, observables=["Z", "X"]), [-0.5, 0.15], atol=1e-5)
    link = NoiseModel(basis_gates=["rz", "sx", "cx", "unitary"])
    link.add_all_qubit_quantum_error(depolarizing_error(0.3, 1), "link")
    np.testing.assert_allclose(measure(circuit, link), [-0.7], atol=1e-5)


def test_resets_and_unread_measurements_are_averaged_over():
    circuit = QuantumCircuit(3, 1)
    circuit.h([0, 2])
    circuit.cx(0, 1)
    circuit.reset(0)
    circuit.measure(2, 0)
    circuit.h(2)
    np.testing.assert_allclose(measure(circuit, None), [1, 0, 0], atol=1e-5)
    np.testing.assert_allclose(measure(circuit, "fake_guadalupe"), [1, 0, 0], atol=0.15)
    with circuit.if_test((0, 1)):
        circuit.x(0)
    np.testing.assert_allclose(measure(circuit, None), [0, 0, 0], atol=1e-5)
    with pytest.raises(InputError, match="if_test"):
        measure(circuit, "fake_guadalupe")


def test_a_model_that_touches_nothing_is_an_error():
    model = NoiseModel()
    model.add_quantum_error(depolarizing_error(0.1, 2), "cx", [5, 6])
    circuit = QuantumCircuit(2)
    circuit.cx(0, 1)
    with pytest.raises(InputError, match="touches no gate"):
        measure(circuit, model)


@pytest.mark.parametrize(
    ("qubits", "noise", "message"),
    [
        (40, "depolarizing:0.01", "density matrix of 40 qubits needs"),
        (60, None, "state vector of 60"),
        (17, "fake_guadalupe", "the device has 16"),
    ],
)
def test_circuits_that_cannot_fit_are_refused(qubits, noise, message):
    circuit = QuantumCircuit(qubits)
    circuit.x(range(qubits))
    with pytest.raises(InputError, match=message):
        measure(circuit, noise)


@pytest.mark.parametrize(
    ("name", "noise", "message"),
    [
        ("ear", None, "Choose from exact, aer"),
        ("aer", "fez", "fake_fez"),
        ("aer", "depolarizing", "from 0 to 1"),
        ("aer", "depolarizing:nan", "from 0 to 1"),
        ("aer", "depolarizing:1.5", "from 0 to 1"),
        ("aer", 0.01, "a name or"),
    ],
)
def test_bad_names_say_what_would_do(name, noise, message):
    with pytest.raises(InputError, match=message):
        get_backend(name, noise=noise)


@pytest.mark.parametrize("backend", ["exact", "aer"])
def test_a_last_phase_survives_routing_when_a_change_of_basis_follows(backend):
    circuit = QuantumCircuit(1)
    circuit.ry(np.pi / 2, 0)
    circuit.rz(np.pi, 0)
    request = Request(Experiment(circuit, observables="X"), torch.empty(1, 0), torch.empty(0))
    assert get_backend(backend, noise="fake_fez").run([request])[0].values.item() < -0.95
