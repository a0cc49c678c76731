"""Simulation with channels: the density matrix of the live qubits, as its 4ᵏ Pauli expectation values.

A qubit joins at its first gate, and is read and traced out after its last. Terms that span several qubits
then leave one such matrix, a branch, for each of their distinct beginnings. An index into the state is the
branch, followed by two bits for each live qubit; a qubit's shift is the position of its bits.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from rholink.quantum.angles import Angles, Columns, Polynomial
from rholink.quantum.engine.reading import Reading
from rholink.quantum.lower import Step, light_cone

from .fuse import NO_ROTOR, Rotors, Z
from .graph import narrow_order
from .transfer import FROM_Z, product, transfer_matrix, varies

# The shift of a qubit that is not in the state yet.
UNBORN = 60
# Adds Σ effect[l] × (the part of branch `parent` with letter l on the qubit) to a new branch or an output.
PROJECTION = np.dtype([("parent", "i8"), ("target", "i8"), ("effect", "f8", (4,))], align=True)


class GateBlock(NamedTuple):
    """On one or two qubits: a rotor on each, or `NO_ROTOR`, and then steps that do not vary."""

    qubits: tuple[int, ...]
    rotors: list[int]
    fixed: list[Step]


class Apply(NamedTuple):
    """Applies a block, whose qubits become the lowest of a state of `size` values."""

    block: GateBlock
    shifts: list[int]
    size: int


class Finish(NamedTuple):
    """Reads the terms that end on a qubit and traces it out, which leaves `rest` values in each branch."""

    shift: int
    rest: int
    readings: np.ndarray
    branches: np.ndarray

    @property
    def size(self) -> int:
        return len(self.branches) * self.rest


class Density:
    """A circuit as moves. Their sizes are known at once, and matrices are multiplied out on demand.

    A rotor here is a run of one-qubit steps with channels among them. It is kept as a constant matrix and
    then, for each factor, a rotation about Z and another constant matrix.
    """

    def __init__(self, steps: list[Step], columns: Columns, reading: Reading) -> None:
        steps, qubits = light_cone(steps, reading.qubits)
        self.steps, self.qubits, self.reading = steps, qubits, reading
        blocks, self._runs, tails = _blocks(steps, qubits)
        self.moves, self.live_qubits = _moves(_ordered(blocks, qubits), tails, reading.as_terms())
        self.gates = sum(step.kept is None for step in steps)
        angles: list[list[Polynomial]] = [
            [step.angle for step in run if step.angle and varies(step)] for run in self._runs
        ]
        factors = [angle for rotor in angles for angle in rotor]
        self.rotors = Rotors(
            starts=np.cumsum([0, *map(len, angles)]),
            axes=np.full(len(factors), Z),
            angles=Angles(columns, factors),
            outputs=reading.outputs,
            probabilities=reading.probabilities,
        )

    @cached_property
    def constants(self) -> np.ndarray:
        """`(rotors + factors, 4, 4)`: rotor r starts with number `starts[r] + r`."""
        matrices = []
        for run in self._runs:
            matrix = np.eye(4)
            for step in run:
                if varies(step):
                    matrices.append(FROM_Z[step.name].T @ matrix)
                    matrix = FROM_Z[step.name]
                else:
                    matrix = transfer_matrix(step) @ matrix
            matrices.append(matrix)
        return np.array(matrices).reshape(-1, 4, 4)


def _blocks(
    steps: list[Step], qubits: list[int]
) -> tuple[list[GateBlock], list[list[Step]], dict[int, list[Step]]]:
    """The blocks, the steps of each rotor, and the constant steps that follow each qubit's last block."""
    blocks: list[GateBlock] = []
    runs: list[list[Step]] = []
    last: dict[int, GateBlock] = {}
    # A reset reads only the letter I, which is all that the state holds of an unborn qubit.
    pending = {qubit: [Step("reset", (qubit,))] for qubit in qubits}

    def take_pending(wires: tuple[int, ...]) -> GateBlock:
        varying = [any(map(varies, pending[wire])) for wire in wires]
        block = last.get(wires[0])
        if block is None or block is not last.get(wires[-1]) or any(varying):
            blocks.append(block := GateBlock(wires, [NO_ROTOR] * len(wires), []))
        for place, wire in enumerate(wires):
            if varying[place]:
                block.rotors[place] = len(runs)
                runs.append(pending[wire])
            else:
                block.fixed.extend(pending[wire])
            pending[wire], last[wire] = [], block
        return block

    for step in steps:
        if len(step.qubits) == 1:
            pending[step.qubits[0]].append(step)
        else:
            take_pending(step.qubits).fixed.append(step)
    for qubit in qubits:
        if qubit not in last or any(map(varies, pending[qubit])):
            take_pending((qubit,))
    return blocks, runs, pending


def _ordered(blocks: list[GateBlock], qubits: list[int]) -> list[GateBlock]:
    """The cheaper of two narrow orders: one is found from the start, and one from the end."""
    number = {qubit: index for index, qubit in enumerate(qubits)}

    def narrowed(given: list[GateBlock]) -> list[GateBlock]:
        pairs = [(number[block.qubits[0]], number[block.qubits[-1]]) for block in given]
        return [given[index] for index in narrow_order(pairs, len(qubits))]

    def cost(order: list[GateBlock]) -> int:
        last = {qubit: block for block in order for qubit in block.qubits}
        total, live = 0, set[int]()
        for block in order:
            live.update(block.qubits)
            total += 4 ** len(live)
            live.difference_update([qubit for qubit in block.qubits if last[qubit] is block])
        return total

    return min(narrowed(blocks), narrowed(blocks[::-1])[::-1], key=cost)


def _moves(
    blocks: list[GateBlock], tails: dict[int, list[Step]], reading: Reading
) -> tuple[list[Apply | Finish], int]:
    """The moves, and the most qubits that are alive at once."""
    last = {qubit: block for block in blocks for qubit in block.qubits}
    terms = _OpenTerms(reading)
    moves: list[Apply | Finish] = []
    live: list[int] = []
    most_live, branches = 0, 1
    for block in blocks:
        shifts = [2 * live.index(qubit) if qubit in live else UNBORN for qubit in block.qubits]
        live = [*block.qubits, *(qubit for qubit in live if qubit not in block.qubits)]
        most_live = max(most_live, len(live))
        moves.append(Apply(block, shifts, branches * 4 ** len(live)))
        for qubit in block.qubits:
            if last[qubit] is block:
                shift = 2 * live.index(qubit)
                live.remove(qubit)
                finish = Finish(shift, 4 ** len(live), *terms.finish(qubit, product(tails[qubit], [qubit])))
                moves.append(finish)
                if not (branches := len(finish.branches)):
                    return moves, most_live
    return moves, most_live


class _OpenTerms:
    """The terms that have not been read yet, and the branch of each."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._terms = np.arange(len(reading.owners))
        self._branches = np.zeros_like(self._terms)
        self._letters_left = np.count_nonzero(reading.letters, axis=1)

    def finish(self, qubit: int, tail: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The projections onto outputs and onto new branches, for a qubit whose last gates are `tail`."""
        reading, terms = self._reading, self._terms
        letters, effects = np.zeros_like(terms), tail
        if qubit in reading.qubits:
            place = reading.qubits.index(qubit)
            letters, effects = reading.letters[terms, place], reading.effects[place] @ tail
        self._letters_left[terms] -= letters != 0
        ends = self._letters_left[terms] == 0
        scaled = effects[letters[ends]] * reading.coefficients[terms[ends], None]
        readings = _projections(self._branches[ends], reading.owners[terms[ends]], scaled)
        keys, self._branches = np.unique((4 * self._branches + letters)[~ends], return_inverse=True)
        self._terms = terms[~ends]
        return readings, _projections(keys // 4, np.arange(len(keys)), effects[keys % 4])


def _projections(parents: np.ndarray, targets: np.ndarray, effects: np.ndarray) -> np.ndarray:
    table = np.empty(len(parents), PROJECTION)
    table["parent"], table["target"], table["effect"] = parents, targets, effects
    return table
