import numpy as np
import pytest
import torch
from qiskit.quantum_info import DensityMatrix

from rholink.quantum import InputError, density_matrix
from rholink.quantum.states.density import cholesky_factor


def latents(*shape):
    return torch.randn(*shape, dtype=torch.float64, generator=torch.Generator().manual_seed(shape[-1]))


@pytest.mark.parametrize("size", range(1, 38))
def test_any_latent_size_gives_valid_states_and_keeps_every_number(size):
    y = latents(2, 3, size)
    rho = density_matrix(y)
    n = int(np.ceil(np.sqrt(size)))
    assert rho.shape == (2, 3, n, n)
    assert all(DensityMatrix(state).is_valid() for state in rho.flatten(0, 1).numpy())
    entries = torch.view_as_real(cholesky_factor(y[0, 0])).flatten()
    torch.testing.assert_close(entries[entries != 0].sort()[0], (y[0, 0] / y[0, 0].norm()).sort()[0])


def test_the_layout_of_a_qubit():
    factor = np.array([[1, 0], [3 + 4j, 2]]) / np.sqrt(30)
    np.testing.assert_allclose(density_matrix([1, 2, 3, 4]), factor @ factor.conj().T, atol=1e-6)


def test_a_positive_diagonal_is_the_cholesky_factor():
    y = latents(25).abs()
    np.testing.assert_allclose(np.linalg.cholesky(density_matrix(y)), cholesky_factor(y), atol=1e-8)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_the_norm_does_not_matter(scale):
    y = latents(9).float()
    torch.testing.assert_close(density_matrix(scale * y), density_matrix(y))


def test_gradients():
    assert torch.autograd.gradcheck(density_matrix, latents(2, 7).requires_grad_())


@pytest.mark.parametrize("bad", [0.0, float("nan"), float("inf")])
def test_a_vector_without_a_state_is_named(bad):
    with pytest.raises(InputError, match="vector 1"):
        density_matrix(torch.tensor([[1.0, 2.0], [bad, 0.0]]))


@pytest.mark.parametrize("y", [torch.tensor(1.0), torch.zeros(2, 0), torch.tensor([1j])])
def test_other_shapes_and_types_are_refused(y):
    with pytest.raises(InputError, match="must be real"):
        density_matrix(y)
