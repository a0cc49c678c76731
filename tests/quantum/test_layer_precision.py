"""What the layer answers in, and how good that is when angles are large."""

import numpy as np
import pytest
import torch
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import real_amplitudes, zz_feature_map
from qiskit_machine_learning.neural_networks import EstimatorQNN
from torch.testing import assert_close

from rholink.hardware import get_backend
from rholink.quantum import QuantumLayer, embedding
from tests.quantum.reference import qiskit_values

X, W = ParameterVector("x", 2), ParameterVector("w", 1)
ANGLES = {
    "multiple": 1000.3 * X[0] + 0.1,
    "sum": X[0] + 97 * X[1] + W[0],
    "product": W[0] * X[0] * 31 + X[0] * X[1],
    "cube": X[0] * X[0] * X[1] * W[0],
    "quotient": 1e4 * X[0] / (X[1] + 1),
    "function": (X[0] / 20).exp() + 300 * (X[1] * X[0]).sin(),
}


def zz_layer(**options):
    features, circuit = zz_feature_map(4), real_amplitudes(4, reps=1)
    return QuantumLayer(features.compose(circuit), features.parameters, circuit.parameters, **options)


def assert_near_qiskit(values, layer, x, tolerance=1e-5):
    expected = qiskit_values(layer.experiment, x.double(), layer.weight.detach().double())
    np.testing.assert_allclose(values.detach(), expected, rtol=0, atol=tolerance)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("largest", [255, 4095])
def test_pixels_in_a_zz_feature_map(largest):
    layer, x = zz_layer(), largest * torch.rand(6, 4)
    assert_near_qiskit(layer(x), layer, x)
    assert_near_qiskit(torch.vmap(layer)(x), layer, x)
    single, double = (
        torch.autograd.grad(layer(rows.requires_grad_()).sum(), (rows, layer.weight))
        for rows in (x, x.double())
    )
    assert_close(single[0], double[0].float(), rtol=0, atol=1e-5 * double[0].abs().max().item())
    assert_close(single[1], double[1], rtol=0, atol=1e-4)


def test_large_angles_under_noise():
    layer, x = zz_layer(backend=get_backend("exact", noise="amplitude-damping:0.001")), 255 * torch.rand(6, 4)
    assert_close(layer(x), layer(x.double()).float(), rtol=0, atol=1e-5)


@pytest.mark.parametrize("weight", [np.float32(0.7), np.float64(0.7)], ids=["single", "double"])
@pytest.mark.parametrize("name", ANGLES)
def test_large_expressions(name, weight):
    circuit = QuantumCircuit(2)
    circuit.h(0)
    circuit.cry(ANGLES[name], 0, 1)
    circuit.rx(ANGLES[name], 0)
    layer = QuantumLayer(circuit, X, W, ["XY", "ZI", "IX"], initial_weights=np.array([weight]))
    x = 255 * torch.rand(5, 2)
    assert layer(x).dtype == torch.float32
    assert_near_qiskit(layer(x), layer, x)
    assert_near_qiskit(torch.vmap(layer)(x), layer, x)


def drop_in():
    features, circuit = zz_feature_map(3), real_amplitudes(3, reps=1)
    roles = {"input_params": features.parameters, "weight_params": circuit.parameters}
    return QuantumLayer.from_qnn(EstimatorQNN(circuit=features.compose(circuit), **roles))


def test_inputs_with_more_digits_than_the_answer_keep_them():
    layer, x = drop_in(), 255 * torch.rand(4, 3, dtype=torch.float64)
    assert layer(x).dtype == torch.float32
    assert_near_qiskit(layer(x), layer, x)
    features, counts = embedding("angle", 1), torch.tensor([[2**24 + 1], [1_700_000_001]])
    assert_close(QuantumLayer(features, features.parameters)(counts), counts.double().cos().float())


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("make", [zz_layer, drop_in])
def test_a_model_in_half_precision_trains(make, dtype):
    layer = make()
    width, (outputs,) = layer.neural_network.num_inputs, layer.neural_network.output_shape
    model = torch.nn.Sequential(layer, torch.nn.Linear(outputs, 1)).to(dtype)
    x = torch.rand(3, width).to(dtype)
    model(x).sum().backward()
    assert layer.weight.grad.dtype == layer.measure(x).values.dtype == model(x.float()).dtype == dtype
    assert layer.weight.grad.any()
    assert_near_qiskit(layer(x).float(), layer, x, tolerance=torch.finfo(dtype).eps)


def with_shots():
    return zz_layer(backend=get_backend("aer", shots=10))


def with_noise():
    return zz_layer(backend=get_backend("exact", noise="readout:0.1"), measured=[0], initial_weights=[1] * 8)


@pytest.mark.parametrize("make", [zz_layer, drop_in, with_shots, with_noise])
def test_float64_as_torchs_default(make):
    torch.set_default_dtype(torch.float64)
    try:
        layer = make()
        width, (outputs,) = layer.neural_network.num_inputs, layer.neural_network.output_shape
        model = torch.nn.Sequential(torch.nn.Linear(2, width), layer, torch.nn.Linear(outputs, 1))
        model(torch.rand(1, 2)).sum().backward()
        assert layer.weight.grad.dtype == torch.float64
        assert layer.float()(torch.rand(width, dtype=torch.float32)).dtype == torch.float32
    finally:
        torch.set_default_dtype(torch.float32)
