"""A small measurement with a known, asymmetric answer, and a process that makes it."""

import os
import pickle
import signal
from contextlib import suppress

import numpy as np
import pytest
import torch
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.quantum_info import Statevector

from rholink.hardware import get_backend
from rholink.hardware.ibm.errors import BudgetError, JobError
from rholink.quantum.backend import Request
from rholink.quantum.experiment import Experiment
from tests.ibm_stand_in import blockade, hurry

SMALL = {"ibm_guadalupe": 2, "ibm_lagos": 9}


def lopsided(qubits=3):
    """No two qubits are alike, and the ring of gates makes routing move them."""
    x = ParameterVector("x", qubits)
    circuit = QuantumCircuit(qubits)
    for qubit in range(qubits):
        circuit.ry(x[qubit] + 0.9 * qubit, qubit)
    for qubit in range(qubits):
        circuit.cx(qubit, (qubit + 1) % qubits)
        circuit.rx(0.3 * (qubit + 1), qubit)
    circuit.swap(0, qubits - 1)
    circuit.rz(0.7, 0)
    return circuit


def request(rows=4, *, qubits=3, shots=None, seed=0, **reading):
    circuit = lopsided(qubits)
    inputs = torch.from_numpy(np.random.default_rng(seed).uniform(-1.5, 1.5, (rows, qubits)))
    return Request(Experiment(circuit, circuit.parameters, **reading), inputs, inputs.new_empty(0), shots)


def truth(request):
    experiment = request.experiment
    states = [Statevector(experiment.circuit.assign_parameters(row)) for row in request.inputs.tolist()]
    if experiment.measured is not None:
        return np.array([state.probabilities(experiment.measured) for state in states])
    return np.array(
        [[state.expectation_value(each).real for each in experiment.observables] for state in states]
    )


def assert_right(values, request, shots=1000):
    """Within 4.5 standard errors of a value that spans [-1, 1], or [0, 1] for a probability."""
    spread = 1 if request.experiment.measured is None else 0.5
    np.testing.assert_allclose(np.asarray(values), truth(request), atol=4.5 * spread / shots**0.5)


def backend(**options):
    return get_backend("ibm", **{"shots": 1000, "progress": False} | options)


def measure(asked=None, **options):
    return backend(**options).run([asked or request()])[0].values


def leave_waiting(ibm, asked=None, **options):
    """Sends the work, and stops as Ctrl-C would while the job is in the queue."""

    def interrupt(line):
        if "queued" in line:
            raise KeyboardInterrupt

    ibm.hold = True
    with pytest.raises(KeyboardInterrupt):
        measure(asked, progress=interrupt, **options)
    ibm.hold = False


def in_process(environment, answers, die_at=None):
    """`die_at` names a method of the ledger, after whose first call the process is killed."""
    from rholink.hardware.ibm.ledger import Ledger

    blockade.block()
    os.environ.clear()
    os.environ.update(environment)
    hurry()
    if die_at:
        method = getattr(Ledger, die_at)
        setattr(Ledger, die_at, lambda *given: (method(*given), os.kill(os.getpid(), signal.SIGKILL)))
    answers.put(measure().tolist())


def run_until_refused(sampler, gradients, runs=2):
    """The raw values of each run of the same rows that the budget allowed."""
    found = []
    with suppress(BudgetError, JobError):
        for _ in range(runs):
            asked = request(1)
            asked.inputs.requires_grad_(gradients)
            (result,) = sampler.run([asked])
            found.append(str(result.raw.values.tolist()))
            if gradients:
                result.values.sum().backward()
    return found


def copy_in_process(environment, answers, pickled, gradients):
    blockade.block()
    os.environ.clear()
    os.environ.update(environment)
    hurry()
    answers.put(run_until_refused(pickle.loads(pickled), gradients))
