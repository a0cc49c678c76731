"""Classical control as gates: a measured bit is kept on a qubit, which then controls what depends on it.

Such a qubit never leaves the basis that it was measured in, so its own phases show nowhere.
"""

import math
from collections.abc import Collection, Iterable, Iterator
from itertools import compress, count
from typing import NamedTuple

import numpy as np
import torch
from qiskit import QuantumCircuit
from qiskit.circuit import CircuitInstruction, Clbit, Qubit

from .angles import CONSTANT, Polynomial, weighted_sum
from .errors import InputError
from .ladders import gray_codes, ladder_angles
from .lower import BRANCH, Step

MOST_TESTED_BITS = 12
# A rotation under more bits than this takes so many gates that a qubit for the verdict is cheaper.
_MOST_CONTROLS = 3
_QUARTER, _BACK, _HALF = ({CONSTANT: turns * math.tau} for turns in (0.25, -0.25, 0.5))


def with_bits_on_qubits(circuit: QuantumCircuit) -> tuple[QuantumCircuit, dict[int, int]]:
    """A circuit at whose end each measured bit can be read from a qubit, and those qubits by bit.

    A bit that is measured in mid-circuit gets a new qubit. If there is none, the circuit is the given one.
    """
    qubit_of: dict[Clbit, Qubit | None] = {}
    used_later: set[Qubit] = set()
    for step in reversed(circuit.data):
        if step.name == "measure":
            qubit_of.setdefault(step.clbits[0], None if step.qubits[0] in used_later else step.qubits[0])
        elif step.name not in ("barrier", "delay"):
            used_later.update(step.qubits)
            qubit_of.update({bit: None for bit in _measured_inside(step) if bit not in qubit_of})
    if None in qubit_of.values():
        circuit = circuit.copy()
        circuit._layout = None  # It does not cover the new qubits, and Qiskit has no setter.
    for bit in circuit.clbits:
        if bit in qubit_of and qubit_of[bit] is None:
            qubit_of[bit] = Qubit()
            circuit.add_bits([qubit_of[bit]])
            with circuit.if_test((bit, 1)):
                circuit.x(qubit_of[bit])
    places = {circuit.find_bit(bit).index: circuit.find_bit(qubit).index for bit, qubit in qubit_of.items()}
    return circuit, dict(sorted(places.items()))


def _measured_inside(step: CircuitInstruction) -> Iterator[Clbit]:
    if not step.is_control_flow():
        yield from step.clbits
        return
    for block in step.operation.blocks:
        for inner in block.data:
            yield from (step.clbits[block.find_bit(bit).index] for bit in _measured_inside(inner))


def without_branches(steps: list[Step], width: int, coherent: Collection[int] = ()) -> list[Step]:
    """The same on further qubits, numbered from `width`. The `coherent` qubits are read in X or Y."""
    if not any(step.name == BRANCH for step in steps):
        return steps
    tested = set(_tested_bits(steps))
    following: list[Step | None] = []
    next_on: dict[int, Step] = {}
    for step in reversed(steps):
        following.append(next_on.get(step.qubits[0]) if step.qubits else None)
        next_on.update(dict.fromkeys(() if step.name == "barrier" else step.qubits, step))
    writer, done = _Writer(width), set[int]()
    for step, later in zip(steps, reversed(following), strict=True):
        if step.name == BRANCH:
            writer.branch(step, _ALWAYS)
        elif step.name != "measure" or step.clbits[0] not in tested:
            writer.steps += [] if id(step) in done else [step]
        elif later is None and step.qubits[0] not in coherent:
            writer.holders[step.clbits[0]] = step.qubits[0]
        else:
            writer.measure(step, _ALWAYS)
            if later is not None and later.name == "reset":
                writer.cx(writer.holders[step.clbits[0]], step.qubits[0], _ALWAYS)
                done.add(id(later))
    return writer.steps


def _tested_bits(steps: Iterable[Step]) -> Iterator[int]:
    for step in steps:
        if step.name == BRANCH:
            yield from step.clbits
            for block in step.kept.blocks:
                yield from _tested_bits(block)


class _Guard(NamedTuple):
    """Holds where `table` is 1, for the values of `qubits` with the first as the lowest bit."""

    qubits: tuple[int, ...]
    table: np.ndarray

    def both(self, other: "_Guard") -> "_Guard":
        """Where this and the other hold, on the qubits that matter to that."""
        qubits = tuple(dict.fromkeys(self.qubits + other.qubits))
        table = (self._on(qubits) & other._on(qubits)).reshape((2,) * len(qubits), order="F")
        matter = [(table.take(0, axis) != table.take(1, axis)).any() for axis in range(len(qubits))]
        table = table[tuple(slice(None) if each else 0 for each in matter)]
        return _Guard(tuple(compress(qubits, matter)), np.ravel(table, order="F"))

    def parities(self) -> list[tuple[set[int], float]]:
        """The table as Σ weight × (−1)^(the parity of some qubits), in an order that needs few CX."""
        weights = ladder_angles(torch.tensor(self.table, dtype=torch.float64)).tolist()
        codes = zip(gray_codes(len(self.qubits)), weights, strict=True)
        return [({q for k, q in enumerate(self.qubits) if code >> k & 1}, w) for code, w in codes if w]

    def _on(self, qubits: tuple[int, ...]) -> np.ndarray:
        values = np.arange(1 << len(qubits))
        places = ((values >> qubits.index(qubit) & 1) << k for k, qubit in enumerate(self.qubits))
        return self.table[sum(places, 0 * values)]


_ALWAYS = _Guard((), np.ones(1, bool))


def _where_set(qubit: int) -> _Guard:
    return _Guard((qubit,), np.array([False, True]))


class _Writer:
    """Writes steps that act only where a guard holds."""

    def __init__(self, width: int) -> None:
        self.steps: list[Step] = []
        self.holders: dict[int, int] = {}
        self._fresh = count(width)

    def branch(self, step: Step, outer: _Guard) -> None:
        condition, blocks = step.kept
        held = {
            bit: self.holders[k]
            for bit, k in zip(condition.bits, step.clbits, strict=True)
            if k in self.holders
        }
        if len(held) > MOST_TESTED_BITS:
            raise InputError(
                f"A condition may test up to {MOST_TESTED_BITS} measured bits; this one tests {len(held)}."
            )
        values = ({bit: value >> k & 1 for k, bit in enumerate(held)} for value in range(1 << len(held)))
        chosen = np.array([condition.block(each) for each in values])
        for number, block in enumerate(blocks):
            guard = outer.both(_Guard(tuple(held.values()), chosen == number))
            if len(guard.qubits) > _MOST_CONTROLS:
                self._flip(verdict := next(self._fresh), guard)
                guard = _where_set(verdict)
            if guard.table.any():
                self._block(block, guard)

    def measure(self, step: Step, guard: _Guard) -> None:
        (qubit,), (bit,), holder = step.qubits, step.clbits, next(self._fresh)
        self.cx(qubit, holder, guard)
        if bit in self.holders:  # Elsewhere the bit keeps its value.
            self._flip(holder, _Guard(guard.qubits, ~guard.table).both(_where_set(self.holders[bit])))
        self.holders[bit] = holder

    def cx(self, control: int, target: int, guard: _Guard) -> None:
        if not guard.qubits:
            self.steps.append(Step("cx", (control, target)))
            return
        self.steps.append(Step("ry", (target,), _BACK))
        self._rotate("rz", control, _QUARTER, guard)
        self._rotate("rz", target, _QUARTER, guard)
        self.steps.append(Step("cx", (control, target)))
        self._rotate("rz", target, _BACK, guard)
        self.steps += [Step("cx", (control, target)), Step("ry", (target,), _QUARTER)]

    def _block(self, steps: list[Step], guard: _Guard) -> None:
        # With its rotations at zero, such a block does nothing, so its CX gates need no guard.
        cx_guard = _ALWAYS if _cx_cancel(steps) else guard
        place = 0
        while place < len(steps):
            step, place = steps[place], place + 1
            if steps[place - 1 : place + 1] == _x_gate(step.qubits):
                self._flip(step.qubits[0], guard)
                place += 1
            elif step.angle is not None:
                self._rotate(step.name, step.qubits[0], step.angle, guard)
            elif step.kept is None:
                self.cx(step.qubits[0], step.qubits[1], cx_guard)
            elif step.name == BRANCH:
                self.branch(step, guard)
            elif step.name == "measure":
                self.measure(step, guard)
            elif step.name == "reset":
                self.cx(step.qubits[0], spare := next(self._fresh), guard)
                self.cx(spare, step.qubits[0], _ALWAYS)
            else:
                raise InputError(
                    f"A branch may hold gates, resets and measurements, but not '{step.name}'; move it out."
                )

    def _flip(self, qubit: int, guard: _Guard) -> None:
        """X, which under a parity is only CX gates."""
        if len(parities := guard.parities()) > 2:
            self._rotate("rz", qubit, _HALF, guard)
            self._rotate("ry", qubit, _HALF, guard)
        elif parities:
            self.steps += [Step("cx", (control, qubit)) for control in sorted(parities[-1][0])]
            self.steps += _x_gate((qubit,)) if guard.table[0] else []

    def _rotate(self, name: str, qubit: int, angle: Polynomial, guard: _Guard) -> None:
        if name == "rx":
            self.steps.append(Step("ry", (qubit,), _BACK))
            self._rotate("rz", qubit, angle, guard)
            self.steps.append(Step("ry", (qubit,), _QUARTER))
            return
        linked: set[int] = set()
        for controls, weight in [*guard.parities(), (set(), 0.0)]:
            self.steps += [Step("cx", (control, qubit)) for control in sorted(linked ^ controls)]
            self.steps += [Step(name, (qubit,), weighted_sum([(weight, angle)]))] if weight else []
            linked = controls


def _x_gate(qubits: tuple[int, ...]) -> list[Step]:
    return [Step("rz", qubits, _HALF), Step("ry", qubits, _HALF)]


def _cx_cancel(steps: list[Step]) -> bool:
    """Whether the steps are gates, and the product of their CX gates is the identity."""
    parities = {qubit: 1 << qubit for step in steps for qubit in step.qubits}
    for step in steps:
        if step.kept is not None:
            return False
        if step.angle is None:
            parities[step.qubits[1]] ^= parities[step.qubits[0]]
    return all(parity == 1 << qubit for qubit, parity in parities.items())
