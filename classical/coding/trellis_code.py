"""A convolutional code with random generators that change at every step, for any discrete channel."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.linalg import hadamard

from .bcjr import Bcjr
from .plan import CodePlan

LEADING_BITS = 32
MIN_TRUST = 0.9
# The channel may keep only these shares of the signal that the decoder was told of, or none.
_SIGNALS = (1, 0.85, 0.7, 0.5, 0.3, 0.1)
# Outcomes that are this many nats likelier from a message than from noise need no other explanation.
_CONVINCING = 12
# A cleaner channel starts this many nats behind, since it makes bits surer. Once one falls as far behind the
# best, still cleaner ones are not tried.
_DOUBT = 4
_CERTAIN = 0.999
# No one slot rules a word out by more nats than this, however sure the channel or many the copies.
_MAX_PENALTY = 16
_MIN_PROBABILITY = 1e-9
_MAX_WORD_BITS = 10


@dataclass(frozen=True)
class Decoded:
    """What the receiver believes of each message.

    Attributes:
        soft: `(messages, bits)`, P(1) − P(0) of each bit. 0 is unknown.
        trust: `(messages,)`, how sure the least sure of the leading bits is, from 0 to 1.
    """

    soft: NDArray[np.float32]
    trust: NDArray[np.float32]

    @property
    def trusted(self) -> NDArray[np.bool_]:
        return self.trust >= MIN_TRUST


class TrellisCode:
    """Carries the start of a string of bits, as much as `copies` uses of a channel allow.

    A *slot* holds a word, made of parities of the latest bits. The word picks a symbol, which is sent in
    that slot's share of the copies. Both ends must build the code from the same arguments.

    Args:
        transitions: `(symbols, outcomes)`, the probability of each outcome for each symbol that is sent.

    Attributes:
        bits: The bits that are carried, at most `max_bits`.
        shares: `(slots,)`, the copies of each slot.
    """

    def __init__(self, transitions: ArrayLike, copies: int, max_bits: int) -> None:
        self.transitions = _checked(transitions)
        if copies < 1 or max_bits < 1:
            raise ValueError(f"A code needs a copy and a bit at least, got {copies} and {max_bits}.")
        self._symbols = _symbols_of_words(len(self.transitions))
        self._plan = CodePlan.of(self.transitions[self._symbols], copies, max_bits)
        self.bits, self.shares = len(self._plan.starts) - 1, self._plan.shares
        self._steps = np.searchsorted(self._plan.starts, np.arange(len(self.shares)), side="right") - 1
        self._masks, self._offsets = _generators(self._steps, self._plan.window, len(self._symbols))

    def encode(self, bits: ArrayLike) -> NDArray[np.int64]:
        """`(messages, bits or more)`, where a value above 0 is a 1 → the symbols, `(messages, slots)`."""
        ones, window = np.asarray(bits) > 0, self._plan.window
        if ones.ndim != 2 or ones.shape[1] < self.bits:
            raise ValueError(f"The bits must have shape (messages, {self.bits} or more), got {ones.shape}.")
        windows = np.zeros((len(ones), self.bits + 1), np.uint16)
        for step in range(self.bits):
            newest = np.uint16(1 << step % window)
            windows[:, step] = windows[:, step - 1] & ~newest | ones[:, step] * newest
        seen, words = windows[:, self._steps], np.tile(self._offsets.astype(np.uint16), (len(ones), 1))
        for place in range(len(self._symbols).bit_length() - 1):
            parities = np.bitwise_count(seen & self._masks[1 << place].astype(np.uint16)) & 1
            words ^= parities.astype(np.uint16) << place
        return self._symbols[words]

    def count(self, received: ArrayLike) -> NDArray[np.int64]:
        """The outcome of each copy, `(messages, copies)` slot after slot → the counts that `decode` takes."""
        received, outcomes = np.asarray(received), self.transitions.shape[1]
        if received.ndim != 2 or received.shape[1] != self.shares.sum():
            raise ValueError(
                f"Outcomes must have shape (messages, {self.shares.sum()}), got {received.shape}."
            )
        if received.size and not 0 <= received.min() <= received.max() < outcomes:
            raise ValueError(f"Outcomes must lie between 0 and {outcomes - 1}.")
        firsts = np.repeat(np.arange(len(self.shares)) * outcomes, self.shares)
        counts = np.empty((len(received), len(self.shares) * outcomes), np.int64)
        for tally, each in zip(counts, received, strict=True):
            tally[:] = np.bincount(firsts + each, minlength=len(tally))
        return counts.reshape(len(received), len(self.shares), outcomes)

    def decode(
        self, counts: ArrayLike, measured: ArrayLike | None = None, cleaner: Sequence[ArrayLike] = ()
    ) -> Decoded:
        """`counts` is `(messages, slots, outcomes)`. `measured` is a better estimate of the transitions.

        Where the outcomes do not plainly hold a message, noisier channels are tried as well, down to pure
        noise. Each counts by how well it explains them, so that a wrong channel makes bits unsure.
        Where bits are unsure, so do the `cleaner` transitions, each of which is cleaner than the last.
        """
        counts, shape = np.asarray(counts), (len(self.shares), self.transitions.shape[1])
        channel = self.transitions if measured is None else _checked(measured)
        if counts.shape[1:] != shape or channel.shape != self.transitions.shape:
            raise ValueError(
                f"This code takes counts of shape (messages, {shape[0]}, {shape[1]}) and transitions of "
                f"{self.transitions.shape}, got {counts.shape} and {channel.shape}."
            )
        if counts.size and not 0 <= counts.min() <= counts.max() < np.inf:
            raise ValueError("Counts must be finite, and must not be negative.")
        soft = np.zeros((len(counts), self.bits), np.float32)
        if not self.bits:
            return Decoded(soft, np.zeros(len(counts), np.float32))
        trellis = _Trellis(self._plan, self._masks, self._offsets)
        channel = channel[self._symbols]
        noisier = [signal * channel + (1 - signal) * channel.mean(axis=0) for signal in _SIGNALS]
        logarithms = np.log(np.maximum(noisier, _MIN_PROBABILITY))
        hopeful = [np.log(np.maximum(_checked(each)[self._symbols], _MIN_PROBABILITY)) for each in cleaner]
        for message, tally in enumerate(counts):
            beliefs, evidence = [np.zeros(self.bits, np.float32)], [0.0]  # Those of pure noise.
            for logarithm in logarithms:
                belief, nats = trellis.posterior(logarithm @ tally.T)
                beliefs.append(belief)
                evidence.append(nats)
                if max(evidence) > _CONVINCING or (max(evidence) > 0 and nats < max(evidence)):
                    break
            for logarithm in hopeful if abs(beliefs[1]).min() < _CERTAIN else ():
                belief, nats = trellis.posterior(logarithm @ tally.T)
                beliefs.append(belief)
                evidence.append(nats - _DOUBT)
                if nats < max(evidence) - _DOUBT:
                    break
            weights = np.exp(np.subtract(evidence, max(evidence)))
            soft[message] = weights @ beliefs / weights.sum()
        return Decoded(soft, np.abs(soft[:, : min(LEADING_BITS, (self.bits + 1) // 2)]).min(axis=1))


class _Trellis:
    """Turns the likelihoods of each slot's words into the terms that `Bcjr` takes."""

    def __init__(self, plan: CodePlan, masks: NDArray[np.int32], offsets: NDArray[np.int32]) -> None:
        self.bcjr = Bcjr(masks, plan.starts, plan.window)
        self.walsh = hadamard(len(masks), np.float32)
        self.scales = self.walsh[:, offsets] / len(masks)

    def posterior(self, logarithms: NDArray[np.float64]) -> tuple[NDArray[np.float32], float]:
        """`(words, slots)` → soft bits, and the nats by which a message explains them better than chance."""
        relative = np.maximum(logarithms - logarithms.max(axis=0), -_MAX_PENALTY, dtype=np.float32)
        relative -= np.log(np.exp(relative).mean(axis=0))
        return self.bcjr(self.walsh @ relative * self.scales)


def _checked(transitions: ArrayLike) -> NDArray[np.float64]:
    matrix = np.asarray(transitions, np.float64)
    if matrix.ndim != 2 or not 2 <= len(matrix) <= 1 << _MAX_WORD_BITS:
        raise ValueError(f"Transitions need a row for each of 2 to 1,024 symbols, got shape {matrix.shape}.")
    if not (matrix.min() > -1e-9 and np.allclose(matrix.sum(axis=1), 1)):
        raise ValueError("Each row of the transitions must hold probabilities that add up to 1.")
    return matrix.clip(min=0)


def _symbols_of_words(symbols: int) -> NDArray[np.int64]:
    """A power of two of words, shared out about evenly among the symbols."""
    bits = (symbols - 1).bit_length()
    if symbols != 1 << bits:
        bits = min(bits + 2, _MAX_WORD_BITS)
    return np.arange(1 << bits) * symbols >> bits


def _generators(
    steps: NDArray[np.int64], window: int, words: int
) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """The places of the window that each parity of a slot's word sums, `(words, slots)`, and what is added.

    They come from SHAKE-256, since NumPy does not promise the same random numbers in every release.
    """
    bits, slots = words.bit_length() - 1, len(steps)
    stream = hashlib.shake_256(b"rholink trellis code").digest(2 * slots * (bits + 1))
    *draws, offsets = np.frombuffer(stream, "<u2").astype(np.int32).reshape(slots, bits + 1).T
    masks = np.zeros((words, slots), np.int32)
    for row, draw in enumerate(draws):
        # Bit i of a draw is for the bit that came i steps ago. The newest form a triangle with ones on its
        # diagonal, so that two messages get different words in every slot just after they part.
        ages = draw & ~(words - (1 << row)) | 1 << row
        mask = sum((ages >> age & 1) << (steps - age) % window for age in range(window))
        masks[1 << row : 2 << row] = masks[: 1 << row] ^ mask
    return masks, offsets % words
