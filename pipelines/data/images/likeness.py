"""How a model knows an image again: by a hash of its pixels, or by a sketch that survives compression."""

import hashlib
from collections.abc import Iterator
from functools import lru_cache, partial
from math import prod

import numpy as np
from numpy.typing import NDArray

from rholink.pipelines.data.dataset import whole_rows

from .pixels import Pixels, Stored

Sketches = NDArray[np.float16]
SKETCH_LENGTH = 32
# A JPEG of quality 75 moves a digit by 3 grey levels, which is 5% of its contrast and an eighth of the way to
# the next digit. No test digit of MNIST comes nearer to a training digit than 5.6 levels, 10% and a half.
_MAX_DISTANCE, _MAX_SHARE_OF_CONTRAST, _ISOLATION = 5 / 255, 0.08, 3
_VALUES_AT_ONCE, _PAIRS_AT_ONCE = 2**20, 2**22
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
    signs = _signs(prod(pixels.shape[1:]))
    return np.concatenate(
        [(part.reshape(-1, len(signs)) @ signs).astype(np.float16) for part in _parts(pixels)]
    )


def near_copies(pixels: Pixels, known: Sketches) -> NDArray[np.bool_]:
    """Which images are one of the `known`, saved again with some loss.

    Such an image is close to one known image, and far closer than to any other. So images that all
    resemble each other, such as the frames of a fixed camera, are no copies.
    """
    if len(known) < 2 or not len(pixels):
        return np.zeros(len(pixels), bool)
    from scipy.spatial import KDTree

    tree, own = KDTree(known, balanced_tree=False), sketch(pixels)
    # The search may settle for a neighbour three times too far. A copy has no second one so near.
    query = partial(tree.query, k=2, eps=_ISOLATION - 1, distance_upper_bound=_ISOLATION * _MAX_DISTANCE)
    nearest, second = np.concatenate([query(part)[0] for part in _parts(own)]).T
    found = nearest <= np.minimum(_MAX_DISTANCE, second / _ISOLATION)
    for place in np.flatnonzero(found):
        found[place] = (
            nearest[place] <= _MAX_SHARE_OF_CONTRAST * pixels[place].std()
            and tree.query_ball_point(own[place], _ISOLATION * nearest[place], return_length=True) <= 1
        )
    return found


def nearest_distances(
    sketches: Sketches, known: Sketches, *, skip_nearest: bool = False
) -> NDArray[np.float32]:
    """From each sketch to the nearest known one, or to the next if the nearest is the sketch itself."""
    others, distances = known.astype(np.float32), np.empty(len(sketches), np.float32)
    halves, step = np.square(others).sum(axis=1) / 2, max(1, _PAIRS_AT_ONCE // len(known))
    for start in range(0, len(sketches), step):
        own = sketches[start : start + step].astype(np.float32)
        closeness = own @ others.T
        closeness -= halves
        if skip_nearest:
            closeness[np.arange(len(own)), closeness.argmax(axis=1)] = -np.inf
        distances[start : start + step] = np.linalg.norm(own - others[closeness.argmax(axis=1)], axis=1)
    return distances


def distinct(sketches: Sketches) -> Sketches:
    return np.unique(whole_rows(sketches)).view(np.float16).reshape(-1, SKETCH_LENGTH)


def _parts(rows: NDArray) -> Iterator[NDArray]:
    step = max(1, _VALUES_AT_ONCE // prod(rows.shape[1:]))
    return (rows[start : start + step] for start in range(0, max(1, len(rows)), step))


@lru_cache(maxsize=1)
def _signs(values: int) -> NDArray[np.float32]:
    """Saved models hold sketches, so these come from a hash, which no release of NumPy can change."""
    stream = hashlib.shake_256(b"rholink sketch").digest(values * SKETCH_LENGTH // 8)
    bits = np.unpackbits(np.frombuffer(stream, np.uint8)).reshape(values, SKETCH_LENGTH)
    return (2 * bits.astype(np.float32) - 1) / (values * SKETCH_LENGTH) ** 0.5
