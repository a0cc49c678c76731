"""The one outcome that a fidelity needs, read from shots at any width."""

from collections.abc import Iterator

import numpy as np

from rholink.hardware.device import Array

from .mitigation import Correction
from .settings import Outcomes, ProbabilitySetting


class AllZerosSetting(ProbabilitySetting):
    """Only the first of its parent's outputs, which needs no list of the others."""

    def numbers_for(self, outcomes: int) -> int:
        return 4 * outcomes * self.width

    def moments(self, outcomes: Outcomes, correction: Correction | None) -> tuple[Array, Array]:
        factors = 1.0 - outcomes.bits if correction is None else self._weights(outcomes, correction)[..., 0]
        values = factors.prod(axis=1, keepdims=True)
        mean = outcomes.mean(values)
        return mean, outcomes.mean((values - mean[outcomes.row]) ** 2)

    def drifts(self, outcomes: Outcomes, correction: Correction) -> Iterator[Array]:
        weights = self._weights(outcomes, correction)
        for qubit in range(self.width):
            others = np.delete(weights[..., 0], qubit, axis=1).prod(axis=1, keepdims=True)
            yield from np.hsplit(outcomes.mean(others * weights[:, qubit]) * correction.drift[:, qubit], 2)

    def _weights(self, outcomes: Outcomes, correction: Correction) -> Array:
        """`(outcomes, measured, 2)`, the weight that each bit that was read gives to a true 0 and 1."""
        return correction.inverse[outcomes.row[:, None], np.arange(self.width), outcomes.bits]
