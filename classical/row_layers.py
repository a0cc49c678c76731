"""Small layers that stand before and after a QNN's circuit."""

import math

import torch
from torch import Tensor, nn

from .dnn import seeded_linear

_FREQUENCY_SPREAD = 1.5
_CENTRES = 64
_CENTRE_SPREAD = 0.3


class WavyScale(nn.Module):
    """Gives each feature x a trainable scale that need not be even: x + Σ a·sin(ωx + φ), with every a at 0.

    It stretches the ranges of a feature in which classes part, which a tree does with its thresholds.
    """

    def __init__(self, features: int, waves: int, generator: torch.Generator) -> None:
        super().__init__()
        empty = torch.empty(waves, features, dtype=torch.float32)
        self.frequency = nn.Parameter(empty.clone().normal_(0, _FREQUENCY_SPREAD, generator=generator))
        self.phase = nn.Parameter(empty.clone().uniform_(0, 2 * math.pi, generator=generator))
        self.amplitude = nn.Parameter(torch.zeros_like(empty))

    def forward(self, features: Tensor) -> Tensor:
        waves = torch.addcmul(self.phase, features.unsqueeze(-2), self.frequency).sin()
        return features + (waves * self.amplitude).sum(-2)


class KernelHead(nn.Module):
    """Kernel regression: the mean of learned outputs, each weighted by a Gaussian around a learned centre c.

    Once the weights are normalised, exp(−‖z − c‖²) is the softmax of 2c·z − ‖c‖², which is linear in z.
    """

    def __init__(self, inputs: int, outputs: int, generator: torch.Generator) -> None:
        super().__init__()
        self.first = seeded_linear(inputs, _CENTRES, generator)
        self.last = seeded_linear(_CENTRES, outputs, generator)
        with torch.no_grad():
            centres = self.first.weight.normal_(0, _CENTRE_SPREAD, generator=generator)
            self.first.bias.copy_(-centres.square().sum(1))
            centres.mul_(2)
            self.last.weight.normal_(generator=generator)

    def forward(self, values: Tensor) -> Tensor:
        return self.last(self.first(values).softmax(-1))
