"""How far a score on some sessions may lie from the score on all sessions like them."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy  # Its parts load when they are first used, which saves most commands some time.
from numpy.typing import NDArray

from .scores import Metric, Score, jackknife_error

SIGNIFICANCE = 0.05
_BLOCKS = 10
_BAD_SESSION = 3  # Times worse than the mean. With 2, `benchmarks.coverage` falls to 85% for five sessions.


@dataclass(frozen=True)
class Groups:
    """The parts of a test set that vary independently.

    Those are its sessions, or else long blocks, since neighbouring rows are near copies.

    Attributes:
        numbers: Each row's group.
        folds: Of the cross-validation that scored the rows, if one did.
    """

    numbers: NDArray[np.intp]
    are_sessions: bool
    folds: int | None = None

    @classmethod
    def of(cls, sessions: NDArray[np.str_] | None, rows: int, folds: int | None = None) -> "Groups":
        if sessions is not None:
            names, numbers = np.unique(sessions, return_inverse=True)
            if len(names) > 1:
                return cls(numbers, True, folds)
        return cls(np.arange(rows) * min(_BLOCKS, rows) // rows, False)

    @cached_property
    def sizes(self) -> NDArray[np.intp]:
        return np.bincount(self.numbers)

    @property
    def effective_count(self) -> float:
        """Groups of unequal size count as fewer (Kish)."""
        return float(len(self.numbers) ** 2 / np.square(self.sizes).sum())

    def __str__(self) -> str:
        count = len(self.sizes)
        if self.are_sessions:
            return f"{count:,} {'held-out' if self.folds else 'test'} sessions"
        return f"{count} block{'s' * (count > 1)} of neighbouring test rows"

    def error(self, values: NDArray[np.float64]) -> float:
        """The standard error of the mean of `values`, by the jackknife.

        The folds of a cross-validation share training rows, so their scores agree more than independent ones
        would. Nadeau and Bengio's factor allows for that. Two folds see one and the same shift between their
        sessions, from either side, and simulation shows that they need twice the factor.
        """
        if len(self.sizes) < 2:
            return 0.0
        shared = math.sqrt(1 + self.folds / (self.folds - 1)) if self.folds else 1
        return (1 + (self.folds == 2)) * shared * jackknife_error(values, self.numbers)

    def quantile(self, significance: float = SIGNIFICANCE) -> float:
        """Student's, for a two-sided interval."""
        return float(scipy.special.stdtrit(max(self.effective_count - 1, 1), 1 - significance / 2))


def grouped_score(by_row: NDArray[np.float64], groups: Groups, metric: Metric) -> Score:
    """The mean, with its standard error over the groups, but never less than that of independent rows."""
    alone = _independent(by_row, metric)
    return alone if alone.error is None else Score(alone.value, max(alone.error, groups.error(by_row)))


def session_interval(by_row: NDArray[np.float64], groups: Groups, metric: Metric) -> list[float] | None:
    """The 95% interval of the mean score on new sessions. One session tells nothing of others.

    A bad session lies further from the usual than a good one can, and a few sessions often include none. So
    Student's interval reaches at least as far as one more session would move the mean, if it had a third of
    the accuracy or three times the error. An accuracy's is also joined with the same interval in log-odds.
    """
    if not groups.are_sessions:
        return None
    mean, alone = float(by_row.mean()), _independent(by_row, metric).error or 0
    reach = max(groups.quantile() * groups.error(by_row), scipy.special.ndtri(1 - SIGNIFICANCE / 2) * alone)
    bad = mean * _BAD_SESSION if metric.distance else mean / _BAD_SESSION
    worse, better = max(reach, abs(bad - mean) / (groups.effective_count + 1)), reach
    if groups.folds == 2:  # Both see the one shift between their sessions, and agree however unusual it is.
        worse, better = max(reach, abs(bad - mean)), math.inf
    if metric.distance:
        return [float(max(mean - better, 0)), float(mean + worse)]
    middle = (by_row.sum() + 2) / (len(by_row) + 4)
    odds = scipy.special.logit(middle) + np.array([-1, 1]) * reach / (middle * (1 - middle))
    low, high = scipy.special.expit(odds)
    return [float(max(min(low, mean - worse), 0)), float(min(max(high, mean + better), 1))]


def _independent(by_row: NDArray[np.float64], metric: Metric) -> Score:
    return Score.mean(by_row) if metric.distance else Score.share(by_row.mean(), len(by_row))
