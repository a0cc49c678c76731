"""Sampled training steps against Qiskit's density matrix, and against the engine's."""

import copy
import pickle

import numpy as np
import pytest
import torch
from qiskit import QuantumCircuit
from qiskit.quantum_info import Kraus, random_quantum_channel, random_unitary
from qiskit_aer.noise import amplitude_damping_error, depolarizing_error, thermal_relaxation_error

from rholink.hardware import get_backend
from rholink.quantum import Experiment, InputError, QuantumLayer, Request, ansatz, embedding
from rholink.quantum.engine import mixed
from tests.hardware.test_noisy_engine import READINGS, own_model
from tests.quantum.engine.test_engine import model
from tests.quantum.reference import qiskit_slope, qiskit_values, random_experiment

# Copies of one row, each with trajectories of its own.
COPIES, GROUPS = 100, 20


@pytest.fixture
def always_sampled(monkeypatch):
    monkeypatch.setattr(mixed.CompiledMixed, "_step_cycles", np.inf)


def random_channel(rng, width):
    seed, strength = int(rng.integers(2**31)), rng.uniform(0.02, 0.3)
    kinds = [
        Kraus(amplitude_damping_error(strength)),
        Kraus(thermal_relaxation_error(1, 0.7, strength)),
        Kraus(depolarizing_error(strength, 2)),
        Kraus(random_unitary(2, seed=seed)),
        Kraus(random_quantum_channel(2, seed=seed)),
        Kraus((1 - strength) * Kraus(np.eye(4)) + strength * random_quantum_channel(4, rank=3, seed=seed)),
    ]
    channel = kinds[rng.integers(len(kinds))]
    return channel.to_instruction(), rng.choice(width, channel.num_qubits, replace=False).tolist()


def with_channels(clean, rng):
    circuit, width = QuantumCircuit(clean.circuit.num_qubits), clean.circuit.num_qubits
    for index, instruction in enumerate(clean.circuit.data):
        circuit.append(instruction)
        if index % 4 == 1:
            circuit.append(*random_channel(rng, width))
        elif index == 8:
            circuit.reset(0)
    reading = {"measured": clean.measured} if clean.measured else {"observables": clean.observables}
    return Experiment(circuit, clean.inputs, clean.weights, **reading)


def step(backend, experiment, point, upstream, copies):
    """The result for copies of a row, and the mean gradient of Σ upstream × values."""
    inputs, weights = (torch.tensor(each, requires_grad=True) for each in point)
    result = backend.run([Request(experiment, inputs.expand(copies, -1), weights, training=True)])[0]
    slopes = torch.autograd.grad(result.values.mean(0) @ torch.tensor(upstream), (inputs, weights))
    return result, torch.cat([each.flatten() for each in slopes]).numpy()


def sampled(backend, experiment, point, upstream):
    results, slopes = zip(
        *(step(backend, experiment, point, upstream, COPIES) for _ in range(GROUPS)), strict=True
    )
    assert "sampled trajectories" in results[0].origin
    return np.concatenate([each.values.detach() for each in results]), np.array(slopes)


def assert_unbiased(samples, exact):
    error = samples.std(0, ddof=1) / np.sqrt(len(samples))
    np.testing.assert_array_less(np.abs(samples.mean(0) - exact), 5 * error + 1e-9)
    assert error.max() < 0.03 * max(1, np.abs(exact).max())


def random_row(experiment, rng):
    point = rng.normal(size=(1, len(experiment.inputs))), rng.normal(size=len(experiment.weights))
    return point, rng.normal(size=experiment.outputs)


@pytest.mark.parametrize("seed", range(8))
def test_means_are_qiskits_values_and_slopes_under_any_channels(always_sampled, seed):
    rng = np.random.default_rng(seed)
    experiment = with_channels(random_experiment(seed, 3 + seed // 2, 22, probabilities=seed % 3 == 0), rng)
    point, upstream = random_row(experiment, rng)
    backend = get_backend("exact", noise="readout:0", trajectories=2, seed=seed)
    values, slopes = sampled(backend, experiment, point, upstream)
    assert_unbiased(values, qiskit_values(experiment, *point)[0])
    directions = [rng.normal(size=each.shape) for each in point]
    along = slopes @ np.concatenate([each.ravel() for each in directions])
    assert_unbiased(along, qiskit_slope(experiment, *point, upstream, *directions))


@pytest.mark.parametrize(
    ("noise", "reading"),
    [
        ("depolarizing:0.03", "probabilities"),
        ("amplitude-damping:0.02", "each qubit"),
        ("thermal:20,15", "observables"),
        ("fake_manila", "observables"),
        ("fake_manila", "probabilities"),
        pytest.param(own_model(), "observables", id="own model"),
    ],
)
def test_means_are_the_density_matrixs_values_and_gradients(always_sampled, noise, reading):
    experiment = model("strong", 4, 1, "iqp", **READINGS[reading])
    point, upstream = random_row(experiment, np.random.default_rng(0))
    exact, gradient = step(get_backend("exact", noise=noise), experiment, point, upstream, 1)
    values, slopes = sampled(get_backend("exact", noise=noise, trajectories=2), experiment, point, upstream)
    assert_unbiased(values, exact.values.detach().numpy()[0])
    assert_unbiased(slopes, gradient)


def layer_of(name="strong", qubits=7, **options):
    features, circuit = embedding("angle", qubits=qubits), ansatz(name, qubits=qubits, layers=2)
    backend = get_backend("exact", noise="fake_guadalupe", **options)
    start = np.random.default_rng(0).uniform(0, 6, circuit.num_parameters).astype(np.float32)
    roles = features.parameters, circuit.parameters
    return QuantumLayer(features.compose(circuit), *roles, backend=backend, initial_weights=start)


@pytest.fixture(scope="module")
def ring():
    return layer_of(trajectories=8)


X = torch.linspace(-2, 2, 21).reshape(3, 7)


def test_only_a_training_step_of_a_dear_circuit_is_sampled(ring):
    exact = layer_of()(X).detach()
    assert "8 sampled trajectories" in ring.measure(X).origin
    with torch.no_grad():
        assert torch.equal(ring(X), exact)
    scored = copy.deepcopy(ring).eval().measure(X)
    assert scored.errors is None and torch.allclose(scored.values, exact, atol=1e-6)
    assert ring(X[:0]).shape == (0, 7)
    assert layer_of("mps", trajectories=8).measure(X).origin.startswith("exact")


def test_a_plan_says_what_is_sampled_and_that_it_is_cheaper(ring):
    step, score = (
        Request(ring.experiment, torch.zeros(100, 7), ring.weight, training=each) for each in (True, False)
    )
    sampled, exact = (ring.backend.plan([each], gradients=True) for each in (step, score))
    assert sampled.trajectories == 800 and sampled.gates == exact.gates
    assert 2 * sampled.cpu_seconds < exact.cpu_seconds
    assert ring.backend.plan([step]) == ring.backend.plan([score])


def test_errors_cover_the_spread_in_single_precision(ring):
    result = ring.measure(X[[0] * 2000])
    with torch.no_grad():
        assert_unbiased(result.values.numpy(), ring(X[:1])[0].numpy())
        ratios = result.errors.square().mean(0).sqrt() / result.values.std(0)
    # First jumps are spread evenly over the circuit, so the true error is somewhat less.
    assert ratios.min() > 0.95 and ratios.max() < 2


def test_a_seed_fixes_the_sequence_on_any_number_of_threads(ring):
    def two_steps(layer):
        return torch.stack([torch.autograd.grad(layer(X).square().sum(), layer.weight)[0] for _ in range(2)])

    twin, before = pickle.loads(pickle.dumps(ring)), torch.get_num_threads()
    try:
        torch.set_num_threads(1)
        alone = two_steps(twin)
        torch.set_num_threads(2)
        shared = two_steps(ring)
    finally:
        torch.set_num_threads(before)
    assert torch.equal(alone, shared) and not torch.equal(*alone)
    first, again, other = (layer_of(trajectories=2, seed=seed)(X) for seed in (1, 1, 2))
    assert torch.equal(first, again) and not torch.equal(first, other)


def test_a_row_that_is_not_a_number_spoils_no_other(ring):
    inputs = X.clone()
    inputs[1, 0] = torch.nan
    assert ring(inputs).isfinite().all(1).tolist() == [True, False, True]


def test_what_cannot_be_sampled_is_refused(ring):
    with pytest.raises(InputError, match="first derivatives"):
        torch.autograd.grad(ring(X).sum(), ring.weight, create_graph=True)
    with pytest.raises(InputError, match="trajectories"):
        get_backend("exact", noise="fake_manila", trajectories=1)
    for name, noise in [("aer", "fake_manila"), ("exact", None)]:
        with pytest.raises(InputError, match="'exact' and a noise"):
            get_backend(name, noise=noise, trajectories=4)
