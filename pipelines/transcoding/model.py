"""The networks at the two ends of the link. They share no weights, so each can run without the other."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from rholink.classical.echonet import ChannelEchoNet
from rholink.classical.heads import ClassificationHead, ReconstructionHead
from rholink.classical.swin import SwinDecoder, SwinEncoder
from rholink.quantum.density import dimension_for
from rholink.quantum.observables import Observables

from .settings import Architecture

# Caps the receiver's gain, which would otherwise amplify noise without bound as ε nears 1.
GAIN_FLOOR = 0.1


class Sender(nn.Module):
    """Images and ε → Swin encoder → Channel EchoNet → unit vectors `(batch, N)`."""

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.encoder = SwinEncoder(
            size=shape.size, colours=1, width=shape.width, heads=shape.heads, depths=shape.depths
        )
        channels = max(4 * shape.width, shape.latent_size)
        self.gather = nn.Linear(self.encoder.features, channels)
        self.echonet = ChannelEchoNet(channels, subnets=shape.echo_subnets)
        self.project = nn.Linear(channels, shape.latent_size)
        # Starts with a positive diagonal of L, where the map from y to ρ loses no sign.
        nn.init.ones_(self.project.bias[: dimension_for(shape.latent_size)])

    def forward(self, images: Tensor, epsilon: Tensor) -> Tensor:
        features = self.echonet(self.gather(self.encoder(images, epsilon)))
        return normalize(self.project(features), dim=-1)


class Receiver(nn.Module):
    """The K observables, and their outcomes and ε → linear → Swin decoder → pictures and logits."""

    def __init__(self, shape: Architecture, classes: int, *, seed: int) -> None:
        super().__init__()
        self.observables = Observables(dimension_for(shape.latent_size), shape.observables, seed=seed)
        self.project = nn.Linear(shape.observables, shape.latent_size)
        self.decoder = SwinDecoder(
            latent_size=shape.latent_size,
            size=shape.size,
            width=shape.width,
            heads=shape.heads,
            depths=shape.depths,
        )
        self.reconstruct = ReconstructionHead(width=shape.width, colours=1)
        self.classify = (
            ClassificationHead(size=shape.size, width=shape.width, classes=classes) if classes else None
        )

    def forward(self, outcomes: Tensor, epsilon: Tensor) -> tuple[Tensor, Tensor | None]:
        n = self.observables.dimension
        # The channel shrinks each outcome by 1 − ε towards its value on I/n, and ε is known.
        signal = outcomes - self.observables(torch.eye(n, dtype=torch.complex64, device=outcomes.device) / n)
        gain = 2 * n * ((1 - epsilon) ** 2 + GAIN_FLOOR**2).rsqrt()
        tokens = self.decoder(self.project(signal * gain[:, None]), epsilon)
        return self.reconstruct(tokens), self.classify(tokens) if self.classify else None


class TranscoderNetwork(nn.Module):
    """Both ends, with initial weights that depend on the seed alone."""

    def __init__(self, shape: Architecture, classes: int, *, seed: int = 0) -> None:
        super().__init__()
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            self.sender = Sender(shape)
            self.receiver = Receiver(shape, classes, seed=seed)
