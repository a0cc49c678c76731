"""Many symbols share a few circuits. Each of those runs once, and its shots are dealt out to them."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np
from numpy.typing import NDArray

from rholink.quantum.backend import Request, Result
from rholink.quantum.errors import InputError

Symbols = NDArray[np.int16]
Transitions = NDArray[np.float64]

# The row of a copy that the channel erased. It sorts after every real one.
NO_CIRCUIT = np.iinfo(np.int16).max


def pilot_symbols(count: int, symbols: int) -> Symbols:
    return (np.arange(count) % symbols).astype(np.int16)


@dataclass(frozen=True)
class ShotDealer:
    """Gives each shot to one copy, in random order.

    Attributes:
        rows: The circuit of each copy, and after those, of each pilot.
        shape: That of the symbols that were sent.
    """

    rows: NDArray[np.int16]
    shape: tuple[int, ...]
    symbols: int
    seed: int

    @property
    def shots(self) -> NDArray[np.int64]:
        return np.bincount(self.rows[self.rows != NO_CIRCUIT])

    def deal(self, counts: NDArray[np.int64]) -> tuple[Symbols, Transitions | None]:
        """From `(circuits, outcomes)` counts, the symbols, and the device's errors if there were pilots.

        A copy that no shot is left for is lost, and so is one whose outcome is no symbol.
        """
        random, lost = np.random.default_rng(self.seed), self.symbols
        outcomes = np.append(np.arange(counts.shape[1]).clip(max=lost), lost).astype(np.int16)
        counts = np.column_stack([counts, self.shots - counts.sum(axis=1)])
        shots = np.concatenate([outcomes[:0], *(random.permutation(outcomes.repeat(row)) for row in counts)])
        received = np.full(len(self.rows), lost, np.int16)
        received[np.argsort(self.rows, kind="stable")[: len(shots)]] = shots
        data, pilots = np.split(received, [prod(self.shape)])
        return data.reshape(self.shape), self._errors(pilots) if len(pilots) else None

    def _errors(self, received: Symbols) -> Transitions:
        """Pools the pilots by which bits flipped. The matrix follows a link's transitions."""
        arrived, symbols = received < self.symbols, np.arange(self.symbols)
        patterns, sent = 2 ** (self.symbols - 1).bit_length(), pilot_symbols(len(received), self.symbols)
        # One pilot's worth is spread over all patterns, since an error that none met may still happen.
        flips = np.bincount((received ^ sent)[arrived], minlength=patterns) + 1 / patterns
        errors, kept = np.eye(self.symbols + 1), flips[symbols[:, None] ^ symbols]
        errors[:-1, :-1] = arrived.mean() * kept / kept.sum(axis=1, keepdims=True)
        errors[:-1, -1] = 1 - arrived.mean()
        return errors


@dataclass(frozen=True)
class SymbolTransmission:
    """What `SymbolLink.circuits` returns. Run `requests` on any backend, and give `received` the results."""

    requests: list[Request]
    dealer: ShotDealer

    def received(self, results: Sequence[Result]) -> tuple[Symbols, Transitions | None]:
        """As `ShotDealer.deal`. A single shot cannot be mitigated, so the raw results are used."""
        expected = [(len(request.inputs), request.experiment.outputs) for request in self.requests]
        if [tuple(result.values.shape) for result in results] != expected:
            raise InputError("These results do not answer this transmission. Run its requests, in order.")
        if not results:
            return self.dealer.deal(np.empty((0, self.dealer.symbols), np.int64))
        results, shots = [result.raw or result for result in results], self.dealer.shots
        values = np.vstack([result.values.numpy(force=True) for result in results]).astype(float).clip(min=0)
        if results[0].errors is None:  # An exact backend gives probabilities.
            random = np.random.default_rng([self.dealer.seed, 1])
            return self.dealer.deal(random.multinomial(shots, values / values.sum(axis=1, keepdims=True)))
        counts = values * shots[:, None]
        if abs(counts - counts.round()).max() > 1e-3:
            raise InputError("These results lack the shots that the requests name. Run those unchanged.")
        return self.dealer.deal(counts.round().astype(np.int64))
