"""The trellis against Qiskit's Statevector on a few qubits, and against Aer's matrix products on many."""

import math

import numpy as np
import pytest
import torch
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.circuit.library import efficient_su2, n_local, real_amplitudes, z_feature_map, zz_feature_map
from qiskit.quantum_info import SparsePauliOp
from qiskit_aer import AerSimulator

from rholink.quantum import Engine, Experiment, Request, ansatz
from rholink.quantum.engine.autograd import evaluate
from rholink.quantum.engine.compile.trellis import plan_trellis
from rholink.quantum.engine.cpu.runner import CpuRunner
from rholink.quantum.engine.engine import simulation_of
from rholink.quantum.engine.gpu.runner import TorchRunner
from rholink.quantum.engine.gpu.trellis import TrellisSteps
from tests.quantum.engine.test_engine import random_point, run
from tests.quantum.engine.test_paths import DEVICES, assert_all_paths_match_qiskit
from tests.quantum.reference import GATES, random_experiment


def trellis_paths(experiment, dtype):
    compiled = simulation_of(experiment).compiled
    fused = compiled.fused
    plan = plan_trellis(fused, math.inf)
    runner = CpuRunner(fused, plan.trellis, 16, 1e9, dtype)
    compiled.on_cpu = lambda *_: runner
    yield "kernels", "cpu", lambda inputs, weights: evaluate(compiled, inputs, weights)
    for device in map(torch.device, DEVICES):
        steps = TorchRunner(fused, TrellisSteps(fused, plan, dtype, device), device)
        yield f"torch on {device}", device, lambda x, w, run=steps: run(compiled.columns.per_row(x, w), w)


def between_rotations(experiment):
    """A few gates alone would leave most expectation values at zero."""
    circuit, layer = experiment.circuit, experiment.circuit.copy_empty_like()
    for qubit in range(circuit.num_qubits):
        layer.u(experiment.inputs[qubit % 3] + qubit, experiment.weights[qubit % 5], 0.4, qubit)
    reading = (
        {"measured": experiment.measured} if experiment.measured else {"observables": experiment.observables}
    )
    return Experiment(layer.compose(circuit).compose(layer), experiment.inputs, experiment.weights, **reading)


@pytest.mark.parametrize("seed", range(16))
def test_random_circuits_over_all_gates_of_one_or_two_qubits(seed):
    names = [name for name, gate in GATES.items() if gate.num_qubits <= 2]
    experiment = random_experiment(seed, 1 + seed % 6, gates=8, names=names, probabilities=seed % 4 == 3)
    assert_all_paths_match_qiskit(between_rotations(experiment), seed, trellis_paths)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    "names",
    [("ry", "cx", "cz", "swap"), ("rzz", "crz", "cx", "h"), ("h", "s", "sx", "y", "cx", "t"), ("rz", "cx")],
    ids=["real", "phases", "constant", "no superposition"],
)
def test_circuits_in_which_most_paths_vanish(names, seed):
    experiment = random_experiment(seed, 5, gates=(2, 20)[seed > 0], names=names, probabilities=seed > 3)
    assert_all_paths_match_qiskit(experiment, seed, trellis_paths)


@pytest.mark.parametrize("seed", range(4))
def test_any_clifford_circuit_between_rotations(seed):
    names = ("h", "s", "sx", "cx", "cz", "iswap", "ecr")
    experiment = random_experiment(seed, 7, gates=60, names=names, probabilities=seed == 3)
    assert_all_paths_match_qiskit(between_rotations(experiment), seed, trellis_paths)


@pytest.mark.parametrize("observable", ["II", "XY"])
def test_outputs_that_no_angle_can_change(observable):
    x, w, circuit = Parameter("x"), Parameter("w"), QuantumCircuit(2)
    circuit.ry(x * w, 0)
    circuit.cx(0, 1)
    experiment = Experiment(circuit, [x], [w], observables=[observable, "YX"])
    assert_all_paths_match_qiskit(experiment, 0, trellis_paths)


def chain(qubits):
    return zz_feature_map(qubits, entanglement="linear"), real_amplitudes(qubits, reps=1)


def ring(qubits):
    return z_feature_map(qubits), efficient_su2(qubits, reps=2, entanglement="circular")


def all_pairs(qubits):
    return z_feature_map(qubits), n_local(qubits, "ry", "cz", reps=2)


def tree(qubits):
    return zz_feature_map(qubits, entanglement="linear"), ansatz("ttn", qubits, 1)


def wide_experiment(design, qubits, order=None, **reading):
    features, circuit = design(qubits)
    whole = QuantumCircuit(qubits).compose(features.compose(circuit), order)
    return Experiment(whole, features.parameters, circuit.parameters, **reading)


def aer_values(experiment, row, weights):
    values = dict(
        zip(experiment.inputs + experiment.weights, [*row.tolist(), *weights.tolist()], strict=True)
    )
    circuit = experiment.circuit.assign_parameters(values)
    if experiment.measured:
        circuit.save_probabilities(list(experiment.measured), label="0")
    for number, operator in enumerate(experiment.observables or ()):
        circuit.save_expectation_value(operator, circuit.qubits, label=str(number))
    simulator = AerSimulator(method="matrix_product_state", matrix_product_state_truncation_threshold=1e-28)
    data = simulator.run(circuit, shots=1).result().data()
    return np.hstack([data[str(number)] for number in range(len(experiment.observables or "0"))])


def wide_observables(qubits):
    bonds = [(pair, [qubit, qubit + 1], 0.1) for qubit in range(qubits - 1) for pair in ("XX", "YZ")]
    strings = [("Z", [0], 1), ("Z", [qubits - 1], 1), ("XYZ", [1, qubits // 2, qubits - 2], 1)]
    return [SparsePauliOp.from_sparse_list(terms, qubits) for terms in (bonds, *zip(strings))]


@pytest.mark.parametrize(
    ("design", "qubits", "probabilities"),
    [(chain, 100, False), (chain, 60, True), (ring, 44, False), (all_pairs, 26, False), (tree, 32, True)],
)
def test_wide_circuits_match_aers_matrix_product_states(design, qubits, probabilities):
    reading = (
        {"measured": [qubits - 1, 0, 9, 8]} if probabilities else {"observables": wide_observables(qubits)}
    )
    experiment = wide_experiment(design, qubits, **reading)
    point, direction = random_point(experiment, 1), random_point(experiment, 1, seed=1)
    values = run(experiment, *(tensor.requires_grad_() for tensor in point))[0]
    np.testing.assert_allclose(values.detach(), aer_values(experiment, point[0][0], point[1]), atol=1e-8)
    upstream = np.linspace(-1, 2, experiment.outputs)
    up, down = (
        aer_values(experiment, (point[0] + h * direction[0])[0], point[1] + h * direction[1]) @ upstream
        for h in (1e-5, -1e-5)
    )
    gradients = torch.autograd.grad(values @ torch.tensor(upstream), point)
    slope = sum((gradient * along).sum() for gradient, along in zip(gradients, direction, strict=True))
    assert slope.item() == pytest.approx((up - down) / 2e-5, abs=1e-4)


@pytest.mark.parametrize("design", [chain, ring, all_pairs, tree])
def test_the_numbering_of_the_qubits_changes_neither_values_nor_much_of_the_cost(design):
    order = np.random.default_rng(0).permutation(64).tolist()
    plain, shuffled = wide_experiment(design, 64), wide_experiment(design, 64, order)
    point = random_point(plain)
    torch.testing.assert_close(run(shuffled, *point)[:, order], run(plain, *point))
    costs = [Engine().plan([Request(each, *point)]).cpu_seconds for each in (plain, shuffled)]
    assert costs[1] < 4 * costs[0]


def test_second_derivatives_and_transforms_on_a_wide_chain():
    experiment = wide_experiment(chain, 42)
    (inputs, weights), (_, direction) = random_point(experiment), random_point(experiment, seed=1)

    def loss(weights):
        return run(experiment, inputs, weights).square().sum()

    def gradient(weights):
        return torch.autograd.functional.vjp(loss, weights)[1]

    torch.testing.assert_close(torch.func.grad(loss)(weights), gradient(weights))
    curvature = torch.autograd.functional.vhp(loss, weights, direction)[1]
    differences = (gradient(weights + 1e-5 * direction) - gradient(weights - 1e-5 * direction)) / 2e-5
    torch.testing.assert_close(curvature, differences, atol=1e-6, rtol=0)
