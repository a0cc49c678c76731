"""Channel EchoNet, which refines the encoder's features before they become a state."""

from torch import Tensor, nn

from .swin import feed_forward


class ChannelEchoNet(nn.Module):
    """A stack of residual subnets that each expand and contract the channels of `(..., channels)`."""

    def __init__(self, channels: int, *, subnets: int = 2) -> None:
        super().__init__()
        self.subnets = nn.ModuleList(feed_forward(channels) for _ in range(subnets))

    def forward(self, features: Tensor) -> Tensor:
        for subnet in self.subnets:
            features = features + subnet(features)
        return features
