"""The noisy engine against Aer's density-matrix method, and against PennyLane's default.mixed."""

import copy
import gc
import pickle
import weakref
from dataclasses import replace
from functools import reduce
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from qiskit import QuantumCircuit, transpile
from qiskit.quantum_info import SparsePauliOp
from qiskit_aer import AerSimulator
from qiskit_aer.noise import (
    NoiseModel,
    ReadoutError,
    amplitude_damping_error,
    coherent_unitary_error,
    depolarizing_error,
    phase_damping_error,
    thermal_relaxation_error,
)
from qiskit_aer.noise.device import basic_device_gate_errors, basic_device_readout_errors
from qiskit_ibm_runtime.fake_provider import FakeFez, FakeGuadalupeV2

from benchmarks import noisy
from benchmarks.cases import Case
from rholink.hardware import get_backend
from rholink.hardware.noise.names import GATE_MICROSECONDS
from rholink.hardware.shots.grouping import measurement_of
from rholink.hardware.transpile import active_qubits, drop_idle_qubits, restrict, route
from rholink.quantum import Experiment, InputError, Plan, QuantumLayer, Request
from rholink.quantum.engine.compiled import Compiled
from tests.quantum.engine.test_engine import model, random_point
from tests.quantum.reference import random_experiment

NAMES = [
    *("depolarizing:0", "global:0.2", "qubit-depolarizing:0.1", "readout:0.02,0.1", "depolarizing:0.03"),
    *("amplitude-damping:0.05", "phase-damping:0.05", "thermal:5,4", "fake_fez"),
    *("global:1", "qubit-depolarizing:1", "readout:0.5", "amplitude-damping:1"),
]
READINGS = {
    "observables": {"observables": [SparsePauliOp(["XYZI", "IZZX", "IIII"], [0.5, -1, 0.3]), "YIIY", "IIII"]},
    "each qubit": {},
    "probabilities": {"measured": [3, 0, 2]},
}


def own_model():
    noise = NoiseModel(basis_gates=["rz", "sx", "x", "cx"])
    damping = amplitude_damping_error(0.1)
    noise.add_all_qubit_quantum_error(
        damping.tensor(coherent_unitary_error([[0.96, 0.28], [-0.28, 0.96]])), "cx"
    )
    noise.add_all_qubit_quantum_error(damping, ["sx", "measure"])
    noise.add_readout_error(ReadoutError([[0.97, 0.03], [0.1, 0.9]]), [0])
    return noise


def values(backend, experiment, inputs, weights):
    return backend.run([Request(experiment, inputs, weights)])[0].values


def aer_without_shot_noise(noise):
    """Its counts are Aer's probabilities themselves, to twelve digits."""
    backend = get_backend("aer", noise=noise, shots=10**12)
    backend.device._generator = SimpleNamespace(
        multinomial=lambda shots, probabilities: np.rint(shots[..., None] * probabilities).astype(np.int64)
    )
    return backend


@pytest.mark.parametrize("reading", READINGS)
@pytest.mark.parametrize("noise", [*NAMES, own_model()], ids=[*NAMES, "own model"])
def test_values_are_those_of_aers_probabilities(noise, reading):
    experiment = model("strong", 4, 1, "iqp", **READINGS[reading])
    point = random_point(experiment)
    exact, aer = get_backend("exact", noise=noise), aer_without_shot_noise(noise)
    torch.testing.assert_close(
        values(exact, experiment, *point), values(aer, experiment, *point), atol=1e-9, rtol=0
    )


GATE_ERRORS = {
    "depolarizing:0.03": lambda k: depolarizing_error(0.03, k),
    "amplitude-damping:0.05": lambda k: side_by_side(amplitude_damping_error(0.05), k),
    "phase-damping:0.05": lambda k: side_by_side(phase_damping_error(0.05), k),
    "thermal:5,4": lambda k: side_by_side(thermal_relaxation_error(5, 4, GATE_MICROSECONDS[k]), k),
}
LAST_ERRORS = {
    "global:0.2": [(depolarizing_error(0.2, 4), range(4))],
    "qubit-depolarizing:0.1": [(depolarizing_error(0.1, 1), [qubit]) for qubit in range(4)],
}
DEVICES = {"fake_guadalupe": FakeGuadalupeV2, "fake_fez": FakeFez}


def side_by_side(error, qubits):
    return error if qubits == 1 else error.tensor(error)


def aer_setup(name, template):
    """A template and a noise model that are built from Aer's own errors, with none of our channels."""
    if name in DEVICES:
        target = DEVICES[name]().target
        template = route(template, target)
        # Aer would take seconds to build the errors of a whole chip.
        used = restrict(target, active_qubits(template))
        noise = NoiseModel(basis_gates=list(used.operation_names))
        for gate, qubits, error in basic_device_gate_errors(target=used):
            noise.add_quantum_error(error, gate, qubits)
        for qubits, error in basic_device_readout_errors(target=used):
            noise.add_readout_error(error, qubits)
        return drop_idle_qubits(template), noise
    noise = NoiseModel(basis_gates=["rz", "sx", "x", "cx"])
    circuit = transpile(template.circuit, basis_gates=noise.basis_gates, optimization_level=0)
    if name in GATE_ERRORS:
        noise.add_all_qubit_quantum_error(GATE_ERRORS[name](1), ["sx", "x"])
        noise.add_all_qubit_quantum_error(GATE_ERRORS[name](2), "cx")
    elif name in LAST_ERRORS:
        for error, qubits in LAST_ERRORS[name]:
            circuit.append(error, qubits)
    else:
        for qubit in range(4):
            noise.add_readout_error(ReadoutError([[0.98, 0.02], [0.1, 0.9]]), [qubit])
    return replace(template, circuit=circuit), noise


def aer_probabilities(template, noise, angles):
    """Aer places the errors itself. It applies readout errors to shots only."""
    circuit = template.circuit.assign_parameters(angles, strict=False)
    circuit.save_probabilities(list(template.measured))
    result = AerSimulator(method="density_matrix", noise_model=noise).run(circuit, shots=1).result()
    errors = [noise._local_readout_errors.get((qubit,)) for qubit in template.measured[::-1]]
    confusion = reduce(np.kron, [np.eye(2) if error is None else error.probabilities for error in errors])
    return result.data()["probabilities"] @ confusion


@pytest.mark.parametrize("name", [*GATE_ERRORS, *LAST_ERRORS, "readout:0.02,0.1", *DEVICES])
def test_values_and_gradients_against_aers_own_noise_models(name):
    experiment = model("strong", 4, 2, "iqp", measured=[3, 0, 2])
    point, direction = random_point(experiment, 1), random_point(experiment, 1, seed=1)
    template, noise = aer_setup(name, measurement_of(experiment).template)

    def oracle(step):
        moved = (at.detach() + step * along for at, along in zip(point, direction, strict=True))
        angles = zip(experiment.template.parameters, experiment.angles(*moved)[0].tolist(), strict=True)
        return aer_probabilities(template, noise, dict(angles))

    found = values(get_backend("exact", noise=name), experiment, *(at.requires_grad_() for at in point))[0]
    np.testing.assert_allclose(found.detach(), oracle(0), atol=1e-7, rtol=0)
    upstream = np.linspace(-1, 2, 8)
    gradients = torch.autograd.grad(found @ torch.tensor(upstream), point)
    slope = sum((gradient * along).sum() for gradient, along in zip(gradients, direction, strict=True))
    assert slope.item() == pytest.approx((oracle(1e-5) - oracle(-1e-5)) @ upstream / 2e-5, abs=1e-6)


@pytest.mark.parametrize("name", ["mps", "strong"])
def test_a_training_step_against_pennylanes_default_mixed(name):
    case = Case("angle", name, 3, 2, batch=3)
    for ours, theirs in zip(noisy.rholink(case)(), noisy.default_mixed_torch(case)(), strict=True):
        torch.testing.assert_close(ours, theirs, atol=1e-6, rtol=0)


@pytest.mark.parametrize("seed", range(6))
def test_random_circuits_and_expressions_keep_their_gradients_through_routing(seed):
    experiment = random_experiment(seed, qubits=3, gates=8, probabilities=seed % 2 == 1)
    noise = ("fake_fez", "global:0.3", "readout:0.05,0.2")[seed % 3]
    point = [tensor.requires_grad_() for tensor in random_point(experiment, 1)]
    answers = []
    for backend in (get_backend("exact", noise=noise), aer_without_shot_noise(noise)):
        found = values(backend, experiment, *point)
        loss = (found * torch.linspace(-1, 1, experiment.outputs)).sum()
        answers.append([found, *torch.autograd.grad(loss, point)])
    torch.testing.assert_close(*answers, atol=1e-7, rtol=0)


def test_noise_after_the_circuit_needs_no_density_matrix():
    experiment = model("strong", 16, 3)
    point = random_point(experiment, 1)
    clean = values(get_backend("exact"), experiment, *point)
    expected = {"global:0.2": 0.8 * clean, "qubit-depolarizing:0.1": 0.9 * clean}
    for noise, wanted in (expected | {"readout:0.02,0.1": 0.88 * clean + 0.08}).items():
        backend = get_backend("exact", noise=noise)
        torch.testing.assert_close(values(backend, experiment, *point), wanted)
        assert isinstance(backend._simulation(experiment).compiled, Compiled)


def test_a_long_parity_with_readout_error_is_not_multiplied_out():
    circuit = QuantumCircuit(40)
    circuit.h(0)
    circuit.cx(range(39), range(1, 40))
    layer = QuantumLayer(
        circuit, observables="Z" * 40, backend=get_backend("exact", noise="readout:0.01,0.03")
    )
    assert layer().item() == pytest.approx((0.98**40 + 0.94**40) / 2, abs=1e-5)


def test_a_layer_names_its_noise_and_survives_copies_without_its_programs():
    experiment = model("mps", 3, 1)
    backend = get_backend("exact", noise="fake_fez")
    layer = QuantumLayer(experiment.circuit, experiment.inputs, experiment.weights, backend=backend)
    x, size = torch.rand(2, 3), len(pickle.dumps(backend))
    result = layer.measure(x)
    assert (result.origin, result.errors, backend.shots) == (
        "exact simulation with the noise of fake_fez",
        None,
        None,
    )
    assert len(pickle.dumps(backend)) == size
    for twin in (copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        torch.testing.assert_close(twin(x), result.values)
    assert layer(x[:0]).shape == (0, 3)


def test_an_experiment_is_compiled_once_and_then_let_go():
    backend, experiment = get_backend("exact", noise="depolarizing:0.01"), model("mps", 2, 1)
    values(backend, experiment, *random_point(experiment))
    simulation = weakref.ref(backend._simulation(experiment))
    assert simulation() is backend._simulation(experiment)
    del experiment
    gc.collect()
    assert simulation() is None


def test_a_plan_tells_cheap_circuits_from_dear_ones_and_refuses_what_cannot_fit():
    backend = get_backend("exact", noise="fake_fez")

    def plan(*shape):
        experiment = model(*shape)
        return backend.plan([Request(experiment, *random_point(experiment, 100))], gradients=True)

    chain, ring = plan("mps", 15, 3), plan("strong", 8, 3)
    assert 0 < 20 * chain.cpu_seconds < ring.cpu_seconds
    assert chain.memory_bytes < 16 * 8 * 4**8 < ring.memory_bytes
    with pytest.raises(InputError, match=r"holds 18 qubits in one density matrix.*use fewer qubits"):
        plan("strong", 18, 4)


def test_a_constant_circuit_and_terms_that_cancel():
    circuit = QuantumCircuit(2)
    circuit.x(0)
    observable = SparsePauliOp(["IZ", "XI", "XI", "IY", "IY"], [1, 1, -1, 2, -2])
    experiment = Experiment(circuit, observables=observable)
    found = values(get_backend("exact", noise="depolarizing:0.1"), experiment, *random_point(experiment, 1))
    assert found.item() == pytest.approx(-0.9)


@pytest.mark.parametrize("noise", [None, "global:0.1", "depolarizing:0.1"])
def test_plans_take_empty_batches_and_add_up(noise):
    backend, experiment = get_backend("exact", noise=noise), model("mps", 3, 1)
    none, some = (backend.plan([Request(experiment, *random_point(experiment, rows))]) for rows in (0, 5))
    assert none.cpu_seconds == 0 < some.cpu_seconds == (Plan(gates=0) + none + some).cpu_seconds
