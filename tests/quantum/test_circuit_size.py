"""Small descriptions of endless circuits are refused before anything is written out."""

import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Gate, Parameter
from qiskit.circuit.library import HGate, PauliEvolutionGate
from qiskit.quantum_info import SparsePauliOp
from qiskit.synthesis import LieTrotter

from rholink.pipelines.sensing.circuits import own_circuit_qubits, read_own_circuit
from rholink.quantum import Experiment, InputError, QuantumLayer

HEADER = 'OPENQASM 3.0; include "stdgates.inc"; input float[64] w; '
ANSATZ = HEADER + "qubit[2] q; ry(w) q[0]; "


def holding(operation):
    circuit = QuantumCircuit(1)
    circuit.append(operation, [0], copy=False)
    return circuit


def nested(levels, calls):
    gate = HGate()
    for level in range(levels):
        body = holding(gate)
        for _ in range(calls - 1):
            body.append(gate, [0], copy=False)
        gate = Gate(f"g{level}", 1, [])
        gate.definition = body
    return holding(gate)


def looped(*turns, empty=False):
    circuit = QuantumCircuit(1) if empty else holding(HGate())
    for count in turns:
        circuit, body = QuantumCircuit(1), circuit
        circuit.for_loop(range(count), None, body, [0], [])
    return circuit


def evolved():
    return holding(PauliEvolutionGate(SparsePauliOp(["X", "Z"]), 1, synthesis=LieTrotter(reps=10**9)))


@pytest.mark.parametrize(
    ("make", "limit"),
    [
        (lambda: nested(30, 2), "1,000,000 gates"),
        (lambda: nested(60, 1), "50 deep"),
        (lambda: looped(10**9), "1,000,000 gates"),
        (lambda: looped(10**9, empty=True), "1,000,000 gates"),
        (lambda: looped(1000, 1000, 1000), "1,000,000 gates"),
        (lambda: holding(HGate().power(10**9, annotated=True)), "1,000,000 gates"),
        (evolved, "1,000,000 gates"),
        (lambda: QuantumCircuit(100_000), "10,000 qubits"),
    ],
)
def test_a_circuit_past_a_limit_is_refused(make, limit):
    for use in (QuantumLayer, read_own_circuit):
        with pytest.raises(InputError, match=limit):
            use(make())


def test_modest_nesting_and_loops_are_written_out():
    assert len(Experiment(looped(5, 7)).circuit) == 35
    circuit = nested(5, 2)
    circuit.ry(weight := Parameter("w"), 0)
    assert Experiment(circuit, weights=[weight]).template.decompose(reps=5).size() == 33


def chain(first, body, levels=30, arguments=""):
    gates = [f"gate g{k + 1}{arguments} a {{ {body.replace('G', f'g{k}')} }}" for k in range(levels)]
    return f"gate g0{arguments} a {{ {first} }} " + " ".join(gates)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "qubit[1000000000] q;", "2 to 200 qubits"),
        (HEADER + "qubit[1000 * 1000 * (999 - -1)] q;", "2 to 200 qubits"),
        (HEADER + "ry(w) $1000000000;", "2 to 200 qubits"),
        (ANSATZ + "bit[1000000000] c;", "10,000 bits"),
        (ANSATZ + chain("h a;", "G a; G a;"), "100,000 gates"),
        (ANSATZ + chain("", "G a; G a;"), "100,000 gates"),
        (ANSATZ + chain("rx(s) a;", "G(s + t, s - t) a;", arguments="(s, t)"), "100,000 gates"),
        (ANSATZ + chain("h a;", "G a;", levels=60), "50 deep"),
        (ANSATZ + "for int i in [0:1000000000] { h q[0]; }", "remove 'for_loop'"),
        (ANSATZ + "ctrl(1000000000) @ x q[0], q[1];", "100,000 gates"),
        (ANSATZ + "ctrl @ " * 30 + "h q[0], q[1];", "100,000 gates"),
        (
            HEADER + "qubit[21] q; pow(0.5) @ ctrl(20) @ x " + ", ".join(f"q[{k}]" for k in range(21)) + ";",
            "100,000",
        ),
        (HEADER + "qubit[200] q; " + chain("h a;", "G a; G a;", levels=10) + " g10 q;", "100,000 gates"),
        (ANSATZ + "rx(9 ** 9 ** 9 ** 9) q[0];", "unsupported"),
        (ANSATZ + f"rx({'(' * 40_000}w{')' * 40_000}) q[0];", "1,000 operators"),
    ],
    ids=range(15),
)
def test_openqasm_past_a_limit_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        own_circuit_qubits(text)


def test_openqasm_within_the_limits_is_read():
    more = " g3 q; pow(1000) @ h q[0]; ctrl @ inv @ g2 q[0], q[1]; bit[2] c; barrier q;"
    assert own_circuit_qubits(ANSATZ + chain("h a;", "G a; G a;", levels=3) + more) == 2
