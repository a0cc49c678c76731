"""Resets, measurements in mid-circuit and classical control, against Qiskit's states and Aer."""

import numpy as np
import pytest
import torch
from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister
from qiskit.circuit import Parameter, ParameterVector
from qiskit.circuit.classical import expr
from qiskit.circuit.library import efficient_su2
from qiskit.quantum_info import Kraus, Operator, Statevector
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, depolarizing_error

from rholink.hardware import get_backend
from rholink.quantum import Experiment, InputError, QuantumLayer, Request
from rholink.quantum.branches import with_bits_on_qubits
from rholink.quantum.engine import routes
from rholink.quantum.engine.compiled import Compiled
from rholink.quantum.engine.engine import simulation_of
from rholink.quantum.engine.mixed import CompiledMixed
from tests.quantum.reference import assert_matches_qiskit, random_experiment


def histories(circuit, paths=None, wires=None, places=None):
    """Each sequence of outcomes, as its bits and its state with the root of its probability as the norm."""
    wires, places = wires or range(circuit.num_qubits), places or range(circuit.num_clbits)
    paths = [({}, Statevector.from_int(0, 2**circuit.num_qubits))] if paths is None else paths
    place = dict(zip([*circuit.qubits, *circuit.clbits], [*wires, *places], strict=True))
    for step in circuit.data:
        on, bits, before, paths = [place[q] for q in step.qubits], [place[c] for c in step.clbits], paths, []
        for known, state in before:
            if step.name == "if_else":
                tested, wanted = step.operation.condition
                tested = tested if isinstance(tested, ClassicalRegister) else [tested]
                holds = sum(known.get(place[bit], 0) << k for k, bit in enumerate(tested)) == wanted
                block = step.operation.params[0 if holds else 1]
                paths += [(known, state)] if block is None else histories(block, [(known, state)], on, bits)
            elif step.name in ("measure", "reset"):
                for outcome in (0, 1):
                    jump = np.outer(np.eye(2)[outcome * (step.name == "measure")], np.eye(2)[outcome])
                    after = state.evolve(Operator(jump), on)
                    paths += [(known | dict.fromkeys(bits, outcome), after)] if after.data.any() else []
            else:
                paths.append((known, state.evolve(step.operation, on)))
    return paths


def random_program(seed):
    rng, x = np.random.default_rng(seed), ParameterVector("x", 4)
    register = ClassicalRegister(2 + 2 * (seed % 4 == 0))
    circuit = QuantumCircuit(QuantumRegister(3), register)

    def add(depth):
        a, b, _ = rng.permutation(3).tolist()
        angle, bit = x[rng.integers(4)] + rng.normal(), register[rng.integers(len(register))]
        kind = rng.choice(
            ["gate", "measure", "reset", "branch"],
            p=[0.7, 0.15, 0.05, 0.1] if depth else [0.3, 0.3, 0.1, 0.3],
        )
        if kind == "measure":
            circuit.measure(a, bit)
        elif kind == "reset":
            circuit.reset(a)
        elif kind == "branch" and depth < 2:
            test = (bit, int(rng.integers(2))) if rng.random() < 0.6 else (register, int(rng.integers(4)))
            with circuit.if_test(test) as otherwise:
                add(depth + 1), add(depth + 1)
            if rng.random() < 0.5:
                with otherwise:
                    add(depth + 1)
        else:
            name, *arguments = [
                ("x", a),
                ("cx", a, b),
                ("rzz", angle, a, b),
                ("rx", angle, a),
                ("cry", angle, a, b),
                ("h", a),
                ("u", angle, 1, 2, a),
            ][rng.integers(7)]
            getattr(circuit, name)(*arguments)

    for qubit in range(3):
        circuit.u(x[qubit], x[3], 2, qubit)
    for bit in range(0 if seed % 4 else 4):
        circuit.rx(1, bit % 3)
        circuit.measure(bit % 3, bit)
    for _ in range(8):
        add(0)
    for qubit in range(seed % 4):
        circuit.ry(x[3], qubit)
    return circuit, x


def assert_value_and_slope(layer, reference, tolerance):
    point, direction = np.random.default_rng(0).normal(size=(2, 4))
    x = torch.tensor(point, requires_grad=True)
    found = layer(x)
    np.testing.assert_allclose(found.detach(), reference(point), atol=tolerance)
    upstream = np.cos(np.arange(len(found)))
    slope = (reference(point + 1e-5 * direction) - reference(point - 1e-5 * direction)) @ upstream / 2e-5
    found = torch.autograd.grad(found, x, torch.tensor(upstream))[0].numpy() @ direction
    assert found == pytest.approx(slope, abs=100 * tolerance)


@pytest.mark.parametrize("seed", range(16))
def test_random_programs_give_the_mean_over_their_histories(seed):
    circuit, x = random_program(seed)
    circuit.rx(0.3, range(3))  # Or else a last measurement is dropped.
    observables = ["ZII", "IXI", "IIY", "XZY"]

    def reference(point):
        states = [state for _, state in histories(circuit.assign_parameters(point))]
        return np.array(
            [sum(np.vdot(s, Operator.from_label(o).data @ s.data).real for s in states) for o in observables]
        )

    assert_value_and_slope(QuantumLayer(circuit, x, observables=observables), reference, 1e-9)
    if seed % 4 == 1:
        backend = get_backend("aer", shots=10**12)
        assert_value_and_slope(
            QuantumLayer(circuit, x, observables=observables, backend=backend), reference, 1e-5
        )


@pytest.mark.parametrize("seed", range(16, 24))
def test_bits_from_mid_circuit_are_reported(seed):
    circuit, x = random_program(seed)
    circuit.measure(0, 0)
    reporting, qubit_of = with_bits_on_qubits(circuit)

    def reference(point):
        shares = np.zeros(2 ** len(qubit_of))
        for bits, state in histories(circuit.assign_parameters(point)):
            shares[sum(bits.get(bit, 0) << k for k, bit in enumerate(qubit_of))] += np.vdot(state, state).real
        return shares

    assert_value_and_slope(QuantumLayer(reporting, x, measured=qubit_of.values()), reference, 1e-9)


def test_expressions_and_switches_choose_as_in_aer():
    register = ClassicalRegister(3)
    circuit = QuantumCircuit(QuantumRegister(4), register, ClassicalRegister(1))
    circuit.ry(1.2, range(3))
    circuit.measure(range(3), register)
    first, second, third = register
    for turn, test in enumerate(
        [
            expr.logic_or(expr.bit_xor(first, second), expr.logic_not(third)),
            expr.greater(expr.bit_and(expr.bit_not(register), 6), 2),
            expr.bit_xor(first, third),
        ]
    ):
        with circuit.if_test(test):
            circuit.ry(0.5 + turn, 3)
            circuit.x(3)
    with circuit.switch(register) as case:
        with case(1, 4):
            circuit.ry(1, 3)
        with case(case.DEFAULT):
            circuit.h(3)
    circuit.measure(3, 3)
    counts = AerSimulator(seed_simulator=0).run(circuit, shots=10_000).result().get_counts()
    shares = np.bincount([int(key.replace(" ", ""), 2) for key in counts], list(counts.values()), 16) / 10_000
    np.testing.assert_allclose(QuantumLayer(circuit, measured=range(4))().detach(), shares, atol=0.015)


@pytest.mark.parametrize("name", ["exact", "aer"])
def test_many_rounds_of_feedback_run_on_a_density_matrix(name):
    x, turn = ParameterVector("x", 4), QuantumCircuit(3, 1)
    for qubit in range(3):
        turn.u(x[qubit], 1, 2, qubit)
        turn.cx(qubit, (qubit + 1) % 3)
    circuit = turn.copy()
    for _ in range(50):
        circuit.measure(0, 0)
        with circuit.if_test((0, 1)):
            circuit.ry(x[3], 1)
            circuit.x(0)
        circuit.compose(turn, inplace=True)
    point = [0.1, 0.2, 0.3, 0.4]
    measuring = circuit.assign_parameters(point).measure_all(inplace=False)
    counts = AerSimulator(seed_simulator=0).run(measuring, shots=4000).result().get_counts()
    shares = np.bincount([int(key[:3], 2) for key in counts], list(counts.values()), 8) / 4000
    layer = QuantumLayer(circuit, x, measured=range(3), backend=get_backend(name, shots=10**6))
    np.testing.assert_allclose(layer(torch.tensor(point)).detach(), shares, atol=0.025)
    assert isinstance(simulation_of(layer.experiment).compiled, CompiledMixed)


def pooling():
    angle, circuit = Parameter("angle"), QuantumCircuit(2, 1)
    circuit.h(0)
    circuit.measure(0, 0)
    with circuit.if_test((0, 1)):
        circuit.ry(angle, 1)
    return circuit, [angle]


@pytest.mark.parametrize(
    ("name", "noise", "kept"), [("exact", None, 1), ("aer", None, 1), ("exact", "global:0.5", 0.5)]
)
def test_a_qubit_whose_bit_is_tested_loses_its_coherence(name, noise, kept):
    layer = QuantumLayer(
        *pooling(), observables=["IX", "ZI"], backend=get_backend(name, noise=noise, shots=10**12)
    )
    np.testing.assert_allclose(layer(torch.ones(1)).detach(), [0, kept * (1 + np.cos(1)) / 2], atol=1e-5)


def noise_model():
    model = NoiseModel()
    model.add_all_qubit_quantum_error(depolarizing_error(0.1, 1), "sx")
    return model


@pytest.mark.parametrize(
    "options",
    [
        {"name": "exact", "noise": "depolarizing:0.01"},
        {"name": "aer", "noise": "readout:0.1"},
        {"name": "exact", "noise": noise_model()},
        {"name": "aer", "noise": "fake_manila"},
        {"name": "ibm", "device": "fake_manila"},
    ],
    ids=range(5),
)
def test_branches_are_refused_where_gates_or_readings_have_errors(options):
    with pytest.raises(InputError, match="if_test"):
        QuantumLayer(*pooling(), backend=get_backend(**options))(torch.ones(1))


def test_what_cannot_be_deferred_is_named():
    looping, noisy, wide = QuantumCircuit(1, 1), QuantumCircuit(1, 1), QuantumCircuit(13, 13)
    with looping.while_loop((0, 0)):
        looping.h(0)
        looping.measure(0, 0)
    with noisy.if_test((0, 0)):
        noisy.append(Kraus([np.diag([1, 0]), np.diag([0, 1])]), [0])
    wide.measure(range(13), range(13))
    with wide.if_test((wide.cregs[0], 5)):
        wide.x(0)
    for circuit, message in ((looping, "'while_loop'"), (noisy, "not 'kraus'"), (wide, "up to 12 measured")):
        with pytest.raises(InputError, match=message):
            QuantumLayer(circuit)()
    with pytest.raises(InputError, match="no one state vector"):
        QuantumLayer(*pooling(), state=True)(torch.ones(1))


@pytest.mark.parametrize("seed", range(6))
def test_resets_on_fresh_qubits_equal_the_density_matrix(seed, monkeypatch):
    monkeypatch.setattr(routes, "_cycles", lambda route: float(isinstance(route, CompiledMixed)))
    source = random_experiment(seed, qubits=4, gates=10, names=("u", "cx", "rzz"), probabilities=seed % 2)
    circuit = source.circuit.copy()
    for qubit in (seed % 4, 1):
        circuit.reset(qubit)
        circuit.compose(source.circuit, inplace=True)
    circuit.append(Kraus([np.diag([1, 0]), np.diag([0, 1])]), [2])
    circuit.cx(2, 3)
    circuit.reset(0)
    outputs = {"observables": source.observables, "measured": source.measured}
    assert_matches_qiskit(Experiment(circuit, source.inputs, source.weights, **outputs))


def test_the_cheaper_of_fresh_qubits_and_the_density_matrix_is_chosen():
    def route(qubits, resets):
        block = efficient_su2(qubits, entanglement="full")
        circuit = block.copy()
        for _ in range(resets):
            circuit.reset(0)
            circuit.compose(block, inplace=True)
        return simulation_of(Experiment(circuit, weights=circuit.parameters)).compiled

    assert isinstance(route(14, 1), Compiled)
    assert isinstance(route(3, 30), CompiledMixed)


def test_aer_needs_no_density_matrix_for_a_reset():
    circuit = efficient_su2(12, entanglement="full", reps=1)
    circuit.reset(3)
    circuit.compose(efficient_su2(12, entanglement="full", reps=1, parameter_prefix="w"), inplace=True)
    layer = QuantumLayer(circuit.assign_parameters(np.linspace(0, 0.4, circuit.num_parameters)))
    exact, layer.backend = layer(), get_backend("aer", shots=10**12)
    torch.testing.assert_close(layer(), exact, atol=1e-4, rtol=0)
    request = Request(layer.experiment, torch.empty(1, 0), torch.empty(0))
    assert layer.backend.plan([request]).memory_bytes < 4**12
