"""From a digital sender's bits to the receiver's soft bits: the code, on a link for symbols."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rholink.classical.coding import Decoded, TrellisCode
from rholink.hardware.shots.backend import ShotBackend
from rholink.quantum.backend import Backend, Request, Result
from rholink.quantum.errors import InputError
from rholink.quantum.states.dealing import Symbols, SymbolTransmission, Transitions
from rholink.quantum.states.symbols import SymbolLink

# They find a backend's rate of wrong symbols to within half a percent.
PILOT_SYMBOLS = 4096
# Images × copies, where each copy's symbol is in memory.
MAX_SYMBOLS_AT_ONCE = 2**26
_COUNTS_AT_ONCE = 2**21
# How many times the assumed signal, 1 − ε, a channel may keep.
_STRONGER = 1.3 ** np.arange(1, 13)


@dataclass(slots=True)
class SymbolResult(Result):
    """The symbol that arrived on each copy, `(images, copies)`.

    Attributes:
        device_errors: What a backend does to a symbol by itself, as pilots found it.
        device_only: Whether no channel was added to the backend, so that the pilots met all that a copy did.
    """

    device_errors: Transitions | None = None
    device_only: bool = False


class CodedLink:
    """Both ends build it from the ε that they assume. With the copies, that fixes how many bits go."""

    def __init__(self, link: SymbolLink, assumed_epsilon: float, copies: int, max_bits: int) -> None:
        self.link, self.copies, self.assumed_epsilon = link, copies, assumed_epsilon
        self.code = TrellisCode(link.transitions(assumed_epsilon), copies, max_bits)
        self._counts = len(self.code.shares) * self.code.transitions.shape[1]
        self._images_at_once = max(1, _COUNTS_AT_ONCE // self._counts)

    def encode(self, bits: Tensor) -> Symbols:
        return np.repeat(self.code.encode(bits.numpy()).astype(np.int16), self.code.shares, axis=1)

    def decode(
        self, received: Symbols, device_errors: Transitions | None = None, *, device_only: bool = False
    ) -> Decoded:
        """The assumed ε may already make room for the errors that pilots found, so lower ones are tried too.

        If the device is the only channel, the two certainly describe the same noise.
        """
        measured, cleaner = None, list[Transitions]()
        if device_errors is not None:
            strengths = [0.0] if device_only else _downwards_from(self.assumed_epsilon)
            measured, *cleaner = (self.link.transitions(each) @ device_errors for each in strengths)
        batches = (each.numpy() for each in torch.from_numpy(received).split(self._images_at_once))
        return _joined(self.code.decode(self.code.count(each), measured, cleaner) for each in batches)

    def closed_form(self, batches: Iterable[Tensor], epsilon: float, random: np.random.Generator) -> Decoded:
        """Batches of bits, through a channel whose true strength is ε. Only the soft bits are kept."""
        transitions = self.link.transitions(epsilon)

        def counts(bits: Tensor) -> NDArray[np.int64]:
            if self.copies <= self._counts:
                return self.code.count(self.link.send(self.encode(bits), epsilon, random))
            chances = transitions / transitions.sum(axis=1, keepdims=True)
            return random.multinomial(self.code.shares, chances[self.code.encode(bits.numpy())])

        parts = (part for bits in batches for part in bits.split(self._images_at_once))
        return _joined(self.code.decode(counts(part)) for part in parts)


@dataclass(frozen=True)
class SymbolCircuits:
    """What a backend must run to send some images' symbols, and how to read its results."""

    link: SymbolLink
    transmission: SymbolTransmission
    epsilon: float

    @property
    def requests(self) -> list[Request]:
        return self.transmission.requests

    def outcomes(self, results: Sequence[Result]) -> SymbolResult:
        """From `backend.run(requests)` to what `Transcoder.decode` takes."""
        received, errors = self.transmission.received(results)
        origin = f"{source_of(results)}, {describe_symbols(self.link, received.shape[1])}"
        return SymbolResult(
            torch.from_numpy(received), origin, device_errors=errors, device_only=not self.epsilon
        )


def source_of(results: Sequence[Result]) -> str:
    """Single shots are used as they were read, whatever the backend corrected."""
    plain = [result.raw or result for result in results]
    sources = (f"outcomes drawn from {r.origin}" if r.errors is None else r.source or r.origin for r in plain)
    return "; ".join(dict.fromkeys(sources))


def describe_symbols(link: SymbolLink, copies: int) -> str:
    kind = "dephased pairs" if link.dephase_pairs else "Bell pairs"
    pairs = f" on {copies * link.pairs:,} {kind}" * link.entangled
    return f"{copies:,} {'copy' if copies == 1 else 'copies'} of each image{pairs}"


def by_formula(link: SymbolLink, copies: int) -> str:
    return f"outcomes drawn from the channel's formula, {describe_symbols(link, copies)}"


def check_size(images: int, copies: int) -> None:
    if images * copies > MAX_SYMBOLS_AT_ONCE:
        raise InputError(
            f"{images:,} images × {copies:,} copies are more than the {MAX_SYMBOLS_AT_ONCE:,} symbols that "
            "can be listed or run as circuits at once. Send fewer, or transmit in closed form."
        )


def check_single_shots(backend: Backend) -> None:
    if isinstance(backend, ShotBackend) and (backend.extrapolation or backend.rescale):
        raise InputError(
            "A digital code reads single shots, which cannot be extrapolated or rescaled. Leave that out: "
            "its pilots measure the noise."
        )


def _downwards_from(epsilon: float) -> list[float]:
    return sorted({epsilon, *(1 - _STRONGER * (1 - epsilon)).clip(min=0).tolist()}, reverse=True)


def _joined(parts: Iterable[Decoded]) -> Decoded:
    soft, trust = zip(*((part.soft, part.trust) for part in parts), strict=True)
    return Decoded(np.concatenate(soft), np.concatenate(trust))
