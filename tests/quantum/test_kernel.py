"""`FidelityKernel` against qiskit-machine-learning's state-vector kernels."""

import numpy as np
import pytest
import torch
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import zz_feature_map
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit_machine_learning.algorithms import QSVC, PegasosQSVC
from qiskit_machine_learning.kernels import FidelityStatevectorKernel, TrainableFidelityStatevectorKernel
from sklearn.base import clone
from torch.autograd import gradcheck

from rholink.hardware import get_backend
from rholink.quantum import FidelityKernel, InputError
from rholink.quantum.gram import nearest_semidefinite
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
    np.testing.assert_allclose(kernel.evaluate(POINTS), kernel.evaluate(POINTS, weights=weights.tolist()))


def test_shots_run_each_pair_once_and_scatter_as_their_errors_say():
    kernel, points = FidelityKernel(FEATURES, get_backend("aer", shots=2000)), POINTS[[*range(8), 0]]
    assert kernel.plan(points).executions == kernel.plan(points[:7], points).executions == 28 * 2000
    result = kernel.measure(points)
    assert "Aer" in result.origin and result.values[0, 8] == 1
    above = np.triu_indices(8, 1)
    scores = (result.values.numpy()[above] - EXPECTED[above]) / result.errors.numpy()[above]
    assert abs(scores.mean()) < 0.6 and 0.6 < scores.std() < 1.4


def test_few_shots_still_give_a_semidefinite_matrix():
    kernel = FidelityKernel(FEATURES, get_backend("aer", shots=3))
    assert torch.linalg.eigvalsh(kernel.measure(POINTS).values).min() < -0.01
    assert np.linalg.eigvalsh(kernel.evaluate(POINTS)).min() > -1e-12


def test_the_semidefinite_projection_has_gradients_where_eigenvalues_coincide():
    half = torch.diag(torch.tensor([1, 1, -0.5, -0.5, 2], dtype=torch.float64)).requires_grad_()
    assert gradcheck(lambda half: nearest_semidefinite(half + half.T), half)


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
        (lambda: FidelityKernel(FEATURES, training_parameters=TRAINED), "not in the feature map"),
        (lambda: FidelityKernel(TRAINABLE, training_parameters=TRAINED).evaluate(POINTS), "assign_training"),
    ],
)
def test_bad_input_is_refused(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
