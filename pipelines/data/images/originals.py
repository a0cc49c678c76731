"""The way back from the transcoder's padded squares to images as they were given."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np
from numpy.typing import NDArray

from .pixels import Pixels, fitted_box, resampling


@dataclass(frozen=True)
class Original:
    """An image's own shape, and enough of its pixels x to score any picture y against them.

    With U for the resizing back, mean (x − Uy)² = mean x² − 2 y·Uᵀx / N + mean (Uy)². So a score at full
    resolution needs neither the large image nor a large picture.

    Attributes:
        overlap, power: Uᵀx / N and mean x². A square that lost nothing on the way in needs neither.
        reframed: Whether the image was redrawn to match a model's. The redrawn square then stands for it.
    """

    height: int
    width: int
    overlap: Pixels | None = None
    power: float = 0.0
    reframed: bool = False

    @classmethod
    def of_each(cls, pixels: Pixels, size: int) -> list[Self]:
        count, _, height, width = pixels.shape
        if height == width <= size:
            return [cls(height, width)] * count
        down, across = _way_back(height, width, size)
        overlaps = down @ (pixels @ across.T) / np.float32(height * width)
        powers = np.square(pixels).mean(axis=(1, 2, 3), dtype=np.float64)
        return [cls(height, width, *each) for each in zip(overlaps, powers.tolist(), strict=True)]

    def restore(self, square: Pixels) -> Pixels:
        """`(channels, size, size)` → `(channels, height, width)`, without the padding."""
        down, across = _way_back(self.height, self.width, square.shape[-1])
        return (down.T @ self._inside(square) @ across).clip(0, 1)

    def squared_error(self, square: Pixels) -> float:
        """The mean squared difference between the image and `restore(square)`."""
        down, across = _gram_matrices(self.height, self.width, square.shape[-1])
        picture = self._inside(square).astype(np.float64)
        terms = picture * (down @ picture @ across - 2 * np.asarray(self.overlap))
        return self.power + float(terms.sum()) / len(picture)

    def _inside(self, square: Pixels) -> Pixels:
        return square[:, *fitted_box(self.height, self.width, square.shape[-1])]


def by_box(originals: Iterable[Original], size: int) -> list[tuple[list[int], tuple[slice, slice]]]:
    """Groups the images' positions by the rows and columns of the square that hold real pixels."""
    shapes = defaultdict(list)
    boxes: dict[tuple[tuple[int, int], ...], list[int]] = defaultdict(list)
    for place, original in enumerate(originals):
        shapes[original.height, original.width].append(place)
    for shape, places in shapes.items():
        boxes[tuple((side.start, side.stop) for side in fitted_box(*shape, size))] += places
    return [(places, (slice(*rows), slice(*columns))) for (rows, columns), places in boxes.items()]


def _way_back(height: int, width: int, size: int) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    rows, columns = fitted_box(height, width, size)
    return resampling(rows.stop - rows.start, height), resampling(columns.stop - columns.start, width)


@lru_cache(maxsize=256)
def _gram_matrices(height: int, width: int, size: int) -> list[NDArray[np.float64]]:
    return [each.astype(np.float64) @ each.T / each.shape[1] for each in _way_back(height, width, size)]
