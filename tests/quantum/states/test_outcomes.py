import numpy as np
import pytest
import torch
from scipy import stats

from rholink.quantum import InputError, density_matrix, draw_frequencies, populations


def test_populations_in_an_observables_eigenbasis_give_its_mean_and_gradients():
    y = torch.randn(2, 3, 9, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    rho, observables = density_matrix(y[0]), density_matrix(y[1])
    values, bases = torch.linalg.eigh(observables)
    means = torch.einsum("sij,kji->sk", rho, observables).real
    torch.testing.assert_close((populations(rho, bases) * values).sum(dim=-1), means)
    torch.testing.assert_close(populations(rho), populations(rho, torch.eye(3)[None]))
    assert torch.autograd.gradcheck(populations, (rho.requires_grad_(), bases.requires_grad_()))


@pytest.mark.parametrize("seed", [0, np.random.default_rng(1), torch.Generator().manual_seed(2)])
def test_draws_are_binomial_and_missing_probability_is_lost(seed):
    probabilities = torch.tensor([0.5, 0.0, 0.3]).expand(4000, 3)
    counts = (5 * draw_frequencies(probabilities, 5, seed)).round().int().numpy()
    assert not counts[:, 1].any()
    for drawn, chance in ((counts[:, 0], 0.5), (counts.sum(axis=1), 0.8)):
        assert stats.chisquare(np.bincount(drawn), 4000 * stats.binom.pmf(range(6), 5, chance)).pvalue > 1e-3


def test_rounding_loses_no_copies_and_the_gradient_is_the_means():
    probabilities = torch.tensor([0.5, 0.5 - 1e-6], requires_grad=True)
    frequencies = draw_frequencies(probabilities, 2**22, 0)
    frequencies[0].backward()
    assert frequencies.sum() == 1 and probabilities.grad.tolist() == [1, 0]


@pytest.mark.parametrize("values", [[0.8, 0.8], [0.5, np.nan], [-0.5, 0.5]])
def test_what_is_no_distribution_is_refused(values):
    with pytest.raises(InputError, match="Probabilities must"):
        draw_frequencies(torch.tensor(values), 10, 0)
