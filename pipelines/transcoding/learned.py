"""The images that a transcoder and its parents learned from, which no score may count."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from rholink.pipelines.data.images import Images
from rholink.pipelines.data.images.likeness import Sketches, distinct, near_copies, sketch
from rholink.quantum.errors import InputError

LEFT_OUT = "Images left out because the model trained on them, or on copies of them: {:,}."


@dataclass(frozen=True)
class LearnedImages:
    """Sorted and distinct. A model of format 1 has fingerprints alone."""

    fingerprints: NDArray[np.int64]
    sketches: Sketches

    @classmethod
    def of(cls, images: Images, inherited: Self | None = None) -> Self:
        fingerprints, sketches = images.fingerprints, sketch(images.pixels)
        if inherited is not None:
            fingerprints = np.concatenate([fingerprints, inherited.fingerprints])
            sketches = np.concatenate([sketches, inherited.sketches])
        return cls(np.unique(fingerprints), distinct(sketches))

    def include(self, images: Images) -> NDArray[np.bool_]:
        """Which of the images are among these, or are copies of one that is."""
        same = np.isin([images.fingerprints, images.grey_fingerprints], self.fingerprints).any(axis=0)
        return same | near_copies(images.pixels, self.sketches)

    def leave_out(self, images: Images, *, in_place: bool = False) -> Images:
        """The other images, with a count and a note of those that went. `in_place` spoils `images`."""
        known = self.include(images)
        if known.all():
            raise InputError(
                f"No image of {images.source} is left to score: all {len(images):,} are training images of "
                "the model or of one it started from, or copies of those. Give images that are new to it."
            )
        if not (count := int(known.sum())):
            return images
        take = images.thinned if in_place else images.take
        others = replace(take(np.flatnonzero(~known)), left_out=images.left_out + count)
        return others.noting(LEFT_OUT.format(count))
