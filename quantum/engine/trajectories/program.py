"""Removes the Clifford gates from a circuit with channels, and with them all of its routing.

A Clifford gate only turns Pauli strings into other Pauli strings. So the state stays as it is, and each later
rotation, jump and observable is written in the strings that its qubits' X, Y and Z have become.
"""

import math
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from rholink.quantum.angles import CONSTANT, Angles, Polynomial
from rholink.quantum.engine.compile.density import Density
from rholink.quantum.engine.compile.transfer import varies
from rholink.quantum.engine.reading import Reading
from rholink.quantum.lower import ROTATIONS

from .jumps import LETTERS, Jumps, jumps_of

# (flip, parity, power) is the string with (Pψ)[k] = i^power × (−1)^(the bits of k & parity) × ψ[k ^ flip].
String = tuple[int, int, int]
_ONE, _I, _MINUS_I = (0, 0, 0), (0, 0, 1), (0, 0, 3)
# What rounding leaves between an angle and its multiple of π/2, in such multiples.
_NEGLIGIBLE = 1e-12


class Tables(NamedTuple):
    """What the kernels read. A site is a place where a channel acts.

    Attributes:
        generators: `(rotations, 3)`, the string −iP of each rotation exp(−iθP/2).
        positions: For each site, the rotations before it; then all rotations.
        channels: For each site, its channel's number in `operators` and `effects`.
        letters: `(sites, 16, 3)`, what the strings on a site's qubits have become.
        observed: `(strings, 3)`, whose expectation values make up the outputs.
    """

    generators: np.ndarray
    positions: np.ndarray
    channels: np.ndarray
    letters: np.ndarray
    operators: np.ndarray
    effects: np.ndarray
    observed: np.ndarray


class JumpProgram:
    """A density matrix's circuit, with a `reading` that has been multiplied out into Pauli strings.

    Attributes:
        chances: Of a jump at each site.
        coefficients: `(1 + observed strings, outputs)`, with each output's constant part first.
    """

    def __init__(self, density: Density, reading: Reading) -> None:
        frame = _Frame(density.qubits)
        generators: list[String] = []
        angles: list[Polynomial] = []
        positions, letters, jumps = [], [], list[Jumps]()
        for step in density.steps:
            if step.angle is not None:
                axis, quarters = 1 + ROTATIONS.index(step.name), step.angle.get(CONSTANT, 0) / (math.pi / 2)
                if varies(step) or abs(quarters - round(quarters)) > _NEGLIGIBLE:
                    generators.append(_times(_MINUS_I, frame.strings[step.qubits[0]][axis]))
                    angles.append(step.angle)
                else:
                    frame.turn(step.qubits[0], axis, round(quarters))
            elif step.kept is None:
                frame.cx(*step.qubits)
            elif (found := jumps_of(step)).chance:
                positions.append(len(generators))
                letters.append(frame.on(step.qubits))
                jumps.append(found)
        distinct = {id(each): each for each in jumps}
        number = {key: index for index, key in enumerate(distinct)}
        with_identity = np.pad(reading.letters, ((1, 0), (0, 0)))
        observed, string_of = np.unique(with_identity, axis=0, return_inverse=True)
        self.coefficients = np.zeros((len(observed), reading.outputs))
        np.add.at(self.coefficients, (string_of[1:], reading.owners), reading.coefficients)
        self.qubits, self.probabilities = len(density.qubits), density.reading.probabilities
        self.gates = density.gates
        self.angles = Angles(density.rotors.angles.columns, angles)
        self.chances = np.array([each.chance for each in jumps])
        strings = [frame.product(reading.qubits, each) for each in observed.tolist()]
        channel = (-1, LETTERS, LETTERS)
        self.tables = Tables(
            generators=np.array(generators, np.int64).reshape(-1, 3),
            positions=np.array([*positions, len(generators)], np.int64),
            channels=np.array([number[id(each)] for each in jumps], np.int64),
            letters=np.array(letters, np.int64).reshape(-1, LETTERS, 3),
            operators=np.array([each.operators for each in distinct.values()], complex).reshape(channel),
            effects=np.array([each.effects for each in distinct.values()], float).reshape(channel),
            observed=np.array(strings, np.int64)[1:],
        )


def _times(left: String, right: String) -> String:
    power = left[2] + right[2] + 2 * (left[0] & right[1]).bit_count()
    return left[0] ^ right[0], left[1] ^ right[1], power & 3


class _Frame:
    """For the Clifford gates C so far, C†PC for I, X, Y and Z on each qubit."""

    def __init__(self, qubits: list[int]) -> None:
        bits = {qubit: 1 << place for place, qubit in enumerate(qubits)}
        self.strings = {qubit: [_ONE, (bit, 0, 0), (bit, bit, 3), (0, bit, 0)] for qubit, bit in bits.items()}

    def turn(self, qubit: int, axis: int, quarters: int) -> None:
        strings = self.strings[qubit]
        factor = _times(_I, strings[axis])
        for _ in range(quarters % 4):
            for other in {1, 2, 3} - {axis}:
                strings[other] = _times(factor, strings[other])

    def cx(self, control: int, target: int) -> None:
        first, second = self.strings[control], self.strings[target]
        first[1:3] = [_times(each, second[1]) for each in first[1:3]]
        second[2:] = [_times(each, first[3]) for each in second[2:]]

    def on(self, qubits: Sequence[int]) -> list[String]:
        first = self.strings[qubits[0]]
        if len(qubits) == 1:
            return first + [_ONE] * (LETTERS - len(first))
        return [_times(a, b) for b in self.strings[qubits[1]] for a in first]

    def product(self, qubits: Sequence[int], letters: Sequence[int]) -> String:
        pairs = zip(qubits, letters, strict=True)
        return reduce(_times, (self.strings[qubit][letter] for qubit, letter in pairs if letter), _ONE)
