"""Results files as Qiskit and people write them, and as they should not."""

import gzip
import json

import numpy as np
import pytest
from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister, qasm2, qasm3, transpile
from qiskit.circuit import Clbit

from rholink.hardware.device import Counts
from rholink.hardware.fitting import results
from rholink.hardware.fitting.qasm import from_qasm
from rholink.hardware.fitting.results import read_results, result_line
from rholink.quantum.errors import InputError
from tests.hardware.fitting.chips import line, native_circuit

TARGET = line("ecr")
HEAD = 'OPENQASM 2.0;include "qelib1.inc";qreg q[6];creg c[3];'
GOOD = {"qasm": f"{HEAD}x q[2];", "qubits": [2, 1], "counts": {"01": 3, "11": 1}}


@pytest.fixture
def read(tmp_path):
    def written(*lines):
        file = tmp_path / "results.jsonl"
        file.write_text("\n".join(each if isinstance(each, str) else json.dumps(each) for each in lines))
        return read_results(file, TARGET)

    return written


def steps_of(circuit):
    return [
        (
            step.name,
            [circuit.find_bit(bit).index for bit in (*step.qubits, *step.clbits)],
            [round(each, 12) for each in step.params],
            getattr(step.operation, "unit", None),
        )
        for step in circuit.data
    ]


@pytest.mark.parametrize("export", [qasm2.dumps, qasm3.dumps])
@pytest.mark.parametrize("physical", [False, True])
def test_qiskits_own_exports_are_read_step_for_step(read, export, physical):
    circuit = QuantumCircuit(QuantumRegister(6, "q"), ClassicalRegister(2, "meas"))
    circuit.sx([2, 3])
    circuit.rz(-3 * np.pi / 4, 2)
    circuit.rz(1.5e-7, 3)
    circuit.delay(160_000, 2)
    circuit.ecr(2, 3)
    circuit.delay(32, 3)
    circuit.barrier(2, 3)
    before = steps_of(circuit)
    circuit.measure([3, 2], [0, 1])
    if physical:
        circuit = transpile(circuit, target=TARGET, initial_layout=range(6), optimization_level=0)
        before = steps_of(circuit)[:-2]
    assert ("$3" in export(circuit)) == (physical and export is qasm3.dumps)
    (found,) = read({"qasm": export(circuit), "qubits": [3, 2], "counts": {"01": 5}})
    assert steps_of(found.circuit) == before and found.z.tolist() == [-1, 1]


def test_version_3_is_read_as_qiskits_importer_reads_it():
    loose = QuantumCircuit(QuantumRegister(2, "Data"), [Clbit()])
    loose.delay(1.5, 0, "us")
    loose.measure(1, 0)
    by_hand = """/* for */ OPENQASM 3; include "stdgates.inc"; qubit a; qubit[2] Q; bit[2] c; bit d;
        rz(π/2 + tau/8) a; // while
        sx Q; delay[20ns] Q[1]; delay[1e-6s] a; gphase(0.3); cx a, Q[0]; c = measure Q; measure a -> d;"""
    for text in (qasm3.dumps(loose), by_hand):
        assert steps_of(from_qasm(text)) == steps_of(qasm3.loads(text))


def test_our_own_lines_keep_bits_and_the_units_of_delays(read):
    circuit = native_circuit(TARGET, (1, 2, 3), 2)
    circuit.delay(16, 1)
    circuit.delay(0.25, 2, "us")
    counts = Counts(np.array([[1, 0, 0], [1, 1, 0]], np.uint8), np.array([3, 1]))
    (found,) = read(result_line(circuit, (3, 1, 2), counts, simulated=True, job="a"))
    assert steps_of(found.circuit) == steps_of(circuit)
    assert (found.z.tolist(), found.job, found.simulated) == ([-1, 0.5, 1], "a", True)


@pytest.mark.parametrize(
    "counts", [{"01": 3, "11": 1}, {"0x1": 3, "0x3": 1}, {"0 1": 3.0, "1 1": 1, "00": 0}]
)
def test_the_first_qubit_is_the_last_character(read, counts):
    (found,) = read(GOOD | {"counts": counts})
    assert (found.shots, found.z.tolist(), found.zz[0, 1]) == (4, [-1, 0.5], -0.5)


@pytest.mark.parametrize(("name", "pack"), [("a.txt", bytes), ("a.jsonl.GZ", gzip.compress)])
def test_marks_line_ends_blank_lines_and_other_keys_do_not_matter(tmp_path, name, pack):
    second = {"qasm": GOOD["qasm"], "qubits": [2], "z": [-0.9], "shots": 100, "ideal": [-1], "note": "é"}
    text = f"\ufeff{json.dumps(GOOD)}\r\n \r\n{json.dumps(second, ensure_ascii=False)}\r\n\r\n"
    (tmp_path / name).write_bytes(pack(text.encode()))
    found = read_results(tmp_path / name, TARGET)
    assert [(each.line, each.shots, each.z[0]) for each in found] == [(1, 4, -1), (3, 100, -0.9)]


def with_qasm(text, **more):
    return GOOD | {"qasm": text if text.startswith("OPENQASM") else HEAD + text} | more


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        ("{", "not JSON"),
        ("[" * 100_000, "not JSON"),
        ("[1]", "not a JSON object"),
        ({"qubits": [0], "counts": {"0": 1}}, "no 'qasm'"),
        (GOOD | {"qasm": 3}, "must be the text"),
        (GOOD | {"counts": None, "z": [0, 0]}, "no 'shots'"),
        (GOOD | {"counts": None, "z": [0, float("nan")], "shots": 5}, "from −1 to 1"),
        (GOOD | {"counts": None, "z": [0, 0], "shots": 0}, "'shots' must"),
        (GOOD | {"counts": {"01": 0.5}}, "not its frequency"),
        (GOOD | {"counts": {"011": 1}}, "'011' is not one bit for each"),
        (GOOD | {"qubits": [1, 1]}, "twice"),
        (GOOD | {"qubits": [1, -1]}, "by number"),
        (GOOD | {"qubits": [1, 6]}, "no qubit 6"),
        (with_qasm("OPENQASM 3.0; x $40;"), "no qubit 40"),
        (with_qasm("h q[0];"), "'h' is not one of the device's"),
        (with_qasm("wiggle q[0];"), "'wiggle' is not defined"),
        (with_qasm("OPENQASM 3.0; gate wiggle _q { x _q; } wiggle $0;"), "'wiggle' is not one of"),
        (with_qasm("OPENQASM 3.0; gate rz q { } rz $0;"), "rz"),
        (with_qasm("OPENQASM 3.0; qubit[2] q; x $0;"), "Use one kind"),
        (with_qasm("ecr q[1],q[0];"), r"no ecr on qubits \[1, 0\]"),
        (with_qasm("rz(1e999) q[0];"), "finite"),
        (with_qasm("delay(-4) q[0];"), "cannot be read"),
        (with_qasm("x q[0]"), "cannot be read"),
        (with_qasm('include "other.inc";'), "other.inc"),
        (with_qasm("OPENQASM 3.0; input float a; rz(a) $0;"), "'input'"),
        (with_qasm("reset q[0];"), "no reset"),
        (with_qasm("measure q[2] -> c[0]; x q[2];"), "after its measurement"),
        (with_qasm("measure q[1] -> c[0]; measure q[2] -> c[1];"), r"measures \[1, 2\]"),
        (with_qasm("measure q[2] -> c[1]; measure q[1] -> c[2];", counts={"0x2": 1}), r"bits \[1, 2\]"),
        (with_qasm("OPENQASM 3.0; for int i in [0:999999999] { x $0; }"), "'for'"),
        (with_qasm("OPENQASM 3.0; pow(999999999) @ x $0;"), "'@'"),
        (with_qasm("OPENQASM 3.0; x $999999999;"), "limit"),
        (with_qasm("qreg a[9000]; qreg b[9000];"), "10,000 qubits and bits"),
        (with_qasm("qreg a[9000];" + "x a;" * 1000), "operands"),
        (with_qasm("x q[0];" * 200_001), "200,000 steps"),
        (with_qasm("rz(" + "(" * 50_000 + ") q[0];"), "cannot be read"),
    ],
    ids=lambda each: str(each)[-24:],
)
def test_a_bad_line_is_named_in_one_line(read, bad, words):
    with pytest.raises(InputError, match=f"^Line 3 of results.jsonl: .*{words}") as raised:
        read(GOOD, "", bad, GOOD)
    assert "\n" not in str(raised.value) and len(str(raised.value)) < 300


def test_a_bad_or_endless_file_is_refused(read, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="holds no circuits"):
        read("")
    (tmp_path / "cut.gz").write_bytes(gzip.compress(json.dumps(GOOD).encode())[:-12])
    (tmp_path / "packed").write_bytes(gzip.compress(json.dumps(GOOD).encode()))
    for name in ("cut.gz", "packed", "absent", ""):
        with pytest.raises(InputError, match=r"cannot be read.*named \.gz"):
            read_results(tmp_path / name, TARGET)
    monkeypatch.setattr(results, "MAX_CIRCUITS", 2)
    with pytest.raises(InputError, match=r"Line 3.*up to 2 circuits"):
        read(GOOD, GOOD, GOOD)
    monkeypatch.setattr(results, "MAX_LINE_CHARACTERS", 50)
    with pytest.raises(InputError, match=r"Line 1.*longer than 50"):
        read(GOOD)
