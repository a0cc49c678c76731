import copy
import pickle

import numpy as np
import pytest
import torch
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.quantum_info import SparsePauliOp, Statevector, random_hermitian

from rholink.hardware import ShotBackend, get_backend
from rholink.quantum import Experiment, InputError, Request

MANY = 10**10
X, W = ParameterVector("x", 2), ParameterVector("w", 3)


def awkward_circuit():
    """Controlled rotations, which Aer misreads, a product of parameters, and a parameter used twice."""
    circuit = QuantumCircuit(3)
    circuit.ry(X[0], 0)
    circuit.h(1)
    circuit.crx(X[1] * W[0], 0, 2)
    circuit.cp(W[1], 1, 2)
    circuit.cry(W[2], 2, 0)
    circuit.rzz(X[0] + W[1], 0, 1)
    circuit.crz(W[0], 1, 0)
    circuit.sx(2)
    return circuit


def observables(seed=0):
    dense = SparsePauliOp.from_operator(random_hermitian(8, seed=seed))
    return [dense, SparsePauliOp(["IIZ", "ZIZ", "III"], [1, -2, 0.5]), SparsePauliOp("YXI")]


def request(experiment, rows=2, seed=0, **options):
    generator = torch.Generator().manual_seed(seed)
    inputs, weights = (2 * torch.randn(shape, generator=generator).double() for shape in [(rows, 2), (3,)])
    return Request(experiment, inputs, weights, **options)


def exact(experiment, inputs, weights):
    rows = []
    for row in inputs.tolist():
        values = dict(zip([*X, *W], row + weights.tolist(), strict=True))
        state = Statevector(experiment.circuit.assign_parameters(values))
        if experiment.measured:
            rows.append(state.probabilities(experiment.measured))
        else:
            rows.append([state.expectation_value(each).real for each in experiment.observables])
    return torch.tensor(np.array(rows))


@pytest.fixture(scope="module")
def experiment():
    return Experiment(awkward_circuit(), X, W, observables=observables())


@pytest.mark.parametrize("noise", [None, "depolarizing:0", "depolarizing:1e-8"])
@pytest.mark.parametrize("seed", range(3))
def test_values_agree_with_statevector(seed, noise):
    outputs = [{"observables": observables(seed)}, {"measured": [2, 0]}, {}]
    asked = [request(Experiment(awkward_circuit(), X, W, **each), seed=seed) for each in outputs]
    for one, result in zip(asked, get_backend("aer", noise=noise, shots=MANY).run(asked), strict=True):
        assert (
            (result.values - exact(one.experiment, one.inputs, one.weights)).abs() <= 5 * result.errors + 1e-6
        ).all()
        assert result.errors.max() < 1e-4


@pytest.mark.parametrize("outputs", [{"observables": observables()}, {"measured": [0, 1]}])
def test_stated_errors_match_the_spread(outputs):
    one = request(Experiment(awkward_circuit(), X, W, **outputs), rows=1)
    repeated = Request(one.experiment, one.inputs.expand(300, -1), one.weights)
    (result,) = get_backend("aer", shots=400).run([repeated])
    np.testing.assert_allclose(result.errors.square().mean(0).sqrt(), result.values.std(0), rtol=0.15)


def test_errors_include_covariance_within_a_group():
    bell = QuantumCircuit(2)
    bell.h(0)
    bell.cx(0, 1)
    sums = [SparsePauliOp(["IZ", "ZI"], [1, sign]) for sign in (1, -1)]
    asked = Request(Experiment(bell, observables=sums), torch.empty(2, 0), torch.empty(0))
    (result,) = get_backend("aer", shots=10_000).run([asked])
    np.testing.assert_allclose(result.errors, [[0.02, 0]] * 2, atol=1e-4)
    assert result.values[0, 0] != result.values[1, 0]
    assert result.values.dtype == torch.float32


def test_each_row_gets_its_own_shots():
    shots = [1, 7, 1000]
    asked = request(Experiment(awkward_circuit(), X, W, measured=[0, 1, 2]), rows=3, shots=shots)
    (result,) = get_backend("aer").run([asked])
    counts = result.values * torch.tensor(shots)[:, None]
    torch.testing.assert_close(counts, counts.round())
    assert counts.sum(1).round().tolist() == shots
    assert result.errors[0].isnan().all()
    assert result.origin == "simulated on Aer with no noise, 1 to 1,000 shots"


def test_gradients_agree_with_finite_differences(experiment):
    asked = request(experiment)
    mix = torch.tensor([[1.0, -2, 3], [0.5, 1, -1]])
    expected = []
    for tensor in (asked.inputs, asked.weights):
        for index in np.ndindex(tensor.shape):
            sides = []
            for step in (1e-5, -2e-5):
                tensor[index] += step
                sides.append((exact(experiment, asked.inputs, asked.weights) * mix).sum())
            tensor[index] += 1e-5
            expected.append((sides[0] - sides[1]) / 2e-5)
    asked.inputs.requires_grad_()
    asked.weights.requires_grad_()
    _, result = get_backend("aer", shots=MANY).run([asked, asked])
    (result.values * mix).sum().backward()
    np.testing.assert_allclose(
        torch.cat([asked.inputs.grad.ravel(), asked.weights.grad]), expected, atol=2e-3
    )


def test_second_derivatives_raise(experiment):
    asked = request(experiment)
    asked.weights.requires_grad_()
    (result,) = get_backend("aer").run([asked])
    with pytest.raises(InputError, match="second derivatives"):
        torch.autograd.grad(result.values.sum(), asked.weights, create_graph=True)


def test_plan_counts_settings_and_only_the_shifts_that_are_needed():
    circuit = QuantumCircuit(2)
    for parameter, qubit in zip([*X, *W], [0, 1, 0, 1, 0], strict=True):
        circuit.ry(parameter, qubit)
    asked = request(Experiment(circuit, X, W, observables=["ZI", "IZ", "XX", "XI"]), rows=4)
    backend = get_backend("aer", shots=100)
    assert backend.plan([asked]).executions == 4 * 2 * 100
    assert backend.plan([asked]).gates == 5
    asked.weights.requires_grad_()
    assert backend.plan([asked], gradients=True).executions == 800 * (1 + 2 * 3)
    asked.inputs.requires_grad_()
    assert backend.plan([asked], gradients=True).executions == 800 * (1 + 2 * 5)


def test_seeds_fix_the_shots_and_copies_go_on_from_the_same_place(experiment):
    asked = [request(experiment)]
    backend = get_backend("aer", noise="depolarizing:0.01", seed=3)
    first = backend.run(asked)[0].values
    assert torch.equal(first, get_backend("aer", noise="depolarizing:0.01", seed=3).run(asked)[0].values)
    assert not torch.equal(first, get_backend("aer", noise="depolarizing:0.01", seed=4).run(asked)[0].values)
    copies = [copy.deepcopy(backend), pickle.loads(pickle.dumps(backend))]
    second = backend.run(asked)[0].values
    assert not torch.equal(first, second)
    assert all(torch.equal(second, each.run(asked)[0].values) for each in copies)


def test_no_rows_and_constant_observables(experiment):
    backend = get_backend("aer")
    assert backend.run([]) == []
    assert backend.run([request(experiment, rows=0)])[0].values.shape == (0, 3)
    (result,) = backend.run([request(Experiment(awkward_circuit(), X, W, observables=["III"]))])
    assert result.values.tolist() == [[1], [1]]
    assert not result.errors.any()


def test_bad_shots_and_angles_are_refused(experiment):
    for shots in (0, -1, 2.5):
        with pytest.raises(InputError, match="whole number"):
            get_backend("aer", shots=shots)
    asked = request(experiment)
    asked.inputs[1, 0] = torch.nan
    with pytest.raises(InputError, match="Row 1"):
        get_backend("aer").run([asked])


def test_a_trainable_exponent_gets_its_gradient():
    circuit = QuantumCircuit(1)
    circuit.ry(X[0] ** W[0], 0)
    weight = torch.tensor([0.5], dtype=torch.float64, requires_grad=True)
    asked = Request(Experiment(circuit, X[:1], W[:1]), weight.new_full((1, 1), 2), weight)
    get_backend("aer", shots=MANY).run([asked])[0].values.sum().backward()
    assert weight.grad.item() == pytest.approx(-np.sin(2**0.5) * 2**0.5 * np.log(2), abs=1e-4)


def test_probabilities_that_could_not_be_read_are_refused_before_any_shot():
    asked = Request(Experiment(QuantumCircuit(50), measured=range(50)), torch.empty(1, 0), torch.empty(0))
    with pytest.raises(InputError, match="measure fewer qubits"):
        ShotBackend(device=None, shots=1).run([asked])
