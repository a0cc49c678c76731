import torch

from rholink.classical.dnn import ResidualDNN, count_parameters


def test_has_the_papers_35_thousand_parameters():
    assert count_parameters(ResidualDNN(36, 8)) == 37 * 100 + 3 * 101 * 100 + 101 * 8 == 34_808


def test_silent_residual_layers_leave_one_mish_layer():
    network = ResidualDNN(5, 3)
    for parameter in network.residuals.parameters():
        parameter.data.zero_()
    features = torch.linspace(-2, 2, 20).reshape(4, 5)
    hidden = network.first(features)
    torch.testing.assert_close(network(features), network.last(hidden * hidden.exp().log1p().tanh()))


def test_the_seed_alone_sets_the_weights():
    before = torch.get_rng_state()
    first, again, other = (ResidualDNN(4, 2, seed=seed).last.weight for seed in (1, 1, 2))
    assert torch.equal(first, again) and not torch.equal(first, other)
    assert torch.equal(before, torch.get_rng_state())
