"""Measuring in a basis, in closed form: the probabilities of the outcomes, and real draws from them."""

from typing import TypeAlias

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from rholink.quantum.errors import InputError, check_seed

Seed: TypeAlias = int | np.random.Generator | torch.Generator
Copies: TypeAlias = Tensor | ArrayLike

_MAX_COUNT = 10**12
_STREAM = 2**31
# Noise leaks up to half of a histogram, and mitigation moves its sum either way.
_TOTALS = (0.3, 1.5)


def populations(rho: Tensor, bases: Tensor | None = None) -> Tensor:
    """⟨u|ρ|u⟩ for each column u of each basis: `(..., n, n)` and `(K, n, n)` → `(..., K, n)`, with autograd.

    None stands for the one computational basis.
    """
    if bases is None:
        return rho.diagonal(dim1=-2, dim2=-1).real[..., None, :]
    if bases.ndim != 3 or bases.shape[1:] != rho.shape[-2:]:
        raise InputError(f"Bases of shape {tuple(bases.shape)} do not fit states {tuple(rho.shape)}.")
    dtype = torch.promote_types(rho.dtype, torch.complex64)
    vectors = bases.mT.flatten(0, 1).to(rho.device, dtype)
    projectors = vectors[:, :, None] * vectors[:, None, :].conj()
    return (_real_numbers(rho.to(dtype)) @ _real_numbers(projectors).T).unflatten(-1, bases.shape[:2])


def draw_frequencies(probabilities: Tensor, copies: Copies, generator: Seed) -> Tensor:
    """The share of `copies` multinomial outcomes that each level gets: `(..., n)` → `(..., n)`.

    `copies` broadcasts to `(...)`. Probability that is missing from a sum of 1 is an outcome that is
    lost. The gradient is that of the mean, which is `probabilities` itself.
    """
    copies = checked_copies(copies, tuple(probabilities.shape[:-1]))
    given = probabilities.detach().to("cpu", torch.float64).numpy()
    shares = given.clip(min=0)
    total = shares.sum(axis=-1, keepdims=True)
    if not ((total < 1.001).all() and (given > -0.001).all()):
        raise InputError("Probabilities must be finite, not negative, and sum to at most 1. Normalise them.")
    # What only rounding took away must lose no copies.
    lost = np.where(total < 1 - 100 * torch.finfo(probabilities.dtype).eps, 1 - total, 0)
    counts = as_generator(generator).multinomial(copies, np.concatenate([lost, shares], -1) / (total + lost))
    frequencies = torch.from_numpy(counts[..., 1:] / copies[..., None]).to(probabilities)
    return frequencies + (probabilities - probabilities.detach())


def as_frequencies(histograms: Tensor) -> Tensor:
    """`(..., n)` counts or frequencies → frequencies. Those that leaked past the n levels stay lost."""
    totals = histograms.sum(dim=-1, keepdim=True)
    if not (totals > 1).any() or not _are_counts(histograms):
        return histograms
    return torch.where(totals > 0, histograms / totals, 1 / histograms.shape[-1])


def check_histograms(histograms: Tensor) -> None:
    total = float(histograms.detach().sum(dim=-1).mean())
    if histograms.numel() and not _TOTALS[0] < total < _TOTALS[1] and not _are_counts(histograms):
        raise InputError(
            f"Each histogram of {histograms.shape[-1]} outcomes must hold whole counts, or frequencies that "
            f"sum to 1; these sum to {total:.3g} on average. Divide each by its own sum."
        )


def share_evenly(copies: int, shape: tuple[int, int]) -> NDArray[np.int64]:
    """`copies` over `(states, bases)`. The first places get what is left over."""
    places = shape[0] * shape[1]
    each, spare = divmod(copies, places)
    return (each + (np.arange(places) < spare)).reshape(shape)


def standard_errors(variances: Tensor, copies: NDArray[np.int64]) -> Tensor:
    """From `(..., n)` variances among `(...)` copies. One copy says nothing about the spread: NaN."""
    freedom = torch.from_numpy(np.where(copies > 1, copies - 1, np.nan)).to(variances)
    return (variances.detach().clamp(min=0) / freedom[..., None]).sqrt()


def checked_bases(bases: Tensor, dimension: int) -> Tensor:
    """The nearest unitaries in double precision, since Qiskit takes no others for a gate."""
    bases = torch.as_tensor(bases).detach().to("cpu", torch.complex128)
    if bases.shape[1:] != (dimension, dimension) or not len(bases):
        raise InputError(f"Bases must have shape (K, {dimension}, {dimension}), got {tuple(bases.shape)}.")
    if not (bases.mH @ bases - torch.eye(dimension)).abs().max() < 1e-3:
        raise InputError("The columns of each basis must be orthonormal, as torch.linalg.eigh gives them.")
    left, _, right = torch.linalg.svd(bases)
    return left @ right


def checked_copies(copies: Copies, shape: tuple[int, ...], name: str = "Copies") -> NDArray[np.int64]:
    """Whole numbers of copies or shots, broadcast to `shape`."""
    try:
        counts = np.asarray(copies.cpu() if isinstance(copies, Tensor) else copies, dtype=float)
        counts = np.broadcast_to(counts, shape)
    except (TypeError, ValueError) as error:
        many = f", or many that broadcast to {shape}" if shape else ""
        raise InputError(f"{name} must be one whole number{many}.") from error
    wrong = counts[~((counts >= 1) & (counts <= _MAX_COUNT) & (counts == counts.round()))]
    if wrong.size:
        raise InputError(f"{name} must be a whole number from 1 to {_MAX_COUNT:.0e}, got {wrong[0]:g}.")
    return counts.astype(np.int64)


def describe_counts(counts: NDArray[np.int64]) -> str:
    """Such as "4,096" or "1 to 1,000"."""
    low, high = (counts.min(), counts.max()) if counts.size else (0, 0)
    return f"{low:,}" if low == high else f"{low:,} to {high:,}"


def as_generator(seed: Seed) -> np.random.Generator:
    if isinstance(seed, torch.Generator):
        seed = int(torch.randint(2**62, (), generator=seed, device=seed.device))
    if isinstance(seed, np.random.Generator):
        return seed
    check_seed(seed)
    # A stream of its own: a backend's shots, or the data, may come from the same number.
    return np.random.default_rng(np.random.SeedSequence(int(seed), spawn_key=(_STREAM,)))


def _are_counts(histograms: Tensor) -> bool:
    return bool(((histograms >= 0) & (histograms == histograms.floor())).all())


def _real_numbers(matrices: Tensor) -> Tensor:
    return torch.view_as_real(matrices.resolve_conj()).flatten(-3)
