"""`FidelityKernel` against qiskit-machine-learning's state-vector kernels."""

import copy
import pickle

import numpy as np
import pytest
import torch
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import CUGate, XGate, z_feature_map, zz_feature_map
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import random_clifford
from qiskit_aer import AerSimulator
from qiskit_aer.library import SaveAmplitudes
from qiskit_machine_learning.algorithms import QSVC, PegasosQSVC
from qiskit_machine_learning.circuit.library import raw_feature_vector
from qiskit_machine_learning.kernels import FidelityStatevectorKernel, TrainableFidelityStatevectorKernel
from sklearn.base import clone
from sklearn.metrics.pairwise import cosine_similarity
from torch.autograd import gradcheck, gradgradcheck
from torch.autograd.functional import jacobian
from torch.nn.functional import normalize

from rholink.hardware import get_backend
from rholink.quantum import Engine, FidelityKernel, InputError, QuantumLayer, embedding
from rholink.quantum.kernels.gram import fidelities, nearest_semidefinite
from tests.quantum.reference import random_experiment

FEATURES = zz_feature_map(3, reps=1)
POINTS = np.random.default_rng(0).uniform(0, 1, (8, 3))
EXPECTED = FidelityStatevectorKernel(feature_map=FEATURES).evaluate(POINTS)
TRAINED = ParameterVector("w", 3)
TRAINABLE = QuantumCircuit(3)
for qubit, weight in enumerate(TRAINED):
    TRAINABLE.ry(weight, qubit)
TRAINABLE.compose(FEATURES, inplace=True)


def uncomputing():
    """Takes the route of noise and shots, with exact values."""
    return get_backend("exact", noise="global:0")


@pytest.mark.parametrize("backend", [lambda: None, uncomputing])
@pytest.mark.parametrize("seed", range(4))
def test_matrices_agree_with_the_stock_kernel(seed, backend):
    rng, experiment = np.random.default_rng(seed), random_experiment(seed, 3, 20)
    circuit = experiment.circuit
    trained = [each for each in experiment.weights if each in circuit.parameters][::-1]
    ours = FidelityKernel(circuit, backend(), training_parameters=trained)
    stock = TrainableFidelityStatevectorKernel(feature_map=circuit, training_parameters=trained)
    values, points = rng.normal(size=len(trained)), rng.normal(size=(5, stock.num_features))
    ours.assign_training_parameters(values)
    stock.assign_training_parameters(values)
    points[3] = points[0]
    for arguments in [(points,), (points[:2], points[1:]), (points[0], points.tolist())]:
        np.testing.assert_allclose(
            ours.evaluate(*arguments), stock.evaluate(*arguments), atol=1e-9, strict=True
        )


@pytest.mark.parametrize("seed", range(3))
def test_unlinked_parts_of_a_map_multiply(seed):
    rng, inner = np.random.default_rng(seed), QuantumCircuit(9)
    places = rng.permutation(9).tolist()
    inner.append(TRAINABLE.to_gate(), places[:3])
    inner.compose(zz_feature_map(4, reps=1, parameter_prefix="y"), places[3:7], inplace=True)
    inner.ry(TRAINED[0] * FEATURES.parameters[1], places[7])
    circuit = QuantumCircuit(9)
    circuit.append(inner.to_gate(), range(9))
    circuit.barrier()
    ours = FidelityKernel(circuit, training_parameters=TRAINED)
    stock = TrainableFidelityStatevectorKernel(feature_map=inner, training_parameters=TRAINED)
    x, weights = rng.uniform(0, 0.5, (4, 7)), rng.normal(size=3)
    stock.assign_training_parameters(weights)
    for arguments in [(x,), (x[:1], x)]:
        found = ours.evaluate(*arguments, weights=weights)
        np.testing.assert_allclose(found, stock.evaluate(*arguments), atol=1e-9)
    tensors = tuple(torch.tensor(each, requires_grad=True) for each in (x, weights))
    assert gradcheck(lambda x, w: ours.evaluate(x, weights=w), tensors, fast_mode=True)


@pytest.mark.parametrize("features", [raw_feature_vector(8), embedding("amplitude", qubits=3)])
def test_an_amplitude_embedding_gives_squared_cosines(features):
    points = np.random.default_rng(0).normal(size=(4, 8))
    expected = cosine_similarity(points) ** 2
    for backend, tolerance in [(None, 1e-9), (uncomputing(), 1e-9), (get_backend("aer", shots=10**5), 0.01)]:
        np.testing.assert_allclose(
            FidelityKernel(features, backend).evaluate(points), expected, atol=tolerance
        )
    assert gradcheck(
        FidelityKernel(features).evaluate, torch.tensor(points, requires_grad=True), fast_mode=True
    )


@pytest.mark.parametrize("backend", [lambda: None, uncomputing])
@pytest.mark.parametrize(
    "gate",
    [
        CUGate(0.3, 0.5, 0.7, 1.1).control(1, annotated=False),
        XGate().control(2, annotated=True),
        random_clifford(3, seed=0),
    ],
)
def test_gates_that_qiskit_describes_in_other_ways(gate, backend):
    circuit = FEATURES.copy()
    circuit.append(gate, range(3))
    circuit.compose(FEATURES, inplace=True)
    expected = FidelityStatevectorKernel(feature_map=circuit).evaluate(POINTS[:3])
    np.testing.assert_allclose(FidelityKernel(circuit, backend()).evaluate(POINTS[:3]), expected, atol=1e-9)


def test_a_wide_map_gives_its_closed_form():
    points = np.random.default_rng(0).uniform(0, 0.4, (3, 100))
    expected = (np.cos(points[:, None] - points) ** 2).prod(axis=2)
    np.testing.assert_allclose(FidelityKernel(z_feature_map(100, reps=1)).evaluate(points), expected)


def linked_map(qubits, entanglement="linear"):
    circuit = QuantumCircuit(qubits)
    circuit.ry(TRAINED[0], range(qubits))
    return circuit.compose(zz_feature_map(qubits, entanglement=entanglement))


def test_a_long_chain_agrees_with_aers_matrix_product_state():
    circuit = QuantumCircuit(42).compose(linked_map(40), range(2, 42))
    circuit.rx(circuit.parameters[1], 0)
    points = np.random.default_rng(0).normal(2, 0.02, (3, 40))
    kernel = FidelityKernel(circuit, training_parameters=TRAINED[:1])
    matrix = kernel.evaluate(points, weights=[0.3])
    first, last = (circuit.assign_parameters([0.3, *points[row]]) for row in (0, 2))
    pair = first.compose(last.inverse())
    pair.append(SaveAmplitudes(42, [0]), pair.qubits)
    amplitude = AerSimulator(method="matrix_product_state").run(pair).result().data()["amplitudes"][0]
    assert 0.01 < matrix[0, 2] == pytest.approx(abs(amplitude) ** 2, rel=1e-6)
    np.testing.assert_allclose(kernel.evaluate(points[2], points, weights=[0.3]), matrix[2:])
    assert kernel.plan(points, weights=[0.3]).cpu_seconds < 0.1


def test_a_long_chain_has_gradients():
    kernel = FidelityKernel(linked_map(24), training_parameters=TRAINED[:1])
    points = np.random.default_rng(0).normal(2, 0.02, (2, 24))
    x, weights = (torch.tensor(each, requires_grad=True) for each in (points, np.array([0.3])))
    assert gradcheck(lambda x, w: kernel.evaluate(x, weights=w), (x, weights), fast_mode=True)
    slope = torch.autograd.grad(kernel.evaluate(x, weights=weights)[0, 1], weights)[0]
    torch.testing.assert_close(torch.func.grad(lambda w: kernel.evaluate(x, weights=w)[0, 1])(weights), slope)


def test_states_are_reused_while_points_and_weights_stay():
    rows = []

    class Counting(Engine):
        def run(self, requests):
            rows.append(len(requests[0].inputs))
            return super().run(requests)

    circuit = zz_feature_map(8, reps=1, entanglement="linear")
    circuit.ry(TRAINED[0], 0)
    circuit.compose(circuit, inplace=True)
    kernel = FidelityKernel(circuit, Counting(), training_parameters=TRAINED[:1])
    points = np.random.default_rng(0).uniform(0, 0.2, (6, 8))
    for x, y, weight in [(0, [1, 2], 1), (3, [2, 0, 1], 1), (0, [3, 3], 1), (0, [3, 4], 2), (5, [4], 2)]:
        kernel.assign_training_parameters([weight])
        stock = FidelityStatevectorKernel(feature_map=circuit.assign_parameters({TRAINED[0]: weight}))
        np.testing.assert_allclose(
            kernel.evaluate(points[x], points[y]), stock.evaluate(points[x], points[y])
        )
    assert rows == [3, 1, 0, 3, 1]


def test_a_large_matrix_is_symmetric_and_agrees_with_its_blocks():
    points, kernel = np.random.default_rng(1).uniform(0, 1, (300, 3)), FidelityKernel(FEATURES)
    matrix = kernel.evaluate(points)
    assert (matrix == matrix.T).all() and (matrix.diagonal() == 1).all()
    np.testing.assert_allclose(matrix[1:], kernel.evaluate(points[1:], points), atol=1e-12)


@pytest.mark.parametrize("backend", [lambda: None, uncomputing])
def test_a_transpiled_feature_map(backend):
    device = GenericBackendV2(40, coupling_map=[[k, k + 1] for k in range(39)], seed=0)
    routed = transpile(FEATURES, device, initial_layout=[7, 5, 6], seed_transpiler=0)
    np.testing.assert_allclose(FidelityKernel(routed, backend()).evaluate(POINTS), EXPECTED, atol=1e-9)


@pytest.mark.parametrize("backend", [lambda: None, uncomputing])
def test_gradients_of_points_and_weights(backend):
    kernel = FidelityKernel(TRAINABLE, backend(), training_parameters=TRAINED)
    x, y, weights = (
        torch.tensor(each, requires_grad=True) for each in (POINTS[:3], POINTS[[0, 4]], POINTS[5])
    )
    assert gradcheck(lambda x, w: kernel.evaluate(x, weights=w), (x, weights), fast_mode=True)
    assert gradcheck(lambda x, y, w: kernel.evaluate(x, y, weights=w), (x, y, weights), fast_mode=True)


@pytest.mark.parametrize("count, amplitudes", [(1, 2), (3, 4), (8, 32), (13, 128), (70, 512)])
def test_a_symmetric_matrix_has_the_derivatives_of_its_definition(count, amplitudes):
    generator = torch.Generator().manual_seed(0)
    raw = torch.randn(count, amplitudes, dtype=torch.complex64, generator=generator, requires_grad=True)
    slopes, states = torch.randn(count, count, generator=generator).T, normalize(raw).conj()
    matrices = fidelities(states), (states @ states.mH).abs() ** 2
    torch.testing.assert_close(*matrices)
    torch.testing.assert_close(*(torch.autograd.grad(each, raw, slopes, True)[0] for each in matrices))
    firsts = [torch.autograd.grad(each, raw, slopes, create_graph=True)[0] for each in matrices]
    torch.testing.assert_close(*(torch.autograd.grad(each.real.sum(), raw, None, True)[0] for each in firsts))
    few = raw[:3, :4].detach().to(torch.complex128).requires_grad_()
    assert gradgradcheck(lambda few: fidelities(normalize(few)), few, fast_mode=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_torchs_transforms_and_empty_sets_work(dtype):
    kernel, x = FidelityKernel(FEATURES), torch.tensor(POINTS[:3], dtype=dtype)
    jacobians = [jacobian(kernel.evaluate, x, vectorize=each) for each in (False, True)]
    for each in (jacobians[1], torch.func.jacrev(kernel.evaluate)(x)):
        torch.testing.assert_close(each, jacobians[0])
    assert kernel.evaluate(POINTS[:0]).shape == (0, 0) and kernel.evaluate(POINTS, POINTS[:0]).shape == (8, 0)


def test_assigned_tensors_train_in_torch_and_then_serve_arrays():
    kernel, weights = (
        FidelityKernel(TRAINABLE, training_parameters=TRAINED),
        torch.ones(3, requires_grad=True),
    )
    kernel.assign_training_parameters(weights)
    optimizer, losses = torch.optim.SGD([weights], lr=0.01), []
    for _ in range(3):
        optimizer.zero_grad()
        losses.append(kernel.evaluate(torch.tensor(POINTS, dtype=torch.float32)).sum())
        losses[-1].backward()
        optimizer.step()
    assert losses[0].dtype is torch.float32 and losses[0] > losses[1] > losses[2]
    np.testing.assert_array_equal(kernel.parameter_values, weights.detach())
    for each in (kernel, copy.deepcopy(kernel), pickle.loads(pickle.dumps(kernel))):
        np.testing.assert_allclose(each.evaluate(POINTS), kernel.evaluate(POINTS, weights=weights.tolist()))


def test_shots_run_each_pair_once_and_scatter_as_their_errors_say():
    kernel, points = FidelityKernel(FEATURES, get_backend("aer", shots=2000)), POINTS[[*range(8), 0]]
    assert kernel.plan(points).executions == kernel.plan(points[:7], points).executions == 28 * 2000
    result = kernel.measure(points)
    assert "Aer" in result.origin and result.values[0, 8] == 1
    above = np.triu_indices(8, 1)
    scores = (result.values.numpy()[above] - EXPECTED[above]) / result.errors.numpy()[above]
    assert abs(scores.mean()) < 0.6 and 0.6 < scores.std() < 1.4


@torch.no_grad()
def test_shots_of_all_zeros_are_corrected_as_all_outcomes_are():
    def device():
        return get_backend("ibm", device="fake_manila", shots=500, rescale=0.1, progress=False)

    others = FEATURES.assign_parameters(ParameterVector("y", 3))
    whole = FEATURES.compose(others.inverse())
    pair = torch.from_numpy(POINTS[:2].reshape(1, 6))
    expected = QuantumLayer(whole, whole.parameters, measured=range(3), backend=device()).measure(pair)
    found = FidelityKernel(FEATURES, device()).measure(POINTS[0], POINTS[1])
    for mine, theirs in [(found, expected), (found.raw, expected.raw)]:
        np.testing.assert_allclose(
            [mine.values[0, 0], mine.errors[0, 0]], [theirs.values[0, 0], theirs.errors[0, 0]]
        )
        assert mine.origin == theirs.origin


def test_shots_give_gradients():
    def gradient(backend):
        weights = torch.tensor(POINTS[5], requires_grad=True)
        kernel = FidelityKernel(TRAINABLE, backend, training_parameters=TRAINED)
        return torch.autograd.grad(kernel.evaluate(POINTS[0], POINTS[1:3], weights=weights).sum(), weights)[0]

    np.testing.assert_allclose(gradient(get_backend("aer", shots=10**5)), gradient(None), atol=0.01)


def test_few_shots_still_give_a_semidefinite_matrix():
    kernel = FidelityKernel(FEATURES, get_backend("aer", shots=3))
    assert torch.linalg.eigvalsh(kernel.measure(POINTS).values).min() < -0.01
    assert np.linalg.eigvalsh(kernel.evaluate(POINTS)).min() > -1e-12


def test_the_semidefinite_projection_has_gradients_where_eigenvalues_coincide():
    half = torch.diag(torch.tensor([1, 1, -0.5, -0.5, 2], dtype=torch.float64)).requires_grad_()
    assert gradcheck(lambda half: nearest_semidefinite(half + half.T), half)


@pytest.mark.parametrize("noise", ["depolarizing:0.01", "readout:0.02", "fake_manila"])
def test_all_zeros_alone_is_the_first_of_all_noisy_outcomes(noise):
    whole = FEATURES.compose(FEATURES.assign_parameters(ParameterVector("y", 3)).inverse())
    layer = QuantumLayer(
        whole, whole.parameters, measured=range(3), backend=get_backend("exact", noise=noise)
    )
    found = FidelityKernel(FEATURES, get_backend("exact", noise=noise)).evaluate(POINTS[0], POINTS[1])
    assert found.item() == pytest.approx(layer(torch.from_numpy(POINTS[:2].reshape(6)))[0].item())


@pytest.mark.parametrize("noise", ["depolarizing:0.001", "readout:0.002"])
def test_a_wide_noisy_map_multiplies_its_qubits(noise):
    wide, one = (FidelityKernel(z_feature_map(n, 1), get_backend("exact", noise=noise)) for n in (40, 1))
    np.testing.assert_allclose(wide.evaluate([0.1] * 40, [0.2] * 40), one.evaluate([0.1], [0.2]) ** 40)


def test_noise_lowers_fidelities_as_its_formula_says():
    noisy = FidelityKernel(FEATURES, get_backend("exact", noise="global:0.2")).evaluate(
        POINTS[:3], POINTS[3:]
    )
    np.testing.assert_allclose(noisy, 0.8 * EXPECTED[:3, 3:] + 0.2 / 8, atol=1e-9)


@pytest.mark.parametrize(
    "make",
    [
        lambda kernel: clone(QSVC(quantum_kernel=kernel)),
        lambda kernel: PegasosQSVC(quantum_kernel=kernel, num_steps=10, seed=0),
    ],
)
def test_classifiers_decide_as_on_the_stock_kernel(make):
    kernels = FidelityKernel(FEATURES), FidelityStatevectorKernel(feature_map=FEATURES)
    ours, stock = (
        make(each).fit(POINTS, np.arange(8) % 2).decision_function(POINTS[:3] / 2) for each in kernels
    )
    np.testing.assert_allclose(ours, stock, atol=1e-6)


@pytest.mark.parametrize(
    "call, cause",
    [
        (lambda: FidelityKernel("zz"), "QuantumCircuit"),
        (lambda: FidelityKernel(FEATURES, "aer"), "get_backend"),
        (lambda: FidelityKernel(FEATURES).evaluate(POINTS[:, :2]), r"\(n, 3\)"),
        (lambda: FidelityKernel(FEATURES).evaluate(POINTS, POINTS * np.nan), "finite"),
        (lambda: FidelityKernel(FEATURES).evaluate([["a", "b", "c"]]), "numbers"),
        (lambda: FidelityKernel(FEATURES).evaluate(np.zeros((10**6, 3))), "in blocks"),
        (lambda: FidelityKernel(FEATURES, uncomputing()).evaluate(np.zeros((10**6, 3))), "in blocks"),
        (lambda: FidelityKernel(zz_feature_map(41, reps=2)).evaluate(np.zeros(41)), "links 41 qubits"),
        (lambda: FidelityKernel(zz_feature_map(38)).evaluate(np.zeros(38)), "link fewer"),
        (lambda: FidelityKernel(FEATURES, training_parameters=TRAINED), "not in the feature map"),
        (lambda: FidelityKernel(TRAINABLE, training_parameters=TRAINED).evaluate(POINTS), "assign_training"),
    ],
)
def test_bad_input_is_refused(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
