"""exp(−iHt) is Qiskit's exact exponential, or is refused."""

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.circuit.library import HamiltonianGate, PauliEvolutionGate
from qiskit.quantum_info import SparsePauliOp, random_hermitian
from qiskit.synthesis import MatrixExponential

from rholink.hardware import get_backend
from rholink.quantum import Experiment, InputError, QuantumLayer
from tests.quantum.reference import assert_matches_qiskit

TIME = Parameter("t")
ISING = SparsePauliOp(["XI", "IX", "ZZ", "II"], [0.7, -0.4, 1, 0.3])
pytestmark = pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")


def after_rotations(gate):
    circuit = QuantumCircuit(gate.num_qubits + 1)
    circuit.u(1, 2, 3, circuit.qubits)
    circuit.append(gate, np.roll(range(circuit.num_qubits), 1)[:-1].tolist())
    return circuit


def test_terms_that_do_not_commute_are_refused_wherever_they_stand():
    circuit = after_rotations(PauliEvolutionGate(ISING, TIME))
    nested, boxed = after_rotations(circuit.to_gate()), QuantumCircuit(3)
    with boxed.box():
        boxed.compose(circuit, inplace=True)
    for each in (circuit, nested, boxed):
        with pytest.raises(InputError, match=r"circuit.decompose\(\).*MatrixExponential"):
            QuantumLayer(each, [TIME])
    assert_matches_qiskit(Experiment(circuit.decompose(), [TIME]))


@pytest.mark.parametrize("qubits", [1, 2, 3, 5])
def test_a_hamiltonian_gate_has_the_exact_state_and_its_slope_in_time(qubits):
    circuit = after_rotations(HamiltonianGate(random_hermitian(2**qubits, seed=qubits), 0.5 * TIME))
    assert_matches_qiskit(Experiment(circuit, [TIME], state=True))


@pytest.mark.parametrize(("name", "noise"), [("exact", None), ("aer", None), ("exact", "depolarizing:1e-12")])
def test_the_matrix_exponential_trains_on_any_backend(name, noise):
    circuit = after_rotations(PauliEvolutionGate(ISING, TIME, synthesis=MatrixExponential()))
    backend = get_backend(name, noise=noise, shots=10**12)
    assert_matches_qiskit(Experiment(circuit, [TIME]), backend, tolerance=1e-5)
