"""A user's NPZ file, whose arrays can be sized up before they are read."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from rholink.pipelines.data.files import check_bytes
from rholink.pipelines.data.names import column_key, quoted
from rholink.pipelines.files import public_name
from rholink.quantum.errors import InputError


class Npz:
    def __init__(self, path: Path) -> None:
        self.path, self.source = path, public_name(path)
        with self._archive() as archive:
            self.names = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]

    def find(self, *wanted: str) -> str | None:
        """The first of these arrays that is there, if need be in another letter case."""
        exact = [name for name in wanted if name in self.names]
        alike = [found for name in wanted for found in self.names if column_key(found) == column_key(name)]
        return next(iter(exact + alike), None)

    def header(self, name: str) -> tuple[tuple[int, ...], int]:
        """An array's shape, and its bytes once unpacked."""
        with self._member(name) as file:
            short = np.lib.format.read_magic(file) == (1, 0)
            read = np.lib.format.read_array_header_1_0 if short else np.lib.format.read_array_header_2_0
            shape, _, dtype = read(file)
        return shape, prod(shape) * dtype.itemsize

    def read(self, name: str, *, sized_up: bool = False) -> NDArray[Any]:
        """`sized_up` says that the caller has held the header against a limit of its own."""
        if not sized_up:
            check_bytes(self.header(name)[1], f"{self.source}: array {quoted(name)}, unpacked,")
        with self._member(name) as file:
            return np.lib.format.read_array(file, allow_pickle=False)

    @contextmanager
    def _archive(self) -> Iterator[zipfile.ZipFile]:
        try:
            with zipfile.ZipFile(self.path) as archive:
                yield archive
        except (zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise InputError(
                f"{self.source} is damaged or is not an NPZ file; save it with numpy.savez"
            ) from error

    @contextmanager
    def _member(self, name: str) -> Iterator[IO[bytes]]:
        with self._archive() as archive, archive.open(f"{name}.npy") as file:
            try:
                yield file
            except (ValueError, TokenError) as error:
                raise InputError(
                    f"{self.source}: array {quoted(name)} is damaged or holds pickled Python objects, "
                    "which are never loaded; convert it with .astype(float) or .astype(str) and save it again"
                ) from error
