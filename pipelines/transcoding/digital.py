"""The networks at the two ends of a digital link. They know nothing of the channel or of its code."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, pad

from rholink.classical.echonet import ChannelEchoNet
from rholink.classical.swin import SwinEncoder

from .painter import Painter
from .settings import Architecture

_FEATURES_PER_WIDTH = 10
_FIRST_GROUP = 16
_SLOPE = 2


class DigitalSender(nn.Module):
    """Images → Swin encoder → Channel EchoNet → `(batch, bits)` of ±1, the most important first.

    The bits are chosen a group at a time. What a group has said is taken off the features, so that the next
    describes what is left, rounding errors included.
    """

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        features = _FEATURES_PER_WIDTH * shape.width
        self.groups = _groups(shape.bits)
        self.encoder = SwinEncoder(
            size=shape.size, colours=shape.channels, width=shape.width, heads=shape.heads, depths=shape.depths
        )
        self.gather = nn.Linear(self.encoder.features, features)
        self.echonet = ChannelEchoNet(features, subnets=shape.echo_subnets // 2)
        self.norm = nn.LayerNorm(features)
        self.project = nn.Linear(features, shape.bits)
        self.said = nn.Linear(shape.bits, features, bias=False)
        with torch.no_grad():
            self.said.weight.copy_(self.project.weight.T / 2)

    def forward(self, images: Tensor, epsilon: Tensor) -> Tensor:
        """ε is not used: the code decides how many of the bits a channel carries."""
        left = self.norm(self.echonet(self.gather(self.encoder(images, torch.zeros_like(epsilon)))))
        groups = []
        for weight, bias, said in zip(
            self.project.weight.split(self.groups),
            self.project.bias.split(self.groups),
            self.said.weight.split(self.groups, dim=1),
            strict=True,
        ):
            # A sign has no gradient, so it borrows that of tanh.
            smooth = torch.tanh(_SLOPE * linear(left, weight, bias))
            groups.append(torch.ones_like(smooth).copysign(smooth.detach()) + (smooth - smooth.detach()))
            left = left - linear(groups[-1], said)
        return torch.cat(groups, dim=1)


class DigitalReceiver(Painter):
    """Soft bits → residual subnets → Swin decoder → pictures and logits.

    A soft bit is P(1) − P(0). Any start of the string will do: the bits that were not sent count as 0.
    """

    def __init__(self, shape: Architecture, classes: int) -> None:
        super().__init__()
        features = _FEATURES_PER_WIDTH * shape.width
        self.project = nn.Linear(shape.bits, features)
        self.echonet = ChannelEchoNet(features, subnets=shape.echo_subnets)
        self.add_decoder(shape, features, classes)

    def forward(self, soft: Tensor, epsilon: Tensor) -> tuple[Tensor | None, Tensor | None]:
        """ε is not used: the soft bits already say how sure they are."""
        features = self.echonet(self.project(pad(soft, (0, self.project.in_features - soft.shape[1]))))
        return self.paint(features, torch.zeros_like(epsilon))


def _groups(bits: int) -> list[int]:
    """Small at first, where each bit matters most, and then about a quarter of what came before."""
    ends = [0]
    while ends[-1] < bits:
        ends.append(min(bits, ends[-1] + _FIRST_GROUP * max(1, ends[-1] // (4 * _FIRST_GROUP))))
    return [end - start for start, end in pairwise(ends)]
