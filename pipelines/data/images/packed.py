"""Many squares in half the memory, for commands that work through them part by part."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .pixels import Pixels

_WHITE = np.float32(65535)


@dataclass(frozen=True)
class PackedPixels:
    """Stands in for `Pixels`, and unpacks what is indexed. Its 16 bits move no pixel by more than 10⁻⁵."""

    levels: NDArray[np.uint16]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.levels.shape

    def __len__(self) -> int:
        return len(self.levels)

    def __getitem__(self, places: Any) -> Pixels:
        return self.levels[places] / _WHITE

    def __setitem__(self, places: Any, pixels: Pixels) -> None:
        self.levels[places] = np.rint(pixels * _WHITE)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Pixels:
        return self[:]
