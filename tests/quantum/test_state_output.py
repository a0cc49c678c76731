"""The state vector as an output, against Qiskit's Statevector with its global phase."""

import numpy as np
import pytest
import torch
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import Parameter, ParameterVector
from qiskit.circuit.library import PauliEvolutionGate, RYGate, SXGate
from qiskit.quantum_info import SparsePauliOp, random_clifford, random_unitary
from qiskit.transpiler import CouplingMap

from rholink.hardware import get_backend
from rholink.quantum import Experiment, InputError, QuantumLayer
from tests.quantum.engine.test_paths import assert_all_paths_match_qiskit
from tests.quantum.reference import GATES, assert_matches_qiskit, random_experiment

KINDS = [tuple(GATES), ("ry", "cx", "cz", "cry"), ("rzz", "crz", "cp", "p", "cx", "h"), ("rz", "cx", "x")]


def state_of(experiment):
    circuit = experiment.circuit.copy()
    circuit.global_phase = experiment.inputs[0] * experiment.weights[0] + experiment.inputs[1].sin()
    return Experiment(circuit, experiment.inputs, experiment.weights, state=True)


@pytest.mark.parametrize("seed", range(12))
def test_random_circuits_give_qiskits_amplitudes_on_every_path(seed):
    experiment = random_experiment(seed, 1 + seed % 7, gates=(30, 30, 4)[seed % 3], names=KINDS[seed % 4])
    assert_all_paths_match_qiskit(state_of(experiment), seed)


def test_every_standard_gate_keeps_its_phase_over_many_turns():
    x, circuit = ParameterVector("x", 4), QuantumCircuit(4)
    circuit.h(range(4))
    for name, gate in GATES.items():
        gate = gate.base_class(*[9 * each for each in x[: len(gate.params)]])
        circuit.append(gate, np.roll(range(4), len(name))[: gate.num_qubits].tolist())
    assert_matches_qiskit(Experiment(circuit, x, state=True))


def test_nested_gates_keep_their_phase():
    x, inner = Parameter("x"), QuantumCircuit(2)
    inner.global_phase = 3 * x
    inner.rxx(x, 0, 1)
    circuit = QuantumCircuit(4, global_phase=0.4)
    circuit.initialize([0.6j, -0.8], 3)
    circuit.h(range(3))
    circuit.append(inner.to_gate(), [2, 0])
    circuit.append(inner.to_gate().control(1, ctrl_state=0, annotated=False), [1, 3, 0])
    circuit.unitary(random_unitary(4, seed=1), [3, 1])
    for seed in range(3):
        circuit.append(random_clifford(3, seed=seed), [0, 2, 1])
    circuit.append(RYGate(x).control(2, annotated=True), [0, 1, 2])
    circuit.append(SXGate().power(3, annotated=True), [1])
    circuit.append(PauliEvolutionGate(SparsePauliOp(["XY", "II"], [0.5, 2]), x), [0, 1])
    assert_matches_qiskit(Experiment(circuit, [x], state=True))


def test_a_transpiled_circuit_gives_the_state_of_its_original_qubits():
    source = state_of(random_experiment(2, qubits=3, gates=20, names=("u", "cx")))
    options = {"coupling_map": CouplingMap.from_line(60), "basis_gates": ["rz", "sx", "cx"]}
    routed = transpile(source.circuit, initial_layout=[7, 2, 4], optimization_level=0, **options)
    assert_matches_qiskit(Experiment(routed, source.inputs, source.weights, state=True), reference=source)


def small_layer(**options):
    source = state_of(random_experiment(0, qubits=2, gates=8, names=("u", "cx")))
    return QuantumLayer(source.circuit, source.inputs, source.weights, state=True, **options)


def test_the_layer_answers_in_complex_numbers_of_the_inputs_precision():
    layer = small_layer()
    assert (layer(torch.rand(2, 5, 3)).shape, layer(torch.rand(0, 3)).shape) == ((2, 5, 4), (0, 4))
    assert layer(torch.rand(3).double()).dtype == torch.complex128
    assert layer(torch.ones(3, dtype=torch.int64)).dtype == torch.complex64
    assert layer.half().measure(torch.rand(3).half()).values.dtype == torch.complex64


def test_second_derivatives_and_transforms_follow_the_state():
    layer, x = small_layer().double(), torch.rand(2, 3, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradgradcheck(layer, x, fast_mode=True)
    torch.testing.assert_close(torch.vmap(layer)(x), layer(x))

    def parts(x):
        return torch.view_as_real(layer(x))

    expected = torch.autograd.functional.jacobian(parts, x)
    torch.testing.assert_close(torch.func.jacfwd(parts)(x), expected)
    torch.testing.assert_close(torch.autograd.functional.jacobian(parts, x, vectorize=True), expected)


@pytest.mark.parametrize(
    "options",
    [{"name": "aer"}, {"name": "exact", "noise": "global:0.1"}, {"name": "ibm", "device": "fake_manila"}],
    ids=str,
)
def test_noise_and_shots_have_no_state_vector(options):
    with pytest.raises(InputError, match="without noise gives a state vector"):
        small_layer(backend=get_backend(**options))(torch.rand(3))


def test_a_state_that_is_mixed_or_too_wide_or_also_measured_is_refused():
    circuit = QuantumCircuit(2)
    circuit.h(1)
    circuit.reset(1)
    with pytest.raises(InputError, match="After 'reset'"):
        QuantumLayer(circuit, state=True)()
    with pytest.raises(InputError, match="no observables or measured"):
        Experiment(circuit, measured=[0], state=True)
    with pytest.raises(InputError, match="1 to 40 qubits"):
        Experiment(QuantumCircuit(100), state=True)
    with pytest.raises(InputError, match="of memory"):
        QuantumLayer(QuantumCircuit(40), state=True)()
