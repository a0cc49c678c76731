"""Whether a device changed between jobs, and where that leaves it after the last.

The factors take a random step from each job to the next. A Kalman filter about the fit to all jobs gives the
evidence for each size of step, and the factors during the last job.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from rholink.hardware.device import Array

from .forecast import Forecast
from .prior import Prior
from .solver import Solution, linearised

# The variance of a step, over that of the prior.
_STEPS = (0.0, 0.01, 0.05, 0.25)
# The odds for drift that count as showing it.
DECISIVE_ODDS = 100
# Earlier jobs are taken together.
_MOST_JOBS = 8


def latest(
    forecast: Forecast, prior: Prior, pooled: Solution, jobs: NDArray[np.intp]
) -> tuple[Solution, float]:
    """`jobs` numbers each value's job in order. Also returns the logarithm of the odds for drift."""
    sizes = pooled.sizes[prior.groups]
    _, shot_noise, residuals, slopes = linearised(forecast, prior, pooled.factors)
    errors = np.sqrt(shot_noise + pooled.misfit * forecast.lengths)
    seen, slopes = (residuals + slopes @ pooled.factors) / errors, slopes * sizes / errors[:, None]
    jobs = jobs.clip(min=jobs.max() + 1 - _MOST_JOBS)
    news = [
        (slopes[own].T @ slopes[own], seen[own] @ slopes[own]) for own in np.unique(jobs)[:, None] == jobs
    ]
    filtered = [_filter(news, step) for step in _STEPS]
    best = max(range(1, len(_STEPS)), key=lambda index: filtered[index][0])
    evidence, mean, covariance = filtered[best]
    log_odds = evidence - filtered[0][0] - np.log(len(_STEPS) - 1)
    if log_odds < np.log(DECISIVE_ODDS):
        return pooled, log_odds
    # What is predicted lies a step further on.
    spread = linalg.cholesky(covariance + _STEPS[best] * np.eye(len(mean)), lower=True)
    return replace(pooled, factors=sizes * mean, spread=sizes[:, None] * spread), log_odds


def _filter(news: list[tuple[Array, Array]], step: float) -> tuple[float, Array, Array]:
    """The log evidence but for a constant, and the last job's mean and covariance. The prior is N(0, I)."""
    identity = np.eye(len(news[0][1]))
    precision, pull, evidence = 0 * identity, np.zeros(len(identity)), 0.0
    for variance, (own_precision, own_pull) in zip([step] * (len(news) - 1) + [1], news, strict=True):
        precision, pull = precision + own_precision, pull + own_pull
        if variance:
            root = linalg.cho_factor(identity + variance * precision)
            fading = linalg.cho_solve(root, identity)
            evidence += variance * pull @ fading @ pull / 2 - np.log(np.diag(root[0])).sum()
            precision, pull = (identity - fading) / variance, fading @ pull
    return evidence, pull, fading
