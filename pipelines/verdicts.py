"""Whether a QNN or a classical model is ahead, by more than sessions and seeds vary."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import scipy  # Its parts load when they are first used, which saves most commands some time.
from numpy.typing import NDArray

from .records import Record, optional
from .scores import ACCURACY, MEAN_ERROR, Metric, Score
from .spread import SIGNIFICANCE, Groups


@dataclass(frozen=True)
class Contestant:
    """`by_row` scores a model's answers: `(test rows,)`, or `(seeds, test rows)` if it trained repeatedly."""

    name: str
    by_row: NDArray[Any]
    train_rows: int

    @property
    def mean(self) -> float:
        return float(self.by_row.mean())


@dataclass(frozen=True)
class Lead:
    """By how much one model is better than another, with its confidence interval."""

    mean: float
    low: float
    high: float


class Verdict(Record):
    """Who won, if anyone, and the same in words.

    Attributes:
        rival: The one that validation picked, on which the verdict rests.
        majority_rate: The share of the test rows in their commonest class.
        leads: The QNN's lead over each rival, at 95%: its accuracy less theirs, or their error less its own.
        headline: The first sentence of `verdict`.
    """

    winner: Literal["qnn", "classical"] | None
    rival: str = ""
    majority_rate: float | None = optional()
    leads: dict[str, Lead]
    verdict: str
    headline: str = ""

    @property
    def text(self) -> str:
        return self.verdict


def metric_of(truth: NDArray[Any]) -> Metric:
    """`truth` holds labels `(rows,)`, or targets `(rows, targets)`."""
    return MEAN_ERROR if truth.ndim == 2 else ACCURACY


def guess_scores(truth: NDArray[Any]) -> NDArray[np.float64]:
    """Of one answer for every row: the commonest class, or the median of each target."""
    if truth.ndim == 2:
        return np.linalg.norm(truth - np.median(truth, axis=0), axis=1)
    classes, counts = np.unique(truth, return_counts=True)
    return (truth == classes[counts.argmax()]).astype(float)


def paired_lead(
    ours: NDArray[Any],
    theirs: NDArray[Any],
    groups: Groups,
    metric: Metric = ACCURACY,
    significance: float = SIGNIFICANCE,
) -> Lead:
    """Compares two models' scores, `(rows,)` or `(seeds, rows)`, on the same rows.

    The interval is Student's, from the jackknife over `groups`. A few groups may agree by chance, so it is
    never narrower than that of independent rows. The spread over seeds adds in quadrature.
    """
    gains = metric.sign * np.atleast_2d(np.subtract(ours, theirs, dtype=float))
    by_row, by_seed = gains.mean(axis=0), gains.mean(axis=1)
    mean, level, limit = float(by_row.mean()), 1 - significance / 2, math.inf if metric.distance else 1.0
    if len(groups.sizes) < 2:
        return Lead(mean, -limit, limit)
    # One more row won by each side keeps this error above 0 where all rows agree.
    won = np.mean(ours) if metric.distance else 1
    reach = max(
        groups.quantile(significance) * groups.error(by_row),
        scipy.special.ndtri(level) * np.append(by_row, [-won, won]).std() / np.sqrt(len(by_row)),
    )
    if (seeds := len(by_seed)) > 1:
        reach = np.hypot(
            reach, scipy.special.stdtrit(seeds - 1, level) * by_seed.std(ddof=1) / np.sqrt(seeds)
        )
    return Lead(mean, max(mean - float(reach), -limit), min(mean + float(reach), limit))


def judge(qnn: Contestant, rivals: Sequence[Contestant], truth: NDArray[Any], groups: Groups) -> Verdict:
    """Compares the QNN with the first rival, which must have been picked without the test rows.

    A winner is clearly ahead of the other, and of one answer for every row. The QNN does not win against a
    rival with fewer rows, nor while any other is clearly ahead of it, allowing for their number (Bonferroni).
    """
    metric, guess, (picked, *others) = metric_of(truth), guess_scores(truth), rivals
    leads = {rival.name: paired_lead(qnn.by_row, rival.by_row, groups, metric) for rival in rivals}
    useful = [one for one in (qnn, *rivals) if paired_lead(one.by_row, guess, groups, metric).low > 0]
    names, lead, capped = {one.name for one in useful}, leads[picked.name], picked.train_rows < qnn.train_rows
    ahead = [
        rival
        for rival in sorted(others, key=lambda rival: leads[rival.name].mean)
        if rival.name in names
        and paired_lead(rival.by_row, qnn.by_row, groups, metric, SIGNIFICANCE / len(others)).low > 0
    ]

    winner: Literal["qnn", "classical"] | None = None
    outcome = "This test cannot tell which is better"
    if not useful:
        guessing = "one answer for every row" if metric.distance else "the majority rate"
        outcome = f"No model clearly beats {guessing}, so this test cannot tell which is better"
    elif picked.name in names and lead.high < 0:
        winner, outcome = "classical", "A classical model wins"
    elif qnn.name in names and lead.low > 0 and not capped and not ahead:
        winner, outcome = "qnn", "The QNN wins"

    ours, theirs = (Score(one.mean).text(metric) for one in (qnn, picked))
    which = "in each fold" if groups.folds else f"({picked.name})"
    headline = (
        f"{outcome}: the QNN's {metric.name} is {ours}, against {theirs} for the rival that validation "
        f"picked {which}."
    )
    seeds = len(np.atleast_2d(qnn.by_row))
    units = f"{groups} and {seeds} seeds" if seeds > 1 else f"{groups}, with one seed"
    digits = metric.decimals(qnn.mean)
    mean, low, high = (f"{metric.scale * each:+z.{digits}f}" for each in (lead.mean, lead.low, lead.high))
    sentences = [
        headline,
        f"Its lead is {mean}{metric.difference_unit} (95% interval {low} to {high}, paired over {units}).",
    ]
    if ahead and winner is None:
        best = Score(ahead[0].mean).text(metric)
        sentences.append(f"{ahead[0].name}, which it did not pick, is clearly ahead of the QNN, at {best}.")
    if capped and winner is None:
        sentences.append(
            f"The rival had only {picked.train_rows:,} of the {qnn.train_rows:,} rows behind the QNN, "
            "which rules out a win for the QNN."
        )
    return Verdict(
        winner=winner,
        rival=picked.name,
        majority_rate=None if metric.distance else float(guess.mean()),
        leads=leads,
        verdict=" ".join(sentences),
        headline=headline,
    )
