import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit.library import efficient_su2
from qiskit.quantum_info import Operator

from rholink.pipelines.sensing.circuits import build_circuit, read_own_circuit
from rholink.pipelines.sensing.settings import QNNArchitecture
from rholink.quantum.errors import InputError

HEADER = 'OPENQASM 3.0; include "stdgates.inc"; input float[64] a; '


def test_a_users_circuit_keeps_its_weight_order_and_repeats_with_new_weights():
    mine = efficient_su2(3, reps=1)
    circuit, inputs, weights = build_circuit(QNNArchitecture(qasm=read_own_circuit(mine), qubits=3, layers=2))
    values = np.random.default_rng(0).normal(size=24)
    bound = circuit.assign_parameters(dict.fromkeys(inputs, 0) | dict(zip(weights, values, strict=True)))
    expected = mine.assign_parameters(values[:12]).compose(mine.assign_parameters(values[12:]))
    assert Operator(bound).equiv(expected)


def test_the_control_has_no_gate_on_two_qubits():
    circuit, inputs, weights = build_circuit(
        QNNArchitecture(embedding="iqp", ansatz="qaoa", qubits=4), entangled=False
    )
    assert (circuit.num_nonlocal_gates(), len(inputs), len(weights)) == (0, 4, 4)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("not a circuit", "not OpenQASM 3"),
        (HEADER + "qubit[2] q; bit c; ry(a) q[0]; c = measure q[0];", "remove 'measure'"),
        (HEADER + "qubit[2] q; h q[0];", "nothing to train"),
        (HEADER + "qubit[1] q; ry(a) q[0];", "2 to 200 qubits"),
        (" " * 200_000, "over 100,000"),
    ],
    ids=["syntax", "measurement", "weightless", "narrow", "long"],
)
def test_unusable_files_are_refused(tmp_path, text, cause):
    (tmp_path / "c.qasm").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_own_circuit(tmp_path / "c.qasm")


def test_a_missing_file_and_an_empty_circuit_are_refused(tmp_path):
    for source in (tmp_path / "none.qasm", QuantumCircuit(2)):
        with pytest.raises(InputError):
            read_own_circuit(source)
