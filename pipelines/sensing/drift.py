"""How far a new day's rows lie from the old ones, as far as a few of them can show."""

import numpy as np

from .profile import Profile, Values, joined
from .trainer import Rows

# A class that is moved by mistake costs more than one that stays, since its new rows are learned anyway.
_CAUTION = 3


def drift(profile: Profile, rows: Rows) -> Values:
    """How each cluster has moved: by a shift that all share, such as a new gain, and by its stratum's own.

    Neighbouring rows show one moment of a class, whose mean strays by the variance that they lack. Each
    shift is shrunk by the part of it that such chance explains, as in James and Stein's estimator.
    """
    table, strata = joined(rows), profile.strata_of(rows)
    present = np.intersect1d(strata, profile.strata)
    moves = np.zeros_like(profile.means)
    if not len(present):
        return moves
    shifts, chance = np.empty((len(present), table.shape[1])), np.empty(len(present))
    for place, stratum in enumerate(present):
        own, (mean, variance) = table[strata == stratum], profile.moments(stratum)
        shifts[place] = own.mean(axis=0) - mean
        chance[place] = max(variance - own.var(axis=0).sum(), variance / len(own))
    shared = shifts.mean(axis=0)
    scatter = np.square(shifts - shared).sum() / max(len(present) - 1, 1)
    shared *= _believed(np.square(shared).sum(), max(scatter, chance.mean()) / len(present))
    moves += shared
    own_share = _believed(np.square(shifts - shared).sum(), _CAUTION * chance.sum())
    for stratum, shift in zip(present, shifts, strict=True):
        moves[profile.strata == stratum] += own_share * (shift - shared)
    return moves


def _believed(square: float, by_chance: float) -> float:
    return 1 - by_chance / square if square > by_chance else 0.0
