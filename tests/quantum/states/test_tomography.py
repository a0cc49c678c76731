import numpy as np
import pytest
import torch
from qiskit.quantum_info import DensityMatrix, random_density_matrix

from rholink.quantum import (
    InputError,
    StateLink,
    cholesky_factor,
    complete_bases,
    density_matrix,
    estimate_state,
    latent_vector,
    nearest_state,
)
from rholink.quantum.states.density import dimension_for


def latents(size):
    y = torch.randn(2, 5, size, dtype=torch.float64, generator=torch.Generator().manual_seed(size))
    y[..., : dimension_for(size)] = y[..., : dimension_for(size)].abs() + 0.2
    return y / y.norm(dim=-1, keepdim=True)


@pytest.mark.parametrize("size", [1, 2, 4, 5, 8, 9, 16, 30, 64])
def test_latent_vectors_come_back_from_states_and_from_exact_frequencies(size):
    y, n = latents(size), dimension_for(size)
    np.testing.assert_allclose(latent_vector(density_matrix(y), size), y, atol=1e-9)
    bases = complete_bases(n)
    frequencies = StateLink(n, bases).measure(cholesky_factor(y[0]), 0.9).values
    assert len(bases) <= 2 * n + 1
    np.testing.assert_allclose(latent_vector(estimate_state(frequencies, bases, 0.9), size), y[0], atol=1e-6)


@pytest.mark.parametrize("rank", [1, 2, 4])
@pytest.mark.parametrize("noise", [0, 1e-3])
def test_deficient_and_slightly_negative_matrices_give_a_vector_of_nearly_that_state(rank, noise):
    rho = torch.tensor(random_density_matrix(5, rank, seed=rank).data)
    y = latent_vector(rho - noise * torch.eye(5))
    np.testing.assert_allclose(density_matrix(y), rho, atol=5 * noise + 1e-9)


def test_a_single_precision_basis_state_and_a_negative_diagonal():
    np.testing.assert_allclose(latent_vector(torch.tensor([[0.0, 0], [0, 1]])), [0, 1, 0, 0], atol=1e-6)
    y = torch.tensor([-0.5, 0.5, 0.5, 0.5])
    torch.testing.assert_close(latent_vector(density_matrix(y)), torch.tensor([0.5, 0.5, -0.5, -0.5]))


def test_no_state_is_nearer_than_the_nearest():
    matrices = torch.randn(20, 4, 4, dtype=torch.complex128, generator=torch.Generator().manual_seed(0))
    matrices = (matrices + matrices.mH) / 4
    nearest = nearest_state(matrices)
    assert all(DensityMatrix(rho).is_valid() for rho in nearest.numpy())
    # The condition for a projection on a convex set: tr (M − ρ)(σ − ρ) ≤ 0 for every state σ.
    residual = matrices - nearest
    reached = torch.einsum("sij,sji->s", residual, nearest).real
    torch.testing.assert_close(torch.linalg.eigvalsh(residual)[:, -1], reached)


def test_the_error_falls_with_the_root_of_the_copies():
    y, bases = latents(9).flatten(0, 1), complete_bases(3)
    errors = []
    for copies in (10**4, 10**6):
        frequencies = StateLink(3, bases).measure(cholesky_factor(y), 0.5, copies=copies).values
        errors.append((estimate_state(frequencies, bases, 0.5) - density_matrix(y)).norm())
    assert 7 < errors[0] / errors[1] < 14


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: estimate_state(torch.ones(2, 2) / 2, complete_bases(2)[:2]), "only 3 of a state's 4"),
        (lambda: estimate_state(torch.ones(2, 2) / 2, complete_bases(2)), "shape"),
        (lambda: estimate_state(torch.ones(3, 2) / 2, complete_bases(2), 1.0), "nothing of the state"),
        (lambda: complete_bases(65), "at most 64"),
        (lambda: latent_vector(torch.eye(3) / 3, 4), "5 to 9 numbers"),
        (lambda: latent_vector(torch.ones(2, 3)), "shape"),
        (lambda: latent_vector(torch.full((2, 2), torch.nan)), "finite"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()
