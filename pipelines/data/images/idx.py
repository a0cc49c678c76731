"""IDX files of images and labels, as MNIST and its relatives come."""

import gzip
import re
import struct
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from math import prod
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rholink.pipelines.data.files import check_bytes
from rholink.pipelines.data.names import listed
from rholink.quantum.errors import InputError

from .arrays import stack_part
from .part import ImagePart

_NAME = re.compile(r"(?!\.)(.*)(images|labels)(.*)idx[13][-_.]ubyte(?:\.gz)?")


def idx_parts(path: Path) -> list[ImagePart]:
    """What an IDX image file or a folder holds: nothing, one part, or the training and then the test part."""
    if path.is_dir():
        sets, labels = (_by_set(path.iterdir(), content) for content in ("images", "labels"))
    else:
        sets = _by_set([path], "images")
        labels = _by_set(path.parent.iterdir(), "labels") if sets else {}
    names = sorted(sets, key=lambda name: ("train" not in name, name))
    if len(names) > 1 and ["train" in name for name in names] != [True, False]:
        raise InputError(
            f"{path} holds {len(names)} IDX image files ({listed([sets[n].name for n in names], limit=3)}). "
            "Keep one 'train' file and one other in a folder, or name one file."
        )
    return [_part(sets[name], labels.get(name)) for name in names]


def _by_set(files: Iterable[Path], content: str) -> dict[str, Path]:
    """The IDX files of images or of labels, under the rest of their names."""
    return {
        match[1] + match[3]: file
        for file in sorted(files, reverse=True)  # A plain file wins over its packed twin.
        if (match := _NAME.fullmatch(file.name.lower())) and match[2] == content and file.is_file()
    }


def _part(pictures: Path, labels: Path | None) -> ImagePart:
    shape = _shape(pictures)
    if labels:
        check_bytes(prod(_shape(labels)), f"{labels}, unpacked,")
    return stack_part(
        str(pictures),
        shape,
        lambda: _read(pictures),
        _read(labels) if labels else None,
        stored_bytes=prod(shape),
        transposed=pictures.name.lower().startswith("emnist"),
    )


def _shape(path: Path) -> tuple[int, ...]:
    with _opened(path) as (shape, _):
        return shape


def _read(path: Path) -> NDArray[np.uint8]:
    with _opened(path) as (shape, file):
        return np.frombuffer(file.read(prod(shape) + 1), np.uint8).reshape(shape)


@contextmanager
def _opened(path: Path) -> Iterator[tuple[tuple[int, ...], BufferedIOBase]]:
    """The shape, and the file just past its header."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            kind, axes = struct.unpack(">3sB", file.read(4))
            if kind != b"\0\0\x08":
                raise ValueError
            yield struct.unpack(f">{axes}I", file.read(4 * axes)), file
    except (gzip.BadGzipFile, ValueError, EOFError, struct.error, zlib.error):
        raise InputError(f"{path} is damaged, or is no IDX file of bytes. Copy it again.") from None
