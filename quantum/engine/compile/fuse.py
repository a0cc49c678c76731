"""Reduces a unitary circuit to rotors and CX gates.

A rotor is a run of rotations on one qubit, applied as one gate; each rotation is a factor of it.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rholink.quantum.angles import Angles, Columns, Polynomial, weighted_sum
from rholink.quantum.engine.reading import Reading
from rholink.quantum.lower import PHASE, ROTATIONS, Step, light_cone

X, Y, Z = range(3)
NO_ROTOR = -1
# On a GPU every rotor is padded to the longest.
_MOST_FACTORS = 8


class Factor(NamedTuple):
    axis: int
    angle: Polynomial


class Gate(NamedTuple):
    """A rotor on `qubit`, or with `NO_ROTOR` a CX from `qubit` to `target`."""

    qubit: int
    target: int
    rotor: int


class Term(NamedTuple):
    """Adds `coefficient` × ⟨P⟩ to an output. P has X where only `x` has a bit, Y where both have."""

    output: int
    x: int
    z: int
    coefficient: float


@dataclass(frozen=True)
class Rotors:
    """The factors of rotor r are numbered from `starts[r]` to `starts[r + 1]`, in `axes` and in `angles`."""

    starts: np.ndarray
    axes: np.ndarray
    angles: Angles
    outputs: int
    probabilities: bool


@dataclass(frozen=True)
class Fused(Rotors):
    """Gates on qubits renumbered from 0. Each qubit that starts in |0⟩ first has a rotor, perhaps empty.

    The outputs are sums of `terms`, or else the probabilities of the `measured` qubits.

    Attributes:
        state: Whether the outputs are those qubits' amplitudes instead. The last factor θ then belongs to
            no rotor, and is the global phase exp(−iθ/2).
        loaded: The qubits that start in a given state, not in |0⟩. Its amplitudes, of any norm but zero,
            follow the columns in each row, with the first of these qubits as the lowest bit.
        loaded_parts: 1 if those amplitudes are real, and 2 if they are complex.
    """

    qubits: int
    gates: list[Gate]
    rotors: list[list[Factor]]
    terms: list[Term]
    measured: list[int]
    state: bool = False
    loaded: tuple[int, ...] = ()
    loaded_parts: int = 1

    @property
    def needs_state_vector(self) -> bool:
        return self.state or bool(self.loaded)

    @property
    def needs_trellis(self) -> bool:
        """Only it gives the first outcome's probability without all the others."""
        return self.probabilities and self.outputs == 1

    @property
    def loaded_numbers(self) -> int:
        return self.loaded_parts << len(self.loaded) if self.loaded else 0


def fuse(
    steps: list[Step], columns: Columns, reading: Reading, loaded: Sequence[int] = (), loaded_parts: int = 1
) -> Fused:
    """For unitary steps and an ideal reading."""
    phases = [(-2.0, step.angle or {}) for step in steps if step.name == PHASE] if reading.state else []
    steps, alive = light_cone(steps, reading.needed_qubits(steps))
    alive = sorted({*alive, *loaded})
    number = {qubit: index for index, qubit in enumerate(alive)}
    gates, rotors, dropped = _rotors(steps, number, loaded)
    factors = [factor for rotor in rotors for factor in rotor]
    if reading.state:
        factors.append(Factor(Z, weighted_sum([*phases, *((1.0, angle) for angle in dropped)])))
    read = [number[qubit] for qubit in reading.qubits]
    letters = np.zeros((len(reading.letters), len(alive)), np.int8)
    letters[:, read] = reading.letters
    x, z = masks_of((letters == 1) | (letters == 2)), masks_of(letters >= 2)
    return Fused(
        starts=np.cumsum([0, *map(len, rotors)]),
        axes=np.array([factor.axis for factor in factors], dtype=np.int64),
        angles=Angles(columns, [factor.angle for factor in factors]),
        outputs=reading.outputs,
        probabilities=reading.probabilities,
        qubits=len(alive),
        gates=gates,
        rotors=rotors,
        terms=list(map(Term, reading.owners.tolist(), x, z, reading.coefficients.tolist())),
        measured=read if reading.probabilities or reading.state else [],
        state=reading.state,
        loaded=tuple(number[qubit] for qubit in loaded),
        loaded_parts=loaded_parts,
    )


def masks_of(bits: np.ndarray) -> Iterable[int]:
    return (int.from_bytes(row.tobytes(), "little") for row in np.packbits(bits, axis=1, bitorder="little"))


def bits_of(masks: Sequence[int], width: int) -> np.ndarray:
    """A row of bits for each mask, lowest first."""
    size = width // 8 + 1
    packed = np.frombuffer(b"".join(mask.to_bytes(size, "little") for mask in masks), np.uint8)
    return np.unpackbits(packed.reshape(-1, size), axis=1, count=width, bitorder="little")


def _rotors(
    steps: list[Step], number: dict[int, int], loaded: Sequence[int]
) -> tuple[list[Gate], list[list[Factor]], list[Polynomial]]:
    """The gates, their rotors, and the angle of each RZ on |0⟩, which is only a global phase."""
    dropped: list[Polynomial] = []
    gates: list[Gate] = []
    rotors: list[list[Factor]] = []
    pending: list[list[Factor]] = [[] for _ in number]
    fresh = [qubit not in loaded for qubit in number]

    def flush(qubit: int) -> None:
        if pending[qubit] or fresh[qubit]:
            gates.append(Gate(qubit, qubit, len(rotors)))
            rotors.append(pending[qubit])
            pending[qubit], fresh[qubit] = [], False

    for step in steps:
        qubit = number[step.qubits[0]]
        if step.angle is None:
            target = number[step.qubits[1]]
            flush(qubit)
            flush(target)
            gates.append(Gate(qubit, target, NO_ROTOR))
            continue
        axis, angle, run = ROTATIONS.index(step.name), step.angle, pending[qubit]
        if run and run[-1].axis == axis:
            angle = weighted_sum([(1.0, run.pop().angle), (1.0, angle)])
        if len(run) == _MOST_FACTORS:
            flush(qubit)
        if axis == Z and fresh[qubit] and not run:
            dropped.append(angle)
        elif angle:
            pending[qubit].append(Factor(axis, angle))
    for qubit in range(len(number)):
        flush(qubit)
    return gates, rotors, dropped
