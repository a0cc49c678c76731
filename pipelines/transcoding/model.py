"""The networks at the two ends of the link. They share no weights, so each can run without the other."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from rholink.classical.echonet import ChannelEchoNet
from rholink.classical.swin import SwinEncoder
from rholink.quantum.states.families import get_channel
from rholink.quantum.states.observables import Observables

from .digital import DigitalReceiver, DigitalSender
from .measurement import rescaled
from .painter import Painter
from .settings import DEFAULT_EPSILON, Architecture

_MAX_DECODER_INPUTS = 256


class Sender(nn.Module):
    """Images and ε → Swin encoder → Channel EchoNet → a unit vector for each state, `(batch, B, N)`."""

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.shape = shape
        self.encoder = SwinEncoder(
            size=shape.size, colours=shape.channels, width=shape.width, heads=shape.heads, depths=shape.depths
        )
        channels = max(4 * shape.width, shape.latent_size)
        self.gather = nn.Linear(self.encoder.features, channels)
        self.echonet = ChannelEchoNet(channels, subnets=shape.echo_subnets)
        self.project = nn.Linear(channels, shape.numbers)
        # Starts with a positive diagonal of L, where the map from y to ρ loses no sign.
        nn.init.ones_(self.project.bias.view(shape.states, -1)[:, : shape.dimension])

    def forward(self, images: Tensor, epsilon: Tensor) -> Tensor:
        features = self.echonet(self.gather(self.encoder(images, _told(epsilon, self.shape))))
        return normalize(self.project(features).unflatten(1, (self.shape.states, -1)), dim=-1)


class Receiver(Painter):
    """The K observables, and their outcomes and ε → linear → Swin decoder → pictures and logits."""

    def __init__(self, shape: Architecture, classes: int, *, seed: int) -> None:
        super().__init__()
        self.shape = shape
        self.channel = get_channel(shape.channel, shape.dimension)
        self.observables = Observables(shape.dimension, shape.observables, seed=seed)
        inputs = max(shape.latent_size, min(shape.numbers, _MAX_DECODER_INPUTS))
        self.project = nn.Linear(shape.outcomes, inputs)
        self.add_decoder(shape, inputs, classes)

    def forward(self, outcomes: Tensor, epsilon: Tensor) -> tuple[Tensor | None, Tensor | None]:
        epsilon = _told(epsilon, self.shape)
        signal = rescaled(outcomes, epsilon, self.observables, self.shape, self.channel)
        return self.paint(self.project(signal), epsilon)


class TranscoderNetwork(nn.Module):
    """Both ends, in float32, with initial weights that depend on the seed alone."""

    def __init__(self, shape: Architecture, classes: int, *, seed: int = 0) -> None:
        super().__init__()
        with torch.random.fork_rng(devices=[]), _float32_by_default():
            torch.default_generator.manual_seed(seed)
            self.sender = DigitalSender(shape) if shape.digital else Sender(shape)
            self.receiver = (
                DigitalReceiver(shape, classes) if shape.digital else Receiver(shape, classes, seed=seed)
            )


@contextmanager
def _float32_by_default() -> Iterator[None]:
    """A cast afterwards would not do: a seed draws other numbers in float64."""
    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        yield
    finally:
        torch.set_default_dtype(before)


def _told(epsilon: Tensor, shape: Architecture) -> Tensor:
    return epsilon if shape.epsilon_input else torch.full_like(epsilon, DEFAULT_EPSILON)
