"""The parameter-shift rule, ∂f/∂θ = (f(θ + π/2) − f(θ − π/2)) / 2, for each angle of a template."""

import numpy as np
import torch
from numpy.typing import NDArray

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
    return np.flatnonzero(request.experiment.angles(inputs, weights)[0].isnan().numpy())


def shift(angles: Array, columns: NDArray[np.intp]) -> Array:
    """Turns each row into two for each of `columns`: that angle shifted up, then down."""
    offsets = np.zeros((len(columns), 2, angles.shape[1]))
    offsets[np.arange(len(columns)), :, columns] = np.pi / 2, -np.pi / 2
    return (angles[:, None, None] + offsets).reshape(2 * len(columns) * len(angles), angles.shape[1])


def vector_jacobian_product(values: Array, upstream: Array, columns: int) -> Array:
    """From the values at the rows of `shift` and `(rows, outputs)` upstream, to `(rows, columns)`."""
    pairs = values.reshape(len(upstream), columns, 2, upstream.shape[1])
    return np.einsum("rco,ro->rc", (pairs[:, :, 0] - pairs[:, :, 1]) / 2, upstream)
