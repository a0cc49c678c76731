"""Circuits with channels, on every path, against Qiskit's DensityMatrix."""

from functools import partial

import numpy as np
import pytest
import torch
from qiskit import QuantumCircuit
from qiskit.circuit import Instruction, Parameter
from qiskit.circuit.library import Reset
from qiskit.quantum_info import Kraus, SparsePauliOp, random_quantum_channel
from qiskit_aer.noise import amplitude_damping_error, depolarizing_error

from rholink.quantum import Engine, Experiment, InputError, QuantumLayer, Request, ansatz, embedding
from rholink.quantum.engine.autograd import evaluate
from rholink.quantum.engine.compile import tapes
from rholink.quantum.engine.compiled import Compiled
from rholink.quantum.engine.engine import simulation_of
from rholink.quantum.engine.mixed import CompiledMixed
from tests.quantum.engine.test_engine import assert_matches_qiskit, model, random_point
from tests.quantum.engine.test_paths import DEVICES, assert_all_paths_match_qiskit
from tests.quantum.reference import random_experiment

DAMPING = Kraus(amplitude_damping_error(0.1).to_quantumchannel()).to_instruction()


def rebuilt(experiment, circuit):
    reading = {"observables": experiment.observables, "measured": experiment.measured}
    return Experiment(circuit, experiment.inputs, experiment.weights, **reading)


def with_random_channels(experiment, seed):
    """Channels are mixed with the identity, so that values and gradients stay far from zero."""
    rng, circuit = np.random.default_rng(seed), experiment.circuit.copy_empty_like()
    for number, step in enumerate(experiment.circuit.data):
        circuit.append(step)
        if number % 3 == 0:
            width = rng.integers(1, min(2, circuit.num_qubits) + 1)
            strong = Kraus(random_quantum_channel(2**width, rank=2, seed=rng)).data
            channel = Kraus([0.8**0.5 * np.eye(2**width), *(0.2**0.5 * part for part in strong)])
            operation = Reset() if width == 1 and rng.random() < 0.2 else channel.to_instruction()
            circuit.append(operation, rng.choice(circuit.num_qubits, width, replace=False).tolist())
    return rebuilt(experiment, circuit)


def damped(experiment):
    circuit = experiment.circuit.copy_empty_like()
    for step in experiment.circuit.data:
        circuit.append(step)
        for qubit in step.qubits:
            circuit.append(DAMPING, [qubit], copy=False)
    return rebuilt(experiment, circuit)


def every_path(monkeypatch, experiment, dtype):
    density = simulation_of(experiment).compiled.density
    for name, most in (("all states kept", 10**9), ("checkpoints", 0)):
        monkeypatch.setattr(tapes, "_MOST_KEPT_VECTORS", most)
        yield name, "cpu", partial(evaluate, CompiledMixed(density))
    for device in map(torch.device, DEVICES):
        compiled = CompiledMixed(density)
        run, columns = compiled.in_torch(dtype, device), compiled.columns
        yield (
            f"torch on {device}",
            device,
            lambda x, w, run=run, columns=columns: run(columns.per_row(x, w), w),
        )


@pytest.mark.parametrize("seed", range(20))
def test_random_circuits_with_random_channels(seed, monkeypatch):
    experiment = random_experiment(seed, qubits=1 + seed % 5, gates=18, probabilities=seed % 4 == 3)
    assert_all_paths_match_qiskit(
        with_random_channels(experiment, seed), seed, partial(every_path, monkeypatch)
    )


@pytest.mark.parametrize(
    "reading",
    [{}, {"measured": [4, 0, 2]}, {"observables": ["ZZZZZ", "XIIIX", "IIIII"]}],
    ids=["each qubit", "probabilities", "long strings"],
)
def test_qubits_that_are_read_long_before_the_end(reading, monkeypatch):
    experiment = damped(model("mps", 5, 1, **reading))
    assert simulation_of(experiment).compiled.density.live_qubits <= 2
    assert_all_paths_match_qiskit(experiment, 0, partial(every_path, monkeypatch))


@pytest.mark.parametrize("reading", [{"observables": ["XYZ", "IZZ"]}, {"measured": [2, 0]}])
def test_channels_at_the_very_end_leave_the_state_pure(reading):
    experiment = model("strong", 3, 2, **reading)
    circuit = experiment.circuit.copy()
    for qubit in (0, 1, 2, 0):
        circuit.append(DAMPING, [qubit])
    experiment = rebuilt(experiment, circuit)
    assert isinstance(simulation_of(experiment).compiled, Compiled)
    assert_matches_qiskit(experiment)


def test_a_wide_noisy_ghz_state_by_its_closed_form():
    angle, circuit, width, p = Parameter("angle"), QuantumCircuit(60), 60, 0.01
    circuit.ry(angle, 0)
    for qubit in range(width - 1):
        circuit.cx(qubit, qubit + 1)
        circuit.append(depolarizing_error(p, 2), [qubit, qubit + 1])
    x = torch.tensor([[0.7]], dtype=torch.float64, requires_grad=True)
    value = QuantumLayer(circuit, [angle], observables=SparsePauliOp("X" * width))(x)
    (slope,) = torch.autograd.grad(value, x)
    shrink = (1 - p) ** (width - 1)
    assert (value.item(), slope.item()) == pytest.approx((shrink * np.sin(0.7), shrink * np.cos(0.7)))


def test_second_derivatives_under_noise():
    features, circuit = embedding("angle", 2), ansatz("strong", 2)
    experiment = damped(Experiment(features.compose(circuit), features.parameters, circuit.parameters))
    point = [tensor.requires_grad_() for tensor in random_point(experiment, rows=1)]
    assert torch.autograd.gradgradcheck(lambda *at: Engine().run([Request(experiment, *at)])[0].values, point)


def test_a_density_matrix_that_cannot_fit_is_refused_with_its_size():
    experiment = damped(model("strong", 40, 4))
    with pytest.raises(InputError, match=r"holds \d\d qubits in one density matrix, which needs about 10\^"):
        Engine().plan([Request(experiment, *random_point(experiment))])


def test_checkpoints_keep_memory_far_below_a_state_for_each_gate():
    experiment = damped(model("strong", 9, 12))
    request = Request(experiment, *(tensor.float() for tensor in random_point(experiment, rows=16)))
    forward, both = (Engine().plan([request], gradients=wanted) for wanted in (False, True))
    state_bytes = 16 * 4 * 4**9
    assert 2 * state_bytes < forward.memory_bytes < 2.1 * state_bytes < both.memory_bytes < 25 * state_bytes
    assert 0 < 2 * forward.cpu_seconds < both.cpu_seconds


@pytest.mark.parametrize(
    ("operation", "message"),
    [
        (
            Kraus(random_quantum_channel(8, rank=2, seed=0)).to_instruction(),
            r"'kraus' on qubits \[0, 1, 2\].*aer",
        ),
        (Instruction("mystery", 1, 0, []), r"'mystery' on qubits \[0\].*aer"),
        (Instruction("kraus", 1, 0, [np.eye(2) / 2]), "does not preserve the trace"),
    ],
)
def test_what_is_no_local_channel_is_refused(operation, message):
    circuit = QuantumCircuit(3)
    circuit.append(operation, range(operation.num_qubits))
    with pytest.raises(InputError, match=message):
        QuantumLayer(circuit)()
