import numpy as np
import pytest
import torch
from qiskit.circuit import Parameter
from qiskit.quantum_info import DensityMatrix, Statevector, entropy, partial_trace, random_density_matrix
from qiskit_aer.noise import depolarizing_error

from rholink.quantum import InputError
from rholink.quantum.states.channels import capacity_bits, depolarize, depolarizing_circuit
from rholink.quantum.states.density import qubits_for


@pytest.mark.parametrize("qubits", [1, 2])
def test_the_formula_is_aers_depolarizing_error(qubits):
    rho = random_density_matrix(2**qubits, seed=qubits)
    strengths = [0.0, 0.3, 1.0]
    expected = [rho.evolve(depolarizing_error(e, qubits).to_quantumchannel()).data for e in strengths]
    received = depolarize(torch.tensor(rho.data), torch.tensor(strengths, dtype=torch.float64))
    np.testing.assert_allclose(received, expected, atol=1e-12)


@pytest.mark.parametrize("dimension", [1, 2, 3, 4, 5, 7, 8])
@pytest.mark.parametrize("epsilon", [0.0, 0.37, 1.0])
@pytest.mark.parametrize("bind_later", [False, True])
def test_the_circuit_has_the_choi_matrix_of_the_formula(dimension, epsilon, bind_later):
    if bind_later:
        circuit = depolarizing_circuit(dimension, Parameter("epsilon")).assign_parameters([epsilon])
    else:
        circuit = depolarizing_circuit(dimension, epsilon)
    qubits, width = qubits_for(dimension), circuit.num_qubits
    levels = np.diag(np.arange(2**qubits) < dimension) / dimension
    pair = np.zeros((2**qubits, 2**width))
    pair[:, : 2**qubits] = np.sqrt(levels)
    sent = Statevector(pair.ravel()).evolve(circuit, range(width))
    choi = (1 - epsilon) * DensityMatrix(np.sqrt(levels).ravel()).data + epsilon * np.kron(levels, levels)
    np.testing.assert_allclose(partial_trace(sent, range(qubits, width)).data, choi, atol=1e-12)


@pytest.mark.parametrize("qubits", [1, 2, 3, 4])
def test_the_stated_cost(qubits):
    circuit = depolarizing_circuit(2**qubits, 0.5)
    assert (circuit.num_qubits, circuit.num_nonlocal_gates()) == (3 * qubits, 6 * qubits - 2)


@pytest.mark.parametrize("epsilon", [-0.1, 1.5, float("nan")])
def test_a_strength_outside_the_range_is_refused(epsilon):
    with pytest.raises(InputError, match="between 0 and 1"):
        depolarize(torch.eye(2) / 2, epsilon)
    with pytest.raises(InputError, match="between 0 and 1"):
        depolarizing_circuit(2, epsilon)


@pytest.mark.parametrize("dimension", [1, 2, 5, 8])
@pytest.mark.parametrize("epsilon", [0.0, 0.37, 1.0])
def test_the_capacity_is_the_holevo_quantity_of_basis_states(dimension, epsilon):
    received = np.diag((1 - epsilon) * np.eye(dimension)[0] + epsilon / dimension)
    holevo = np.log2(dimension) - entropy(DensityMatrix(received))
    assert capacity_bits(dimension, epsilon) == pytest.approx(holevo, abs=1e-12)
