"""Estimating the state that was sent from outcome frequencies and ε."""

import torch
from torch import Tensor

from rholink.quantum.errors import InputError

from .channels import check_epsilon
from .density import check_dimension, nearest_state
from .observables import hermitian
from .outcomes import as_frequencies, check_histograms, checked_bases, populations

# Linear inversion solves for n² numbers at once, with a matrix of at least n⁴ entries.
_MAX_DIMENSION = 64


def complete_bases(dimension: int) -> Tensor:
    """At most 2n + 1 bases, `(K, n, n)`, whose outcomes determine any state.

    The computational basis gives ρ's diagonal. The others pair level j with level (s − j) mod n, for
    each s, and read the real or the imaginary parts of those entries.
    """
    _check_size(dimension)
    levels, identity = torch.arange(dimension), torch.eye(dimension, dtype=torch.complex128)
    bases = [identity]
    for total in range(dimension):
        partners = (total - levels) % dimension
        low, high = levels[levels < partners], partners[levels < partners]
        for phase in (1, 1j) if len(low) else ():
            basis = identity.clone()
            basis[:, low] = (identity[:, low] + phase * identity[:, high]) / 2**0.5
            basis[:, high] = (identity[:, low] - phase * identity[:, high]) / 2**0.5
            bases.append(basis)
    return torch.stack(bases)


def estimate_state(frequencies: Tensor, bases: Tensor, epsilon: float = 0.0) -> Tensor:
    """ρ before the channel: `(..., K, n)` frequencies or counts → `(..., n, n)` valid states.

    Undoes the channel, inverts the measurement by least squares, and takes the nearest state.
    """
    check_epsilon(epsilon)
    if epsilon == 1:
        raise InputError("At ε = 1 nothing of the state arrives, so it cannot be estimated. Use a smaller ε.")
    frequencies, bases = torch.as_tensor(frequencies), torch.as_tensor(bases)
    if frequencies.shape[-2:] != bases.shape[:2] or bases.ndim != 3 or not frequencies.isfinite().all():
        raise InputError(
            "Frequencies must be finite with shape (..., K, n), for bases (K, n, n); "
            f"got {tuple(frequencies.shape)} and {tuple(bases.shape)}."
        )
    n = frequencies.shape[-1]
    _check_size(n)
    responses = populations(hermitian(torch.eye(n * n).double()), checked_bases(bases, n)).flatten(1)
    inverse = torch.linalg.pinv(responses, rtol=1e-5)
    if (known := round(float((responses * inverse.T).sum()))) < n * n:
        raise InputError(
            f"These bases fix only {known} of a state's {n * n} numbers. Use complete_bases({n})."
        )
    check_histograms(frequencies.double())
    sent = (as_frequencies(frequencies.double()) - epsilon / n) / (1 - epsilon)
    rho = nearest_state(hermitian(sent.flatten(-2) @ inverse.to(sent.device)))
    return rho.to(torch.promote_types(frequencies.dtype, torch.complex64))


def _check_size(dimension: int) -> None:
    check_dimension(dimension)
    if dimension > _MAX_DIMENSION:
        raise InputError(
            f"Tomography takes at most {_MAX_DIMENSION} levels, got {dimension}. Use smaller states."
        )
