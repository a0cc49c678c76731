"""The most probable rates given some values, by Gauss–Newton steps, and how sure they are.

Two things keep a fit to few circuits from following their noise, and both are estimated as it goes, by
MacKay's evidence rule: the size of each group of factors, and the *misfit*, which is what even the best rates
leave unexplained beyond shot noise. Its variance grows with the length of a circuit.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from rholink.hardware.device import Array
from rholink.quantum.memory import require

from .forecast import Forecast
from .prior import Prior

_MOST_STEPS, _MOST_HALVINGS = 30, 6
# A step that lowers χ² by less than this has moved the fit by a fraction of its error.
_SETTLED = 0.5
# Angles start out free, since a group that starts too small is slow to grow.
_FIRST_WIDENING, _FIRST_MISFIT = 4, 0.05**2


@dataclass(frozen=True)
class Solution:
    """The factors, and what is known of them.

    Attributes:
        sizes: Of each group of factors.
        misfit: Its variance for each gate or error that can reach a value.
        spread: The factors' covariance is this times its transpose.
    """

    factors: Array
    sizes: Array
    misfit: float
    spread: Array


def solve(forecast: Forecast, prior: Prior, start: Solution | None = None) -> Solution:
    count, lengths = len(prior.groups), forecast.lengths
    require(32 * count * (len(lengths) + count), "This fit", "give it fewer circuits or qubits")
    if start:
        factors, sizes, misfit = start.factors, start.sizes, start.misfit
    else:
        factors, sizes, misfit = np.zeros(count), prior.sizes.copy(), _FIRST_MISFIT / lengths.mean()
        sizes[prior.groups[prior.is_angle]] *= _FIRST_WIDENING
    for _ in range(_MOST_STEPS):
        centring, shot_noise, residuals, slopes = linearised(forecast, prior, factors)
        variances, stiffness = shot_noise + misfit * lengths, sizes[prior.groups] ** -2.0
        slopes /= np.sqrt(variances)[:, None]
        spread = linalg.solve_triangular(
            linalg.cholesky(slopes.T @ slopes + np.diag(stiffness)), np.eye(count)
        )
        step = spread @ ((residuals / np.sqrt(variances) @ slopes - stiffness * factors) @ spread)
        before, gain = residuals**2 @ (1 / variances) + stiffness @ factors**2, 0.0
        for _ in range(_MOST_HALVINGS):
            left = centring @ (forecast.measured - forecast.values(prior.rates(factors + step)))
            if (after := left**2 @ (1 / variances) + stiffness @ (factors + step) ** 2) < before:
                factors, residuals, gain = factors + step, left, before - after
                break
            step /= 2
        known = 1 - stiffness * np.square(spread).sum(axis=1)
        squares = np.bincount(prior.groups, factors**2) + prior.weights * prior.sizes**2
        sizes = np.sqrt(squares / (np.bincount(prior.groups, known) + prior.weights))
        misfit = _misfit(residuals, np.square(slopes @ spread).sum(axis=1), shot_noise, lengths, misfit)
        if gain < _SETTLED and np.allclose(shot_noise + misfit * lengths, variances, rtol=0.05, atol=0):
            break
    return Solution(factors, sizes, misfit, spread)


def linearised(
    forecast: Forecast, prior: Prior, factors: Array
) -> tuple[sparse.csr_array, Array, Array, Array]:
    """The map and variances of `_independent_parts`, and the residuals and the slopes after that map."""
    values, by_rate = forecast.values_and_slopes(prior.rates(factors))
    centring, shot_noise = _independent_parts(forecast, values)
    slopes = centring @ (by_rate @ prior.slopes(factors))
    return centring, shot_noise, centring @ (forecast.measured - values), slopes


def _independent_parts(forecast: Forecast, values: Array) -> tuple[sparse.csr_array, Array]:
    """A map that takes from each ⟨ZZ⟩ the shot noise of its two ⟨Z⟩, and the variance of what it gives.

    Both follow the predicted values. Measured ones would favour the shots that happened to be extreme.
    """
    rows, shots, (first, second) = np.arange(len(values)), forecast.shots, forecast.singles.T
    pair, a, b = first != second, values[first], values[second]
    entries = np.concatenate([np.ones(len(rows)), -b * pair, -a * pair])
    centring = sparse.csr_array((entries, (np.tile(rows, 3), np.concatenate([rows, first, second]))))
    # The variance of (Z₁ − a)(Z₂ − b) in one shot.
    joint = 1 - a**2 - b**2 - 3 * (a * b) ** 2 + 4 * a * b * values - (values - a * b) ** 2
    return centring, (np.where(pair, joint, 1 - a**2).clip(min=0) + 1 / shots) / shots


def _misfit(residuals: Array, leverages: Array, shot_noise: Array, lengths: Array, misfit: float) -> float:
    """Scoring steps towards the variance that explains the residuals, less what the fit took from them."""
    for _ in range(8):
        weights = (shot_noise + misfit * lengths) ** -2.0 * lengths
        free = (1 - leverages).clip(min=1e-9)
        misfit = max(0.0, float(weights @ (residuals**2 - free * shot_noise) / (weights @ (free * lengths))))
    return misfit
