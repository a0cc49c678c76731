"""Images that have been found and counted, but not yet read: what every image format gives."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from numpy.typing import ArrayLike

from rholink.quantum.errors import InputError

from .pixels import Stored

MAX_PICTURE_PIXELS = 64_000_000
MAX_PICTURE_SIDE = 65_535


class ImageBatch(NamedTuple):
    """Images of one shape. Saved models hold hashes of `identity`, so its bytes must never change."""

    stored: Stored
    identity: Stored


@dataclass(frozen=True)
class ImagePart:
    """All of a source, or its training or its test part.

    Attributes:
        read: Takes whether colour is wanted, and a tally for its conversions.
        names: None stands for the images' positions.
        title: What results call it, if the last name in `source` says too little.
        stored_bytes: What `read` holds in memory meanwhile.
    """

    source: str
    count: int
    read: Callable[[bool, Counter[str]], Iterable[ImageBatch]]
    labels: ArrayLike | None
    names: Sequence[str] | None = None
    stored_bytes: int = 0
    notes: tuple[str, ...] = ()
    title: str = ""


def check_picture_size(height: int, width: int, source: str) -> None:
    if height * width > MAX_PICTURE_PIXELS or max(height, width) > MAX_PICTURE_SIDE:
        raise picture_too_large(source)


def picture_too_large(source: str) -> InputError:
    return InputError(
        f"{source} is over the limit of {MAX_PICTURE_PIXELS:,} pixels in an image, or {MAX_PICTURE_SIDE:,} "
        "along a side. Scale it down."
    )
