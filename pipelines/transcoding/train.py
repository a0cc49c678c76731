"""Trains both ends together."""

from dataclasses import dataclass
from math import ceil

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, mse_loss
from torch.optim import AdamW, Optimizer
from torch.optim.optimizer import StateDict
from tqdm import tqdm

from rholink.classical.muon import Muon
from rholink.quantum.errors import InputError

from .augment import jitter, remix
from .channel import TrainingChannel
from .digital_training import as_decoded, log_error
from .model import TranscoderNetwork
from .settings import MAX_COPIES, Recipe

WARM_UP = 0.1
MIN_MUON_SIDE = 16
# An untrained sender's states all look alike through few copies. The receiver would learn to ignore them
# and paint the mean image, so training starts with more copies, and comes down to the real number.
EASY_COPIES = 2**16
EASY_SHARE = 0.2
# With copies, 1 − ε is drawn log-uniformly down to this, since each halving of it costs 4× the copies.
FAINTEST_SIGNAL = 0.04


@dataclass
class LinkTrainer:
    """Holds the optimisers. An epoch's randomness depends on its number alone, so training can resume.

    A digital link trains without a channel.
    """

    network: TranscoderNetwork
    channel: TrainingChannel | None
    recipe: Recipe
    images: int
    seed: int
    afresh: bool

    def __post_init__(self) -> None:
        self.epochs = self.recipe.epochs_for(self.images)
        self.batches = ceil(self.images / self.recipe.batch_size)
        self.optimisers = _optimisers(self.network, self.recipe)

    def epoch(self, number: int, pixels: Tensor, rows: Tensor, targets: Tensor | None, bar: tqdm) -> float:
        """One pass over `rows` of the pixels and class numbers. Returns the mean loss."""
        random = np.random.default_rng([self.seed, number])
        device = next(self.network.parameters()).device
        total = torch.zeros((), dtype=torch.float32, device=device)
        for step, batch in enumerate(rows[random.permutation(len(rows))].tensor_split(self.batches)):
            progress = (number * self.batches + step) / (self.epochs * self.batches)
            for optimiser in self.optimisers:
                for group in optimiser.param_groups:
                    group["lr"] = optimiser.defaults["lr"] * self._rate(progress)
            images = jitter(pixels[batch].to(device), self.recipe.jitter, random)
            # A class may depend on colour or direction, so labelled images keep both.
            if targets is None and images.shape[1] == 3:
                images = remix(images, self.recipe.remix, random)
            loss = self._loss(
                images, None if targets is None else targets[batch].to(device), progress, random
            )
            loss.backward()
            for optimiser in self.optimisers:
                optimiser.step()
                optimiser.zero_grad()
            total += loss.detach() * len(batch)
            bar.update()
        if not total.isfinite():
            raise InputError(f"Training diverged in epoch {number + 1}. Lower the learning rates.")
        return float(total) / len(rows)

    def state(self) -> list[StateDict]:
        return [self.network.state_dict(), *(optimiser.state_dict() for optimiser in self.optimisers)]

    def resume(self, state: list[StateDict]) -> None:
        self.network.load_state_dict(state[0])
        for optimiser, saved in zip(self.optimisers, state[1:], strict=True):
            optimiser.load_state_dict(saved)

    def _rate(self, progress: float) -> float:
        if not self.recipe.muon:
            return 1
        rising = (progress + 1 / (self.epochs * self.batches)) / WARM_UP
        return min(1, rising, (1 - progress) / (1 - WARM_UP))

    def _copies(self, progress: float) -> int | None:
        copies = self.recipe.copies
        if copies is None or not self.afresh:
            return copies
        return min(
            MAX_COPIES, round(copies * max(1, EASY_COPIES / copies) ** max(0, 1 - progress / EASY_SHARE))
        )

    def _loss(
        self, images: Tensor, targets: Tensor | None, progress: float, random: np.random.Generator
    ) -> Tensor:
        copies = self._copies(progress)
        epsilon = torch.from_numpy(random.random(len(images))).to(images)
        if copies is not None:
            epsilon = 1 - FAINTEST_SIGNAL**epsilon
        sent = self.network.sender(images, epsilon)
        if self.channel is None:
            received = as_decoded(sent, random)
        else:
            received = self.channel(sent, epsilon, copies, random)
        error = log_error if self.channel is None else mse_loss
        pictures, logits = self.network.receiver(received, epsilon)
        if targets is None:
            return error(pictures, images)
        mistakes = cross_entropy(logits, targets)
        return mistakes if pictures is None else error(pictures, images) + self.recipe.class_weight * mistakes


def _optimisers(network: TranscoderNetwork, recipe: Recipe) -> list[Optimizer]:
    """Muon trains the wide matrices in a fraction of AdamW's steps."""
    if not recipe.muon:
        return [
            AdamW(network.parameters(), lr=recipe.learning_rate, weight_decay=recipe.weight_decay, fused=True)
        ]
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
