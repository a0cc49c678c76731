"""How many bits a channel's uses can carry, and how the uses are spent on them.

Sender and receiver each work the plan out for themselves, perhaps with different releases. A change to
any rule or constant here makes another code, which cannot read the outcomes of this one.
"""

from dataclasses import dataclass
from math import floor
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import rel_entr

# The bits, as a share of the information that the outcomes hold. On validation digits, more bits lost as
# much in failed blocks as they added in detail, from 50 bits to 500.
_RATE = 0.65
# Bit t gets 1 + excess / (1 + t / _EARLY_BITS) shares of the slots. Longer strings afford more.
_EARLY_BITS = 40
_BITS_PER_EXCESS, _MAX_EXCESS = 128, 2.5
# The first bits get no slots of their own: a slot that follows more bits protects them all.
_LEAD = 4
# Bits × windows, which sets the decoder's time.
_WORK = 2**21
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
        information = round(copies * _information(transitions), 6)  # Machines differ in the last digits.
        bits = min(floor(_RATE * information), max_bits)
        fitting = information < _AMPLE * bits
        window = max((each for each in _WINDOWS if fitting and bits << each <= _WORK), default=_WINDOWS[0])
        slots = min(_MAX_SLOTS, _MAX_COUNTS // len(transitions))
        slots = min(copies, max(slots, 4 * bits))
        shares = np.diff(np.arange(slots + 1) * (copies % slots) // slots) + copies // slots
        return cls(max(window, len(transitions).bit_length() + 1), shares, _starts(bits, slots))


def _information(transitions: NDArray[np.float64]) -> float:
    """What one outcome says about its word, in bits."""
    return max(0.0, float(rel_entr(transitions, transitions.mean(axis=0)).sum(axis=1).mean() / np.log(2)))


def _starts(bits: int, slots: int) -> NDArray[np.int64]:
    """Earlier bits get more slots. The sums are in whole numbers, which every machine rounds alike."""
    if not bits:
        return np.zeros(1, np.int64)
    excess = round(1024 * min(bits / _BITS_PER_EXCESS, _MAX_EXCESS))
    weights = 1024 + excess * _EARLY_BITS // (_EARLY_BITS + np.arange(bits))
    weights[: min(_LEAD, bits - 1)] = 0
    return np.concatenate([[0], weights.cumsum() * slots // weights.sum()])
