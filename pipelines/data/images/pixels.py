"""From images as they are stored to the squares that the transcoder takes, many at a time."""

from collections import Counter
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.float32]  # (images, 1 or 3, height, width), from 0 to 1.
Stored = NDArray[Any]  # (images, height, width, grey or RGB and perhaps alpha), unsigned or from 0 to 1.

TO_GREY = "Converted from colour to grey"
_LUMA = np.array([0.299, 0.587, 0.114], dtype=np.float32)  # ITU-R BT.601, as in JPEG.
_FAINTEST_COLOUR = 2.5 / 255  # Rounding and compression leave less than this in a grey picture.


def opaque(stored: Stored, *, colour: bool, changes: Counter[str]) -> Pixels:
    """The images at their own size, in three channels if the images have them and `colour` allows it."""
    values = stored.transpose(0, 3, 1, 2).astype(np.float32, order="C")
    if stored.dtype.kind == "u":
        values /= np.iinfo(stored.dtype).max
    pixels = values[:, : 3 if values.shape[1] > 2 else 1]
    if pixels.shape[1] == 3 and not colour:
        changes[TO_GREY] += len(pixels)
        pixels = to_grey(pixels)
    if values.shape[1] % 2 == 0:
        _fill_transparency(pixels, values[:, -1:], changes)
    return pixels


def squared(pixels: Pixels, size: int, changes: Counter[str]) -> Pixels:
    pixels = _padded(_resized(pixels, size, changes), size, changes)
    return pixels.clip(0, 1, out=pixels)


def fitted_box(height: int, width: int, size: int) -> tuple[slice, slice]:
    """The rows and columns of the square that an image fills. The rest is padding."""
    rows, columns = (max(1, round(side * (size / max(height, width)))) for side in (height, width))
    top, left = (size - rows) // 2, (size - columns) // 2
    return slice(top, top + rows), slice(left, left + columns)


def to_grey(pixels: Pixels) -> Pixels:
    return pixels if pixels.shape[1] == 1 else np.einsum("nchw,c->nhw", pixels, _LUMA).clip(0, 1)[:, None]


def has_colour(pixels: Pixels) -> bool:
    return pixels.shape[1] == 3 and bool(np.ptp(pixels, axis=1).max() > _FAINTEST_COLOUR)


def _fill_transparency(pixels: Pixels, alpha: Pixels, changes: Counter[str]) -> None:
    """Ink on a transparent ground must stay visible, whichever shade it has."""
    axes = (1, 2, 3)
    transparent = alpha.min(axis=axes) < 1
    if not transparent.any():
        return
    dark_ink = (to_grey(pixels) * alpha).sum(axis=axes) < alpha.sum(axis=axes) / 2
    changes["Transparency filled with white"] += int((transparent & dark_ink).sum())
    changes["Transparency filled with black"] += int((transparent & ~dark_ink).sum())
    pixels *= alpha
    pixels += (1 - alpha) * dark_ink[:, None, None, None]


def _resized(pixels: Pixels, size: int, changes: Counter[str]) -> Pixels:
    count, channels, height, width = pixels.shape
    if max(height, width) == size:
        return pixels
    changes[f"Resized to fit {size} × {size}"] += count
    rows, columns = fitted_box(height, width, size)
    down, across = resampling(height, rows.stop - rows.start), resampling(width, columns.stop - columns.start)
    return down.T @ (pixels.reshape(-1, width) @ across).reshape(count, channels, height, -1)


@lru_cache(maxsize=16)
def resampling(old: int, new: int) -> NDArray[np.float32]:
    """Bilinear weights `(old, new)`, widened against aliasing. As a matrix, they resize a whole stack."""
    distances = np.arange(0.5, old)[:, None] - np.arange(0.5, new) * (old / new)
    weights = np.maximum(1 - np.abs(distances) / max(old / new, 1), 0)
    return (weights / weights.sum(axis=0)).astype(np.float32)


def _padded(pixels: Pixels, size: int, changes: Counter[str]) -> Pixels:
    count, channels, height, width = pixels.shape
    if height == width:
        return pixels
    changes["Padded to a square with the shade of the border"] += count
    border = np.concatenate([pixels[:, :, 0], pixels[:, :, -1], pixels[..., 0], pixels[..., -1]], axis=2)
    square = np.empty((count, channels, size, size), np.float32)
    square[:] = np.median(border, axis=2)[..., None, None]
    square[:, :, *fitted_box(height, width, size)] = pixels
    return square
