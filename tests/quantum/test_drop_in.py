"""`from_qnn` gives its source's numbers, or refuses."""

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import AnnotatedOperation, Gate, InverseModifier, Parameter
from qiskit.circuit.library import PauliEvolutionGate, RYGate
from qiskit.primitives import StatevectorEstimator
from qiskit.quantum_info import SparsePauliOp
from qiskit.synthesis import LieTrotter, MatrixExponential, QDrift, SuzukiTrotter
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, depolarizing_error
from qiskit_aer.primitives import EstimatorV2, SamplerV2
from qiskit_machine_learning.gradients import ParamShiftEstimatorGradient
from qiskit_machine_learning.neural_networks import EstimatorQNN, SamplerQNN

from rholink.hardware import get_backend
from rholink.quantum import CircuitNetwork, InputError, QuantumLayer

T = Parameter("t")
NOISE = NoiseModel()
NOISE.add_all_qubit_quantum_error(depolarizing_error(0.5, 1), "ry")


def holding(gate):
    circuit = QuantumCircuit(gate.num_qubits)
    circuit.ry(0.3, circuit.qubits)
    circuit.append(gate, circuit.qubits)
    return circuit


def qnn_of(gate=None, kind=EstimatorQNN, **options):
    circuit = holding(gate or RYGate(T))
    return kind(circuit=circuit, input_params=circuit.parameters, **options)


class Damped(StatevectorEstimator):
    """Could do anything to its results."""


DOUBTFUL = {
    "run options": lambda kind: kind(options={"run_options": {"noise_model": NOISE}}),
    "backend options": lambda kind: kind(options={"backend_options": {"noise_model": NOISE}}),
    "simulator": lambda kind: kind.from_backend(AerSimulator(noise_model=NOISE)),
    "truncated": lambda kind: kind.from_backend(AerSimulator(matrix_product_state_max_bond_dimension=1)),
    "approximate": lambda kind: kind(options={"run_options": {"method": "extended_stabilizer"}}),
    "subclass": lambda kind: type("Own", (kind,), {"__module__": kind.__module__})(),
}


@pytest.mark.parametrize("name", DOUBTFUL)
def test_aer_that_may_not_be_exact_is_refused(name):
    make = DOUBTFUL[name]
    for qnn in (qnn_of(estimator=make(EstimatorV2)), qnn_of(kind=SamplerQNN, sampler=make(SamplerV2))):
        with pytest.raises(InputError, match="may be noisy"):
            QuantumLayer.from_qnn(qnn)
        QuantumLayer.from_qnn(qnn, backend=get_backend("exact"))


def test_a_subclass_and_a_noisy_gradient_are_refused():
    gradient = ParamShiftEstimatorGradient(DOUBTFUL["run options"](EstimatorV2))
    for qnn in (qnn_of(estimator=Damped()), qnn_of(gradient=gradient)):
        with pytest.raises(InputError, match="may be noisy"):
            CircuitNetwork.from_qnn(qnn)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"run_options": {"seed_simulator": 1, "noise_model": None, "shots": 10}},
        {
            "backend_options": {
                "method": "density_matrix",
                "noise_model": NoiseModel(),
                "max_parallel_threads": 1,
            }
        },
    ],
)
def test_clean_aer_is_accepted(options):
    qnn = qnn_of(estimator=EstimatorV2(options=options), default_precision=0)
    np.testing.assert_allclose(CircuitNetwork.from_qnn(qnn).forward([1], []), qnn.forward([1], []))


class Turn(Gate):
    """RY(θ) by its matrix, and RY(scale × θ) by its definition."""

    def __init__(self, angle, scale):
        super().__init__("turn", 1, [angle])
        self.scale = scale

    def __array__(self, dtype=None, copy=None):
        return RYGate(float(self.params[0])).to_matrix()

    def _define(self):
        self.definition = QuantumCircuit(1, global_phase=0.2)
        self.definition.ry(self.scale * self.params[0], 0)


X_AND_Z = SparsePauliOp(["X", "Z"])
UNFAITHFUL = {
    "evolution": lambda: PauliEvolutionGate(X_AND_Z, T),
    "fixed time": lambda: PauliEvolutionGate(X_AND_Z, 1.0, synthesis=SuzukiTrotter(2, reps=3)),
    "list": lambda: PauliEvolutionGate([SparsePauliOp("X"), SparsePauliOp("Z")], T),
    "controlled": lambda: PauliEvolutionGate(X_AND_Z, T).control(),
    "nested": lambda: holding(PauliEvolutionGate(X_AND_Z, T)).to_gate(),
    "annotated": lambda: AnnotatedOperation(PauliEvolutionGate(X_AND_Z, 1.0), InverseModifier()),
    "random": lambda: PauliEvolutionGate(SparsePauliOp(["XI", "IY"]), 1.0, synthesis=QDrift(seed=0)),
    "own gate": lambda: Turn(T, 2),
}
FAITHFUL = {
    "commuting": lambda: PauliEvolutionGate(SparsePauliOp(["XX", "YY", "ZZ", "XI"], [1, 2, 3, 0]), T),
    "controlled": lambda: PauliEvolutionGate(SparsePauliOp("Y"), T, synthesis=LieTrotter(2)).control(),
    "exponential": lambda: PauliEvolutionGate(X_AND_Z, 1.0, synthesis=MatrixExponential()),
    "decomposed": lambda: holding(PauliEvolutionGate(X_AND_Z, T)).decompose().to_gate(),
    "own gate": lambda: Turn(T, 1),
}


@pytest.mark.parametrize("name", UNFAITHFUL)
def test_a_gate_whose_definition_is_not_its_matrix_is_refused(name):
    with pytest.raises(InputError, match=r"exact exponential|make them agree"):
        QuantumLayer.from_qnn(qnn_of(UNFAITHFUL[name]()), backend=get_backend("exact"))


@pytest.mark.parametrize("name", FAITHFUL)
def test_a_gate_whose_definition_is_its_matrix_gives_the_qnns_value(name):
    qnn = qnn_of(FAITHFUL[name]())
    x = np.ones((1, qnn.num_inputs)) if qnn.num_inputs else None
    np.testing.assert_allclose(CircuitNetwork.from_qnn(qnn).forward(x, None), qnn.forward(x, None), atol=1e-9)
