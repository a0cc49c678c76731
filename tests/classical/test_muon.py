import pytest
import torch

from rholink.classical.muon import Muon


def test_steps_agree_with_torchs_muon_up_to_its_bfloat16():
    generator = torch.Generator().manual_seed(0)
    shapes = [(8, 24), (24, 8), (8, 24)]
    ours, theirs = ([torch.full(shape, 0.1, requires_grad=True) for shape in shapes] for _ in range(2))
    optimisers = [
        Muon(ours, lr=0.1, weight_decay=0.5),
        torch.optim.Muon(theirs, lr=0.1, weight_decay=0.5, momentum=0.9, ns_steps=4),
    ]
    for _ in range(3):
        for first, second in zip(ours, theirs, strict=True):
            first.grad = torch.randn(first.shape, generator=generator)
            second.grad = first.grad.clone()
        for optimiser in optimisers:
            optimiser.step()
    torch.testing.assert_close(ours, theirs, atol=5e-3, rtol=0)


@pytest.mark.parametrize(("rank", "size"), [(1000, 1.0), (1000, 1e-9), (3, 1.0), (1, 1e4), (1, 0.0)])
@pytest.mark.parametrize("rounds", [1, 4, 5])
def test_the_kernel_agrees_with_plain_torch_in_double_precision(rank, size, rounds, threads):
    generator = torch.Generator().manual_seed(rank)
    shapes = [(1, 1), (17, 19), (19, 17), (32, 32), (32, 32), (24, 300), (530, 40), (96, 64)]
    single = [torch.randn(shape, generator=generator) for shape in shapes]
    double = [matrix.double() for matrix in single]
    optimisers = [Muon(each, lr=0.1, weight_decay=0.5, rounds=rounds) for each in (single, double)]
    for _ in range(2):
        for first, second in zip(single, double, strict=True):
            left, right = (torch.randn(side, rank, generator=generator) for side in first.shape)
            first.grad = size * left @ right.T
            second.grad = first.grad.double()
        for optimiser in optimisers:
            optimiser.step()
    torch.testing.assert_close(single, double, atol=2e-4, rtol=0, check_dtype=False)
