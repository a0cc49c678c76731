"""A circuit as rotations about Pauli strings, with all its Clifford gates moved out of the way.

Going backwards through exp(−iθP/2), a string O that anticommutes with P becomes O (cos θ − i sin θ P), and
any other stays. So an expectation value is a sum over the ways to take or leave each P. An *event* is one
factor of its terms: a qubit's start in |0⟩, a rotation, or the reading of a qubit. It has four *cases*:

    case        0           1               2   3
    start       commutes    (never)
    rotation    commutes    anticommutes        anticommutes, and takes P
    reading     I           X               Z   Y

Whether an event anticommutes depends on the strings that later events take.
"""

import math
from typing import NamedTuple

import numpy as np

from rholink.quantum.angles import CONSTANT

from .fuse import NO_ROTOR, Factor, Fused, X, Y, Z, bits_of

NO_FACTOR = NEVER = -1
# What each case of a reading weighs. The effects are I, X, Z, Y, and then finding 0 and finding 1.
EFFECTS = np.vstack([np.eye(4), [[0.5, 0, 0.5, 0], [0.5, 0, -0.5, 0]]])
_FINDS_ZERO = 4


class PauliString(NamedTuple):
    """i^phase Xˣ Zᶻ, carried back to the start of the circuit.

    `clashes` has the bits of the earlier events that anticommute with it. Those of the starts are x.
    """

    clashes: int = 0
    z: int = 0
    phase: int = 0

    def times(self, other: "PauliString", phase: int) -> "PauliString":
        """i^phase × this × other."""
        phase += self.phase + other.phase + 2 * (self.z & other.clashes).bit_count()
        return PauliString(self.clashes ^ other.clashes, self.z ^ other.z, phase % 4)


class Event(NamedTuple):
    """Bit k of a case takes `strings[k]`, if there is one. `phases` has each case's power of i, or NEVER.

    The event's own `bit` stands for it in the `clashes` of later ones.
    """

    bit: int
    factor: int
    strings: tuple[PauliString | None, PauliString | None]
    phases: tuple[int, ...]


class TermEffects(NamedTuple):
    """Term t reads `effects[qubit][t]` on each qubit, and adds that times its coefficient to its output."""

    effects: dict[int, np.ndarray]
    outputs: np.ndarray
    coefficients: np.ndarray


class Site(NamedTuple):
    """One qubit's events in order of time. The last is its reading, of `effects`: one for each term."""

    events: list[Event]
    effects: np.ndarray


def term_effects(fused: Fused) -> TermEffects:
    if fused.probabilities:
        outcomes = np.arange(fused.outputs)
        found = {
            q: (_FINDS_ZERO + (outcomes >> k & 1)).astype(np.uint8) for k, q in enumerate(fused.measured)
        }
        return TermEffects(found, outcomes, np.ones(fused.outputs))
    outputs, x, z, coefficients = zip(*fused.terms, strict=True)
    letters = bits_of(x, fused.qubits) + 2 * bits_of(z, fused.qubits)
    return TermEffects(dict(enumerate(letters.T)), np.array(outputs), np.array(coefficients))


def sites_of(fused: Fused, read: TermEffects) -> list[Site]:
    """Each qubit's events, without those that commute with all that is read."""
    qubits = range(fused.qubits)
    frames = [[PauliString(clashes=1 << qubit), PauliString(z=1 << qubit)] for qubit in qubits]
    events = [(qubit, Event(1 << qubit, NO_FACTOR, (None, None), (0, *[NEVER] * 3))) for qubit in qubits]
    for qubit, target, rotor in fused.gates:
        frame = frames[qubit]
        if rotor == NO_ROTOR:
            other = frames[target]
            frame[0], other[1] = frame[0].times(other[0], 0), frame[1].times(other[1], 0)
            continue
        for number, factor in enumerate(fused.rotors[rotor], start=int(fused.starts[rotor])):
            string = frame[0].times(frame[1], 1) if factor.axis == Y else frame[factor.axis == Z]
            moved = [k for k, axis in enumerate((X, Z)) if axis != factor.axis]
            if (quarters := _quarter_turns(factor)) is not None:
                for k in moved * quarters:
                    frame[k] = frame[k].times(string, -1)
            elif string.clashes:  # Or else the state is an eigenstate of the string.
                bit, phases = 1 << len(events), (0, 0, NEVER, (string.phase - 1) % 4)
                events.append((qubit, Event(bit, number, (None, string), phases)))
                for k in moved:
                    frame[k] = frame[k]._replace(clashes=frame[k].clashes | bit)
    unread = np.zeros(len(read.outputs), np.uint8)
    effects = [read.effects.get(qubit, unread) for qubit in qubits]
    readings = [(qubit, _reading(x, z, effects[qubit])) for qubit, (x, z) in enumerate(frames)]
    kept: list[list[Event]] = [[] for _ in qubits]
    needed = 0
    for qubit, event in reversed(events + readings):
        if not event.bit or event.bit & needed:
            kept[qubit].append(event)
            for taken in filter(None, event.strings):
                needed |= taken.clashes
    return [Site(kept[qubit][::-1], effects[qubit]) for qubit in qubits]


def _quarter_turns(factor: Factor) -> int | None:
    """From 0 to 3 for a Clifford gate."""
    if factor.angle.keys() != {CONSTANT}:
        return None
    angle = factor.angle[CONSTANT]
    if min(abs(math.cos(angle)), abs(math.sin(angle))) > 1e-14:
        return None
    return round(angle / (math.pi / 2)) % 4


def _reading(x: PauliString, z: PauliString, effects: np.ndarray) -> Event:
    used = (np.bincount(effects, minlength=len(EFFECTS)) @ abs(EFFECTS) > 0).tolist()
    phases = (0, x.phase, z.phase, x.times(z, 1).phase)
    strings = (x if used[1] or used[3] else None, z if used[2] or used[3] else None)
    return Event(0, NO_FACTOR, strings, tuple(phases[case] if used[case] else NEVER for case in range(4)))
