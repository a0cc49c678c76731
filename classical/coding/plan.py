"""How many bits a channel's uses can carry, and how the uses are spent on them.

Sender and receiver each work the plan out for themselves, perhaps with different releases. A change to
any rule or constant here makes another code, which cannot read the outcomes of this one.
"""

from dataclasses import dataclass
from math import ceil, floor, log2, sqrt
from typing import Self

import numpy as np
from numpy.typing import NDArray

# The bits stay this many standard deviations below the information that the outcomes hold.
_BACK_OFF = 2.0
# And below this share of it, since a code with a short window needs room too.
_MAX_RATE = 0.8
# The last bit has this share of the slots that the first has.
_TAPER = 0.8
# The steps' worth of slots that the last window gets besides its own, and the steps before the first slot.
_TAIL = 2.0
_LEAD = 3
# Bits × windows, which sets the decoder's time.
_WORK = 1.4e6
_WINDOWS = range(8, 15)
# With this much information for each bit, the shortest window does as well as any.
_AMPLE = 3
_MAX_SLOTS = 4096
_MAX_COUNTS = 2**17


@dataclass(frozen=True)
class CodePlan:
    """A *slot* holds one symbol, which is sent in one copy or in several.

    Attributes:
        window: The latest bits, on which a slot's symbol depends.
        shares: `(slots,)`, the copies of each slot.
        starts: `(bits + 1,)`. The slots from `starts[t]` up to `starts[t + 1]` follow bit t.
    """

    window: int
    shares: NDArray[np.int64]
    starts: NDArray[np.int64]

    @classmethod
    def of(cls, transitions: NDArray[np.float64], copies: int, max_bits: int) -> Self:
        """`transitions` has a row for each of the equally likely words that a slot can hold."""
        mean, variance = _information(transitions)
        information, word_bits = copies * mean, log2(len(transitions))
        usable = min(information - _BACK_OFF * sqrt(copies * variance), _MAX_RATE * information)
        # With few copies, a short message that may fail is better than none.
        bits = min(floor(round(max(usable, information / 2), 6)), max_bits)
        fitting = round(information, 6) < _AMPLE * bits
        window = max((each for each in _WINDOWS if fitting and bits << each <= _WORK), default=_WINDOWS[0])
        slots = min(_MAX_SLOTS, _MAX_COUNTS // len(transitions))
        slots = min(copies, max(slots, 4 * bits))
        shares = np.diff(np.arange(slots + 1) * (copies % slots) // slots) + copies // slots
        return cls(max(window, ceil(word_bits) + 2), shares, _starts(bits, slots))


def _information(transitions: NDArray[np.float64]) -> tuple[float, float]:
    """The mean and variance, in bits, of what one outcome says about its word."""
    joint = transitions / len(transitions)
    ratios = np.divide(transitions, joint.sum(axis=0), out=np.ones_like(joint), where=joint > 0)
    mean = float(np.sum(joint * np.log2(ratios)))
    return max(mean, 0), float(np.sum(joint * (np.log2(ratios) - mean) ** 2))


def _starts(bits: int, slots: int) -> NDArray[np.int64]:
    """Earlier bits get more slots. The very first get none, since later slots protect them as well."""
    if not bits:
        return np.zeros(1, np.int64)
    weights = np.rint(1000 * np.linspace(1, _TAPER, bits)).astype(np.int64)
    weights[: min(_LEAD, bits - 1)] = 0
    weights[-1] += round(1000 * _TAIL)
    return np.concatenate([[0], weights.cumsum() * slots // weights.sum()])
