"""The ε of ρ → (1−ε)ρ + εI/n that best explains measurements, and whether it explains them."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, special

from rholink.hardware.device import Array
from rholink.quantum.errors import InputError

SIGNIFICANCE = 0.05
POWER = 0.8
_NORMAL_REACH = float(special.ndtri(1 - SIGNIFICANCE / 2))
# Pools of this many expected shots hold at least half as many each, which keeps Pearson's sum near χ².
_POOL = 10
_FEWEST_ROWS_FOR_SCATTER = 8
# Rounding leaves impossible outcomes with probabilities below this, of either sign.
_IMPOSSIBLE = 1e-14


@dataclass(frozen=True)
class Fit:
    """An ε from 0 to 1, with its standard error and 95% interval, and the test of the law at that ε.

    Attributes:
        p_value: The chance that true depolarizing noise fits this badly. None if nothing could be tested.
    """

    epsilon: float
    error: float
    interval: tuple[float, float]
    p_value: float | None
    rejected: bool = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "rejected", self.p_value is not None and self.p_value < SIGNIFICANCE)


@dataclass(frozen=True)
class Pearson:
    """Pearson's test of counts against probabilities.

    Attributes:
        departure: The root mean square of (true − assumed) / assumed probability, less shot noise: Cohen's w.
        detectable: The departure that these shots would expose four times in five.
    """

    chi_squared: float
    degrees_of_freedom: int
    p_value: float | None
    departure: float | None
    detectable: float | None


@dataclass(frozen=True)
class CountsFit(Fit):
    test: Pearson


def fit_counts(ideal: ArrayLike, counts: ArrayLike, mixed: ArrayLike | None = None) -> CountsFit:
    """Fits probabilities (1−ε)·ideal + ε·mixed by maximum likelihood, and applies Pearson's test.

    The interval is that of the likelihood ratio, which unlike ε ± error stays right near 0 and 1.

    Args:
        ideal: `(..., outcomes)`, the probabilities without noise for each circuit and basis.
        counts: How often each outcome occurred, in the same shape, with no mitigation.
        mixed: The probabilities for I/n, broadcast to that shape. The default is uniform.
    """
    ideal, counts = _alike(ideal, counts)
    mixed = np.broadcast_to(1 / ideal.shape[-1] if mixed is None else mixed, ideal.shape)
    if (counts < 0).any() or not counts.any() or not np.allclose(counts, counts.round(), rtol=0, atol=1e-2):
        raise InputError("Counts must be whole numbers of shots. Multiply raw frequencies by the shots.")
    if any(np.abs(each.sum(axis=-1) - 1).max() > 1e-4 or each.min() < -1e-6 for each in (ideal, mixed)):
        raise InputError("Probabilities must not be negative, and must sum to 1 over the last axis.")
    ideal, mixed = (np.where(each < _IMPOSSIBLE, 0, each) for each in (ideal, mixed))
    telling = (counts > 0) & (np.abs(mixed - ideal) > _IMPOSSIBLE)
    seen, start, step = counts[telling], ideal[telling], (mixed - ideal)[telling]

    def chances(epsilon: float) -> Array:
        return np.maximum(start + epsilon * step, 1e-100)

    def slope(epsilon: float) -> float:
        return float(seen @ (step / chances(epsilon)))

    best = 0.0 if slope(0) <= 0 else 1.0 if slope(1) >= 0 else optimize.brentq(slope, 0, 1)
    peak = chances(best)

    def excess(epsilon: float) -> float:
        return float(2 * seen @ np.log(peak / chances(epsilon))) - _NORMAL_REACH**2

    low, high = (end if excess(end) <= 0 else optimize.brentq(excess, best, end) for end in (0.0, 1.0))
    error = max(best - low, high - best) / _NORMAL_REACH
    test = pearson_test(ideal + best * (mixed - ideal), counts, fitted=int(0 < best < 1))
    return CountsFit(best, error, (low, high), test.p_value, test)


def pearson_test(probabilities: ArrayLike, counts: ArrayLike, *, fitted: int = 0) -> Pearson:
    """Tests counts `(..., outcomes)` against probabilities, in which `fitted` numbers came from the counts.

    Each circuit's rare outcomes are pooled. An outcome that is impossible and yet occurred settles the test.
    """
    probabilities, counts = (each.reshape(-1, each.shape[-1]) for each in _alike(probabilities, counts))
    order = np.argsort(probabilities, axis=1, kind="stable")
    shots = counts.sum(axis=1, keepdims=True)
    expected = shots * np.take_along_axis(probabilities, order, axis=1).clip(min=0)
    # From the rarest up, each outcome joins the pool in which the running total stands when it is reached.
    pool = np.minimum((expected.cumsum(axis=1) - expected) // _POOL, np.maximum(shots // _POOL - 1, 0))
    starts = np.flatnonzero(np.diff(pool, axis=1, prepend=-1))
    observed = np.add.reduceat(np.take_along_axis(counts, order, axis=1).ravel(), starts)
    pooled = np.add.reduceat(expected.ravel(), starts)
    statistic = float((np.square(observed - pooled)[pooled > 0] / pooled[pooled > 0]).sum())
    freedom = max(len(starts) - len(counts) - fitted, 0)
    impossible = bool(counts[probabilities < _IMPOSSIBLE].any())
    if not freedom:
        return Pearson(statistic, 0, 0.0 if impossible else None, None, None)
    shift = special.chndtrinc(special.chdtri(freedom, SIGNIFICANCE), freedom, 1 - POWER)
    departure, detectable = np.sqrt(np.array([max(statistic - freedom, 0), shift]) / shots.sum()).tolist()
    p_value = 0.0 if impossible else float(special.chdtrc(freedom, statistic))
    return Pearson(statistic, freedom, p_value, departure, detectable)


def fit_expectations(
    exact: ArrayLike,
    measured: ArrayLike,
    errors: ArrayLike | None = None,
    mixed: ArrayLike = 0.0,
    *,
    overshoot: bool = False,
) -> Fit:
    """Fits expectation values (1−ε)·exact + ε·mixed by least squares.

    A row's outputs share their shots, so their errors are correlated in a way that `errors` does not tell.
    The error of ε is therefore the jackknife's over rows, or that propagated from `errors` if larger. For the
    same reason each output is tested on its own, and their joint scatter over rows.

    Args:
        exact, measured: `(rows, outputs)`, without noise and with it.
        errors: The standard errors of `measured`. Without them nothing is tested.
        mixed: The values for I/n, broadcast to that shape. For Pauli observables they are 0.
        overshoot: Whether ε may be negative, as after mitigation that stretches the values too far.
    """
    exact, measured = (each.reshape(len(each), -1) for each in _alike(exact, measured))
    known = errors is not None and np.isfinite(errors).all()
    spread = np.asarray(errors, dtype=float).reshape(exact.shape) if known else np.zeros_like(exact)
    step, shift = np.asarray(mixed) - exact, measured - exact
    weights, sums = np.square(step).sum(axis=1), (step * shift).sum(axis=1)
    if weights.sum() < _IMPOSSIBLE:  # Depolarizing would not change these values, so any ε fits.
        return Fit(0.0, 1 / _NORMAL_REACH, (0.0, 1.0), None)
    slope = float(sums.sum() / weights.sum())

    rows, others = len(exact), weights.sum() - weights
    if rows > 1 and others.min() > _IMPOSSIBLE:
        propagated = float(np.linalg.norm(step * spread) / weights.sum())
        jackknife = float(np.sqrt((rows - 1) * np.var((sums.sum() - sums) / others)))
        error = max(propagated, jackknife)
        reach = max(_NORMAL_REACH * propagated, special.stdtrit(rows - 1, 1 - SIGNIFICANCE / 2) * jackknife)
    else:  # One row cannot show its correlations, so the worst are assumed.
        error = float(np.linalg.norm(np.abs(step * spread).sum(axis=1)) / weights.sum())
        reach = _NORMAL_REACH * error
    best, low, high = np.clip([slope, slope - reach, slope + reach], None if overshoot else 0, 1).tolist()
    return Fit(best, error, (low, high), _test_outputs(shift - best * step, spread))


def _test_outputs(residuals: Array, errors: Array) -> float | None:
    """Combines two tests: one for a large miss with few rows, and one for a small miss with many."""
    varied = errors.any(axis=0)
    if not varied.any() or residuals.size < 2:
        return None
    # Where nearly all shots agree, a value's own error is often far too small.
    variances = np.maximum(errors[:, varied] ** 2, np.mean(errors[:, varied] ** 2, axis=0))
    worst = (residuals[:, varied] ** 2 / variances).sum(axis=0).max()
    p_values = [min(1, varied.sum() * special.chdtrc(len(residuals), worst))]
    # That floor blinds the first test where each value has few shots. This one needs errors that are right
    # only on average: under the law, a row's squared misses exceed its variances by nothing.
    excess = (residuals[:, varied] ** 2 - errors[:, varied] ** 2).sum(axis=1)
    if (rows := len(excess)) >= _FEWEST_ROWS_FOR_SCATTER and excess.std():
        p_values.append(special.stdtr(rows - 1, -excess.mean() / excess.std(ddof=1) * np.sqrt(rows)))
    least = float(min(p_values))
    return least if len(p_values) == 1 else least * (2 - least)  # Šidák's correction.


def _alike(expected: ArrayLike, observed: ArrayLike) -> tuple[Array, Array]:
    first, second = np.asarray(expected, dtype=float), np.asarray(observed, dtype=float)
    if first.shape != second.shape or not first.ndim or not first.size:
        raise InputError(
            f"Theory and measurement must share one shape that is not empty; got {first.shape} and "
            f"{second.shape}."
        )
    if not (np.isfinite(first).all() and np.isfinite(second).all()):
        raise InputError("Theory and measurement must be finite numbers, with no NaN.")
    return first, second
