"""The two heads on the Swin decoder's tokens, `(batch, rows, columns, width)`."""

from torch import Tensor, nn

from .swin import PATCH


class ReconstructionHead(nn.Module):
    """Paints each token's patch: `(batch, colours, size, size)`, with pixels between 0 and 1."""

    def __init__(self, *, width: int, colours: int) -> None:
        super().__init__()
        self.paint = nn.Linear(width, colours * PATCH**2)

    def forward(self, tokens: Tensor) -> Tensor:
        shades = self.paint(tokens) / 4 + 0.1  # Starts as a nearly even dark grey.
        # A sigmoid never reaches black, and leaves a haze. The gradient passes through the clamp, so that
        # a pixel that is wrongly black can still come back.
        pixels = shades.detach().clamp(0, 1) + (shades - shades.detach())
        squares = pixels.unflatten(3, (-1, PATCH, PATCH)).permute(0, 3, 1, 4, 2, 5)
        return squares.flatten(4, 5).flatten(2, 3)


class ClassificationHead(nn.Module):
    """Logits `(batch, classes)`. It reads every token, since a mean would forget where each one lies."""

    def __init__(self, *, size: int, width: int, classes: int) -> None:
        super().__init__()
        self.score = nn.Linear((size // PATCH) ** 2 * width, classes)

    def forward(self, tokens: Tensor) -> Tensor:
        # One optimiser step moves all the weights at once; this keeps the logits from leaping with them.
        return self.score(tokens.flatten(1) / tokens.shape[1])
