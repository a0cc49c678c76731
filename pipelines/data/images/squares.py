"""`Images`: a stack of squares, with what is known of each."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import ceil
from typing import cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rholink.pipelines.data.dataset import Indices, Texts
from rholink.pipelines.data.splits import stratified_subset

from .packed import PackedPixels
from .pixels import Pixels

_MOVED_AT_ONCE = 256
_PART_VALUES = 2**21


@dataclass(frozen=True)
class Images:
    """Square images, grey or RGB.

    Attributes:
        pixels: `(images, channels, size, size)` in float32, from 0 (black) to 1 (white).
        names: Each image's path inside its folder, or its position in its file.
        fingerprints: A hash of each image before conversion, by which a model knows its training images.
        grey_fingerprints: The same for its 8-bit grey form, which most ways to save it again have in common.
        originals: The `Original` of each image: its shape before it was resized and padded.
        source: A name for the images that is fit to share.
        notes: What was converted or left out on the way.
        left_out: How many more there were, which a model had learned from.
    """

    pixels: Pixels
    labels: Texts | None
    names: Texts
    fingerprints: NDArray[np.int64]
    grey_fingerprints: NDArray[np.int64]
    originals: NDArray[np.object_]
    source: str
    notes: tuple[str, ...] = ()
    left_out: int = 0

    def __len__(self) -> int:
        return len(self.pixels)

    @property
    def channels(self) -> int:
        return self.pixels.shape[1]

    @property
    def reframed(self) -> NDArray[np.bool_]:
        """Which images were redrawn to match a model's training images."""
        return np.array([original.reframed for original in self.originals], bool)

    def take(self, indices: ArrayLike, *, pixels: Pixels | None = None) -> "Images":
        """`pixels` are those of the chosen images, where they are at hand and need no copy."""
        places = np.asarray(indices)
        return replace(
            self,
            pixels=self.pixels[places] if pixels is None else pixels,
            labels=None if self.labels is None else self.labels[places],
            names=self.names[places],
            fingerprints=self.fingerprints[places],
            grey_fingerprints=self.grey_fingerprints[places],
            originals=self.originals[places],
        )

    def parts(self) -> Iterator["Images"]:
        """Runs of images that share these pixels. Their length is a multiple of the networks' batches."""
        step = 256 * max(1, _PART_VALUES // (256 * self.pixels[0].size))
        for start in range(0, len(self), step):
            places = np.arange(start, min(start + step, len(self)))
            yield self.take(places, pixels=self.pixels[start : start + step])

    def thinned(self, kept: Indices) -> "Images":
        """`take` for ascending positions, within the same pixels, which may fill most of the memory.

        These images must not be used afterwards.
        """
        values: NDArray = self.pixels.levels if isinstance(self.pixels, PackedPixels) else self.pixels
        front = values[: len(kept)]
        for start in range(0, len(kept), _MOVED_AT_ONCE):
            front[start : start + _MOVED_AT_ONCE] = values[kept[start : start + _MOVED_AT_ONCE]]
        return self.take(kept, pixels=front if values is self.pixels else cast(Pixels, PackedPixels(front)))

    def in_original_shapes(self, squares: Pixels) -> Iterator[Pixels]:
        """Takes a received square for each image, and yields `(channels, height, width)` pictures."""
        return (original.restore(square) for original, square in zip(self.originals, squares, strict=True))

    def noting(self, *notes: str) -> "Images":
        return replace(self, notes=tuple(dict.fromkeys(self.notes + notes)))

    def sample(self, count: int, seed: int) -> "Images":
        """`count` random images, or all: each class once, and then in proportion."""
        return self.take(stratified_subset(self._strata(), count, seed))

    def hold_out_indices(self, count: int, seed: int) -> tuple[Indices, Indices]:
        """The positions of the others, and of about `count` random images.

        Exact copies of an image stay together, and every class keeps an image among the others.
        """
        strata = self._strata()
        distinct = np.sort(np.unique(self.fingerprints, return_index=True)[1])
        wanted = len(distinct) - ceil(count * len(distinct) / len(self))
        chosen = stratified_subset(strata[distinct], max(wanted, len(np.unique(strata[distinct]))), seed)
        kept = np.isin(self.fingerprints, self.fingerprints[distinct[chosen]])
        lost = ~np.isin(strata, strata[kept])  # Classes that hold only copies of other classes' images.
        kept |= np.isin(self.fingerprints, self.fingerprints[lost])
        return np.flatnonzero(kept), np.flatnonzero(~kept)

    def _strata(self) -> Indices:
        if self.labels is None:
            return np.zeros(len(self), np.intp)
        return np.unique(self.labels, return_inverse=True)[1]
