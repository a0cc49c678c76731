"""The layer and the network on a backend with shots: what they buy, and what they send."""

import numpy as np
import pytest
import torch
from qiskit.circuit.library import zz_feature_map
from torch.autograd.functional import jacobian

from rholink.hardware import get_backend
from rholink.quantum import InputError, QuantumLayer, Request, ansatz, embedding
from tests.quantum.reference import qiskit_values


@pytest.fixture
def counted(monkeypatch):
    """A layer on Aer, its exact twin, and the rows of every batch that Aer is given."""
    features, circuit = embedding("angle", 2), ansatz("basic", 2, 1)
    parts = features.compose(circuit), features.parameters, circuit.parameters
    backend, rows = get_backend("aer", shots=4000, seed=0), []
    sample = backend.device.sample
    monkeypatch.setattr(
        backend.device,
        "sample",
        lambda batches: rows.extend(len(each.shots) for each in batches) or sample(batches),
    )
    options = {"measured": [0, 1], "initial_weights": [0.4, 0.9]}
    return QuantumLayer(*parts, backend=backend, **options), QuantumLayer(*parts, **options), rows


def test_the_networks_values_and_jacobian_cost_what_one_pass_is_priced_at(counted):
    layer, exact, rows = counted
    x, weights = np.array([[0.3, 1.0], [2.0, -1.0]]), np.array([0.4, 0.9])
    request = Request(layer.experiment, torch.tensor(x, requires_grad=True), layer.weight.double())
    layer.neural_network.forward(x, weights)
    found = layer.neural_network.backward(x, weights)
    assert 4000 * sum(rows) == layer.backend.plan([request], gradients=True).executions
    np.testing.assert_allclose(found, exact.neural_network.backward(x, weights), atol=0.03)


@pytest.mark.parametrize("vectorize", [False, True])
def test_torchs_jacobian_buys_the_shifted_circuits_once(counted, vectorize):
    layer, exact, rows = counted
    x = torch.tensor([0.3, 1.0])
    found = jacobian(layer, x, vectorize=vectorize)
    assert sum(rows) == 1 + 2 * 4
    torch.testing.assert_close(found, jacobian(exact, x), rtol=0, atol=0.03)


def test_a_transform_is_refused_before_anything_is_bought(counted):
    layer, _, rows = counted
    with pytest.raises(InputError, match=r"torch\.func"):
        torch.func.jacrev(layer)(torch.rand(2))
    assert not rows


def test_large_angles_from_float32_inputs():
    torch.manual_seed(0)
    features, x = zz_feature_map(4), 30_000 * torch.rand(3, 4)
    layer = QuantumLayer(features, features.parameters, backend=get_backend("aer", shots=4000, seed=0))
    np.testing.assert_allclose(layer(x).detach(), qiskit_values(layer.experiment, x.double(), []), atol=0.07)


def test_a_network_without_input_gradients_shifts_only_the_weights(counted):
    layer, exact, rows = counted
    x, weights = np.array([[0.3, 1.0], [2.0, -1.0]]), np.array([0.4, 0.9])
    layer.neural_network.input_gradients = False
    of_inputs, of_weights = layer.neural_network.backward(x, weights)
    assert of_inputs is None
    assert sum(rows) == 2 * 2 * 2
    np.testing.assert_allclose(of_weights, exact.neural_network.backward(x, weights)[1], atol=0.03)


def test_a_networks_jacobian_fits_a_device_budget_for_one_pass():
    features, circuit = embedding("angle", 2), ansatz("basic", 2, 1)
    parts = features.compose(circuit), features.parameters, circuit.parameters
    x, plans = torch.tensor([[0.3, 1.0]], dtype=torch.float64, requires_grad=True), []

    def layer_with(**options):
        backend = get_backend("ibm", device="fake_manila", shots=100, progress=False, **options)
        return QuantumLayer(*parts, backend=backend, measured=[0, 1], initial_weights=np.array([0.4, 0.9]))

    priced = layer_with()
    price = priced.backend.plan([Request(priced.experiment, x, priced.weight)], gradients=True)
    layer = layer_with(max_qpu_seconds=1.4 * price.device_seconds, on_plan=plans.append)
    layer.neural_network.forward(x.detach().numpy(), [0.4, 0.9])
    assert layer.neural_network.backward(x.detach().numpy(), [0.4, 0.9])[1].shape == (1, 4, 2)
    assert sum(plan.executions for plan in plans) == price.executions
