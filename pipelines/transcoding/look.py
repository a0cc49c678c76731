"""What a transcoder's training images looked like, and which other pictures are unlike them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from rholink.pipelines.data.images.framing import Framing
from rholink.pipelines.data.images.likeness import Sketches, nearest_distances, sketch
from rholink.pipelines.data.images.pixels import Pixels

FAMILIAR_SHARE = 0.995
_MEASURED_IMAGES = 2000
# Most pictures have a near neighbour among so many sketches, and need no search of all.
_FIRST_SKETCHES = 2000


@dataclass(frozen=True)
class Look:
    """A model of format 1 or 2 has neither part.

    Attributes:
        framing: None unless each image was one grey figure on the same plain background.
        reach: All but 1 in 200 training images have another one within this distance of their sketch.
    """

    framing: Framing | None = None
    reach: float | None = None

    @classmethod
    def of(cls, pixels: Pixels, known: Sketches) -> Self:
        """`known` holds the sketches of these images, and of all others that the model learned from."""
        some = sketch(pixels[:: -(-len(pixels) // _MEASURED_IMAGES)])
        distances = nearest_distances(some, known, skip_nearest=True)
        # Few images show little of how far their kind can stray.
        reach = float(np.quantile(distances, FAMILIAR_SHARE)) * (1 + 10 / len(some))
        return cls(Framing.of(pixels), round(reach, 4) or None)

    def unfamiliar(self, pixels: Pixels, known: Sketches) -> NDArray[np.bool_]:
        """Which pictures are framed in another way, or lie far from every training image."""
        strange = ~self.framing.fits(pixels) if self.framing else np.zeros(len(pixels), bool)
        if self.reach:
            sketches, far = sketch(pixels), np.flatnonzero(~strange)
            for some in (known[:: -(-len(known) // _FIRST_SKETCHES)], known):
                far = far[nearest_distances(sketches[far], some) > self.reach]
            strange[far] = True
        return strange
