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

from .forecast import Forecast, Indices
from .prior import Prior

_MOST_STEPS, _MOST_HALVINGS = 30, 6
# A step that lowers χ² by less than this has moved the fit by a fraction of its error.
_SETTLED = 0.5
# Angles start out free, since a group that starts too small is slow to grow.
_FIRST_WIDENING, _FIRST_MISFIT = 4, 0.05**2


@dataclass(frozen=True)
class Solution:
    """Attributes:
    sizes: Of each group of factors.
    misfit: Its variance for each gate or error that can reach a value.
    spread: The factors' covariance is this times its transpose.
    pulls: `(values, factors)`: how far each value's residual pulls the factors, in standard errors.
    """

    factors: Array
    sizes: Array
    misfit: float
    spread: Array
    pulls: Array


def solve(forecast: Forecast, prior: Prior, chosen: Indices, start: Solution | None = None) -> Solution:
    """Fits the `chosen` values, which are all those of some circuits."""
    count = len(prior.groups)
    require(8 * count * (4 * len(chosen) + 4 * count), "This fit", "give it fewer circuits or qubits")
    measured, lengths = forecast.measured[chosen], forecast.lengths[chosen]
    if start:
        factors, sizes, misfit = start.factors, start.sizes, start.misfit
    else:
        widening = np.ones(len(prior.sizes))
        widening[prior.groups[prior.is_angle]] = _FIRST_WIDENING
        factors, sizes, misfit = np.zeros(count), prior.sizes * widening, _FIRST_MISFIT / forecast.lengths.mean()
    for _ in range(_MOST_STEPS):
        values, by_rate = forecast.values_and_slopes(prior.rates(factors), chosen)
        centring, shot_noise = _independent_parts(forecast, chosen, values)
        residuals, slopes = centring @ (measured - values), centring @ (by_rate @ prior.slopes(factors))
        weights, stiffness = 1 / (shot_noise + misfit * lengths), sizes[prior.groups] ** -2.0
        scaled = slopes * np.sqrt(weights)[:, None]
        root = linalg.cholesky(scaled.T @ scaled + np.diag(stiffness))
        spread = linalg.solve_triangular(root, np.eye(count))
        reach = slopes @ spread
        pulls = reach * (weights * residuals)[:, None]
        step = spread @ (pulls.sum(axis=0) - (stiffness * factors) @ spread)
        before, gain = weights @ residuals**2 + stiffness @ factors**2, 0.0
        for _ in range(_MOST_HALVINGS):
            left = centring @ (measured - forecast.values(prior.rates(factors + step), chosen))
            if (after := weights @ left**2 + stiffness @ (factors + step) ** 2) < before:
                factors, residuals, gain = factors + step, left, before - after
                break
            step /= 2
        known = 1 - stiffness * np.square(spread).sum(axis=1)
        squares = np.bincount(prior.groups, factors**2) + prior.weights * prior.sizes**2
        sizes = np.sqrt(squares / (np.bincount(prior.groups, known) + prior.weights))
        old, misfit = misfit, _misfit(residuals, np.square(reach).sum(axis=1) * weights, shot_noise, lengths, misfit)
        if gain < _SETTLED and np.allclose(shot_noise + old * lengths, shot_noise + misfit * lengths, 0.05, 0):
            break
    return Solution(factors, sizes, misfit, spread, pulls)


def _independent_parts(forecast: Forecast, chosen: Indices, values: Array) -> tuple[sparse.csr_array, Array]:
    """A map that takes from each ⟨ZZ⟩ the shot noise of its two ⟨Z⟩, and the variance of what it gives.

    Both follow the predicted values. Measured ones would favour the shots that happened to be extreme.
    """
    rows, shots = np.arange(len(chosen)), forecast.shots[chosen]
    first, second = (rows + (forecast.singles[chosen, side] - chosen) for side in (0, 1))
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
        free = 1 - leverages
        misfit = max(0.0, weights @ (residuals**2 - free * shot_noise) / max(weights @ (free * lengths), 1e-300))
    return misfit
