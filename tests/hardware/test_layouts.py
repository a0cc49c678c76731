"""A circuit with a layout for a device stays on its qubits."""

import numpy as np
import pytest
import torch
from qiskit import QuantumCircuit, qasm3, transpile
from qiskit.circuit import Parameter
from qiskit.quantum_info import SparsePauliOp
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel
from qiskit_ibm_runtime.fake_provider import FakeGuadalupeV2

from rholink.hardware import get_backend
from rholink.hardware.ibm.packing import Packer
from rholink.hardware.noise.fake_devices import fake_target
from rholink.hardware.shots.grouping import measurement_of
from rholink.hardware.transpile import active_qubits, route
from rholink.quantum import Experiment, Request

TARGET = fake_target("fake_guadalupe")
ANGLE = Parameter("angle")


def transpiled(qubits=(8, 9), target=TARGET, **options):
    circuit = QuantumCircuit(2)
    circuit.ry(ANGLE, 0)
    for _ in range(5):  # Optimising again would leave one.
        circuit.cx(0, 1)
    return transpile(circuit, target=target, initial_layout=list(qubits), optimization_level=0, **options)


def with_more_gates():
    circuit = transpiled()
    circuit.h(9)
    with circuit.for_loop(range(2)):
        circuit.cz(8, 9)
    return circuit


def template_of(circuit, **outputs):
    return measurement_of(Experiment(circuit, circuit.parameters, **outputs)).template


@pytest.fixture(scope="module")
def model():
    return NoiseModel.from_backend(FakeGuadalupeV2())


@pytest.mark.parametrize("backend", ["exact", "aer"])
@pytest.mark.parametrize("options", [{}, {"qubits": (1, 0)}, {"scheduling_method": "alap"}], ids=str)
def test_a_fake_device_runs_a_transpiled_circuit_as_aer_does(model, backend, options):
    circuit = transpiled(**options)
    qubits = circuit.layout.final_index_layout()
    bound = QuantumCircuit(16)
    for step in circuit.assign_parameters([2.2]).data:
        if (on := [circuit.find_bit(qubit).index for qubit in step.qubits])[0] in qubits:
            bound.append(step.operation, on)
    bound.save_probabilities(qubits)
    ideal = AerSimulator(method="density_matrix", noise_model=model).run(bound, shots=1).result().data()
    low, high = (model._local_readout_errors[qubit,].probabilities for qubit in qubits)
    experiment = Experiment(circuit, [ANGLE], measured=qubits)
    request = Request(experiment, torch.tensor([[2.2]]).double(), torch.empty(0).double())
    found = get_backend(backend, noise="fake_guadalupe", shots=10**12).run([request])[0].values[0]
    np.testing.assert_allclose(found, ideal["probabilities"] @ np.kron(high, low), atol=1e-5)


@pytest.mark.parametrize(
    "make",
    [
        transpiled,
        with_more_gates,
        lambda: transpiled(scheduling_method="alap"),
        lambda: transpiled().measure_all(inplace=False),
        lambda: qasm3.loads(qasm3.dumps(transpiled())),
    ],
    ids=["plain", "extended", "scheduled", "measured", "from OpenQASM"],
)
def test_routing_and_packing_keep_the_users_qubits(make):
    template = template_of(make(), measured=[9, 8])
    assert active_qubits(route(template, TARGET)) == [8, 9]
    for several in (False, True):
        packing = Packer(TARGET, several=several).pack(template)
        assert packing.parts == [(8, 9)]
        assert packing.read_qubits(0) == [9, 8]
        assert packing.packed(1, "ZZ").count_ops()["cx"] >= 5


def test_a_layout_for_another_chip_is_made_anew():
    template = template_of(transpiled((3, 4), fake_target("fake_manila")), observables=SparsePauliOp("ZZ"))
    assert len(Packer(TARGET).pack(template).parts) > 1
