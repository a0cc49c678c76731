"""The residual network that the AutoAnsatz paper holds its QNNs against."""

import torch
from torch import Tensor, nn


def seeded_linear(inputs: int, outputs: int, generator: torch.Generator) -> nn.Linear:
    """`nn.Linear` in float32 with its usual start, U(±1/√inputs), whatever torch's global seed and dtype."""
    layer = nn.Linear(inputs, outputs, device="meta")
    bound = inputs**-0.5
    layer.weight, layer.bias = (
        nn.Parameter(torch.empty(shape, dtype=torch.float32).uniform_(-bound, bound, generator=generator))
        for shape in [(outputs, inputs), (outputs,)]
    )
    return layer


def count_parameters(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())


class ResidualDNN(nn.Module):
    """`(..., inputs)` → `(..., outputs)` through `depth` Mish layers, all but the first residual.

    With 36 inputs and 8 outputs the defaults make 34,808 parameters.
    """

    def __init__(self, inputs: int, outputs: int, *, width: int = 100, depth: int = 4, seed: int = 0) -> None:
        super().__init__()
        generator = torch.Generator().manual_seed(seed)
        self.first = seeded_linear(inputs, width, generator)
        self.residuals = nn.ModuleList(seeded_linear(width, width, generator) for _ in range(depth - 1))
        self.last = seeded_linear(width, outputs, generator)

    def forward(self, features: Tensor) -> Tensor:
        hidden = nn.functional.mish(self.first(features))
        for layer in self.residuals:
            hidden = hidden + nn.functional.mish(layer(hidden))
        return self.last(hidden)
