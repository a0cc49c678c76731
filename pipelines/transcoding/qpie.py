"""The baseline, quantum probability image encoding: an image's pixels are the amplitudes of one state."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from rholink.quantum.backend import Backend
from rholink.quantum.errors import InputError
from rholink.quantum.states.density import nearest_probabilities
from rholink.quantum.states.link import StateLink
from rholink.quantum.states.outcomes import Seed, as_generator, checked_copies

_NUMBERS_AT_ONCE, _NUMBERS_PER_RUN = 2**18, 2**23
_GREY_STEPS, _PRIOR_ROUNDS = 32, 30


@dataclass(frozen=True)
class QpiePictures:
    """What two receivers make of the same outcomes, in the shape of the images and from 0 to 1.

    Attributes:
        plain: The image's norm times the square root of each frequency.
        corrected: The estimate of a receiver that knows ε.
    """

    plain: NDArray[np.float32]
    corrected: NDArray[np.float32]
    origin: str


def send_qpie(
    pixels: ArrayLike,
    epsilon: float,
    *,
    copies: int | None = None,
    backend: Backend | None = None,
    seed: Seed = 0,
) -> QpiePictures:
    """Sends `(images, colours, height, width)` pixels from 0 to 1 through the depolarizing channel.

    Each image is one state with a level for each of its numbers, read in the computational basis. Its
    norm reaches the receiver free of charge. `copies` and `backend` are as in `StateLink.measure`.
    """
    images = np.asarray(pixels)
    if images.ndim != 4 or not images.size:
        raise InputError(f"Pixels must have shape (images, colours, height, width), got {images.shape}.")
    if not 0 <= images.min() <= images.max() <= 1:
        raise InputError(
            f"Pixels must lie from 0 to 1, got {images.min():g} to {images.max():g}. Rescale them."
        )
    copies = backend.shots if copies is None and backend is not None else copies
    copies = None if copies is None else int(checked_copies(copies, ()))
    rows, generator = images.reshape(len(images), -1), as_generator(seed)
    link = StateLink(rows.shape[1])
    # On a backend an image is up to n + 1 circuits, with n outputs each.
    step = max(
        1, _NUMBERS_AT_ONCE // link.dimension if backend is None else _NUMBERS_PER_RUN // link.dimension**2
    )
    plain, corrected = np.empty(rows.shape, np.float32), np.empty(rows.shape, np.float32)
    origins = []
    for start in range(0, len(rows), step):
        batch = torch.from_numpy(rows[start : start + step].astype(np.float64))
        norms = batch.norm(dim=1, keepdim=True)
        amplitudes = torch.where(norms > 0, batch / norms, link.dimension**-0.5)
        result = link.measure(amplitudes[..., None], epsilon, copies=copies, backend=backend, seed=generator)
        frequencies = result.values[:, 0]
        plain[start : start + step] = _pixels(frequencies, norms)
        corrected[start : start + step] = _corrected(frequencies, norms, epsilon, copies)
        origins.append(result.origin)
    return QpiePictures(
        plain.reshape(images.shape), corrected.reshape(images.shape), "; ".join(dict.fromkeys(origins))
    )


def _pixels(probabilities: Tensor, norms: Tensor) -> Tensor:
    return (norms * probabilities.clamp(min=0).sqrt()).clamp(max=1)


def _corrected(frequencies: Tensor, norms: Tensor, epsilon: float, copies: int | None) -> Tensor:
    """Undoes the channel and projects on the simplex or, where shot noise is large, estimates by Bayes."""
    levels, survival = frequencies.shape[1], 1 - epsilon
    noisy = torch.zeros(len(norms), dtype=torch.bool)
    if copies is not None:
        # Is the brightest grey's standard error above a quarter step between the greys of the prior?
        brightest = (norms[:, 0] ** -2).clamp(max=1)
        error = ((survival * brightest + epsilon / levels) / copies).sqrt() / (2 * survival * brightest)
        noisy = (norms[:, 0] > 0) & (error > 0.25 / _GREY_STEPS)
    pictures, clear = torch.empty_like(frequencies), frequencies[~noisy]
    sent = (clear - epsilon / levels) / survival if survival else torch.zeros_like(clear)
    pictures[~noisy] = _pixels(nearest_probabilities(sent), norms[~noisy])
    if copies is not None and noisy.any():
        pictures[noisy] = _posterior_means(frequencies[noisy], norms[noisy], epsilon, copies)
    return pictures


def _posterior_means(frequencies: Tensor, norms: Tensor, epsilon: float, copies: int) -> Tensor:
    """Each pixel's mean given its count, which minimises the squared error.

    The prior is the image's own histogram of greys, fitted to its counts by expectation maximisation and
    held to its norm. So the receiver needs no training images.
    """
    levels = frequencies.shape[1]
    counts, places = _distinct((frequencies * copies).round().clamp(0, copies))
    shares = torch.zeros_like(counts).scatter_add(1, places, torch.full_like(frequencies, 1 / levels))
    tops, steps = norms.clamp(max=1), torch.linspace(0, 1, _GREY_STEPS + 1, dtype=torch.float64)
    rates = (copies * ((1 - epsilon) * (tops / norms * steps) ** 2 + epsilon / levels)).clamp(min=1e-9)
    likelihoods = (counts[..., None] * rates.log()[:, None] - rates[:, None]).softmax(dim=-1) + 1e-100
    power, wanted = steps**2, (norms / tops) ** 2 / levels
    prior = torch.ones_like(rates)
    # Images often have much black and white, which the fit is slow to find.
    prior[:, 0], prior[:, -1] = 16, 4
    for _ in range(_PRIOR_ROUNDS):
        evidence = likelihoods @ prior[..., None]
        prior = prior * ((shares[..., None] / evidence).mT @ likelihoods)[:, 0]
        # One Newton step on an exponential tilt, towards the known mean square.
        mean = (prior * power).sum(dim=1, keepdim=True)
        variance = (prior * (power - mean) ** 2).sum(dim=1, keepdim=True)
        prior = prior * (((wanted - mean) / (variance + 1e-12)).clamp(-8, 8) * power).exp()
    means = (likelihoods @ (prior * steps)[..., None]) / (likelihoods @ prior[..., None])
    return tops * means[..., 0].gather(1, places)


def _distinct(values: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's distinct values, padded with zeros, and where each of its entries is among them."""
    ordered, order = values.sort(dim=1)
    ranks = (ordered.diff(dim=1, prepend=ordered[:, :1]) > 0).cumsum(dim=1)
    distinct = values.new_zeros(len(values), int(ranks.max()) + 1).scatter(1, ranks, ordered)
    return distinct, torch.empty_like(ranks).scatter(1, order, ranks)
