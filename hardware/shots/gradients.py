"""The parameter-shift rule, ∂f/∂θ = (f(θ + π/2) − f(θ − π/2)) / 2, for each angle of a template."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rholink.hardware.device import Array
from rholink.quantum.backend import Request

# Stands for what wants no gradient. At 0 or 1 a power would swallow the NaN that stands for the rest.
_ANY_VALUE = 0.618


def trainable_angles(request: Request) -> NDArray[np.intp]:
    """The angles that depend on something that wants a gradient. Shifting any other would waste shots."""
    inputs, weights = (
        torch.full(shape, torch.nan if tensor.requires_grad else _ANY_VALUE, dtype=tensor.dtype)
        for tensor, shape in (
            (request.inputs, (1, request.inputs.shape[1])),
            (request.weights, request.weights.shape),
        )
    )
    return np.flatnonzero(request.experiment.angles(inputs, weights, checked=False)[0].isnan().numpy())


def shift(angles: Array, columns: NDArray[np.intp]) -> Array:
    """Turns each row into two for each of `columns`: that angle shifted up, then down."""
    offsets = np.zeros((len(columns), 2, angles.shape[1]))
    offsets[np.arange(len(columns)), :, columns] = np.pi / 2, -np.pi / 2
    return (angles[:, None, None] + offsets).reshape(2 * len(columns) * len(angles), angles.shape[1])


def slopes(values: Array, rows: int, columns: int) -> Array:
    """From the values at the rows of `shift`, to `(rows, columns, outputs)`."""
    pairs = values.reshape(rows, columns, 2, values.shape[1])
    return (pairs[:, :, 0] - pairs[:, :, 1]) / 2


def vector_jacobian_product(jacobian: Array, upstream: Tensor) -> Tensor:
    """From `slopes` and `(rows, outputs)` upstream, to `(rows, columns)`. Torch may batch the upstream."""
    return (torch.from_numpy(jacobian).to(upstream.device) * upstream.unsqueeze(1)).sum(2).to(upstream.dtype)
