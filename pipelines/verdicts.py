"""Whether a QNN or a classical model is ahead, by more than sessions and seeds vary."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import scipy  # Its parts load when they are first used, which saves most commands some time.
from numpy.typing import NDArray

from .records import Record
from .scores import Score, jackknife_error

SIGNIFICANCE = 0.05
_BLOCKS = 10


@dataclass(frozen=True)
class Contestant:
    """A model's answers. `right` is `(test rows,)`, or `(seeds, test rows)` if it was trained repeatedly."""

    name: str
    right: NDArray[np.bool_]
    train_rows: int

    @property
    def accuracy(self) -> float:
        return float(self.right.mean())


@dataclass(frozen=True)
class Lead:
    """One accuracy minus another, with its confidence interval."""

    mean: float
    low: float
    high: float


class Verdict(Record):
    """Who won, if anyone, and the same in words.

    Attributes:
        majority_rate: The share of the test rows in their commonest class.
        leads: The QNN's lead over each rival, at 95%.
    """

    winner: Literal["qnn", "classical"] | None
    majority_rate: float
    leads: dict[str, Lead]
    verdict: str

    @property
    def text(self) -> str:
        return self.verdict


def row_groups(sessions: NDArray[np.str_] | None, rows: int) -> tuple[NDArray[np.intp], str]:
    """Numbers the parts of a test set that vary independently, and says what they are.

    Those are its sessions, or else long blocks, since neighbouring rows are near copies.
    """
    if sessions is not None:
        names, groups = np.unique(sessions, return_inverse=True)
        if len(names) > 1:
            return groups, f"{len(names):,} test sessions"
    blocks = min(_BLOCKS, rows)
    return np.arange(rows) * blocks // rows, f"{blocks} block{'s' * (blocks > 1)} of neighbouring test rows"


def grouped_accuracy_error(right: NDArray[np.bool_], sessions: NDArray[np.str_] | None) -> float:
    """An accuracy's standard error over `row_groups`, and never less than that of independent rows."""
    independent = Score.share(right.mean(), len(right)).error or 0.0
    if len(right) < 2:
        return independent
    return max(independent, jackknife_error(right.astype(float), row_groups(sessions, len(right))[0]))


def grouped_accuracy(right: NDArray[np.bool_], sessions: NDArray[np.str_] | None) -> Score:
    return Score(float(right.mean()), grouped_accuracy_error(right, sessions))


def paired_lead(
    ours: NDArray[np.bool_],
    theirs: NDArray[np.bool_],
    groups: NDArray[np.intp],
    significance: float = SIGNIFICANCE,
) -> Lead:
    """Compares two models' right answers, `(rows,)` or `(seeds, rows)`, on the same rows.

    The interval is Student's, from the jackknife over `groups`. A few groups may agree by chance, so it is
    never narrower than that of independent rows. The spread over seeds adds in quadrature.
    """
    differences = np.atleast_2d(np.subtract(ours, theirs, dtype=np.int8))
    by_row, by_seed = differences.mean(axis=0), differences.mean(axis=1)
    mean, rows, sizes = float(by_row.mean()), len(by_row), np.bincount(groups)
    if len(sizes) < 2:
        return Lead(mean, -1.0, 1.0)
    level = 1 - significance / 2
    # Groups of unequal size count as fewer (Kish).
    freedom = max(rows**2 / np.square(sizes).sum() - 1, 1)
    reach = max(
        scipy.special.stdtrit(freedom, level) * jackknife_error(by_row, groups),
        # One more row won by each side keeps this error above 0 where all rows agree.
        scipy.special.ndtri(level) * np.append(by_row, [-1, 1]).std() / np.sqrt(rows),
    )
    if (seeds := len(by_seed)) > 1:
        reach = np.hypot(
            reach, scipy.special.stdtrit(seeds - 1, level) * by_seed.std(ddof=1) / np.sqrt(seeds)
        )
    return Lead(mean, max(mean - float(reach), -1.0), min(mean + float(reach), 1.0))


def judge(
    qnn: Contestant, rivals: Sequence[Contestant], labels: NDArray[np.str_], sessions: NDArray[np.str_] | None
) -> Verdict:
    """A winner is clearly ahead of the other side, and of always naming the commonest test class.

    The QNN must lead every rival, none of which may have had fewer rows. Any one rival may win, so the
    rivals share the significance among them (Bonferroni).
    """
    groups, units = row_groups(sessions, len(labels))
    classes, counts = np.unique(labels, return_counts=True)
    majority = labels == classes[counts.argmax()]
    rivals = sorted(rivals, key=lambda rival: -rival.accuracy)
    leads = {rival.name: paired_lead(qnn.right, rival.right, groups) for rival in rivals}
    useful = [one.name for one in (qnn, *rivals) if paired_lead(one.right, majority, groups).low > 0]
    capped = [rival for rival in rivals if rival.train_rows < qnn.train_rows]
    ahead = [
        rival
        for rival in rivals
        if rival.name in useful
        and paired_lead(rival.right, qnn.right, groups, SIGNIFICANCE / len(rivals)).low > 0
    ]

    winner: Literal["qnn", "classical"] | None = None
    shown, outcome = rivals[0], "This test cannot tell which is better"
    if not useful:
        outcome = "No model clearly beats the majority rate, so this test cannot tell which is better"
    elif ahead:
        winner, shown, outcome = "classical", ahead[0], "A classical model wins"
    elif qnn.name in useful and not capped and all(lead.low > 0 for lead in leads.values()):
        winner, outcome = "qnn", "The QNN wins against the rivals tried"

    lead, seeds = leads[shown.name], len(np.atleast_2d(qnn.right))
    units += f" and {seeds} seeds" if seeds > 1 else ", with one seed"
    sentences = [
        f"{outcome}: {shown.name} scores {shown.accuracy:.1%}, the QNN {qnn.accuracy:.1%}.",
        f"The QNN's lead is {100 * lead.mean:+z.1f} points (95% interval {100 * lead.low:+z.1f} to "
        f"{100 * lead.high:+z.1f}, paired over {units}).",
        f"The majority rate, from always naming the commonest class, is {majority.mean():.1%}.",
        f"Rivals tried, none of them tuned: {', '.join(leads)}.",
    ]
    if capped:
        sentences.append(
            f"{', '.join(rival.name for rival in capped)} had only "
            f"{min(rival.train_rows for rival in capped):,} of the {qnn.train_rows:,} rows behind the QNN, "
            "which rules out a win for the QNN."
        )
    return Verdict(
        winner=winner, majority_rate=float(majority.mean()), leads=leads, verdict=" ".join(sentences)
    )
