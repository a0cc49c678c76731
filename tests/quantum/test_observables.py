import numpy as np
import pytest
import torch
from qiskit.quantum_info import DensityMatrix, random_density_matrix

from rholink.quantum.density import qubits_for
from rholink.quantum.observables import Observables, hermitian


@pytest.mark.parametrize(("dimension", "count"), [(2, 1), (3, 20), (4, 16), (8, 5)])
def test_observables_stay_hermitian_and_normalised_while_they_learn(dimension, count):
    observables = Observables(dimension, count)
    before = observables.matrices().detach()
    observables(torch.tensor(random_density_matrix(dimension, seed=0).data)).sum().backward()
    torch.optim.SGD(observables.parameters(), lr=3).step()
    matrices = observables.matrices().detach()
    assert not torch.allclose(matrices, before)
    torch.testing.assert_close(matrices, matrices.mH)
    np.testing.assert_allclose(torch.einsum("kij,kji->k", matrices, matrices), 1, atol=1e-6)


@pytest.mark.parametrize("dimension", [2, 3, 4, 5])
def test_the_pauli_sums_have_the_same_expectations(dimension):
    observables = Observables(dimension, 3, seed=dimension).double()
    rho = random_density_matrix(dimension, seed=1).data
    qubits = qubits_for(dimension)
    state = DensityMatrix(np.pad(rho, (0, 2**qubits - dimension))).expand(random_density_matrix(2, seed=2))
    expected = [state.expectation_value(operator) for operator in observables.operators(qubits + 1)]
    np.testing.assert_allclose(observables(torch.tensor(rho)).detach(), expected, atol=1e-12)


def test_coordinates_are_orthonormal():
    basis = hermitian(torch.eye(9))
    np.testing.assert_allclose(torch.einsum("aij,bji->ab", basis, basis), np.eye(9), atol=1e-6)
