"""From latent vectors to the receiver's outcomes: copies, their measurement settings, and means."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rholink.pipelines.scores import Score
from rholink.quantum.backend import Request, Result
from rholink.quantum.errors import InputError
from rholink.quantum.states.density import cholesky_factor
from rholink.quantum.states.families import DampingChannel, DepolarizingChannel, ErasureChannel, LinkChannel
from rholink.quantum.states.link import StateLink
from rholink.quantum.states.observables import Observables
from rholink.quantum.states.outcomes import populations, share_evenly, standard_errors
from rholink.quantum.states.transmission import Transmission

from .settings import Architecture

# Images × states × observables. Each is a few rows of circuits, and all are in memory at once.
MAX_CIRCUIT_SETTINGS = 2**19
# Caps the receiver's gain, which would otherwise amplify noise without bound as ε nears 1.
GAIN_FLOOR = 0.1


def split_copies(copies: int, shape: Architecture) -> NDArray[np.int64]:
    """An image's copies, shared as evenly as they can be among its settings: `(B, K)`."""
    shape.check_copies(copies)
    return share_evenly(copies, (shape.states, shape.observables))


def eigensystems(observables: Observables, shape: Architecture) -> tuple[Tensor, Tensor | None]:
    """Eigenvalues `(K, n)` and eigenvectors `(K, n, n)`. None stands for the computational basis."""
    values, vectors = torch.linalg.eigh(observables.matrices().to(torch.complex128))
    return values, None if shape.in_one_basis else vectors


def rescaled(
    outcomes: Tensor, epsilon: Tensor, observables: Observables, shape: Architecture, channel: LinkChannel
) -> Tensor:
    """`(batch, outcomes)`, less what I/n would have given through the channel, and at about unit size."""
    n, mixed = shape.dimension, torch.eye(shape.dimension, dtype=torch.complex64, device=outcomes.device)
    mixed = mixed[None] / n if channel.replaces else channel(mixed.expand(len(epsilon), n, n) / n, epsilon)
    if not shape.histograms:
        signal = (outcomes - observables(mixed).repeat(1, shape.states)) * 2 * n
    elif channel.replaces:
        signal = (outcomes - 1 / n) * n**0.5
    else:
        with torch.no_grad():
            centre = populations(mixed, eigensystems(observables, shape)[1])
        signal = (outcomes - centre.flatten(1).repeat(1, shape.states)) * n**0.5
    # The gain suits the part of a state that arrives best: under damping, a qubit's coherence.
    power = 2 if channel.replaces else int(isinstance(channel, DampingChannel))
    return signal * ((1 - epsilon) ** power + GAIN_FLOOR**2).rsqrt()[:, None]


def with_erased(frequencies: Tensor) -> Tensor:
    """Counts an erased copy as 1/n of each outcome. That gives depolarizing's means, with less noise."""
    return frequencies + (1 - frequencies.sum(dim=-1, keepdim=True)) / frequencies.shape[-1]


class LinkMeasurement:
    """The observables as they stand now, with the link whose circuits measure them."""

    def __init__(
        self,
        observables: Observables,
        shape: Architecture,
        preparation: str = "columns",
        channel: LinkChannel | None = None,
    ) -> None:
        """The channel is the architecture's, unless one is given."""
        self.shape = shape
        with torch.no_grad():
            eigenvalues, bases = eigensystems(observables, shape)
        self.eigenvalues = eigenvalues.cpu()
        self.link = StateLink(
            shape.dimension, None if bases is None else bases.cpu(), preparation, channel or shape.channel
        )
        self._erases = isinstance(self.link.channel, ErasureChannel)

    def factors(self, latents: Tensor) -> Tensor:
        """`(images, B·N)` → L for each state, `(images·B, n, n)`."""
        return cholesky_factor(latents.reshape(-1, self.shape.latent_size))

    def copies(self, copies: int | None, images: int) -> NDArray[np.int64] | None:
        return None if copies is None else np.tile(split_copies(copies, self.shape), (images, 1))

    def check_size(self, images: int) -> None:
        branches = self.link.channel.branches(torch.eye(self.shape.dimension), 0.5).shape[1]
        most = MAX_CIRCUIT_SETTINGS // self.shape.settings // max(1, branches // (2 * self.shape.dimension))
        if images > most:
            raise InputError(
                f"Circuits take up to {most:,} of this model's images at once, got {images:,}. Send fewer."
            )

    def closed_form(
        self, latents: Tensor, epsilon: float, copies: int | None, random: np.random.Generator
    ) -> Result:
        shares = self.copies(copies, len(latents))
        return self.outcomes(
            self.link.measure(self.factors(latents), epsilon, copies=shares, seed=random), shares
        )

    def depolarized(
        self, latents: Tensor, epsilon: float, noise: float, copies: int | None, random: np.random.Generator
    ) -> Result:
        """`closed_form`, if depolarizing of strength `noise` followed the channel."""
        link, factors, shares = self.link, self.factors(latents), self.copies(copies, len(latents))
        if isinstance(link.channel, DepolarizingChannel):
            epsilon = 1 - (1 - epsilon) * (1 - noise)
        elif self._erases:  # The two commute.
            factors = DepolarizingChannel(link.dimension).branches(factors, noise)
        else:
            factors, epsilon = link.channel.branches(factors, epsilon), noise
            link = StateLink(link.dimension, link.bases)
        return self.outcomes(link.measure(factors, epsilon, copies=shares, seed=random), shares)

    def outcomes(self, frequencies: Result, copies: NDArray[np.int64] | None) -> Result:
        """`(images·B, K, n)` frequencies → `(images, outcomes)`."""
        raw = frequencies.raw and self.outcomes(frequencies.raw, copies)
        values, errors = frequencies.values, frequencies.errors
        if not self.shape.histograms:
            values, errors = self._means(frequencies, copies)
        elif self._erases:
            values, n = with_erased(values), self.shape.dimension
            if errors is not None and copies is not None:
                erased = 1 - frequencies.values.sum(dim=-1, keepdim=True)
                errors = standard_errors(frequencies.values + erased / n**2 - values**2, copies)
        width = self.shape.outcomes
        errors = None if errors is None else errors.reshape(-1, width)
        return Result(values.reshape(-1, width), frequencies.origin, errors, raw)

    def _means(self, frequencies: Result, copies: NDArray[np.int64] | None) -> tuple[Tensor, Tensor | None]:
        eigenvalues = self.eigenvalues.to(frequencies.values)
        # As in `with_erased`, an erased copy counts as the mean eigenvalue.
        centre = eigenvalues.mean(dim=-1) * self._erases
        eigenvalues = eigenvalues - centre[:, None]
        means = (frequencies.values * eigenvalues).sum(-1) + centre
        counted = frequencies.raw or frequencies
        if copies is None or frequencies.errors is None or counted.errors is None:
            return means, None
        first, second = ((counted.values * eigenvalues**power).sum(-1) for power in (1, 2))
        errors = ((second - first**2).clamp(min=0) / torch.from_numpy(copies - 1)).sqrt()
        # Mitigation widens a mean's shot noise as it does the frequencies'. What they share is bounded.
        shot_noise = (frequencies.errors**2 - sum(drift**2 for drift in frequencies.drifts)).clamp(min=0)
        widening = (shot_noise.sum(-1).sqrt() / counted.errors.norm(dim=-1)).nan_to_num(1, 1)
        shared = ((drift * eigenvalues).abs().sum(-1) for drift in frequencies.drifts)
        return means, reduce(torch.hypot, shared, (errors * widening).to(means))


@dataclass(frozen=True)
class Circuits:
    """What a backend must run to send some images, and how to read its results."""

    measurement: LinkMeasurement
    transmission: Transmission

    @property
    def requests(self) -> list[Request]:
        return self.transmission.requests

    def outcomes(self, results: Sequence[Result]) -> Result:
        """From `backend.run(requests)` to what `Transcoder.decode` takes."""
        return self.measurement.outcomes(self.transmission.frequencies(results), self.transmission.copies)


@dataclass(frozen=True)
class Pilots:
    """The circuits of `Transcoder.estimate_epsilon`, for a caller that runs them beside others."""

    link: StateLink
    states: Tensor
    transmission: Transmission

    def epsilon(self, results: Sequence[Result]) -> Score:
        """From the answers to the transmission's requests, that of channel and noise together."""
        return Score(*self.link.lost_contrast(self.states, self.transmission.frequencies(results).values))
