"""The kernels' working memory, which calls pass on to each other."""

from collections import deque

import numpy as np

from rholink.classical.simd.lanes import ALIGNMENT

_MOST_REUSED_BYTES = 128 << 20


class Workspace:
    """Aligned memory for one call."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._memory = np.empty(size + ALIGNMENT, np.uint8)
        self.address = -(-self._memory.ctypes.data // ALIGNMENT) * ALIGNMENT


# Touching fresh memory can take as long as the step itself.
_idle: deque[Workspace] = deque(maxlen=4)


def take_workspace(size: int) -> Workspace:
    try:
        workspace = _idle.pop()
    except IndexError:
        return Workspace(size)
    return workspace if workspace.size >= size else Workspace(size)


def give_back(workspace: Workspace) -> None:
    if workspace.size <= _MOST_REUSED_BYTES:
        _idle.append(workspace)
