"""A score with its standard error, and the one way in which it is written."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from numpy import ndarray


@dataclass(frozen=True)
class Metric:
    """What is scored. `key` names it in results.json; it is shown times `scale`, to `digits` decimals.

    A distance is in its table's own units, so its `digits` are significant ones, and lower is better.
    """

    key: str
    name: str
    scale: int
    digits: int
    unit: str = ""
    difference_unit: str = ""
    distance: bool = False

    @property
    def sign(self) -> int:
        """Times a change in the score, this is the gain."""
        return -1 if self.distance else 1

    def decimals(self, size: float) -> int:
        """For numbers of about this size."""
        if not self.distance:
            return self.digits
        return max(0, self.digits - 1 - math.floor(math.log10(size))) if 0 < size < math.inf else 0

    @property
    def heading(self) -> str:
        return self.name[0].upper() + self.name[1:] + (self.unit and f" ({self.unit.strip()})")


PSNR = Metric("psnr", "PSNR", 1, 1, " dB", " dB")
SSIM = Metric("ssim", "SSIM", 1, 3)
ACCURACY = Metric("test_accuracy", "accuracy", 100, 1, "%", " points")
MEAN_ERROR = Metric("test_error", "mean error", 1, 3, distance=True)
METRICS = {metric.key: metric for metric in (PSNR, SSIM, ACCURACY, MEAN_ERROR)}


@dataclass(frozen=True)
class Score:
    """A mean and its standard error, which is None where there is none to give."""

    value: float
    error: float | None = None

    @classmethod
    def mean(cls, values: "ndarray") -> "Score":
        """Of independent cases."""
        error = float(values.std(ddof=1) / len(values) ** 0.5) if len(values) > 1 else None
        return cls(float(values.mean()), error)

    @classmethod
    def share(cls, share: float, cases: int) -> "Score":
        """With Agresti and Coull's error, which stays above 0 when every case is right."""
        middle = (share * cases + 2) / (cases + 4)
        return cls(float(share), float(middle * (1 - middle) / (cases + 4)) ** 0.5)

    def widened(self, error: float) -> "Score":
        """With a second, independent source of error."""
        return Score(self.value, None if self.error is None else math.hypot(self.error, error))

    def text(self, metric: Metric, *, unit: bool = True, error: bool = True, difference: bool = False) -> str:
        """As in `88.4 ± 1.2%`, or `+0.3 ± 0.5 points`. Under `metric.heading`, leave out the unit."""
        spread = metric.scale * self.error if error and self.error is not None else None
        digits = metric.decimals(max(abs(self.value), spread or 0))
        digits += spread is not None and 0 < spread < 10**-digits
        text = f"{metric.scale * self.value:{'+' * difference}z.{digits}f}"
        text += "" if spread is None else f" ± {spread:.{digits}f}"
        return text + unit * (metric.difference_unit if difference else metric.unit)


@dataclass(frozen=True)
class Scores:
    """Each metric of each case, in the cases' order, so that two sets of scores can be paired.

    Attributes:
        by_case: By `Metric.key`. An accuracy is 1 or 0 for each case, and an error a distance.
        sessions: Each case's session, where the cases have them.
    """

    by_case: Mapping[str, "ndarray"]
    sessions: "ndarray | None" = None

    def take(self, cases: slice) -> "Scores":
        sessions = None if self.sessions is None else self.sessions[cases]
        return Scores({key: values[cases] for key, values in self.by_case.items()}, sessions)

    def means(self) -> dict[str, Score]:
        means = {}
        for key, values in self.by_case.items():
            alone = Score.share(values.mean(), len(values)) if key == ACCURACY.key else Score.mean(values)
            means[key] = self._over_sessions(alone, values)
        return means

    def minus(self, others: "Scores") -> dict[str, Score]:
        """Case by case, which is far surer than either mean. An accuracy is unsure by a case at least."""
        changes = {}
        for key, values in self.by_case.items():
            differences = 1.0 * values - others.by_case[key]
            changes[key] = change = self._over_sessions(Score.mean(differences), differences)
            if key == ACCURACY.key:
                changes[key] = Score(change.value, max(change.error or 0, 1 / len(values)))
        return changes

    def _over_sessions(self, score: Score, values: "ndarray") -> Score:
        """Takes the error over sessions, where that is the larger."""
        if self.sessions is None or (self.sessions == self.sessions[0]).all():
            return score
        return Score(score.value, max(score.error or 0, jackknife_error(values, self.sessions)))


def jackknife_error(values: "ndarray", groups: "ndarray") -> float:
    """Of the mean of `values`, from leaving out each of two or more groups in turn."""
    import numpy as np  # `--help` imports this file.

    _, numbers, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    without_each = (values.sum() - np.bincount(numbers, values)) / (len(values) - sizes)
    return float(np.sqrt((len(sizes) - 1) * without_each.var()))
