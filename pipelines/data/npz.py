"""NumPy's files: an NPZ archive, or an NPY file with the labels that lie beside it."""

import re
import zipfile
import zlib
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from math import prod
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from rholink.pipelines.data.arrays import Arrays
from rholink.pipelines.data.names import quoted
from rholink.pipelines.files import public_name
from rholink.quantum.errors import InputError

_FEATURES_WORD = re.compile(r"(?<![^\W\d_])(x|data|features|csi)(?![^\W\d_])", re.IGNORECASE)
_COMPANIONS = ("y", "Y", "label", "labels", "session", "sessions", "feature_names")


class _NumpyArrays(Arrays):
    def header(self, name: str) -> tuple[tuple[int, ...], int]:
        with self._member(name) as file:
            short = np.lib.format.read_magic(file) == (1, 0)
            read = np.lib.format.read_array_header_1_0 if short else np.lib.format.read_array_header_2_0
            shape, _, dtype = read(file)
        return shape, prod(shape) * dtype.itemsize

    def _load(self, name: str) -> NDArray[Any]:
        with self._member(name) as file:
            return np.lib.format.read_array(file, allow_pickle=False)

    @contextmanager
    def _member(self, name: str) -> Iterator[IO[bytes]]:
        with self._open(name) as file:
            try:
                yield file
            except (ValueError, SyntaxError, TypeError, TokenError) as error:
                raise InputError(
                    f"{self.source}: array {quoted(name)} is damaged or holds pickled Python objects, "
                    "which are never loaded; convert it with .astype(float) or .astype(str) and save it again"
                ) from error

    @abstractmethod
    def _open(self, name: str) -> AbstractContextManager[IO[bytes]]: ...


class Npz(_NumpyArrays):
    def __init__(self, path: Path, source: str | None = None) -> None:
        self.path, self.source = path, source or public_name(path)
        with self._archive() as archive:
            self.names = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]

    @contextmanager
    def _archive(self) -> Iterator[zipfile.ZipFile]:
        try:
            with zipfile.ZipFile(self.path) as archive:
                yield archive
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise InputError(
                f"{self.source} is damaged or is not an NPZ file; save it with numpy.savez"
            ) from error

    @contextmanager
    def _open(self, name: str) -> Iterator[IO[bytes]]:
        with self._archive() as archive, archive.open(f"{name}.npy") as file:
            yield file


class Npy(_NumpyArrays):
    """The file is the array `X`. `named` are other arrays to look for, by their word or their file."""

    def __init__(self, path: Path, source: str, named: Iterable[str] = ()) -> None:
        self.source, self._paths = source, companions(path, named) | {"X": path}
        self.names = list(self._paths)

    def _open(self, name: str) -> IO[bytes]:
        return self._paths[name].open("rb")


def companions(path: Path, named: Iterable[str] = ()) -> dict[str, Path]:
    """The arrays that go with an NPY file: `y_test.npy` with `X_test.npy`, `a_labels.npy` with `a.npy`."""
    found = {}
    for name in (*_COMPANIONS, *named):
        stems = [f"{path.stem}_{name}", _FEATURES_WORD.sub(name.replace("\\", r"\\"), path.stem, count=1)]
        files = [path.parent / f"{stem}.npy" for stem in stems]
        if name.lower().endswith(".npy"):
            files = [Path(name), path.parent / name]
        if files := [file for file in files if file.is_file() and not file.samefile(path)]:
            found[name] = files[0]
    return found
