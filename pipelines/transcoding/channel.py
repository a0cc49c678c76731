"""The channel as training sees it: from latent vectors and ε to noisy outcomes, with gradients."""

from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rholink.quantum.backend import Backend
from rholink.quantum.errors import InputError
from rholink.quantum.state_layer import StateLayer
from rholink.quantum.states.channels import depolarize
from rholink.quantum.states.density import density_matrix, lower_triangle
from rholink.quantum.states.families import DepolarizingChannel, ErasureChannel, get_channel
from rholink.quantum.states.observables import Observables, hermitian
from rholink.quantum.states.outcomes import draw_frequencies, populations

from .measurement import LinkMeasurement, eigensystems, split_copies, with_erased
from .settings import Architecture, Recipe

# Each further qubit multiplies the columns, the gates and the density matrix of a noisy step.
MAX_NOISY_DIMENSION = 16
# Keeps the gradient of a standard deviation finite where an outcome is certain.
_MIN_VARIANCE = 1e-5


class _Moments(NamedTuple):
    """Each outcome's mean. Drawing copies also needs one copy's variance, and what to draw from."""

    means: Tensor
    variances: Tensor | None = None
    probabilities: Tensor | None = None
    eigenvalues: Tensor | None = None


class TrainingChannel:
    """In closed form, unless one of these is given.

    Args:
        backend: The states pass through a `QuantumLayer` on it, and the observables are learned.
        noisy: An exact backend with noise. It runs the very circuits that `transmit` would, changes of
            basis included, so the observables stay as they are.
    """

    def __init__(
        self,
        observables: Observables,
        shape: Architecture,
        recipe: Recipe,
        *,
        backend: Backend | None = None,
        noisy: Backend | None = None,
    ) -> None:
        self.observables, self.shape, self.recipe, self.noisy = observables, shape, recipe, noisy
        self.channel = get_channel(shape.channel, shape.dimension)
        self.erases = isinstance(self.channel, ErasureChannel)
        if self.erases:  # The means are the same, and `_erased` takes those copies out of the draws.
            self.channel = DepolarizingChannel(shape.dimension)
        self.layer = None if backend is None else StateLayer(shape.latent_size, backend, self.channel)
        if noisy is not None:
            if shape.dimension > MAX_NOISY_DIMENSION:
                raise InputError(
                    f"Training under noise takes states of up to {MAX_NOISY_DIMENSION} levels, got "
                    f"{shape.dimension}. Use a latent size of at most {MAX_NOISY_DIMENSION**2}."
                )
            self.fixed = LinkMeasurement(observables, shape, channel=DepolarizingChannel(shape.dimension))
            anything = self.fixed.factors(torch.ones(shape.latent_size, dtype=torch.float32))
            self.replaced = self.fixed.link.measure(
                anything, 1.0, backend=None if self.erases else noisy
            ).values

    def __call__(
        self, latents: Tensor, epsilon: Tensor, copies: int | None, random: np.random.Generator
    ) -> Tensor:
        """`(batch, B, N)` and `(batch,)` → `(batch, outcomes)`."""
        epsilon = epsilon[:, None].expand(latents.shape[:2])
        read = self._read_formula if self.noisy is None else self._read_circuits
        moments = read(latents, epsilon, copies is None, random)
        if self.erases and copies is not None:
            moments = self._erased(moments, epsilon[..., None])
        values, variances, probabilities, eigenvalues = moments
        if copies is not None:
            assert variances is not None and probabilities is not None
            drawn = draw_frequencies(probabilities.detach().cpu(), split_copies(copies, self.shape), random)
            drawn = with_erased(drawn) if self.erases else drawn
            drawn = drawn.to(values) if eigenvalues is None else (drawn.to(values) * eigenvalues).sum(-1)
            # The outcomes are real samples. Their gradient is that of mean + deviation × a fixed draw.
            deviations = (variances.clamp(min=0) + _MIN_VARIANCE).sqrt()
            values = values + deviations * ((drawn - values) / deviations).detach()
        return values.flatten(1)

    def _read_formula(
        self, latents: Tensor, epsilon: Tensor, exact: bool, random: np.random.Generator
    ) -> _Moments:
        n, shape = self.shape.dimension, self.shape
        if shape.in_one_basis and self.layer is None and not exact and self.channel.replaces:
            diagonal = latents.square() @ _rows_of_numbers(shape.latent_size).to(latents)
            return self._moments(diagonal.lerp(diagonal.new_tensor(1 / n), epsilon[..., None])[:, :, None])
        rho = self.layer(latents, epsilon) if self.layer else self.channel(density_matrix(latents), epsilon)
        if exact:
            rho = self._disturb(rho, random)
        if exact and not shape.histograms:
            return _Moments(self.observables(rho))
        eigenvalues, bases = eigensystems(self.observables, shape)
        bases = None if bases is None else bases.to(rho.dtype)
        if shape.histograms:
            return self._moments(populations(rho, bases))
        # Learned observables grow degenerate, and then their eigenvectors have no usable gradient.
        means, squares = self.observables(rho), self.observables.matrices().matrix_power(2)
        variances = (rho.flatten(-2) @ squares.flatten(-2).mH).real - means**2
        with torch.no_grad():
            return _Moments(means, variances, populations(rho, bases), eigenvalues.float())

    def _read_circuits(
        self, latents: Tensor, epsilon: Tensor, exact: bool, random: np.random.Generator
    ) -> _Moments:
        factors = self.fixed.factors(latents)
        if not self.channel.replaces:
            factors = self.channel.branches(factors, epsilon.flatten())
        sent = self.fixed.link.measure(factors, 0.0, backend=self.noisy).values
        probabilities = sent = sent.unflatten(0, latents.shape[:2]).float()
        if self.channel.replaces:
            probabilities = sent.lerp(self.replaced.to(sent), epsilon[..., None, None])
        moments = self._moments(probabilities, self.fixed.eigenvalues.to(sent))
        if not exact:
            return moments
        noise = sent.new_tensor(random.normal(size=moments.means.shape))
        return moments._replace(means=moments.means + self.recipe.outcome_noise * noise)

    def _erased(self, moments: _Moments, epsilon: Tensor) -> _Moments:
        """From the moments of depolarizing. A copy that is known to be lost adds no noise."""
        assert moments.variances is not None and moments.probabilities is not None
        n, eigenvalues = self.shape.dimension, moments.eigenvalues
        if eigenvalues is None:
            spared = epsilon[..., None] * (n - 1) / n**2
        else:
            spared = epsilon * eigenvalues.var(dim=-1, correction=0)
        arrived = moments.probabilities - epsilon[..., None] / n
        return moments._replace(variances=moments.variances - spared, probabilities=arrived)

    def _moments(self, probabilities: Tensor, eigenvalues: Tensor | None = None) -> _Moments:
        if self.shape.histograms or eigenvalues is None:
            return _Moments(probabilities, probabilities * (1 - probabilities), probabilities)
        means, squares = ((probabilities * eigenvalues**power).sum(-1) for power in (1, 2))
        return _Moments(means, squares - means**2, probabilities, eigenvalues)

    def _disturb(self, rho: Tensor, random: np.random.Generator) -> Tensor:
        """A model that is trained without copies will still meet shots and noisy gates."""
        rho = depolarize(rho, self.recipe.gate_noise * rho.real.new_tensor(random.random((len(rho), 1))))
        # The noise goes on the state, where tr O² = 1 gives each mean the same standard deviation.
        noise = rho.real.new_tensor(random.normal(size=rho.flatten(-2).shape))
        return rho + self.recipe.outcome_noise * hermitian(noise)


@cache
def _rows_of_numbers(latent_size: int) -> Tensor:
    """`(N, n)`: 1 where a latent number lies in a row of L. The diagonal of ρ then needs no matrix."""
    return lower_triangle(torch.eye(latent_size)).abs().sum(-1)
