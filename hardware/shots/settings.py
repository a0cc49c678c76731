"""What one measurement setting's shots say about the outputs, for many rows at once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rholink.hardware.device import Array, Counts

from .mitigation import Correction


class Outcomes:
    """The distinct outcomes of several rows, end to end, with each one's share of its row's shots."""

    def __init__(self, rows: Sequence[Counts]) -> None:
        lengths = np.array([len(row.counts) for row in rows])
        self.bits = np.concatenate([row.bits for row in rows])
        self.row = np.arange(len(rows)).repeat(lengths)
        self._starts = lengths.cumsum() - lengths
        counts = np.concatenate([row.counts for row in rows])
        self.shares = counts / np.add.reduceat(counts, self._starts)[self.row]

    def __len__(self) -> int:
        return len(self._starts)

    def mean(self, values: Array) -> Array:
        """From `(outcomes, columns)` to `(rows, columns)`."""
        return np.add.reduceat(self.shares[:, None] * values, self._starts)


@dataclass(frozen=True)
class PauliSetting:
    """Pauli terms that commute qubit by qubit, so that each shot gives a value of them all.

    Attributes:
        support: `(measured, terms)`, 1 where a term acts on a measured qubit.
        coefficients: `(terms, outputs)`.
    """

    support: Array
    coefficients: Array

    def numbers_for(self, outcomes: int) -> int:
        """The size of the arrays that a row with this many outcomes needs."""
        return outcomes * (sum(self.support.shape) + self.coefficients.shape[1])

    def moments(self, outcomes: Outcomes, correction: Correction | None) -> tuple[Array, Array]:
        """One shot's mean and variance. Terms are summed within a shot, which keeps their covariance."""
        if correction is None:
            terms = self._signs(outcomes.bits)
        else:
            terms = self._products(_corrected_signs(outcomes, correction))
        values = terms @ self.coefficients
        mean = outcomes.mean(values)
        return mean, outcomes.mean((values - mean[outcomes.row]) ** 2)

    def drifts(self, outcomes: Outcomes, correction: Correction) -> Iterator[Array]:
        """For each qubit's P01 and P10, how far one standard error of it moves the mean."""
        factors = _corrected_signs(outcomes, correction)
        terms = self._products(factors)
        for qubit, acts in enumerate(self.support.astype(bool)):
            whole, others = (
                outcomes.mean(part) @ self.coefficients[acts]
                for part in (terms[:, acts], terms[:, acts] / factors[:, [qubit]])
            )
            yield (whole + others) * correction.drift[:, qubit, :1]
            yield (whole - others) * correction.drift[:, qubit, 1:]

    def _signs(self, negative: NDArray[np.uint8] | NDArray[np.bool_]) -> Array:
        return 1.0 - 2 * ((negative @ self.support).astype(np.int32) & 1)

    def _products(self, factors: Array) -> Array:
        return self._signs(factors < 0) * np.exp(np.log(np.abs(factors)) @ self.support)


def _corrected_signs(outcomes: Outcomes, correction: Correction) -> Array:
    """`(outcomes, measured)`: in place of each ±1 that was read, a number whose mean is the true ±1."""
    signs = correction.inverse[..., 0] - correction.inverse[..., 1]
    return signs[outcomes.row[:, None], np.arange(signs.shape[1]), outcomes.bits]


@dataclass(frozen=True)
class ProbabilitySetting:
    """The frequency of every outcome of `width` qubits in the computational basis."""

    width: int

    def numbers_for(self, outcomes: int) -> int:
        return outcomes * self.width + 2**self.width

    def moments(self, outcomes: Outcomes, correction: Correction | None) -> tuple[Array, Array]:
        mean = squares = self._shares(outcomes)
        if correction is not None:
            mean, squares = (mix_bits(mean, correction.inverse**power) for power in (1, 2))
        return mean, np.maximum(squares - mean**2, 0)

    def drifts(self, outcomes: Outcomes, correction: Correction) -> Iterator[Array]:
        mean = mix_bits(self._shares(outcomes), correction.inverse)
        for qubit, bit in np.ndindex(self.width, 2):
            moved = mean.reshape(len(mean), -1, 2, 2**qubit)[:, :, [bit]] * [[1], [-1]]
            yield moved.reshape(mean.shape) * correction.drift[:, qubit, [bit]]

    def _shares(self, outcomes: Outcomes) -> Array:
        shares = np.zeros((len(outcomes), 2**self.width))
        shares[outcomes.row, outcomes.bits @ (1 << np.arange(self.width))] = outcomes.shares
        return shares


def mix_bits(probabilities: Array, matrices: Array) -> Array:
    """Sends each bit of `(rows, 2ᵏ)` outcomes from the first to the second index of `(rows, k, 2, 2)`."""
    rows = len(probabilities)
    for place in range(matrices.shape[1]):
        halves = probabilities.reshape(rows, -1, 2, 1, 2**place)
        matrix = matrices[:, None, place, :, :, None]
        probabilities = halves[:, :, 0] * matrix[:, :, 0] + halves[:, :, 1] * matrix[:, :, 1]
    return probabilities.reshape(rows, -1)
