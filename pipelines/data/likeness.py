"""How a model knows an image again: by a hash of its pixels, or by a sketch that survives compression."""

import hashlib
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from rholink.pipelines.data.pixels import Pixels, Stored

Sketches = NDArray[np.float16]
SKETCH_LENGTH = 32
# A JPEG of quality 75 moves a digit by 3 grey levels, which is 5% of its contrast and an eighth of the way to
# the next digit. No test digit of MNIST comes nearer to a training digit than 5.6 levels, 10% and a half.
_MAX_DISTANCE, _MAX_SHARE_OF_CONTRAST, _MAX_SHARE_OF_NEXT = 5 / 255, 0.08, 1 / 3
_DISTANCES_AT_ONCE = 2**23
_PILLOW_LUMA = np.array([19595, 38470, 7471], np.uint32)  # In 65,536ths.


def fingerprints(images: Stored) -> list[int]:
    return [int.from_bytes(hashlib.sha256(image.tobytes()).digest()[:7]) for image in images]


def as_grey_bytes(images: Stored) -> Stored:
    """The images as an 8-bit grey PNG would hold them. Those that have that form already come back as is."""
    if images.dtype != np.uint8:
        white = np.iinfo(images.dtype).max if images.dtype.kind == "u" else 1
        images = (images * np.float32(255 / white)).round().clip(0, 255).astype(np.uint8)
    if images.shape[-1] % 2 == 0 and images[..., -1].min() == 255:
        images = images[..., :-1]
    if images.shape[-1] == 3:
        images = ((images @ _PILLOW_LUMA + 2**15) >> 16).astype(np.uint8)[..., None]
    return images


def sketch(pixels: Pixels) -> Sketches:
    """`(images, 32)` random sums of pixels. Two sketches lie about their images' RMS difference apart."""
    rows = pixels.reshape(len(pixels), -1)
    return (rows @ _signs(rows.shape[1])).astype(np.float16)


def near_copies(pixels: Pixels, known: Sketches) -> NDArray[np.bool_]:
    """Which images are one of the `known`, saved again with some loss.

    Such an image is close to one known image, and far closer than to any other. So images that all
    resemble each other, such as the frames of a fixed camera, are no copies.
    """
    found = np.zeros(len(pixels), bool)
    if len(known) < 2:
        return found
    centre = known.mean(axis=0, dtype=np.float32)  # Keeps the squares small, and their rounding with them.
    others = known - centre
    halves, step = np.square(others).sum(axis=1) / 2, max(1, _DISTANCES_AT_ONCE // len(known))
    for start in range(0, len(pixels), step):
        batch = pixels[start : start + step]
        own = sketch(batch) - centre
        closeness, distances = own @ others.T - halves, []
        for _ in range(2):
            nearest = closeness.argmax(axis=1)
            distances.append(np.linalg.norm(own - others[nearest], axis=1))
            closeness[np.arange(len(own)), nearest] = -np.inf
        reach = np.minimum(_MAX_SHARE_OF_CONTRAST * batch.std(axis=(1, 2, 3)), _MAX_DISTANCE)
        found[start : start + step] = distances[0] <= np.minimum(reach, _MAX_SHARE_OF_NEXT * distances[1])
    return found


@lru_cache(maxsize=1)
def _signs(values: int) -> NDArray[np.float32]:
    """Saved models hold sketches, so these come from a hash, which no release of NumPy can change."""
    stream = hashlib.shake_256(b"rholink sketch").digest(values * SKETCH_LENGTH // 8)
    bits = np.unpackbits(np.frombuffer(stream, np.uint8)).reshape(values, SKETCH_LENGTH)
    return (2 * bits.astype(np.float32) - 1) / (values * SKETCH_LENGTH) ** 0.5
