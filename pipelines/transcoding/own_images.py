"""Users' own pictures: framed like the training images before they are sent, and marked if unlike them."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from rholink.pipelines.data.images import Images, as_images, read_images

from .sending import ImageLink, Reception


def read_for(
    model: ImageLink, source: str | Path | Images | ArrayLike, *, framing: bool = True, pack: bool = False
) -> Images:
    """`Images` stay as they are, since they no longer have the resolution that framing needs."""
    if isinstance(source, Images):
        return source
    shape, frame = model.architecture, model.look.framing if framing else None
    if isinstance(source, str | Path):
        return read_images(source, size=shape.size, channels=shape.channels, framing=frame, pack=pack)
    return as_images(source, size=shape.size, channels=shape.channels, framing=frame)


def marked(model: ImageLink, reception: Reception) -> Reception:
    """A classifier's probability means nothing far from what it learned, so there it is withheld."""
    assert reception.sent is not None
    unfamiliar, sure = (
        model.look.unfamiliar(reception.sent.pixels, model.learned.sketches),
        reception.confidences,
    )
    return replace(
        reception,
        unfamiliar=unfamiliar,
        confidences=None if sure is None else np.where(unfamiliar, np.nan, sure),
    )
