from math import gamma, pi, prod, sqrt

import numpy as np
import pytest
import torch
from qiskit.quantum_info import Pauli, random_density_matrix

from rholink.quantum import InputError, bloch_matrix, bloch_vector, invalid_share


def test_a_qubits_vector_holds_its_pauli_expectations():
    rho = random_density_matrix(2, seed=0)
    expected = [rho.expectation_value(Pauli(label)).real for label in ("Z", "X", "-Y")]
    np.testing.assert_allclose(bloch_vector(torch.tensor(rho.data)), expected)


@pytest.mark.parametrize("n", [2, 3, 4, 7])
def test_the_matrices_are_orthogonal_and_the_length_gives_the_purity(n):
    generators = (n * bloch_matrix(torch.eye(n * n - 1).double()) - torch.eye(n)) / sqrt(n * (n - 1) / 2)
    products = torch.einsum("aij,bji->ab", generators, generators)
    np.testing.assert_allclose(products, 2 * np.eye(n * n - 1), atol=1e-12)
    for rank in (1, n):
        rho = random_density_matrix(n, rank, seed=n)
        vector = bloch_vector(torch.tensor(rho.data))
        assert (1 + (n - 1) * float(vector @ vector)) / n == pytest.approx(rho.purity().real)
        np.testing.assert_allclose(bloch_matrix(vector), rho.data, atol=1e-12)


def test_the_share_of_the_ball_follows_from_the_volume_of_the_states():
    n, size = 3, 8
    states = sqrt(n) * (2 * pi) ** (n * (n - 1) / 2) * prod(gamma(k + 1) for k in range(n)) / gamma(n * n)
    ball = (pi * (n - 1) / n) ** (size / 2) / gamma(size / 2 + 1)
    share, error = invalid_share(n, samples=200_000)
    assert abs(share - (1 - states / ball)) < 4 * error < 0.002


@pytest.mark.parametrize("n", [2, 3, 5])
def test_the_inner_sphere_is_all_states_and_the_outer_has_them_only_for_a_qubit(n):
    assert invalid_share(n, 1 / (n - 1), 2000) == (0, 0)
    assert invalid_share(n, 1.0, 2000) == (n > 2, 0)


@pytest.mark.parametrize(
    "call",
    [
        lambda: bloch_matrix(torch.ones(4)),
        lambda: bloch_vector(torch.ones(1, 1)),
        lambda: invalid_share(1),
        lambda: invalid_share(5000),
        lambda: invalid_share(3, -1.0),
        lambda: invalid_share(3, samples=0),
    ],
)
def test_bad_input_is_refused(call):
    with pytest.raises(InputError):
        call()
