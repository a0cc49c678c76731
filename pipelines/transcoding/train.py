"""Trains both ends together, through the channel's closed form."""

from collections.abc import Iterator
from math import ceil

import torch
from torch import Generator, Tensor, nn
from torch.nn.functional import affine_grid, cross_entropy, grid_sample, mse_loss
from torch.optim import AdamW, Optimizer
from torch.optim.lr_scheduler import LambdaLR
from tqdm import tqdm

from rholink.classical.muon import Muon
from rholink.quantum.channels import depolarize
from rholink.quantum.density import density_matrix
from rholink.quantum.observables import hermitian

from .model import TranscoderNetwork
from .settings import Recipe

WARM_UP = 0.1
MIN_MUON_SIDE = 16


def train_epochs(
    network: TranscoderNetwork,
    pixels: Tensor,
    targets: Tensor | None,
    recipe: Recipe,
    *,
    seed: int,
    progress: bool,
) -> Iterator[float]:
    """Trains on `(images, colours, size, size)` pixels and class numbers, yielding each epoch's mean loss."""
    generator = Generator().manual_seed(seed)
    batches = ceil(len(pixels) / recipe.batch_size)
    steps = recipe.epochs * batches
    optimisers = _optimisers(network, recipe)
    schedules = [
        LambdaLR(
            each, lambda step: min(1, (step + 1) / (WARM_UP * steps), (1 - step / steps) / (1 - WARM_UP))
        )
        for each in optimisers
    ]
    with tqdm(
        total=steps, desc="Training the transcoder", unit="step", disable=not progress, mininterval=1
    ) as bar:
        for _ in range(recipe.epochs):
            total = 0.0
            for batch in torch.randperm(len(pixels), generator=generator).tensor_split(batches):
                images = _jitter(pixels[batch], recipe.jitter, generator)
                loss = _loss(network, images, None if targets is None else targets[batch], recipe, generator)
                loss.backward()
                for optimiser, schedule in zip(optimisers, schedules, strict=True):
                    optimiser.step()
                    optimiser.zero_grad()
                    schedule.step()
                total += loss.item() * len(batch)
                bar.update()
            yield total / len(pixels)


def _optimisers(network: TranscoderNetwork, recipe: Recipe) -> list[Optimizer]:
    """Muon for the wide matrices, which it trains in a fraction of AdamW's steps, and AdamW for the rest."""
    matrices = [
        layer.weight
        for layer in network.modules()
        if isinstance(layer, nn.Linear) and min(layer.weight.shape) >= MIN_MUON_SIDE
    ]
    taken = set(matrices)
    rest = [weight for weight in network.parameters() if weight not in taken]
    return [
        Muon(matrices, lr=recipe.matrix_learning_rate, weight_decay=recipe.weight_decay),
        AdamW(rest, lr=recipe.learning_rate, betas=(0.9, 0.98), weight_decay=0, fused=True),
    ]


def _loss(
    network: TranscoderNetwork, images: Tensor, targets: Tensor | None, recipe: Recipe, generator: Generator
) -> Tensor:
    epsilon, hidden = torch.rand(2, len(images), generator=generator)
    rho = density_matrix(network.sender(images, epsilon))
    rho = depolarize(depolarize(rho, recipe.gate_noise * hidden), epsilon)
    # All observables are read from the same shots. So the noise goes on the state, where two equal
    # observables cannot average it away, and tr O² = 1 gives each outcome the same standard deviation.
    noise = hermitian(torch.randn(len(images), rho.shape[-1] ** 2, generator=generator))
    outcomes = network.receiver.observables(rho + recipe.outcome_noise * noise)
    pictures, logits = network.receiver(outcomes, epsilon)
    loss = mse_loss(pictures, images)
    return loss if targets is None else loss + recipe.class_weight * cross_entropy(logits, targets)


def _jitter(images: Tensor, amount: float, generator: Generator) -> Tensor:
    if not amount:
        return images
    maps = torch.eye(2, 3) + amount * torch.randn(len(images), 2, 3, generator=generator)
    grid = affine_grid(maps, list(images.shape), align_corners=False)
    return grid_sample(images, grid, padding_mode="border", align_corners=False)
