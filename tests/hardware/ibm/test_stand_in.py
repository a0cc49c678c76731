"""The stand-in is as strict as IBM, and nothing else can be reached while it runs."""

import socket
import subprocess
import sys
from dataclasses import replace

import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit_ibm_runtime import QiskitRuntimeService, Sampler, Session

from rholink.hardware.ibm import orders
from rholink.hardware.ibm.packing import Packer
from rholink.quantum.errors import InputError
from tests.hardware.ibm.programs import lopsided, measure
from tests.ibm_stand_in import FREE, blockade


def test_it_rejects_what_ibm_rejects(ibm):
    device = QiskitRuntimeService(instance=FREE).backend("ibm_lagos")
    foreign, apart, native = (QuantumCircuit(7, 1) for _ in range(3))
    foreign.h(0)
    apart.cx(0, 6)
    native.rz(Parameter("a"), 0)
    for circuit, values, words in [
        (foreign, None, "h on qubits"),
        (apart, None, "cx on qubits"),
        (native, [[0.0]] * 1001, "limit on executions"),
    ]:
        circuit.measure(0, 0)
        with pytest.raises(Exception, match=words):
            Sampler(device).run([(circuit, values)], shots=10_000)
    with pytest.raises(Exception, match="Open Plan"):
        Session(device)
    assert not ibm.jobs


def test_rholink_does_not_send_a_foreign_gate(ibm, monkeypatch):
    pack = Packer.pack

    def untranspiled(*given):
        packing = pack(*given)
        return replace(packing, circuits=[lopsided()] * len(packing.parts))

    monkeypatch.setattr(Packer, "pack", untranspiled)
    with pytest.raises(InputError, match="cannot run"):
        measure()
    assert ("POST", "/experimental/jobs") not in ibm.requests


def test_rholink_does_not_send_an_oversized_job(ibm, monkeypatch):
    monkeypatch.setattr(orders, "MAX_EXECUTIONS", 10**9)
    with pytest.raises(InputError, match="more than ibm_guadalupe takes"):
        measure(shots=10**8, max_qpu_seconds=10**6, instance="paid-instance")
    assert ("POST", "/experimental/jobs") not in ibm.requests


def test_another_local_server_is_out_of_reach(ibm):
    with socket.create_server((blockade.HOST, 0)) as other, socket.socket() as client:
        address = other.getsockname()
        for reach in (client.connect, socket.create_connection):
            with pytest.raises(blockade.Blocked):
                reach(address)
        program = f"import socket; socket.create_connection({address})"
        child = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "Only the stand-in" in child.stderr
