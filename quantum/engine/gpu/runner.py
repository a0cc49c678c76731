"""Runs a compiled program as torch operations: on a GPU, and wherever second derivatives are wanted."""

import math
from typing import Protocol

import numpy as np
import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from rholink.quantum.engine.compile.fuse import Fused, Rotors
from rholink.quantum.memory import require, spare_bytes
from rholink.quantum.transforms import transformed

# Below this, asking how much memory is free costs more than it can save.
_SURELY_FITS_BYTES = 256 << 20


class Steps(Protocol):
    row_bytes: int

    def __call__(self, angles: Tensor) -> Tensor:
        """`(rows, factors)`, followed by any loaded amplitudes, → `(rows, outputs)`."""


class RotorMatrices:
    """Multiplies out all rotors at once, where a factor is fixed + cos(θ)·even + sin(θ)·odd."""

    def __init__(
        self, starts: np.ndarray, kinds: np.ndarray, fixed: Tensor, even: Tensor, odd: Tensor
    ) -> None:
        """Each of the three has one matrix per kind of factor. Kind 0 must do nothing at angle zero."""
        lengths = np.append(np.diff(starts), 0)
        places = np.arange(1 << (max(int(lengths.max()), 1) - 1).bit_length())
        # Short rotors are padded with a zero angle. One more rotor, all padding, is the identity.
        factors = np.where(places < lengths[:, None], starts[:, None] + places, len(kinds))
        chosen = torch.as_tensor(np.append(kinds, 0)[factors], device=fixed.device)
        self._factors = torch.as_tensor(factors, device=fixed.device)
        self._fixed, self._even, self._odd = fixed[chosen], even[chosen], odd[chosen]

    def __call__(self, angles: Tensor) -> Tensor:
        """`(rows, factors)` → `(rows, rotors + 1, size, size)`."""
        padded = torch.nn.functional.pad(angles, (0, 1)).index_select(1, self._factors.view(-1))
        padded = padded.view(len(angles), *self._factors.shape, 1, 1)
        matrices = self._fixed + padded.cos() * self._even + padded.sin() * self._odd
        while matrices.shape[2] > 1:
            earlier, later = matrices.unflatten(2, (-1, 2)).unbind(3)
            matrices = (later.unsqueeze(-1) * earlier.unsqueeze(-3)).sum(-2)
        return matrices.squeeze(2)


def not_below_zero(probabilities: Tensor) -> Tensor:
    """Sums of Pauli expectation values can round a zero to just below it. Gradients pass unchanged."""
    return probabilities - probabilities.detach().clamp(max=0)


class TorchRunner:
    """One program on one device, differentiated by autograd."""

    def __init__(self, rotors: Rotors, steps: Steps, device: torch.device) -> None:
        self._angles, self._steps, self._device = rotors.angles, steps, device
        self._loaded = rotors.loaded_numbers if isinstance(rotors, Fused) else 0
        # One whole turn negates a state.
        self._period = math.tau * (2 if isinstance(rotors, Fused) and rotors.state else 1)

    def memory_bytes(self, rows: int) -> int:
        return self._rows_at_once(rows) * self._steps.row_bytes

    def __call__(self, per_row: Tensor, weights: Tensor) -> Tensor:
        with torch.autocast(self._device.type, enabled=False):
            if self._loaded:
                per_row, start = per_row[:, : -self._loaded], per_row[:, -self._loaded :]
            # In float64 until the whole turns are gone, which would take all of float32's digits.
            precise = self._angles.evaluate(per_row.double(), weights.double())
            angles = precise.sub((precise.detach() / self._period).round(), alpha=self._period)
            angles = angles.to(per_row.dtype)
            if self._loaded:
                angles = torch.cat([angles, start], dim=1)
            chunks = angles.split(self._rows_at_once(len(angles)))
            if len(chunks) == 1:
                return self._steps(angles)
            if transformed():  # Checkpoints do not work there.
                if angles.requires_grad:
                    what = f"Differentiating {len(angles):,} rows with torch.func"
                    require(len(angles) * self._steps.row_bytes, what, "use fewer rows", self._device)
                return torch.cat([self._steps(chunk) for chunk in chunks])
            # Each chunk is computed again on the way back, so that only one holds states at a time.
            return torch.cat([checkpoint(self._steps, chunk, use_reentrant=False) for chunk in chunks])

    def _rows_at_once(self, rows: int) -> int:
        if rows * self._steps.row_bytes <= _SURELY_FITS_BYTES:
            return rows
        return max(1, min(rows, spare_bytes(self._device) // self._steps.row_bytes))
