"""Two circuits that act differently never share a ledger key."""

import itertools
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import AnnotatedOperation, ControlModifier, Delay, Gate, InverseModifier
from qiskit.circuit.library import CXGate, HGate, RXGate, UnitaryGate, XGate
from qiskit.quantum_info import Clifford, Operator, random_clifford, random_unitary

from rholink.hardware.device import Template
from rholink.hardware.ibm.jobs import list_jobs
from rholink.hardware.ibm.shot_requests import digest_of
from rholink.hardware.noise.fake_devices import fake_target
from tests.hardware.ibm.programs import assert_right, backend, measure, request
from tests.hardware.ibm.stored import Matrix, around, asking, delayed, unambiguous

FIXTURE = Path(__file__).with_name("ledger-format-1-gates")
SECONDS = {"s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "dt": 2**0.5 * 1e-9}


def key(circuit):
    return digest_of(Template(circuit, (0,), ("Z",)))


def defined(name, operation, phase=0.0):
    gate = Gate(name, 1, [])
    gate.definition = QuantumCircuit(1, global_phase=phase)
    gate.definition.append(operation, [0])
    return gate


def random_operation(generator):
    """An operation and how long it waits. Choices are few, so that many circuits are nearly the same."""
    pick = lambda *options: options[generator.integers(len(options))]  # noqa: E731
    matrix, angle = random_unitary(2, seed=pick(0, 1)).data, pick(0.1, 0.1003, 1e15, 2e15)
    length, unit = pick((5e-6, "s"), (3e-5, "s"), (160, "ns"), (160, "us"), (160, "dt"), (1e-5, "ms"))
    name, inner = pick("mine", "unitary"), pick(XGate(), HGate(), RXGate(angle), Matrix(matrix))
    modifier = pick(InverseModifier(), ControlModifier(1, 0), ControlModifier(1, 1))
    return pick(
        (Delay(length, unit), length * SECONDS[unit]),
        (defined(name, Delay(length, unit)), length * SECONDS[unit]),
        (pick(inner, UnitaryGate(matrix), CXGate(ctrl_state=pick(0, 1)), random_clifford(1, pick(0, 1))), 0),
        (defined(name, inner), 0),
        (AnnotatedOperation(defined("mine", pick(XGate(), HGate()), pick(0.0, 1.0)), modifier), 0),
    )


def test_circuits_that_share_a_key_act_alike():
    generator, seen, repeats = np.random.default_rng(0), {}, 0
    for _ in range(600):
        circuit, waits = QuantumCircuit(2), np.zeros(2)
        for _ in range(generator.integers(1, 3)):
            operation, seconds = random_operation(generator)
            qubits = generator.permutation(2)[: operation.num_qubits].tolist()
            circuit.append(operation, qubits)
            waits[qubits] += seconds
        repeats += key(circuit) in seen
        operator, other_waits = seen.setdefault(key(circuit), (Operator(circuit), waits))
        assert operator.equiv(Operator(circuit)) and np.allclose(waits, other_waits, atol=0)
    assert repeats > 50


def test_large_cliffords_that_differ_in_the_middle():
    keys = set()
    for gate in (XGate(), HGate()):
        inner, circuit = QuantumCircuit(20), QuantumCircuit(20)
        inner.append(gate, [10])
        circuit.append(Clifford(inner), range(20))
        keys.add(key(circuit))
    assert len(keys) == 2


def test_gates_of_one_name_get_their_own_shots(ibm):
    for matrix in (np.eye(2), np.eye(2)[::-1]):
        asked = asking(around(Matrix(matrix)))
        assert_right(measure(asked), asked)


def test_a_layout_keeps_its_qubits_its_device_and_its_own_shots(ibm):
    ibm.devices["ibm_lagos"], circuit = 0, around(CXGate())
    laid = [transpile(circuit, target=fake_target("fake_guadalupe"), initial_layout=[8, 9])]
    laid.append(QuantumCircuit(16).compose(laid[0]))
    read = []
    for each, options in zip(laid, ({}, {"device": "ibm_guadalupe"}), strict=True):
        sampler = backend(pack=False, **options)
        sampler.run([asking(each, measured=[8, 9])])
        read.append(sampler.device.record()["qubits"])
    assert read[0] == [8, 9] != read[1]
    assert [job.request["backend"] for job in ibm.jobs] == ["ibm_guadalupe"] * 2


def test_format_1_gives_the_same_shots_unless_their_key_was_ambiguous(ibm, tmp_path):
    folder = shutil.copytree(FIXTURE, tmp_path / "old")
    results = backend(shots=200, ledger=folder).run(unambiguous())
    for result, values in itertools.zip_longest(results, json.loads((FIXTURE / "values.json").read_text())):
        np.testing.assert_allclose(result.values, values, atol=1e-12)
    assert_right(measure(request(2), shots=200, twirling=True, ledger=folder), request(2), 200)
    assert [job["state"] for job in list_jobs(ledger=folder)] == ["done"] * 3 + ["queued"]
    assert not ibm.requests
    assert backend(seed=5, ledger=folder).plan([request()]).jobs == 0
    assert backend(shots=200, ledger=folder).plan([delayed(160, "ns")]).stored_shots == 0


@pytest.mark.parametrize("lengths", [((5e-6, "s"), (3e-5, "s")), ((160, "ns"), (160, "us"))])
def test_delays_get_their_own_shots(ibm, lengths):
    for length in lengths:
        measure(delayed(*length))
    assert len(ibm.jobs) == 2
