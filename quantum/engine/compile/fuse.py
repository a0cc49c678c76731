"""Reduces a unitary circuit to rotors and CX gates.

A rotor is a run of rotations on one qubit, applied as one gate; each rotation is a factor of it.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rholink.quantum.angles import Angles, Columns, Polynomial, weighted_sum
from rholink.quantum.engine.reading import Reading
from rholink.quantum.lower import ROTATIONS, Step, light_cone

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
    """Gates on qubits renumbered from 0. The first gate on each qubit is a rotor, perhaps an empty one.

    The outputs are sums of `terms`, or else the probabilities of the `measured` qubits.
    """

    qubits: int
    gates: list[Gate]
    rotors: list[list[Factor]]
    terms: list[Term]
    measured: list[int]


def fuse(steps: list[Step], columns: Columns, reading: Reading) -> Fused:
    """For unitary steps and an ideal reading."""
    steps, alive = light_cone(steps, reading.qubits)
    number = {qubit: index for index, qubit in enumerate(alive)}
    gates, rotors = _rotors(steps, number)
    factors = [factor for rotor in rotors for factor in rotor]
    read = [number[qubit] for qubit in reading.qubits]
    letters = np.zeros((len(reading.letters), len(alive)), np.int8)
    letters[:, read] = reading.letters
    x, z = _masks((letters == 1) | (letters == 2)), _masks(letters >= 2)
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
        measured=read if reading.probabilities else [],
    )


def _masks(bits: np.ndarray) -> Iterable[int]:
    return (int.from_bytes(row.tobytes(), "little") for row in np.packbits(bits, axis=1, bitorder="little"))


def _rotors(steps: list[Step], number: dict[int, int]) -> tuple[list[Gate], list[list[Factor]]]:
    gates: list[Gate] = []
    rotors: list[list[Factor]] = []
    pending: list[list[Factor]] = [[] for _ in number]
    fresh = [True] * len(number)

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
        # RZ on |0⟩ is a global phase.
        if angle and not (axis == Z and fresh[qubit] and not run):
            pending[qubit].append(Factor(axis, angle))
    for qubit in range(len(number)):
        flush(qubit)
    return gates, rotors
