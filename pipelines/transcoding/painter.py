"""What the analog and the digital receiver share: from features to pictures and logits."""

from torch import Tensor, nn

from rholink.classical.heads import ClassificationHead, ReconstructionHead
from rholink.classical.swin import SwinDecoder

from .settings import Architecture


class Painter(nn.Module):
    """A receiver calls `add_decoder` last, since the weights that a seed gives depend on the order."""

    def add_decoder(self, shape: Architecture, features: int, classes: int) -> None:
        self.decoder = SwinDecoder(
            latent_size=features, size=shape.size, width=shape.width, heads=shape.heads, depths=shape.depths
        )
        self.reconstruct = (
            None
            if shape.task == "classify"
            else ReconstructionHead(width=shape.width, colours=shape.channels)
        )
        self.classify = (
            ClassificationHead(size=shape.size, width=shape.width, classes=classes) if classes else None
        )

    def paint(self, features: Tensor, epsilon: Tensor) -> tuple[Tensor | None, Tensor | None]:
        tokens = self.decoder(features, epsilon)
        return (
            self.reconstruct(tokens) if self.reconstruct else None,
            self.classify(tokens) if self.classify else None,
        )
