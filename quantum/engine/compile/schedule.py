"""Orders a state-vector simulation, and cuts it into stages that each fit in the cache.

The state starts as one amplitude and doubles whenever a gate's flip is new, so gates go as early as they
can while it is small. A stage is a run of gates whose flips span few bits: it splits the state into
blocks that do not interact.
"""

from dataclasses import dataclass
from typing import NamedTuple

from .frames import Frames, Span
from .fuse import NO_ROTOR, Fused

MIX, PHASES, READ_REAL, READ_IMAGINARY = range(4)


class Move(NamedTuple):
    """One pass over the first 2^bits amplitudes.

    `terms` holds (index, parity mask, coefficient). MIX has one term, whose index is a rotor. PHASES has
    one per factor of a run of diagonal rotors. The index of a READ term is an output.
    """

    kind: int
    flip: int
    terms: list[tuple[int, int, float]]
    bits: int


@dataclass(frozen=True)
class Schedule:
    """Moves on a state of 2^bits amplitudes. `outcomes[k]` is what index bit k adds to an outcome.

    For a state as output, `places[k]` is what outcome bit k adds to an index. Past 2^bits, all is zero.
    """

    bits: int
    real: bool
    stages: list[list[Move]]
    outcomes: list[int]
    places: list[int]


class _Queue:
    """Hands out rotors once everything before them on their qubit is done. CX gates cost nothing."""

    def __init__(self, fused: Fused) -> None:
        self._fused = fused
        self._lines: list[list[int]] = [[] for _ in range(fused.qubits)]
        for index in reversed(range(len(fused.gates))):
            for qubit in {*fused.gates[index][:2]}:
                self._lines[qubit].append(index)
        self.ready: dict[int, int] = {}
        self._advance(list(range(fused.qubits)))

    def finish(self, rotor: int) -> None:
        qubit = self.ready.pop(rotor)
        self._lines[qubit].pop()
        self._advance([qubit])

    def _advance(self, qubits: list[int]) -> None:
        while qubits:
            line = self._lines[qubits.pop()]
            if not line:
                continue
            qubit, target, rotor = self._fused.gates[line[-1]]
            if rotor != NO_ROTOR and self._fused.rotors[rotor]:
                self.ready[rotor] = qubit
            elif self._lines[qubit][-1] == self._lines[target][-1]:
                for wire in {qubit, target}:
                    self._lines[wire].pop()
                    qubits.append(wire)


def schedule(fused: Fused, frames: Frames, block_bits: int, *, in_layers: bool = False) -> Schedule:
    """Plans the moves. `in_layers` keeps gates that commute together, in place of growing the state late."""
    queue, support, block = _Queue(fused), Span(), Span()
    stages: list[list[Move]] = [[]]
    for qubit in fused.loaded:
        support.add(1 << qubit)

    def fits(flip: int) -> bool:
        return len(block) < block_bits or flip in block

    def emit(kind: int, flip: int, terms: list[tuple[int, int, float]]) -> None:
        nonlocal block
        if not fits(flip):
            block = Span()
            stages.append([])
        block.add(flip)
        support.add(flip)
        terms = [(index, support.parity(parity), coefficient) for index, parity, coefficient in terms]
        stages[-1].append(Move(kind, support.flip(flip), terms, len(support)))

    def mix(rotor: int) -> None:
        emit(MIX, frames.flips[rotor], [(rotor, frames.parities[rotor], 1.0)])
        queue.finish(rotor)

    while queue.ready:
        waiting = sorted(rotor for rotor in queue.ready if frames.flips[rotor])
        fitting = [rotor for rotor in waiting if fits(frames.flips[rotor])]
        if fitting:
            for rotor in [r for r in fitting if in_layers or frames.flips[r] in support] or fitting[:1]:
                if fits(frames.flips[rotor]):
                    mix(rotor)
        elif len(waiting) < len(queue.ready):
            terms = []
            while diagonal := [rotor for rotor in queue.ready if not frames.flips[rotor]]:
                for rotor in diagonal:
                    terms.append((int(fused.starts[rotor]), frames.parities[rotor], 1.0))
                    queue.finish(rotor)
            emit(PHASES, 0, terms)
        else:
            mix(waiting[0])
    for (flip, imaginary), terms in sorted(frames.readings.items()):
        # A flip that leaves the support pairs every amplitude with a zero.
        if flip in support:
            emit(READ_IMAGINARY if imaginary else READ_REAL, flip, terms)
    parities = [support.parity(mask) for mask in frames.measured]
    outcomes = [sum((mask >> bit & 1) << k for k, mask in enumerate(parities)) for bit in range(len(support))]
    bits, places = len(support), []
    for flip in frames.measured_flips if fused.state else ():
        support.add(flip)
        places.append(support.flip(flip))
    return Schedule(bits, frames.real, stages, outcomes, places)
