import numpy as np
import pytest
import torch
from qiskit.quantum_info import Operator, random_density_matrix

from rholink.quantum.states.observables import Observables, hermitian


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
def test_the_means_are_qiskits_expectation_values(dimension):
    observables, rho = (
        Observables(dimension, 3, seed=dimension).double(),
        random_density_matrix(dimension, seed=1),
    )
    expected = [rho.expectation_value(Operator(matrix)) for matrix in observables.matrices().detach().numpy()]
    np.testing.assert_allclose(observables(torch.tensor(rho.data)).detach(), expected, atol=1e-12)


def test_coordinates_are_orthonormal():
    basis = hermitian(torch.eye(9))
    np.testing.assert_allclose(torch.einsum("aij,bji->ab", basis, basis), np.eye(9), atol=1e-6)
