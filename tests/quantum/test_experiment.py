import numpy as np
import pytest
import torch
from qiskit import QuantumCircuit
from qiskit.circuit import Gate, Parameter
from qiskit.quantum_info import Operator, SparsePauliOp

from rholink.quantum import Experiment, InputError, QuantumLayer
from tests.quantum.reference import random_experiment

A, B = Parameter("a"), Parameter("b")


def small_circuit():
    circuit = QuantumCircuit(2)
    circuit.rx(A, 0)
    circuit.ry(B, 1)
    return circuit


@pytest.mark.parametrize("seed", range(8))
def test_the_template_is_the_same_unitary_with_one_bare_parameter_per_rotation(seed):
    experiment = random_experiment(seed, qubits=3, gates=20)
    values = torch.tensor(np.random.default_rng(seed).normal(size=8))
    bound = dict(zip(experiment.inputs + experiment.weights, values.tolist(), strict=True))
    template = experiment.template
    shiftable = [step for step in template.data if step.is_parameterized()]
    assert [step.params[0] for step in shiftable] == list(template.parameters)
    assert {step.name for step in shiftable} <= {"rx", "ry", "rz"}
    angles = experiment.angles(values[None, :3], values[3:])[0].tolist()
    expected = Operator(experiment.circuit.assign_parameters(bound, strict=False))
    assert Operator(template.assign_parameters(angles)).equiv(expected)


def test_loops_boxes_and_branches_are_written_out():
    circuit = QuantumCircuit(2, 1)
    with circuit.for_loop(range(3)) as turn:
        circuit.ry(A + turn, 1)
    with circuit.box():
        circuit.rx(B, 0)
    x = torch.tensor([0.3, 0.4])
    expected = torch.stack([x[1], 3 * x[0] + 3]).cos()
    torch.testing.assert_close(QuantumLayer(circuit, [A, B])(x), expected)
    circuit.measure(0, 0)
    with circuit.if_test((0, 1)):
        circuit.x(1)
    torch.testing.assert_close(QuantumLayer(circuit, [A, B])(x), expected.cumprod(0))


def test_the_circuit_is_copied_without_its_final_measurements():
    circuit = small_circuit()
    circuit.measure_all()
    experiment = Experiment(circuit, [A], [B])
    circuit.x(0)
    assert experiment.circuit.count_ops() == {"rx": 1, "ry": 1}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"weights": []}, "neither inputs nor weights.*: b"),
        ({"weights": [A, B]}, "more than once.*: a"),
        ({"weights": [Parameter("b")]}, "another circuit.*: b"),
        ({"weights": ["b"]}, "must be Qiskit Parameters"),
        ({"observables": ["ZZZ"]}, "3 qubits, the circuit 2"),
        ({"observables": []}, "at least one"),
        ({"observables": SparsePauliOp("ZZ", 1j)}, "not Hermitian"),
        ({"measured": [0, 0]}, "distinct qubits"),
        ({"measured": [2]}, "from 0 to 1"),
        ({"measured": [0], "observables": "ZZ"}, "not both"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        Experiment(small_circuit(), **{"inputs": [A], "weights": [B], **arguments})


@pytest.mark.parametrize(
    ("add", "message"),
    [
        (lambda circuit: circuit.rz(A * 1j, 0), "not a finite real number"),
        (lambda circuit: circuit.append(Gate("mystery", 1, [A]), [0]), "'mystery' has no definition"),
    ],
)
def test_angles_that_mean_nothing_are_named(add, message):
    circuit = small_circuit()
    add(circuit)
    with pytest.raises(InputError, match=message):
        _ = Experiment(circuit, [A], [B]).template
