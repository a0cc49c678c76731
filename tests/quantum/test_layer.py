import copy
import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from qiskit_machine_learning.connectors import TorchConnector
from torch.testing import assert_close

from rholink.hardware import get_backend
from rholink.quantum import InputError, QuantumLayer, ansatz, embedding


def make_layer(qubits=3, **options):
    torch.manual_seed(0)
    features, circuit = embedding("iqp", qubits), ansatz("strong", qubits, 2)
    return QuantumLayer(features.compose(circuit), features.parameters, circuit.parameters, **options)


def step(layer, x):
    x = x.clone().requires_grad_()
    values = layer(x)
    return values.detach(), *torch.autograd.grad(values.square().sum(), (x, layer.weight))


@pytest.mark.parametrize("batch", [(), (1,), (0,), (2, 0), (17,), (2, 3, 4)])
def test_any_batch_shape(batch):
    layer = make_layer()
    x = torch.randn(*batch, 3)
    values, input_slopes, weight_slopes = step(layer, x)
    assert values.shape == input_slopes.shape == (*batch, 3)
    rows = [step(layer, row) for row in x.reshape(-1, 3)]
    assert_close(list(values.reshape(-1, 3)), [row[0] for row in rows])
    assert_close(list(input_slopes.reshape(-1, 3)), [row[1] for row in rows])
    assert_close(weight_slopes, sum((row[2] for row in rows), torch.zeros(18)))


def test_a_circuit_without_inputs_or_without_weights():
    circuit = embedding("angle", 2)
    layer = QuantumLayer(circuit, weights=circuit.parameters, initial_weights=[0.3, 1.1])
    layer().sum().backward()
    assert_close((layer(), layer.weight.grad), (layer.weight.cos(), -layer.weight.sin()))
    x = torch.randn(5, 2)
    assert_close(QuantumLayer(circuit, circuit.parameters)(x), x.cos())


def test_strided_whole_number_and_half_precision_inputs():
    layer, x = make_layer(), torch.arange(18.0).reshape(3, 6).T[::2] % 4
    expected = layer(x.contiguous())
    for variant in (x, x.long(), x.half()):
        assert_close(layer(variant), expected)


def test_a_nan_spoils_only_its_own_row():
    layer = make_layer()
    x = torch.randn(4, 3)
    x[1, 0] = torch.nan
    assert layer(x).isnan().all(1).tolist() == [False, True, False, False]
    assert layer(x).isfinite().all(1).tolist() == [True, False, True, True]


def test_a_gradient_of_zeros_that_has_no_memory():
    layer = make_layer()
    layer(torch.randn(4, 3)).sgn().sum().backward()
    assert layer.weight.grad.tolist() == [0] * 18


def test_no_grad_and_inference_mode_leave_later_training_whole():
    layer, x = make_layer(), torch.randn(4, 3)
    for mode in (torch.inference_mode, torch.no_grad):
        with mode():
            assert not layer(x).requires_grad
    assert_close(step(layer, x), step(make_layer(), x))


def test_two_calls_before_one_backward_pass():
    layer, (first, second) = make_layer(), torch.randn(2, 20, 3)
    (layer(first).square().sum() + layer(second).square().sum()).backward()
    assert_close(layer.weight.grad, step(layer, first)[2] + step(layer, second)[2])


def test_changing_the_weight_before_backward_raises():
    layer = make_layer()
    values = layer(torch.randn(2, 3))
    layer.weight.detach().add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        values.sum().backward()


def test_second_derivatives_with_a_weight_inside_a_function():
    features, circuit = embedding("angle", 2), ansatz("strong", 2, 1)
    whole = features.compose(circuit)
    whole.rxx(circuit.parameters[1].sin() * features.parameters[0], 0, 1)
    layer = QuantumLayer(whole, features.parameters, circuit.parameters).double()
    x = torch.randn(2, 2, dtype=torch.float64, requires_grad=True)
    differentiable = torch.autograd.grad(layer(x).square().sum(), (x, layer.weight), create_graph=True)
    assert_close(differentiable, step(layer, x.detach())[1:])
    assert torch.autograd.gradgradcheck(lambda x, weight: layer(x), (x, layer.weight))


def test_torch_func_by_a_closed_form():
    circuit, x = embedding("angle", 2), torch.tensor([0.3, 1.1])
    layer = QuantumLayer(circuit, circuit.parameters)
    assert_close(torch.func.jacrev(layer)(x), torch.diag(-x.sin()))
    assert_close(torch.func.hessian(lambda x: layer(x).sum())(x), torch.diag(-x.cos()))
    assert_close(torch.vmap(layer)(x.expand(4, 2)), x.cos().expand(4, 2))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda layer: pickle.loads(pickle.dumps(layer))])
def test_copies_are_equal_and_independent(duplicate):
    layer, x = make_layer(), torch.randn(4, 3)
    expected, twin = step(layer, x), duplicate(layer)
    layer.weight.detach().zero_()
    assert twin.weight is twin._weights
    assert_close(step(twin, x), expected)


def test_both_names_of_the_weight_stay_one_tensor():
    layer, other, x = make_layer(), make_layer(initial_weights=[0.5] * 18), torch.randn(2, 3)
    assert isinstance(layer, TorchConnector)
    state = {name: tensor.clone() for name, tensor in other.state_dict().items()}
    for change in (
        lambda: layer.to("meta"),
        lambda: layer.load_state_dict(state, assign=True),
        lambda: setattr(layer, "weight", torch.nn.Parameter(torch.full((18,), 0.5))),
        lambda: layer.double(),
    ):
        change()
        assert layer.weight is layer._weights
        assert len(list(layer.parameters())) == 1
    assert_close(layer(x), other(x))


def test_initial_weights_keep_their_precision_and_are_copied():
    values = np.full(18, 0.1)
    layer = make_layer(initial_weights=values)
    values[:] = 0
    assert layer.weight.tolist() == [0.1] * 18
    assert layer(torch.zeros(3)).dtype == torch.float32


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: make_layer(initial_weights=[1.0]), "must be 18 finite"),
        (lambda: make_layer(initial_weights=[np.nan] * 18), "must be 18 finite"),
        (lambda: make_layer()(torch.zeros(3, 4)), r"\(\.\.\., 3\), got \(3, 4\)"),
        (lambda: make_layer()(np.zeros(3)), "real torch tensor"),
        (lambda: make_layer()(), r"\(\.\.\., 3\)"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_many_threads_share_one_layer():
    layer, batches = make_layer(9), torch.randn(24, 50, 9)
    with ThreadPoolExecutor(6) as pool:
        found = list(pool.map(lambda x: step(layer, x), batches))
    assert_close(found, [step(layer, x) for x in batches])


def weight_slopes(layer, rows):
    return step(layer, torch.tensor(rows))[2].tolist()


@pytest.mark.skipif(torch.cuda.is_available(), reason="with a GPU, torch refuses autograd after a fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker_after_threads_were_used():
    layer, rows = make_layer(9), torch.randn(50, 9).tolist()
    expected = weight_slopes(layer, rows)
    context = multiprocessing.get_context("fork")
    answers = context.Queue()
    worker = context.Process(target=lambda: answers.put(weight_slopes(layer, rows)))
    worker.start()
    assert answers.get(timeout=60) == pytest.approx(expected, abs=1e-5)
    worker.join()


@pytest.mark.parametrize("threads", [1, 3])
def test_a_new_process_runs_a_pickled_layer_and_keeps_torchs_thread_setting(threads):
    layer, x = make_layer(9), torch.randn(50, 9)
    script = f"""
import pickle, sys, torch
torch.set_num_threads({threads})
layer, x = pickle.load(sys.stdin.buffer)
pickle.dump((layer(x).detach(), torch.get_num_threads()), sys.stdout.buffer)
"""
    done = subprocess.run([sys.executable, "-c", script], input=pickle.dumps((layer, x)), capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    assert_close(pickle.loads(done.stdout), (layer(x), threads))
    assert b"compiling" not in done.stderr


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_cuda_tensors_stay_on_the_gpu():
    layer, x = make_layer(12), torch.randn(20, 12)
    expected = step(layer, x)
    layer, x = layer.to("cuda"), x.to("cuda")
    step(layer, x)
    torch.cuda.set_sync_debug_mode("error")
    try:
        found = step(layer, x)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert all(tensor.is_cuda for tensor in found)
    assert_close(found, expected, check_device=False)


def test_measure_keeps_the_values_before_mitigation():
    features = embedding("angle", 2)
    backend = get_backend("aer", noise="readout:0.1", correct_readout=True)
    result = QuantumLayer(features, features.parameters, backend=backend).measure(torch.zeros(3, 1, 2))
    assert result.raw.errors.shape == (3, 1, 2)
    torch.testing.assert_close(result.raw.values, 0.8 * result.values)
