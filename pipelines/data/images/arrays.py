"""Images that are stored as one stack: in an array, or in an NPZ file."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from math import isqrt
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rholink.pipelines.data.names import listed
from rholink.pipelines.data.npz import Npz
from rholink.pipelines.files import public_name
from rholink.quantum.errors import InputError

from .part import ImageBatch, ImagePart, check_picture_size
from .pixels import Stored

_BATCH_VALUES = 2**17  # A batch's conversion stays within the processor's cache.
_PIXEL_NAMES, _LABEL_NAMES = ("images", "X", "x"), ("labels", "y", "Y")


def stack_part(
    source: str,
    shape: tuple[int, ...],
    load: Callable[[], NDArray[Any]],
    labels: ArrayLike | None,
    *,
    stored_bytes: int = 0,
    transposed: bool = False,
) -> ImagePart:
    """The images that `load` will give as an array of this shape."""
    full_shape, axes = _layout(shape, source)
    check_picture_size(full_shape[axes[1]], full_shape[axes[2]], source)

    def read(colour: bool, changes: Counter[str]) -> Iterator[ImageBatch]:
        stack = load().reshape(full_shape).transpose(axes)
        white = _white(stack, source)
        if len(shape) == 2:
            changes[f"Rows of {shape[1]:,} numbers read as squares"] += len(stack)
        if transposed:
            changes["Transposed, since EMNIST stores columns first"] += len(stack)
        as_stored = stack.dtype == np.uint8 and white == 255
        if white > 1 and not as_stored:
            changes[f"Pixels read as 0 (black) to {white:,} (white)"] += len(stack)
        step = max(1, _BATCH_VALUES // max(stack[0].size, 256))
        for start in range(0, len(stack), step):
            batch = stack[start : start + step]
            batch = batch if as_stored else np.divide(batch, white, dtype=np.float32)
            yield ImageBatch(batch.swapaxes(1, 2) if transposed else batch, batch)

    return ImagePart(source, shape[0], read, labels, stored_bytes=stored_bytes)


def npz_parts(path: Path) -> list[ImagePart]:
    """The file's images, or its training and its test images."""
    npz = Npz(path)

    def find(names: tuple[str, ...], side: str | None) -> str | None:
        if side is None:
            return npz.find(*names)
        return npz.find(*(joined for name in names for joined in (f"{name}_{side}", f"{side}_{name}")))

    found = [(find(_PIXEL_NAMES, side), find(_LABEL_NAMES, side)) for side in ("train", "test", None)]
    arrays = [(pixels, labels) for pixels, labels in found if pixels]
    if len(arrays) > 1 and found[-1][0]:
        raise InputError(
            f"{path} has images in {listed([pixels for pixels, _ in arrays])}. "
            "Keep one array of them, or only 'x_train' and 'x_test'."
        )
    if not arrays and npz.names != ["arr_0"]:
        raise InputError(
            f"{path} has no array named 'images', 'X' or 'x_train', only {listed(npz.names) or 'none'}. "
            "Rename one."
        )
    arrays = arrays or [("arr_0", None)]
    unused = [name for name in npz.names if not any(name in pair for pair in arrays)]
    notes = (f"Arrays of {public_name(path)} that are not used: {listed(unused)}.",) if unused else ()

    def part(pixels: str, labels: str | None) -> ImagePart:
        source = f"{path} ({pixels})" if len(arrays) > 1 else str(path)
        shape, size = npz.header(pixels)
        classes = npz.read(labels) if labels else None
        return stack_part(source, shape, lambda: npz.read(pixels, sized_up=True), classes, stored_bytes=size)

    return [replace(part(*pair), notes=notes) for pair in arrays]


def _layout(shape: tuple[int, ...], source: str) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The shape with four axes, and the order of them that gives `(images, height, width, channels)`."""
    if (len(shape) == 2 and shape[0] == shape[1]) or (
        len(shape) == 3 and shape[2] in (3, 4) and shape[1] > 4
    ):
        raise InputError(
            f"{source} has shape {shape}, which may be one image or many. "
            "Give it the shape (images, height, width, channels)."
        )
    full = shape
    if len(shape) == 2 and isqrt(shape[1]) ** 2 == shape[1]:
        full = (shape[0], isqrt(shape[1]), isqrt(shape[1]), 1)
    elif len(shape) == 3:
        full = (*shape, 1)
    if len(full) == 4 and all(full):
        if full[3] <= 4:
            return full, (0, 1, 2, 3)
        if full[1] <= 4:
            return full, (0, 2, 3, 1)
    raise InputError(
        "Images must have shape (images, height, width), with an optional axis of up to 4 channels, or be "
        f"flat rows of grey squares; {source} has {shape}."
    )


def _white(stack: Stored, source: str) -> int:
    """The value that stands for white."""
    if stack.dtype.kind not in "buif":
        raise InputError(f"{source} holds {stack.dtype} values. Give the pixels as real numbers.")
    white = 65535 if stack.dtype.name == "uint16" else 255
    if not (stack.min() >= 0 and (highest := stack.max()) <= white):
        inside = (stack.min(axis=(1, 2, 3)) >= 0) & (stack.max(axis=(1, 2, 3)) <= white)
        raise InputError(
            f"Image {inside.argmin()} of {source} has pixels that are NaN or outside 0 to {white}. "
            "Rescale them."
        )
    return 1 if highest < 1.5 else white  # Leaves room for the overshoot of an earlier resampling.
