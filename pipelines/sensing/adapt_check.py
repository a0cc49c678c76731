"""Whether a new day's rows would make a model better. Neighbours are near copies, and prove nothing."""

from typing import Any

import numpy as np
import pandas as pd
import scipy  # Its parts load when they are first used, which saves most commands some time.
from numpy.typing import NDArray

from rholink.pipelines.data.dataset import Dataset, Indices
from rholink.pipelines.data.splits import strata_of
from rholink.pipelines.data.windows import straddling
from rholink.pipelines.spread import Groups

from .adaptation import AdaptationCheck
from .profile import Profile, Values
from .replay import Replay, Teacher
from .trainer import Rows

_TRIAL_SHARE, _GAP = 0.6, 0.1
_FEWEST_ROWS, _MOST_ROWS = 3, 2000
_SHUFFLES = 20
# The margin, in standard errors over independent rows and over blocks of neighbours.
_ROW_ERRORS, _BLOCK_ERRORS, _BLOCK_ERRORS_IF_GUESSED = 2, 0.5, 1.5
# As a share of the distance between independent rows and their nearest neighbours.
_NEAR_COPY = 0.15
_REFERENCE_ROWS = 200
_CLEAR_SHARE = 2 / 3


def trial_and_check_rows(new: Dataset) -> tuple[Indices, Indices]:
    """The start of each class and, after a gap, its end. No window of the end reaches into the start."""
    groups = pd.Series(np.arange(len(new))).groupby(strata_of(new))
    turn, size = groups.cumcount().to_numpy(), groups.transform("size").to_numpy()
    last = np.maximum(np.floor(_TRIAL_SHARE * size), 1)
    trial, held = turn < last, turn >= last + np.floor(_GAP * size)
    apart = ~straddling(new, trial)
    check = np.flatnonzero(held & apart)
    return np.flatnonzero(trial & apart), check[:: 1 + len(check) // _MOST_ROWS]


def near_copies(profile: Profile, trial: Values, held: Values, rng: np.random.Generator) -> NDArray[np.bool_]:
    """Rows that lie far nearer to a trial row than independent rows would, in any order."""

    def nearest(rows: Values, others: Values) -> Values:
        return scipy.cluster.vq.vq(rows, others)[1]

    ours, others = (profile.draw(n, rng)[0][:, : trial.shape[1]] for n in (_REFERENCE_ROWS, len(trial)))
    return nearest(held, trial) < _NEAR_COPY * np.median(nearest(ours, others))


def can_check(trial: Indices, held: Indices) -> bool:
    return len(trial) > 0 and len(held) >= _FEWEST_ROWS


def check(
    replay: Replay, tried: Teacher, held: Rows, unit: float, rng: np.random.Generator
) -> AdaptationCheck:
    """Compares a trial adaptation with the old model, on held-back rows and on the rest of the day.

    Held-back rows that share one moment with the trial's flatter it. So it is credited with no more than it
    scores on made-up rows of the whole day, less what it forgets of the classes that have no new rows. A
    guessed profile cannot tell the first, and the margin is wider instead.

    Args:
        unit: Turns a standardised distance into the targets' units.
    """
    answers, (day, strata) = tried(held.features), replay.rest_of_day(rng)
    before, after = _merits(replay.teacher(held.features), held), _merits(answers, held)
    shuffled = np.mean([_merits(rng.permutation(answers), held) for _ in range(_SHUFFLES)], axis=0)
    old, new, chance = (np.average(each, weights=held.weights) for each in (before, after, shuffled))

    present = np.isin(strata, replay.profile.strata_of(replay.new))
    old_on_day, new_on_day = (_merits(each(day.features), day) for each in (replay.teacher, tried))
    expected = new if replay.guessed or not present.any() else min(new, new_on_day[present].mean())
    expected -= max((old_on_day - new_on_day)[~present].sum(), 0) / max(present.sum(), 1)

    gains = after - (before if old >= chance else shuffled)
    block_errors = _BLOCK_ERRORS_IF_GUESSED if replay.guessed else _BLOCK_ERRORS
    by_block = block_errors * Groups.of(None, len(gains)).error(gains)
    margin = max(by_block, _ROW_ERRORS * gains.std() / np.sqrt(len(gains)))
    scale = -unit if held.regression else 1
    return AdaptationCheck(
        rows=len(gains),
        before=float(scale * old),
        after=float(scale * new),
        chance=float(scale * chance),
        expected=float(max(scale * expected, 0)),
        margin=float(abs(scale) * margin),
        passed=bool(expected - max(old, chance) > margin),
    )


def mistaken_classes(answers: NDArray[Any], rows: Rows) -> dict[int, int]:
    """Classes that nearly always get the answer of another, which no further class gets as its usual one.

    Drift mostly runs classes together. Labels that were swapped, or counted from 1, keep them apart.
    """
    shares = pd.crosstab(rows.targets, answers, normalize="index")
    usual = shares.idxmax(axis=1)
    clear = (shares.max(axis=1) >= _CLEAR_SHARE) & (pd.Series(rows.targets).value_counts() >= _FEWEST_ROWS)
    mistaken = usual[clear & ~usual.duplicated(keep=False) & (usual != usual.index)]
    return dict(zip(mistaken.index.tolist(), mistaken.tolist(), strict=True)) if len(mistaken) > 1 else {}


def _merits(answers: NDArray[Any], rows: Rows) -> NDArray[np.float64]:
    """1 for a right class and else 0, or minus the distance."""
    if rows.regression:
        return -np.linalg.norm(answers - rows.targets, axis=1).astype(float)
    return (answers == rows.targets).astype(float)
