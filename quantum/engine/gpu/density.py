"""The density matrix of the live qubits as torch operations."""

import numpy as np
import torch
from torch import Tensor

from rholink.quantum.engine.compile.density import UNBORN, Apply, Density
from rholink.quantum.engine.compile.transfer import product

from .runner import RotorMatrices, not_below_zero

# A rotation about Z is the first + cos(θ) × the second + sin(θ) × the third.
_ABOUT_Z = np.array(
    [np.diag([1, 0, 0, 1]), np.diag([0, 1, 1, 0]), np.diag([0, 1, 0], -1) - np.diag([0, 1, 0], 1)]
)


def values_stored(density: Density) -> int:
    """About how many numbers autograd holds for one row."""
    sizes = [move.size + (0 if isinstance(move, Apply) else len(move.readings)) for move in density.moves]
    return 2 * sum(sizes) + 4 * max(sizes) + 600 * len(sizes) + 200 * len(density.rotors.axes)


class DensitySteps:
    """Holds the state as `(rows, values)`, and applies each block as one matrix a row."""

    def __init__(self, density: Density, dtype: torch.dtype, device: torch.device) -> None:
        def tensor(array: np.ndarray) -> Tensor:
            kind = dtype if array.dtype.kind == "f" else torch.int64
            return torch.tensor(array.copy(), dtype=kind, device=device)

        self._rotors, self._moves = density.rotors, density.moves
        starts, identity = density.rotors.starts[:-1], np.eye(4)[None]
        firsts = starts + np.arange(len(starts))
        after = np.concatenate([identity, np.delete(density.constants, firsts, axis=0)])
        parts = (tensor(after @ part) for part in _ABOUT_Z)
        self._matrices = RotorMatrices(density.rotors.starts, np.arange(1, len(after)), *parts)
        self._firsts = tensor(np.concatenate([density.constants[firsts], identity]))
        self._tables = [
            [tensor(product(move.block.fixed, move.block.qubits))]
            if isinstance(move, Apply)
            else [
                tensor(table[field])
                for table in (move.readings, move.branches)
                for field in table.dtype.names or ()
            ]
            for move in density.moves
        ]
        self.row_bytes = values_stored(density) * dtype.itemsize

    def __call__(self, angles: Tensor) -> Tensor:
        # The last of these is the identity, which is what `NO_ROTOR` picks.
        rows, rotors = len(angles), (self._matrices(angles) @ self._firsts).unbind(1)
        state, outputs = angles.new_ones(rows, 1), angles.new_zeros(rows, self._rotors.outputs)
        for move, tables in zip(self._moves, self._tables, strict=True):
            if isinstance(move, Apply):
                matrix, shift = rotors[move.block.rotors[0]], move.shifts[0]
                if len(move.shifts) == 2:
                    second = rotors[move.block.rotors[1]]
                    matrix = (second[:, :, None, :, None] * matrix[:, None, :, None, :]).reshape(rows, 16, 16)
                    state = _to_lowest(state, move.shifts[1])
                    shift += 2 * (shift < move.shifts[1])
                groups = _to_lowest(state, shift).view(rows, -1, matrix.shape[-1])
                state = (groups @ (tables[0] @ matrix).mT).flatten(1)
            else:
                read, owners, scales, parents, _, effects = tables
                parts = _to_lowest(state, move.shift).view(rows, -1, move.rest, 4)
                outputs = outputs.index_add(
                    1, owners, (parts[:, :, 0].index_select(1, read) * scales).sum(-1)
                )
                state = (parts.index_select(1, parents) * effects[:, None]).sum(-1).flatten(1)
        return not_below_zero(outputs) if self._rotors.probabilities else outputs


def _to_lowest(state: Tensor, shift: int) -> Tensor:
    """Makes a qubit's two bits the lowest of the index."""
    if shift == UNBORN:
        return state.repeat_interleave(4, dim=1)
    return state.view(len(state), -1, 4, 1 << shift).mT.contiguous().flatten(1)
