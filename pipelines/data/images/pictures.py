"""PNG and JPEG files, alone or in folders."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from rholink.pipelines.data.names import listed, natural_order
from rholink.pipelines.files import public_name
from rholink.quantum.errors import InputError

from .part import ImageBatch, ImagePart, check_picture_size, picture_too_large
from .pixels import TO_GREY

_SUFFIXES = (".png", ".jpg", ".jpeg", ".jfif")
_TRAIN_FOLDERS = ("train", "training")
_TEST_FOLDERS = ("test", "testing", "val", "valid", "validation")  # The first that is there is the test part.
_MODE_CHANGES = {"P": "Expanded from a palette", "CMYK": "Converted from CMYK"}


def picture_parts(path: Path) -> list[ImagePart]:
    """One file, a folder, or the training and then the test subfolder of one."""
    if not path.is_dir():
        return [_part(path.parent, [path.name], None, str(path))]
    files = _visible_files(path)
    names = [name for name in files if name.lower().endswith(_SUFFIXES)]
    if not names:
        raise InputError(f"{path} holds no PNG, JPEG or IDX images. Name a folder that does, or an NPZ file.")
    notes = []
    if others := set(files).difference(names):
        example = public_name(min(others))
        notes.append(f"Files left out as neither PNG nor JPEG: {len(others):,}, such as {example}.")
    entries = natural_order(name.partition("/")[0] for name in names)
    train, test = (
        [entry for word in words for entry in entries if entry.lower() == word]
        for words in (_TRAIN_FOLDERS, _TEST_FOLDERS)
    )
    if not (train and test):
        return [replace(_folder_part(path, names), notes=tuple(notes))]
    if stray := [entry for entry in entries if entry not in (train[0], *test)]:
        raise InputError(
            f"{path / stray[0]} lies beside the training and test folders. Move it into one, or away."
        )
    if test[1:]:
        notes.append(f"Folders left out, since {test[0]!r} holds the test images: {listed(test[1:])}.")
    inside = {
        side: [name.partition("/")[2] for name in names if name.startswith(f"{side}/")]
        for side in (train[0], test[0])
    }
    return [
        replace(_folder_part(path / side, own), notes=tuple(notes), title=f"{public_name(path)}/{side}")
        for side, own in inside.items()
    ]


def _visible_files(folder: Path) -> list[str]:
    """Paths from the folder. Links are followed, unless they lead back up."""
    files = []
    for parent, folders, names in os.walk(folder, onerror=_fail, followlinks=True):
        inside = Path(parent).relative_to(folder)
        above = {(folder / each).resolve() for each in (inside, *inside.parents)}
        folders[:] = [
            name for name in folders if name[0] != "." and Path(parent, name).resolve() not in above
        ]
        prefix = "".join(f"{part}/" for part in inside.parts)
        files += [prefix + name for name in names if name[0] != "."]
    return files


def _fail(error: OSError) -> None:
    raise error


def _folder_part(folder: Path, names: Sequence[str]) -> ImagePart:
    names = natural_order(names)
    loose = [name for name in names if "/" not in name]
    if 0 < len(loose) < len(names):
        raise InputError(
            f"{folder / loose[0]} has no class, while others lie in subfolders. Move it into one, or away."
        )
    return _part(folder, names, None if loose else [name.partition("/")[0] for name in names], str(folder))


def _part(folder: Path, names: Sequence[str], labels: Sequence[str] | None, source: str) -> ImagePart:
    if garbled := [name for name in names if re.search("[\ud800-\udfff]", name)]:
        raise InputError(f"The name {garbled[0]!a} in {public_name(folder)} is not valid UTF-8. Rename it.")

    def read(colour: bool, changes: Counter[str]) -> Iterator[ImageBatch]:
        return (_read_picture(folder / name, colour, changes) for name in names)

    return ImagePart(source, len(names), read, labels, names)


def _read_picture(path: Path, colour: bool, changes: Counter[str]) -> ImageBatch:
    try:
        with Image.open(path, formats=["PNG", "JPEG"]) as image:
            check_picture_size(image.height, image.width, str(path))
            if any(";16" in str(tile[3]) for tile in image.tile):  # The mode hides the depth of colours.
                changes["Scaled from 16 bits"] += 1
            if image.getexif().get(ExifTags.Base.Orientation, 1) in range(2, 9):
                changes["Turned upright as the EXIF tag says"] += 1
                ImageOps.exif_transpose(image, in_place=True)
            return _decode(image, colour, changes)
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise picture_too_large(str(path)) from None
    except (OSError, ValueError, SyntaxError):
        raise InputError(f"{path} cannot be read as a PNG or JPEG image. Replace it, or remove it.") from None


def _decode(image: Image.Image, colour: bool, changes: Counter[str]) -> ImageBatch:
    """An image is known by its grey form, in whichever form it is wanted."""
    if image.mode == "I;16":  # Pillow's `convert` would clip it at 255.
        values = np.asarray(image)
        grey = np.dstack([values, (values != image.info.get("transparency", -1)) * np.uint16(65535)])[None]
        return ImageBatch(grey, grey)
    if image.mode in _MODE_CHANGES:
        changes[_MODE_CHANGES[image.mode]] += 1
    coloured = image.mode not in ("1", "L", "LA")
    alpha = "A" if image.has_transparency_data else ""
    if alpha:
        image = image.convert("RGBA")
    grey = np.atleast_3d(np.asarray(image.convert(f"L{alpha}")))[None]
    if coloured and colour:
        return ImageBatch(np.asarray(image.convert(f"RGB{alpha}"))[None], grey)
    changes[TO_GREY] += coloured
    return ImageBatch(grey, grey)
