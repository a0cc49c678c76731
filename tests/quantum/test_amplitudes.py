"""Amplitude embedding on every backend, against Qiskit's states."""

import numpy as np
import pytest
import torch
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import real_amplitudes
from qiskit.quantum_info import Statevector
from qiskit_machine_learning.circuit.library import raw_feature_vector
from qiskit_machine_learning.neural_networks import SamplerQNN

from rholink.hardware import get_backend
from rholink.hardware.ibm.shot_requests import digest_of
from rholink.hardware.shots.grouping import measurement_of
from rholink.quantum import EMBEDDING_NAMES, Engine, Experiment, InputError, QuantumLayer, Request, embedding
from rholink.quantum.engine.engine import simulation_of
from rholink.quantum.engine.segments import Segmented
from tests.quantum.reference import assert_matches_qiskit, random_experiment, with_circuit


def hard_rows(size):
    """Zeros, whole halves of zeros, negative numbers, equal ones, and ordinary ones."""
    ramp = np.arange(size) + 1.0
    return 0.7 * np.array(
        [np.eye(size)[0], -3 * np.eye(size)[-1], ramp * (ramp > size / 2), -np.ones(size), np.sin(ramp)]
    )


def embedded(qubits, width, seed=0, **outputs):
    """Ours, and the same with qiskit-machine-learning's circuit, which Qiskit simulates once it is bound."""
    rest = random_experiment(seed, width, gates=12, names=("ry", "cx") if seed % 2 else ("u", "cx", "rzz"))
    wires = np.random.default_rng(seed).permutation(width)[:qubits].tolist()
    features = ParameterVector("a", 2**qubits)
    pair = []
    for start in (embedding("amplitude", qubits), raw_feature_vector(2**qubits)):
        circuit = (
            QuantumCircuit(width).compose(start.assign_parameters(features), wires).compose(rest.circuit)
        )
        options = outputs or {"observables": rest.observables}
        pair.append(Experiment(circuit, features, [*rest.inputs, *rest.weights], **options))
    return *pair, with_circuit(pair[1], circuit)


@pytest.mark.parametrize("seed", range(9))
def test_the_engine_loads_the_state_with_gradients_at_zeros(seed):
    qubits = 1 + seed % 5
    outputs = [{}, {"measured": [0]}, {"state": True}][seed % 3]
    ours, raw, reference = embedded(qubits, qubits + seed % 4, seed, **outputs)
    for experiment in (ours, raw):
        assert_matches_qiskit(experiment, inputs=hard_rows(2**qubits), reference=reference)
    assert isinstance(simulation_of(ours).compiled, Segmented) or seed % 3 == 1


@pytest.mark.parametrize("qubits", [1, 2, 3])
@pytest.mark.parametrize(
    ("name", "noise"), [("aer", None), ("exact", "readout:1e-12"), ("exact", "depolarizing:1e-12")]
)
def test_rotations_prepare_the_same_state_with_the_same_gradients(qubits, name, noise):
    ours, _, reference = embedded(qubits, 3, seed=1, measured=[0, 2])
    backend = get_backend(name, noise=noise, shots=10**12)
    assert_matches_qiskit(ours, backend, inputs=hard_rows(2**qubits), reference=reference, tolerance=1e-5)


def input_slopes(layer, rows):
    x = torch.tensor(rows, requires_grad=True)
    return torch.autograd.grad(layer(x).sum(), x)[0]


@pytest.mark.parametrize(
    ("options", "tolerance"),
    [({"name": "aer"}, 0.3), ({"name": "ibm", "device": "fake_manila"}, 1.0)],
    ids=str,
)
def test_zeros_do_not_magnify_the_noise_of_shots(options, tolerance):
    circuit, rows = embedding("amplitude", 3), hard_rows(8)[:2]
    layers = [
        QuantumLayer(circuit, circuit.parameters, observables="XXX", backend=backend)
        for backend in (get_backend(**options), Engine())
    ]
    sampled, exact = (input_slopes(layer, rows) for layer in layers)
    assert exact.abs().max() == pytest.approx(2 / 0.7)
    torch.testing.assert_close(sampled, exact, atol=tolerance, rtol=0)


def test_under_a_devices_noise_the_gradient_at_zeros_is_that_of_the_values():
    circuit = embedding("amplitude", 3)
    layer = QuantumLayer(circuit, circuit.parameters, backend=get_backend("exact", noise="fake_manila"))
    assert torch.autograd.gradcheck(layer, torch.tensor(hard_rows(8), requires_grad=True), fast_mode=True)


def test_several_embeddings_with_weights_and_expressions_and_after_other_gates():
    x, w = ParameterVector("x", 6), ParameterVector("w", 3)
    first = raw_feature_vector(4).assign_parameters([x[0], 0.5, w[0] * x[1], x[2].sin()])
    circuit = QuantumCircuit(5)
    circuit.append(first, [3, 0])
    circuit.compose(raw_feature_vector(4).assign_parameters([x[5], x[3], x[4], x[0]]), [1, 4], inplace=True)
    circuit.compose(real_amplitudes(5, reps=1).assign_parameters([*w, *x, 1]), inplace=True)
    circuit.compose(raw_feature_vector(2).assign_parameters([w[1], w[2]]), [2], inplace=True)
    circuit.cx(2, 0)
    circuit.reset(4)
    experiment = Experiment(circuit, x, w)
    spelled = with_circuit(experiment, circuit)
    assert_matches_qiskit(experiment, reference=spelled)
    assert_matches_qiskit(experiment, get_backend("exact", noise="readout:1e-13"), reference=spelled)


def test_small_embeddings_in_a_wide_circuit_need_no_state_vector():
    circuit = QuantumCircuit(60)
    for pair in range(30):
        circuit.compose(
            embedding("amplitude", 2, prefix=f"x{pair:02}"), [2 * pair, 2 * pair + 1], inplace=True
        )
    x = torch.tensor([3.0, 0, -4, 0] * 30)
    torch.testing.assert_close(QuantumLayer(circuit, circuit.parameters)(x), torch.tensor([1, -0.28] * 30))


@pytest.mark.parametrize("rows", [1, 19])
def test_a_state_larger_than_the_cache_comes_back_as_it_went_in(rows):
    circuit = embedding("amplitude", 12)
    circuit.x(11)
    x = torch.randn(rows, 4096, dtype=torch.float64, requires_grad=True)
    found = QuantumLayer(circuit, circuit.parameters, state=True)(x)
    expected = (x / x.norm(dim=1, keepdim=True)).roll(2048, 1) + 0j
    upstream = torch.randn_like(found)
    answers = [(each, torch.autograd.grad(each, x, upstream)) for each in (found, expected)]
    torch.testing.assert_close(*answers)


def test_transforms_and_second_derivatives_follow_the_embedding():
    experiment = embedded(2, 3)[0]
    layer = QuantumLayer(experiment.circuit, experiment.inputs, experiment.weights).double()
    x = torch.tensor(hard_rows(4), requires_grad=True)
    assert torch.autograd.gradgradcheck(layer, x, fast_mode=True)
    torch.testing.assert_close(torch.vmap(layer)(x), layer(x))


def test_a_qnn_on_a_raw_feature_vector_drops_in():
    features, circuit = raw_feature_vector(4), real_amplitudes(2)
    qnn = SamplerQNN(
        circuit=features.compose(circuit), input_params=features.parameters, weight_params=circuit.parameters
    )
    layer, x = QuantumLayer.from_qnn(qnn), hard_rows(4)
    bound = circuit.assign_parameters(layer.weight.tolist())
    expected = [Statevector(row / np.linalg.norm(row)).evolve(bound).probabilities() for row in x]
    np.testing.assert_allclose(layer(torch.tensor(x)).detach(), expected, atol=1e-6)


def test_a_bound_embedding_and_its_inverse_work_in_qiskit_and_here():
    circuit, (x, y) = embedding("amplitude", 3), hard_rows(8)[2::2]
    np.testing.assert_allclose(Statevector(circuit.assign_parameters(x)), x / np.linalg.norm(x), atol=1e-12)
    overlap = circuit.assign_parameters(x).compose(circuit.inverse())
    found = QuantumLayer(overlap, circuit.parameters, measured=range(3))(torch.tensor(y))[0]
    assert found.item() == pytest.approx((x @ y) ** 2 / (x @ x) / (y @ y))


def test_bound_embeddings_of_different_states_have_different_ledger_keys():
    bound = [embedding("amplitude", 2).assign_parameters(1e-9 * row) for row in hard_rows(4)]
    circuits = [*bound, *(each.inverse() for each in bound)]
    assert len({digest_of(measurement_of(Experiment(each)).template) for each in circuits}) == len(circuits)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_the_scale_of_a_row_does_not_matter(scale):
    circuit = embedding("amplitude", 2)
    layer, x = QuantumLayer(circuit, circuit.parameters), torch.tensor([1.0, -2, 0, 3])
    torch.testing.assert_close(layer(scale * x), layer(x))


@pytest.mark.parametrize(
    "options", [{"name": "exact"}, {"name": "exact", "noise": "global:0.1"}, {"name": "aer"}], ids=str
)
@pytest.mark.parametrize(("value", "words"), [(0, "are zero"), (np.nan, "is nan"), (-np.inf, "is -inf")])
def test_a_row_that_is_no_state_is_named(options, value, words):
    circuit, x = embedding("amplitude", 2), torch.tensor([[1.0, 0, 0, 0], [0, 0, value, 0]])
    with pytest.raises(InputError, match=f"of row 1 {words}"):
        get_backend(**options).run([Request(Experiment(circuit, circuit.parameters), x, torch.empty(0))])


def test_an_embedding_on_used_qubits_is_refused_and_the_search_does_not_draw_one():
    circuit = real_amplitudes(2).compose(embedding("amplitude", 2))
    with pytest.raises(InputError, match=r"needs its qubits in \|0⟩"):
        Experiment(circuit, circuit.parameters)
    assert EMBEDDING_NAMES == ("angle", "iqp")
