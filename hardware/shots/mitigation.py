"""Undoing readout error, gate noise, and a depolarizing channel of known ε. All are linear in the counts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rholink.hardware.device import Array, Readout
from rholink.quantum.errors import InputError

# Correction divides by what is left of the signal. That must be this much, and this many standard errors.
_LEAST_CONTRAST = 0.05
_MOST_EPSILON = 0.99
_LEAST_SIGNIFICANCE = 4
_MOST_FOLDS = 9


@dataclass(frozen=True)
class Estimate:
    """Values and their variances, both `(rows, outputs)`."""

    values: Array
    variances: Array

    @property
    def drifts(self) -> tuple[Array, ...]:
        """As in `Result`. Shots alone have none."""
        return ()


@dataclass(frozen=True)
class Mitigated(Estimate):
    drifts: tuple[Array, ...] = ()


@dataclass(frozen=True)
class Rescaling:
    """The ε of a channel ρ → (1−ε)ρ + εI/2ᵏ that is to be undone, with its standard error."""

    epsilon: float
    error: float = 0.0

    def __post_init__(self) -> None:
        if not 0 <= self.epsilon <= _MOST_EPSILON:
            raise InputError(
                f"Rescaling divides by 1−ε and needs ε from 0 to {_MOST_EPSILON}, got {self.epsilon:g}. "
                "Run without it, or with less noise."
            )
        if not 0 <= self.error < math.inf:
            raise InputError(f"The standard error of ε must be finite and not negative, got {self.error:g}.")
        if 1 - self.epsilon < _LEAST_SIGNIFICANCE * self.error:
            raise InputError(f"Rescaling divides by 1−ε, and {self} is too near 1. Fit ε from more shots.")

    def __str__(self) -> str:
        return f"ε = {self.epsilon:.4g}" + (f" ± {self.error:.2g}" if self.error else "")

    def apply(self, estimate: Estimate, mixed_values: Array) -> Estimate:
        """Stretches each value away from what the maximally mixed state gives."""
        gain = 1 / (1 - self.epsilon)
        signal = gain * (estimate.values - mixed_values)
        drifts = tuple(gain * drift for drift in (*estimate.drifts, signal * self.error))
        return Mitigated(mixed_values + signal, gain**2 * estimate.variances + drifts[-1] ** 2, drifts)


@dataclass(frozen=True)
class Extrapolation:
    """Zero-noise extrapolation: the polynomial through the values at these `folds` of each gate, at 0."""

    folds: tuple[int, ...] = (1, 3)

    def __post_init__(self) -> None:
        rest = self.folds[1:]
        odd = all(type(each) is int and each in range(3, _MOST_FOLDS + 1, 2) for each in rest)
        if self.folds[:1] != (1,) or not rest or not odd or len(set(rest)) < len(rest):
            raise InputError(
                f"Extrapolation takes 1 and then other odd numbers up to {_MOST_FOLDS}, such as 1,3 or "
                f"1,3,5; got {','.join(map(str, self.folds))}."
            )

    def __str__(self) -> str:
        return f"extrapolated to zero noise from folds {', '.join(map(str, self.folds))}"

    def apply(self, estimates: Sequence[Estimate]) -> Estimate:
        """Takes an estimate for each fold, from shots of its own."""
        weights = [math.prod(k / (k - own) for k in self.folds if k != own) for own in self.folds]
        variances = np.tensordot(np.square(weights), [each.variances for each in estimates], 1)
        return Estimate(np.tensordot(weights, [each.values for each in estimates], 1), variances)


@dataclass(frozen=True)
class Correction:
    """The inverse of each qubit's readout error, for each of some rows.

    Attributes:
        inverse: `(rows, measured, 2, 2)`, the weight that the bit read (first) gives each true bit.
        drift: `(rows, measured, 2)`, the standard errors of P01 and P10, over 1 − P01 − P10.
        source: `(rows,)`, equal where rows rest on the same calibration, and so share its error.
    """

    inverse: Array
    drift: Array
    source: NDArray[np.intp]


class ReadoutCorrector:
    """Inverts each calibration once."""

    def __init__(self, width: int) -> None:
        self._perfect = Readout(np.tile(np.eye(2), (width, 1, 1)))
        self._sources: dict[tuple[bytes, int | None], int] = {}

    def __call__(self, readouts: list[Readout | None]) -> Correction:
        place: dict[Readout | None, int] = {}
        rows = np.array([place.setdefault(readout, len(place)) for readout in readouts])
        distinct = [readout or self._perfect for readout in place]
        inverse, drift = (np.array(part)[rows] for part in zip(*map(_invert, distinct), strict=True))
        keys = [(readout.confusion.tobytes(), readout.shots) for readout in distinct]
        sources = np.array([self._sources.setdefault(key, len(self._sources)) for key in keys])
        return Correction(inverse, drift, sources[rows])


def _invert(readout: Readout) -> tuple[Array, Array]:
    flips = readout.confusion[:, [0, 1], [1, 0]]
    contrast = np.abs(1 - flips.sum(axis=1))
    errors = np.zeros(flips.shape)
    if readout.shots is not None:
        # A calibration that saw no flip has not shown that there are none.
        likely = (flips * readout.shots + 0.5) / (readout.shots + 1)
        errors = np.sqrt(likely * (1 - likely) / readout.shots)
    least = np.maximum(_LEAST_CONTRAST, _LEAST_SIGNIFICANCE * np.hypot(*errors.T))
    if not (contrast >= least).all():
        place = np.argmin(contrast >= least)
        raise InputError(
            f"Measured qubit {place} misreads {flips[place, 0]:.0%} of its 0s and {flips[place, 1]:.0%} of "
            "its 1s, too near guessing to be undone. Turn readout correction off, or use other qubits."
        )
    return np.linalg.inv(readout.confusion).astype(float), errors / contrast[:, None]
