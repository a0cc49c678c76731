import numpy as np
import pennylane as qml
import pytest
import torch

from benchmarks.templates import apply_template
from rholink.quantum import ANSATZ_NAMES, EMBEDDING_NAMES, InputError, QuantumLayer, ansatz, embedding
from tests.quantum.reference import qiskit_values


def make_layer(embedding_name, name, qubits, layers):
    features, circuit = embedding(embedding_name, qubits), ansatz(name, qubits, layers)
    return QuantumLayer(features.compose(circuit), features.parameters, circuit.parameters)


@pytest.mark.parametrize(("qubits", "layers"), [(2, 2), (5, 3), (8, 2)])
@pytest.mark.parametrize("name", ANSATZ_NAMES)
@pytest.mark.parametrize("embedding_name", EMBEDDING_NAMES)
def test_values_and_gradients_match_pennylane_and_qiskit(embedding_name, name, qubits, layers):
    torch.manual_seed(0)
    layer = make_layer(embedding_name, name, qubits, layers).double()
    x, upstream = torch.randn(3, qubits).double().requires_grad_(), torch.randn(3, qubits).double() / 3

    @qml.qnode(qml.device("default.qubit", wires=qubits), interface="torch")
    def oracle():
        apply_template(embedding_name, name, qubits, layers, x, layer.weight)
        return [qml.expval(qml.Z(wire)) for wire in range(qubits)]

    values = torch.stack(oracle(), dim=-1)
    expected = (values, *torch.autograd.grad(values, (x, layer.weight), upstream))
    from_qiskit = qiskit_values(layer.experiment, x.detach(), layer.weight.detach())
    for dtype, tolerance in ((torch.float64, 1e-10), (torch.float32, 1e-5)):
        values = layer(x.to(dtype))
        assert values.dtype == dtype
        found = (values.double(), *torch.autograd.grad(values, (x, layer.weight), upstream.to(dtype)))
        torch.testing.assert_close(found, expected, atol=tolerance, rtol=0)
        np.testing.assert_allclose(values.detach(), from_qiskit, atol=tolerance, rtol=0)


@pytest.mark.parametrize("name", ANSATZ_NAMES)
@pytest.mark.parametrize("embedding_name", EMBEDDING_NAMES)
def test_gradcheck(embedding_name, name):
    torch.manual_seed(0)
    layer = make_layer(embedding_name, name, 4, 2).double()
    x = torch.randn(2, 4, dtype=torch.float64, requires_grad=True)
    # gradcheck nudges the weight in place, so the layer sees it.
    assert torch.autograd.gradcheck(lambda x, weight: layer(x), (x, layer.weight))


def test_weight_counts_are_the_papers():
    assert ansatz("mps", 10, 3).num_parameters == 54
    assert ansatz("s2d", 10, 1).num_parameters == 18


@pytest.mark.parametrize("qubits", range(2, 16))
def test_tree_joins_every_qubit_at_any_width(qubits):
    circuit = ansatz("ttn", qubits)
    assert circuit.num_connected_components() == 1
    assert circuit.count_ops()["cx"] == qubits - 1


def test_random_depends_on_its_seed_alone():
    def gates(seed):
        return [(step.name, step.qubits) for step in ansatz("random", 5, 2, seed=seed).data]

    assert gates(1) == gates(1) != gates(2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ansatz("MERA", 4), "Unknown ansatz 'MERA'"),
        (lambda: ansatz("mps", 1), "at least 2 qubits"),
        (lambda: ansatz("mps", 4, 0), "1 layer"),
        (lambda: embedding("basis", 4), "Unknown embedding"),
    ],
)
def test_bad_settings_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
