"""Made-up rows like a model's old ones, which it practises beside a new day's so that it forgets nothing."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .drift import drift
from .profile import Profile, Values
from .trainer import Rows

_ROWS, _ROWS_PER_CLUSTER = 3000, 20
_SAMPLE_ROWS = 500
_UNMOVED = 0.2
_FEWEST_NEW, _MOST_NEW = 0.2, 0.75
# With this many new rows, a class gets half of its full share of them.
_HALF_TRUSTED_ROWS = 3
_GUESSES, _GUESSED_INDEPENDENCE = 6000, 0.5

Teacher = Callable[[Values], NDArray[Any]]


@dataclass(frozen=True)
class Replay:
    """A profile, moved to a new day.

    Attributes:
        teacher: The old model's class numbers, or standardised targets, for standardised rows.
        guessed: Whether the profile is a `guessed_profile`.
    """

    profile: Profile
    moves: Values
    new: Rows
    teacher: Teacher
    guessed: bool

    @classmethod
    def of(cls, profile: Profile, new: Rows, teacher: Teacher, *, guessed: bool) -> "Replay":
        return cls(profile, drift(profile, new), new, teacher, guessed)

    @cached_property
    def new_share(self) -> float:
        """How much of a class's practice its new rows get: more, the less a shift explains the new day."""
        if self.guessed:
            return _MOST_NEW
        shift = np.average(self.moves, axis=0, weights=self.profile.shares)[: self.new.features.shape[1]]
        wrong = wrong_share(self.teacher, self.new._replace(features=self.new.features - shift))
        return _FEWEST_NEW + (_MOST_NEW - _FEWEST_NEW) * wrong**2

    @property
    def moved(self) -> Profile:
        return replace(self.profile, means=self.profile.means + self.moves)

    def both_days(self) -> Profile:
        """The profile of the adapted model."""
        shares = self.profile.shares
        share = self.new_share * np.average(
            np.isin(self.profile.strata, self.profile.strata_of(self.new)), weights=shares
        )
        parts = [(self.moved, (1 - self.new_share) / shares.sum()), (Profile.of(self.new), share)]
        return Profile.mixture(parts, regression=self.new.regression)

    def lessons(self, rng: np.random.Generator) -> Rows:
        """Rows to train on. Each class keeps its old share, whether or not it has new rows.

        Made-up rows get the old model's answers, so a poor profile cannot unteach it. Most then move to the
        new day, and the rest keep the old day in mind.
        """
        count = max(_ROWS, _ROWS_PER_CLUSTER * len(self.moves), len(self.new.targets))
        table, clusters = self.profile.draw(count, rng)
        width = self.new.features.shape[1]
        moves = self.moves[clusters] * (rng.random((len(table), 1)) > _UNMOVED)
        features, targets = table[:, :width] + moves[:, :width], self.teacher(table[:, :width])
        if self.new.regression:
            targets = targets + moves[:, width:]
        strata, new_strata = self.profile.strata[clusters], self.profile.strata_of(self.new)
        share = self.new_share * np.isin(strata, new_strata).mean()
        weights = np.ones(len(new_strata)) if self.new.weights is None else self.new.weights.astype(float)
        for stratum in np.unique(new_strata):
            own, places = np.flatnonzero(new_strata == stratum), np.flatnonzero(strata == stratum)
            places = places[: round(len(places) * share * len(own) / (len(own) + _HALF_TRUSTED_ROWS))]
            chosen = rng.choice(own, len(places), p=weights[own] / weights[own].sum())
            features[places], targets[places] = self.new.features[chosen], self.new.targets[chosen]
        unprofiled = self.new.take(~np.isin(new_strata, strata))
        return Rows(
            np.concatenate([features, unprofiled.features]), np.concatenate([targets, unprofiled.targets])
        )

    def rest_of_day(self, rng: np.random.Generator) -> tuple[Rows, NDArray[np.int64]]:
        """Made-up rows of the new day with their true answers, and each one's stratum."""
        table, clusters = self.moved.draw(_ROWS, rng)
        width, strata = self.new.features.shape[1], self.profile.strata[clusters]
        return Rows(table[:, :width].copy(), table[:, width:] if self.new.regression else strata), strata


def wrong_share(answer: Teacher, rows: Rows) -> float:
    """The error rate, or a regression's error in standard deviations but at most 1."""
    sample = rows.take(np.arange(0, len(rows.targets), 1 + len(rows.targets) // _SAMPLE_ROWS))
    answers = answer(sample.features)
    return float(
        np.mean(abs(answers - sample.targets).clip(max=1) if rows.regression else answers != sample.targets)
    )


def guessed_profile(new: Rows, teacher: Teacher, rng: np.random.Generator) -> Profile:
    """For a model without one: its own answers to noise that is partly correlated as the new rows are."""
    sample = rng.permutation(new.features)[:_SAMPLE_ROWS]
    centred = sample - sample.mean(axis=0)
    centred /= np.sqrt(np.square(centred).sum(axis=0).mean()) or 1
    correlated = rng.standard_normal((_GUESSES, len(centred)), np.float32) @ centred
    independent = rng.standard_normal(correlated.shape, np.float32)
    features = (1 - _GUESSED_INDEPENDENCE) ** 0.5 * correlated + _GUESSED_INDEPENDENCE**0.5 * independent
    answers = teacher(features)
    weights = None if new.regression else (1 / np.bincount(answers)[answers]).astype(np.float32)
    return Profile.of(Rows(features, answers, weights))
