"""Gates that act as a whole on the state vector, against Qiskit's Statevector."""

import numpy as np
import pytest
import torch
from qiskit import QuantumCircuit
from qiskit.circuit.library import (
    DiagonalGate,
    HGate,
    Initialize,
    Isometry,
    MCPhaseGate,
    MCXGate,
    QFTGate,
    RYGate,
    StatePreparation,
    SwapGate,
    UnitaryGate,
)
from qiskit.quantum_info import Statevector, random_statevector, random_unitary

from rholink.hardware import get_backend
from rholink.quantum import Engine, Experiment, QuantumLayer, Request
from rholink.quantum.engine import routes, segments
from rholink.quantum.engine.engine import simulation_of
from tests.quantum.reference import assert_matches_qiskit, random_experiment

UNITARY = UnitaryGate(random_unitary(8, seed=0))
ON_ANY_STATE = {
    "unitary": UNITARY,
    "diagonal": DiagonalGate(np.exp(1j * np.arange(8) ** 2).tolist()),
    "fourier": QFTGate(4),
    "mcx": MCXGate(4, ctrl_state=6),
    "mcp": MCPhaseGate(0.7, 3),
    "controlled h": HGate().control(3, ctrl_state=1, annotated=False),
    "controlled swap": SwapGate().control(2, ctrl_state=2, annotated=False),
    "controlled unitary": UnitaryGate(random_unitary(4, seed=1)).control(1, ctrl_state=0, annotated=False),
    "annotated": UNITARY.inverse(annotated=True)
    .power(2, annotated=True)
    .control(2, ctrl_state=1, annotated=True),
    "annotated rotation": RYGate(0.3).control(3, annotated=True),
}
ON_FRESH_QUBITS = {
    "preparation": StatePreparation(random_statevector(8, seed=2)),
    "initialize": Initialize(random_statevector(4, seed=3)),
    "isometry": Isometry(random_unitary(8, seed=4).data[:, :2], 0, 0),
}


@pytest.fixture
def always_whole(monkeypatch):
    for name in ("_HANDOVER", "_STEPS_FOR_A_RIVAL"):
        monkeypatch.setattr(routes, name, 0)
    monkeypatch.setattr(routes, "_ROTATION", 10**9)


def around(gate, seed, *, fresh=False, **outputs):
    source = random_experiment(seed, qubits=6, gates=15, names=("u", "cx", "rzz"))
    wires = np.random.default_rng(seed).permutation(6).tolist()
    circuit = QuantumCircuit(6, global_phase=source.weights[0])
    if fresh:
        before = random_experiment(seed, 3, gates=6, names=("u", "cx")).circuit
        others = [*wires[3:]] if not isinstance(gate, Isometry) else [wires[0], *wires[4:]]
        circuit.compose(
            before.assign_parameters(np.linspace(1, 2, before.num_parameters)), others, inplace=True
        )
        circuit.rx(source.inputs[0], others)
    else:
        circuit.compose(source.circuit, inplace=True)
    circuit.append(gate, wires[: gate.num_qubits])
    circuit.compose(source.circuit, inplace=True)
    return Experiment(
        circuit, source.inputs, source.weights, **(outputs or {"observables": source.observables})
    )


@pytest.mark.parametrize(("seed", "name"), list(enumerate(ON_ANY_STATE | ON_FRESH_QUBITS)))
def test_each_kind_acts_as_in_qiskit_with_its_phase(seed, name, always_whole):
    experiment = around(
        (ON_ANY_STATE | ON_FRESH_QUBITS)[name], seed, fresh=name in ON_FRESH_QUBITS, state=True
    )
    assert_matches_qiskit(experiment)
    assert isinstance(simulation_of(experiment).compiled, segments.Segmented)


@pytest.mark.parametrize("name", ["preparation", "isometry"])
def test_on_used_qubits_a_preparation_is_its_definition(name, always_whole):
    assert_matches_qiskit(around(ON_FRESH_QUBITS[name], 0))


def several():
    source = around(ON_FRESH_QUBITS["preparation"], 1, fresh=True)
    circuit = source.circuit.copy()
    circuit.append(UNITARY, [5, 0, 2])
    circuit.append(QFTGate(3), [1, 2, 4])
    circuit.reset(2)
    circuit.rxx(source.inputs[1], 2, 3)
    circuit.append(MCXGate(5), [0, 1, 2, 3, 5, 4])
    return Experiment(circuit, source.inputs, source.weights, measured=[4, 2])


def test_a_chain_of_dense_gates_with_a_reset(always_whole, monkeypatch):
    monkeypatch.setattr(routes, "_MOST_NARROW_ROTATIONS", 0)
    experiment = several()
    assert_matches_qiskit(experiment)
    assert len(simulation_of(experiment).compiled.parts) == 4
    monkeypatch.setattr(segments, "_SURELY_FITS_BYTES", 0)
    monkeypatch.setattr(segments, "spare_bytes", lambda device: 1)
    assert_matches_qiskit(experiment)


def test_transforms_second_derivatives_and_single_rows_pass_through_a_matrix(always_whole):
    experiment = around(UNITARY, 3)
    layer = QuantumLayer(experiment.circuit, experiment.inputs, experiment.weights).double()
    x = torch.rand(1, 3, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradgradcheck(layer, x, fast_mode=True)
    expected = torch.autograd.functional.jacobian(layer, x)
    torch.testing.assert_close(torch.func.jacrev(layer)(x), expected)
    torch.testing.assert_close(torch.func.jacfwd(layer)(x), expected)
    torch.testing.assert_close(torch.autograd.functional.jacobian(layer, x, vectorize=True), expected)


@pytest.mark.parametrize("backend", ["exact", "aer"])
def test_a_large_unitary_is_never_decomposed(backend, monkeypatch):
    monkeypatch.delattr(UnitaryGate, "_define")
    circuit = QuantumCircuit(8)
    circuit.unitary(np.kron(*(random_unitary(16, seed=seed).data for seed in (5, 6))), range(8))
    request = Request(Experiment(circuit, measured=range(8)), torch.empty(1, 0), torch.empty(0))
    found = get_backend(backend, shots=10**12).run([request])[0].values[0]
    np.testing.assert_allclose(found, Statevector(circuit).probabilities(), atol=1e-6)
    assert Engine().plan([request]).cpu_seconds < 0.01


def test_small_unitaries_in_a_wide_circuit_need_no_state_vector():
    circuit = QuantumCircuit(30)
    for first in range(0, 30, 3):
        circuit.append(UNITARY, range(first, first + 3))
    state = Statevector(UNITARY.to_matrix()[:, 0])
    expected = [state.probabilities([qubit]) @ [1, -1] for qubit in range(3)] * 10
    np.testing.assert_allclose(QuantumLayer(circuit)().detach(), expected, atol=1e-5)
