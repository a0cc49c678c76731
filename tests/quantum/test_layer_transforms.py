"""The layer under torch's own machinery: transforms, forward mode, lazy signs, compiling and tracing."""

import pytest
import torch
from torch.autograd import forward_ad
from torch.autograd.functional import jacobian
from torch.func import functional_call, hessian, jacfwd, jacrev, vmap
from torch.testing import assert_close

from rholink.hardware import get_backend
from rholink.quantum import QuantumLayer, ansatz, embedding
from rholink.quantum.circuits.ansatzes import ANSATZ_NAMES
from rholink.quantum.engine.gpu.runner import TorchRunner


def make_layer(name="mps", features="angle", noise=None, qubits=4, **options):
    torch.manual_seed(0)
    first, second = embedding(features, qubits), ansatz(name, qubits, 1)
    backend = noise and get_backend("exact", noise=noise)
    return QuantumLayer(
        first.compose(second), first.parameters, second.parameters, backend=backend, **options
    )


def with_expression():
    first, second = embedding("angle", 3), ansatz("strong", 3, 1)
    circuit = first.compose(second)
    circuit.rxx(second.parameters[1].sin() * first.parameters[0], 0, 1)
    return QuantumLayer(circuit, first.parameters, second.parameters, observables=["XYZ", "IYI"])


LAYERS = {
    **{name: lambda name=name: make_layer(name) for name in ANSATZ_NAMES},
    "iqp": lambda: make_layer("qaoa", "iqp"),
    "probabilities": lambda: make_layer("strong", measured=[2, 0]),
    "expression": with_expression,
    "wide": lambda: make_layer(qubits=17, observables=["Z" + "I" * 16]),
    "damped": lambda: make_layer(noise="amplitude-damping:0.05", qubits=3),
    "misread": lambda: make_layer(noise="readout:0.1", measured=[0, 3]),
    "depolarized": lambda: make_layer("basic", noise="depolarizing:0.1"),
}


@pytest.mark.parametrize("name", LAYERS)
def test_transforms_agree_with_the_kernels(name):
    layer = LAYERS[name]().double()
    x, weight = torch.rand(layer.neural_network.num_inputs, dtype=torch.float64), layer.weight.detach()
    along = torch.rand_like(x)

    def call(x, weight):
        return functional_call(layer, {"weight": weight}, (x,))

    def total(x):
        return layer(x).square().sum()

    curvature = (jacobian(total, x + 1e-5 * along) - jacobian(total, x - 1e-5 * along)) / 2e-5
    # The most nested transform comes first, so that it is the one that builds the layer's tables.
    assert_close(hessian(total)(x) @ along, curvature)
    expected = jacobian(call, (x, weight))
    assert_close(jacrev(call, (0, 1))(x, weight), expected)
    assert_close(jacfwd(call, (0, 1))(x, weight), expected)
    assert_close(jacobian(call, (x, weight), vectorize=True), expected)
    assert_close(vmap(layer)(torch.stack([x, along])), layer(torch.stack([x, along])))
    assert_close(vmap(call, (None, 0))(x, torch.stack([weight, -weight]))[1], call(x, -weight))


@pytest.mark.parametrize("name", ["mps", "expression", "damped"])
def test_vectorized_passes_through_a_graph(name):
    layer = LAYERS[name]()
    x = torch.rand(layer.neural_network.num_inputs, requires_grad=True)
    values = layer(x)
    rows = vmap(lambda upstream: torch.autograd.grad(values, x, upstream)[0])(torch.eye(len(values)))
    assert_close(rows, jacobian(layer, x))
    assert_close(jacobian(layer, x, vectorize=True, strategy="forward-mode"), rows)
    second = torch.autograd.functional.hessian(lambda x: layer(x).sum(), x, vectorize=True)
    assert_close(second, jacfwd(jacfwd(lambda x: layer(x).sum()))(x))


def test_transforms_of_a_batch_that_is_run_in_chunks(monkeypatch):
    layer, x = make_layer(), torch.rand(5, 4)
    monkeypatch.setattr(TorchRunner, "_rows_at_once", lambda self, rows: 2)
    assert_close(jacrev(layer)(x), jacobian(layer, x))
    assert_close(jacobian(layer, x, vectorize=True), jacobian(layer, x))


@pytest.mark.parametrize("mode", [torch.no_grad, torch.enable_grad])
@pytest.mark.parametrize("name", ["mps", "damped"])
def test_forward_mode_keeps_the_tangent(name, mode):
    layer = LAYERS[name]()
    x, along = torch.rand(2, layer.neural_network.num_inputs)
    with mode(), forward_ad.dual_level():
        tangent = forward_ad.unpack_dual(layer(forward_ad.make_dual(x, along)) + 0).tangent
    assert_close(tangent, jacobian(layer, x) @ along)


def lazily_negated(tensor):
    """The same values in contiguous memory that holds their negatives."""
    return torch._neg_view(-tensor.detach())


@pytest.mark.parametrize("place", range(3))
def test_a_lazy_minus_sign_on_the_input_the_weight_or_the_gradient(place):
    layer = make_layer("strong")

    def answers(x, weight, upstream):
        leaves = x.requires_grad_(), weight.requires_grad_()
        values = functional_call(layer, {"weight": weight}, (x,))
        return values, *torch.autograd.grad(values, leaves, upstream)

    tensors = [torch.rand(2, 4), layer.weight.detach(), torch.rand(2, 4)]
    expected = answers(*tensors)
    tensors[place] = lazily_negated(tensors[place])
    assert_close(answers(*tensors), expected)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.enable_grad])
def test_the_imaginary_part_of_a_conjugate(mode):
    features = embedding("angle", 1)
    layer = QuantumLayer(features, features.parameters, observables="X")
    with mode():
        assert_close(layer(torch.tensor([[0.5j]]).conj().imag), torch.tensor([[-0.5]]).sin())


def test_compiling_a_model_that_was_never_called():
    model = torch.nn.Sequential(torch.nn.Linear(2, 4), make_layer(), torch.nn.Linear(4, 1))
    compiled = torch.compile(model, backend="aot_eager")
    for x in (torch.rand(3, 2), torch.rand(5, 2)):
        values = compiled(x), model(x)
        assert_close(*values)
        assert_close(*(torch.autograd.grad(each.sum(), [*model.parameters()]) for each in values))
    alone, x = make_layer(), torch.rand(4)
    assert_close(torch.compile(alone.measure, backend="eager")(x).values, alone(x))


@pytest.mark.filterwarnings("ignore")
def test_a_trace_made_without_gradients_follows_new_inputs():
    layer, (first, second) = make_layer().requires_grad_(False), torch.rand(2, 3, 4)
    with torch.no_grad():
        assert_close(torch.jit.trace(lambda x: layer(x), first, check_trace=False)(second), layer(second))
