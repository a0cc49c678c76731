import pytest
import torch

from rholink.hardware import get_backend
from rholink.quantum import InputError, Observables, StateLayer, density_matrix, depolarize


def closed_form(latents, epsilon):
    return depolarize(density_matrix(latents), epsilon)


@pytest.mark.parametrize("size", [1, 4, 7, 16, 25, 64])
def test_values_and_gradients_are_the_closed_forms(size):
    generator = torch.Generator().manual_seed(size)
    latents = torch.randn(2, 3, size, dtype=torch.float64, generator=generator)
    latents[1, :, 1:] *= torch.rand(3, size - 1, generator=generator) < 0.4
    epsilon = torch.tensor([[0.0, 0.3, 1.0], [0.9, 0.0, 0.5]], dtype=torch.float64)
    observables = Observables(density_matrix(latents).shape[-1], 5).double()
    leaves = (latents.requires_grad_(), epsilon.requires_grad_(), observables.coordinates)
    answers = []
    for link in (StateLayer(size), closed_form):
        rho = link(latents, epsilon)
        answers.append((rho, *torch.autograd.grad(observables(rho).sin().sum(), leaves)))
    torch.testing.assert_close(*answers, atol=1e-6, rtol=0)


def test_it_follows_the_inputs_precision_and_shape():
    latents = torch.tensor([1.0, 0.0, -2.0, 3.0])
    torch.testing.assert_close(StateLayer(4).float()(latents, 0.25), closed_form(latents, 0.25))


def test_shots_estimate_the_state():
    latents = torch.tensor([[1.0, 0.5, -2.0, 3.0]])
    received = StateLayer(4, get_backend("aer", shots=10**6))(latents, 0.25)
    assert 0 < (received - closed_form(latents, 0.25)).abs().max() < 3e-3


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: StateLayer(65), "at most 64"),
        (lambda: StateLayer(4)(torch.ones(2, 3), 0.5), r"shape \(..., 4\)"),
        (lambda: StateLayer(4)(torch.ones(2, 4), torch.zeros(3)), "one ε"),
        (lambda: StateLayer(4)(torch.ones(2, 4), 2.0), "between 0 and 1"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()
