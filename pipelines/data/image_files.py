"""Decodes image files into arrays, and arrays into the grey squares that the transcoder takes."""

import gzip
import struct
import zlib
from collections import Counter
from math import prod
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import ExifTags, Image, ImageOps

from rholink.quantum.errors import InputError

MAX_IMAGES = 200_000
MAX_ARRAY_BYTES = 2**30
MAX_PICTURE_PIXELS = 64_000_000
_LUMA = np.array([0.299, 0.587, 0.114], dtype=np.float32)  # ITU-R BT.601, as in JPEG.
_NPZ_KEYS = (("images", "X", "x"), ("labels", "y", "Y"))


def read_picture(path: Path, changes: Counter[str]) -> NDArray[np.generic]:
    """An upright PNG or JPEG as `(height, width, grey and perhaps alpha)`, in 8 or 16 bits."""
    try:
        with Image.open(path, formats=["PNG", "JPEG"]) as image:
            if prod(image.size) > MAX_PICTURE_PIXELS:
                raise Image.DecompressionBombError
            if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
                changes["Turned upright as the EXIF tag says"] += 1
            ImageOps.exif_transpose(image, in_place=True)
            if image.mode == "I;16":  # Pillow's `convert` would clip it at 255.
                changes["Scaled from 16 bits"] += 1
                grey = np.asarray(image)
                opaque = grey != image.info.get("transparency", -1)
                return np.dstack([grey, opaque * np.uint16(65535)])
            if image.mode not in ("1", "L", "LA"):
                changes["Converted from colour to grey"] += 1
            if image.has_transparency_data:
                return np.asarray(image.convert("RGBA").convert("LA"))
            return np.asarray(image.convert("L"))[..., None]
    except Image.DecompressionBombError:
        raise InputError(f"{path} has more than {MAX_PICTURE_PIXELS:,} pixels. Scale it down.") from None
    except (OSError, ValueError, SyntaxError):
        raise InputError(f"{path} cannot be read as a PNG or JPEG image. Replace it, or remove it.") from None


def conform(picture: NDArray[np.generic], size: int, changes: Counter[str]) -> NDArray[np.float32]:
    """`(height, width, 1 to 4 channels)`, unsigned or from 0 to 1 → `(1, size, size)` from 0 to 1."""
    height, width, channels = picture.shape
    values = picture.astype(np.float32)
    if picture.dtype.kind == "u":
        values /= 256**picture.itemsize - 1
    grey: NDArray[np.floating] = values[..., 0]
    if channels > 2:
        changes["Converted from colour to grey"] += 1
        grey = values[..., :3] @ _LUMA
    if channels % 2 == 0 and (alpha := values[..., -1]).min() < 1:
        # Ink on a transparent ground must stay visible, whichever shade it has.
        ground = float((grey * alpha).sum() < alpha.sum() / 2)
        changes[f"Transparency filled with {'white' if ground else 'black'}"] += 1
        grey = alpha * (grey - ground) + ground
    if (height, width) != (size, size):
        scale = size / max(height, width)
        shape = (max(1, round(width * scale)), max(1, round(height * scale)))
        if scale != 1:
            changes[f"Resized to fit {size} × {size}"] += 1
            grey = np.asarray(Image.fromarray(grey).resize(shape, Image.Resampling.BILINEAR))
        if shape != (size, size):
            changes["Padded to a square with the shade of the border"] += 1
            border = np.median(np.concatenate([grey[0], grey[-1], grey[:, 0], grey[:, -1]]))
            margins = [((size - side) // 2, (size - side + 1) // 2) for side in grey.shape]
            grey = np.pad(grey, margins, constant_values=border)
    return grey.clip(0, 1).astype(np.float32)[None]


def unit_pixels(pixels: ArrayLike, source: str, changes: Counter[str]) -> NDArray[np.generic]:
    """Checks a stack of images, and returns it as `conform` takes each."""
    stack = np.asarray(pixels)
    if stack.ndim == 3:
        stack = stack[..., None]
    elif stack.ndim == 4 and stack.shape[1] <= 4 < stack.shape[3]:
        stack = stack.transpose(0, 2, 3, 1)
    if stack.ndim != 4 or stack.shape[3] > 4 or not stack.size or stack.dtype.kind not in "buif":
        raise InputError(
            f"Images must be numbers of shape (images, height, width), with an optional axis of up to 4 "
            f"colours; {source} has {stack.dtype} {np.shape(pixels)}."
        )
    if len(stack) > MAX_IMAGES:
        raise InputError(f"{source} holds {len(stack):,} images, and the limit is {MAX_IMAGES:,}. Use fewer.")
    lowest, highest = stack.min(axis=(1, 2, 3)), stack.max(axis=(1, 2, 3))
    white = 65535 if stack.dtype == np.uint16 else 255
    if (outside := np.flatnonzero(~((lowest >= 0) & (highest <= white)))).size:
        raise InputError(
            f"Image {outside[0]} of {source} has pixels that are NaN or outside 0 to {white}. Rescale them."
        )
    if highest.max() < 1.5:  # Leaves room for the overshoot of an earlier resampling.
        return stack.astype(np.float32, copy=False)
    if stack.dtype == np.uint8:
        return stack
    changes[f"Pixels read as 0 (black) to {white:,} (white)"] += len(stack)
    return np.divide(stack, white, dtype=np.float32)


def read_npz(path: Path) -> tuple[NDArray[np.generic], NDArray[np.generic] | None]:
    """The arrays `images` (or `X`) and, if it is there, `labels` (or `y`)."""
    try:
        with ZipFile(path) as archive:
            _check_bytes(sum(member.file_size for member in archive.infolist()), path)
        with np.load(path) as arrays:
            found = list(arrays)
            pixels, labels = (
                next((arrays[key] for key in keys if key in arrays), None) for keys in _NPZ_KEYS
            )
    except InputError:
        raise
    except (OSError, ValueError, EOFError, BadZipFile, zlib.error):
        raise InputError(f"{path} is no NPZ file of plain arrays. Write it again with numpy.savez.") from None
    if pixels is None:
        raise InputError(f"{path} has no array named 'images' or 'X', only {found}. Rename one.")
    return pixels, labels


def idx_parts(folder: Path) -> list[tuple[Path, Path | None]]:
    """The image and label files of an IDX folder: none, one pair, or the training and then the test pair."""
    files = {
        file.name.removesuffix(".gz"): file for file in sorted(folder.glob("*idx?-ubyte*"), reverse=True)
    }
    names = [name for name in files if "images" in name and name.endswith("idx3-ubyte")]
    names.sort(key=lambda name: "train" not in name)
    if len(names) > 1 and ["train" in name for name in names] != [True, False]:
        raise InputError(f"{folder} holds {len(names)} IDX image files. Keep one 'train' file and one other.")
    return [
        (files[name], files.get(name.replace("images", "labels").replace("idx3", "idx1"))) for name in names
    ]


def read_idx(path: Path) -> NDArray[np.uint8]:
    """An IDX file of unsigned bytes, compressed if its name ends in `.gz`."""
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            kind, axes = struct.unpack(">3sB", file.read(4))
            if kind != b"\0\0\x08":
                raise ValueError
            shape = struct.unpack(f">{axes}I", file.read(4 * axes))
            _check_bytes(prod(shape), path)
            return np.frombuffer(file.read(prod(shape) + 1), np.uint8).reshape(shape)
    except InputError:
        raise
    except (OSError, ValueError, EOFError, struct.error, zlib.error):
        raise InputError(f"{path} is damaged, or is no IDX file of bytes. Copy it again.") from None


def _check_bytes(count: int, path: Path) -> None:
    if count > MAX_ARRAY_BYTES:
        raise InputError(
            f"{path} unpacks to {count / 2**30:,.1f} GiB, and the limit is 1 GiB. Use fewer images."
        )
