"""MATLAB's files. SciPy reads them up to version 7, and version 7.3 is HDF5.

The fields of a struct count as variables, and a cell array of texts as an array of strings.
"""

import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path
from typing import IO, Any

import numpy as np
import scipy  # Its parts load when they are first used, which saves most commands some time.
from numpy.typing import NDArray

from rholink.pipelines.data.arrays import Arrays
from rholink.pipelines.data.files import check_bytes, damage_named
from rholink.pipelines.data.names import quoted
from rholink.quantum.errors import InputError

KIND = "a MATLAB file"
_HEADER_BYTES, _TAG_BYTES = 128, 8
_COMPRESSED = (b"\x0f\0\0\0", b"\0\0\0\x0f")  # A variable's first bytes, in either byte order.
_PIECE_BYTES = 2**14
_CELL_BYTES = 128  # About what one cell takes in memory.
_MAX_TEXT = 1000
_PLAIN_CLASSES = (b"double", b"single", b"logical", b"char", b"cell", b"int", b"uint")


@contextmanager
def open_matlab(path: Path, source: str) -> Iterator[Arrays]:
    with path.open("rb") as file:
        with damage_named(source, KIND):
            version, _ = scipy.io.matlab.matfile_version(file)
        if version < 2:
            yield _Version7(file, source, compressible=version == 1)
            return
    try:
        import h5py
    except ModuleNotFoundError:
        raise InputError(
            f"{source} is MAT 7.3, which needs `pip install h5py`. Or save it with -v7."
        ) from None

    with damage_named(source, KIND):
        root = h5py.File(path, "r", locking=False)
    with root:
        yield _Version73(root, source)


class _Version7(Arrays):
    def __init__(self, file: IO[bytes], source: str, *, compressible: bool) -> None:
        self.source = source
        self._arrays: dict[str, NDArray[Any]] = {}
        with damage_named(source, KIND), warnings.catch_warnings():
            warnings.simplefilter("error", scipy.io.matlab.MatReadWarning)
            declared = [(prod(shape), kind) for _, shape, kind in scipy.io.whosmat(file) if kind != "sparse"]
            sizes = (count * (_CELL_BYTES if kind in ("cell", "struct") else 1) for count, kind in declared)
            check_bytes(sum(sizes), f"{source}, unpacked,")
            if compressible:
                _check_unpacked(file, source)
            for name, value in scipy.io.loadmat(file).items():
                if not name.startswith("__") and isinstance(value, np.ndarray):
                    fields = value.dtype.names if value.size == 1 and type(value) is np.ndarray else None
                    self._arrays |= (
                        {field: value[field].item() for field in fields} if fields else {name: value}
                    )
        self.names = list(self._arrays)

    def header(self, name: str) -> tuple[tuple[int, ...], int]:
        return self._arrays[name].shape, 0

    def _load(self, name: str) -> NDArray[Any]:
        values = self._arrays[name]
        if type(values) is not np.ndarray or values.dtype.names:
            raise _not_plain(self.source, name)
        if values.dtype != object:
            return values
        if not all(type(cell) is np.ndarray and cell.dtype.kind in "biufU" for cell in values.flat):
            raise _not_plain(self.source, name)
        return _one_each([cell.ravel() for cell in values.flat], values.shape, self.source, name)


def _check_unpacked(file: IO[bytes], source: str) -> None:
    """SciPy unpacks whatever a variable holds, however small its shape is said to be."""
    size = 0
    for _, variable in scipy.io.matlab.varmats_from_mat(file):
        variable.seek(_HEADER_BYTES)
        if variable.read(_TAG_BYTES).startswith(_COMPRESSED):
            unpacker = zlib.decompressobj()
            while piece := variable.read(_PIECE_BYTES):
                check_bytes(size := size + len(unpacker.decompress(piece)), f"{source}, unpacked,")


class _Version73(Arrays):
    """HDF5 has MATLAB's axes in reverse order."""

    def __init__(self, root: Any, source: str) -> None:
        self.source, self._root = source, root
        with damage_named(source, KIND):
            self._nodes = dict(_datasets(root, depth=1))
        self.names = list(self._nodes)

    def header(self, name: str) -> tuple[tuple[int, ...], int]:
        with damage_named(self.source, KIND):
            node = self._nodes[name]
            shape = node.shape[:0:-1] if _class_of(node) == b"char" else node.shape[::-1]
            return shape, _bytes_of(node)

    def _load(self, name: str) -> NDArray[Any]:
        with damage_named(self.source, KIND):
            values = self._values(self._nodes[name], name)
            if values.dtype != object:
                return values
            cells = []
            for reference in values.flat:
                if _bytes_of(node := self._root[reference]) > 2 * _MAX_TEXT:
                    raise _not_plain(self.source, name)
                cells.append(self._values(node, name).ravel())
        return _one_each(cells, values.shape, self.source, name)

    def _values(self, node: Any, name: str) -> NDArray[Any]:
        kind = _class_of(node)
        # A dataset may name other files for its values, and those are not the user's data.
        if not kind.startswith(_PLAIN_CLASSES) or node.external or node.is_virtual:
            raise _not_plain(self.source, name)
        if node.attrs.get("MATLAB_empty"):
            return np.empty((0, 0))
        values = node[()].T
        if values.dtype.names:
            return values["real"] + 1j * values["imag"]
        if kind == b"char":
            return np.ascontiguousarray(values, np.uint32).view(f"U{values.shape[1]}").ravel()
        return values


def _datasets(group: Any, depth: int) -> Iterator[tuple[str, Any]]:
    import h5py

    for name in group:
        if not name.startswith("#") and isinstance(group.get(name, getlink=True), h5py.HardLink):
            if isinstance(node := group[name], h5py.Dataset):
                yield name, node
            elif depth and _class_of(node) == b"struct":
                yield from _datasets(node, depth - 1)


def _class_of(node: Any) -> bytes:
    kind = node.attrs.get("MATLAB_class", b"double")
    return kind.encode() if isinstance(kind, str) else bytes(kind)


def _bytes_of(node: Any) -> int:
    """A whole chunk is unpacked to read any part of it."""
    values = max(prod(node.shape), prod(node.chunks or ()))
    return values * (_CELL_BYTES if node.dtype == object else node.dtype.itemsize)


def _one_each(cells: list[NDArray[Any]], shape: tuple[int, ...], source: str, name: str) -> NDArray[Any]:
    values = [cell.item() if cell.size == 1 else "" for cell in cells]
    if any(cell.size > 1 or cell.dtype == object or cell.itemsize > 4 * _MAX_TEXT for cell in cells):
        raise _not_plain(source, name)
    return np.array(values).reshape(shape)


def _not_plain(source: str, name: str) -> InputError:
    return InputError(
        f"{source}: {quoted(name)} is no plain array of numbers or texts; "
        "convert it with table2array, cell2mat, full or cellstr, and save it again"
    )
