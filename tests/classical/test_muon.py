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
