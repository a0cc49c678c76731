"""Whether a device changed between jobs, and what that leaves to expect of the next.

From job to job the factors take a random step that lasts, and each job has a deviation of its own that does
not. A Kalman filter about the fit to all jobs gives the evidence for each size of these.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from rholink.hardware.device import Array

from .forecast import Forecast
from .prior import Prior
from .solver import Solution, linearised

# The variance of the difference between two jobs in a row, over that of the prior.
_CHANGES = (0.01, 0.05, 0.25, 1.0, 4.0)
# The share of that which lasts. On ibm_algiers, most of a change is gone a job later.
_LASTING = 0.2
# The odds for drift that count as showing it.
DECISIVE_ODDS = 100
# Earlier jobs are taken together.
_MOST_JOBS = 8


class _Likelihood(NamedTuple):
    """exp(`logarithm` + `pull`·x − x·`precision`·x/2), for factors x in units of their prior's size."""

    precision: Array
    pull: Array
    logarithm: float = 0.0

    def times(self, other: "_Likelihood") -> "_Likelihood":
        return _Likelihood(
            self.precision + other.precision, self.pull + other.pull, self.logarithm + other.logarithm
        )

    def blurred(self, variance: float) -> "_Likelihood":
        """Of factors that differ from x by so much noise."""
        if not variance:
            return self
        identity = np.eye(len(self.pull))
        root = linalg.cho_factor(identity + variance * self.precision)
        fading = linalg.cho_solve(root, identity)
        gain = variance * self.pull @ fading @ self.pull / 2 - np.log(np.diag(root[0])).sum()
        return _Likelihood((identity - fading) / variance, fading @ self.pull, self.logarithm + gain)


def latest(
    forecast: Forecast, prior: Prior, pooled: Solution, jobs: NDArray[np.intp]
) -> tuple[Solution, float]:
    """`jobs` numbers each value's job in order. Also returns the logarithm of the odds for drift."""
    sizes = pooled.sizes[prior.groups]
    _, shot_noise, residuals, slopes = linearised(forecast, prior, pooled.factors)
    errors = np.sqrt(shot_noise + pooled.misfit * forecast.lengths)
    seen, slopes = (residuals + slopes @ pooled.factors) / errors, slopes * sizes / errors[:, None]
    jobs = jobs.clip(min=jobs.max() + 1 - _MOST_JOBS)
    masks = np.unique(jobs)[:, None] == jobs
    each_job = [_Likelihood(slopes[own].T @ slopes[own], seen[own] @ slopes[own]) for own in masks]
    # Blurring by the prior's own variance leaves the evidence.
    steady, *changing = (_filtered(each_job, change).blurred(1) for change in (0, *_CHANGES))
    change, best = max(zip(_CHANGES, changing, strict=True), key=lambda pair: pair[1].logarithm)
    log_odds = best.logarithm - steady.logarithm - np.log(len(_CHANGES))
    # Drift that is likely widens the intervals, even if it is too faint to report.
    if log_odds < 0:
        return pooled, log_odds
    # What is predicted lies a job further on.
    covariance = (1 + change * (1 + _LASTING) / 2) * np.eye(len(sizes)) - best.precision
    spread = sizes[:, None] * linalg.cholesky(covariance, lower=True)
    return replace(pooled, factors=sizes * best.pull, spread=spread), log_odds


def _filtered(each_job: list[_Likelihood], change: float) -> _Likelihood:
    """Of the lasting factors, as they are at the last job."""
    known, *later = (job.blurred(change * (1 - _LASTING) / 2) for job in each_job)
    for job in later:
        known = known.blurred(change * _LASTING).times(job)
    return known
