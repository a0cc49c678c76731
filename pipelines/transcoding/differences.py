"""Whether one method is ahead of another, by more than images and seeds vary."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from rholink.pipelines.scores import METRICS
from rholink.pipelines.verdicts import SIGNIFICANCE, Lead


class Difference(Lead):
    """A mean difference in a score, and its 95% interval."""

    @property
    def ahead(self) -> bool | None:
        """None where the interval holds 0, so that the test cannot tell."""
        return True if self.low > 0 else False if self.high < 0 else None

    def describe(self, score: str) -> str:
        metric = METRICS[score]
        mean, low, high = (f"{metric.scale * value:+z.2f}" for value in (self.mean, self.low, self.high))
        return f"{mean}{metric.difference_unit} (95% interval {low} to {high})"


def paired_difference(
    first: NDArray[np.floating], second: NDArray[np.floating] | float, score: str
) -> Difference:
    """Compares `(seeds, images)` values of a score on the same images, or with one fixed number.

    The images and the seeds each give Student's interval, and the two add in quadrature.
    """
    differences = np.subtract(first, second, dtype=np.float64)
    by_image, by_seed = differences.mean(axis=0), differences.mean(axis=1)
    mean, spread = float(by_image.mean()), by_image
    if len(by_image) < 2:
        return Difference(mean, -np.inf, np.inf)
    if score == "test_accuracy":  # A few images may all agree by chance, so each extreme gets one more.
        spread = np.append(by_image, [-1, 1] if np.ndim(second) else np.subtract([0, 1], second))
    reach = _reach(spread, len(by_image))
    if len(by_seed) > 1:
        reach = float(np.hypot(reach, _reach(by_seed, len(by_seed))))
    return Difference(mean, mean - reach, mean + reach)


def _reach(values: NDArray[np.float64], count: int) -> float:
    return float(stdtrit(count - 1, 1 - SIGNIFICANCE / 2) * values.std(ddof=1) / count**0.5)
