"""A user's file of named arrays, which can be sized up before they are read."""

from abc import ABC, abstractmethod
from typing import Any

from numpy.typing import NDArray

from rholink.pipelines.data.files import check_bytes
from rholink.pipelines.data.names import column_key, quoted


class Arrays(ABC):
    source: str
    names: list[str]

    def find(self, *wanted: str) -> str | None:
        """The first of these arrays that is there, if need be in another letter case."""
        exact = [name for name in wanted if name in self.names]
        alike = [found for name in wanted for found in self.names if column_key(found) == column_key(name)]
        return next(iter(exact + alike), None)

    @abstractmethod
    def header(self, name: str) -> tuple[tuple[int, ...], int]:
        """An array's shape, and its bytes once unpacked."""

    def read(self, name: str, *, sized_up: bool = False) -> NDArray[Any]:
        """`sized_up` says that the caller has held the header against a limit of its own."""
        if not sized_up:
            check_bytes(self.header(name)[1], f"{self.source}: array {quoted(name)}, unpacked,")
        return self._load(name)

    @abstractmethod
    def _load(self, name: str) -> NDArray[Any]: ...
