"""A noisy circuit as few, small steps on a narrow register, so that its density matrix stays small.

A qubit takes a slot of the register at its first gate, and gives it up after its last. Once measured it is
a classical bit, which needs only the row index or the column index of a slot, so two outcomes share one.
Nothing is approximated: the register ends as the joint distribution of all outcomes.
"""

import functools
import heapq
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from qiskit import QuantumCircuit
from qiskit.circuit import Instruction
from qiskit.circuit.library import Reset

from rholink.quantum.lower import light_cone

Matrix = NDArray[np.complex128]

# In a superoperator here, each qubit is one base-4 digit, 2·column + row, and the first qubit is the lowest.
_RESET = np.zeros((4, 4), complex)
_RESET[0, [0, 3]] = 1
# Leaves a qubit's outcome in its own row index.
_RECORD = np.zeros((4, 4), complex)
_RECORD[[0, 1], [0, 3]] = 1
# Moves the first qubit's outcome to the column index of the second, whose row index holds another.
_RECORD_BESIDE = np.zeros((16, 16), complex)
_RECORD_BESIDE[[0, 4, 8, 12], [0, 4, 3, 7]] = 1
_SWAP_QUBITS = np.ix_(*[np.arange(16).reshape(4, 4).T.ravel()] * 2)
# To and from Qiskit's order, in which both row indices lie below both column indices.
_SWAP_MIDDLE_BITS = np.ix_(*[np.arange(16).reshape(2, 2, 2, 2).swapaxes(1, 2).ravel()] * 2)


@dataclass(frozen=True)
class AerStep:
    """A fixed channel on one or two qubits as a superoperator, or any other instruction as it is."""

    qubits: tuple[int, ...]
    action: Matrix | Instruction

    def instruction(self) -> Instruction:
        if isinstance(self.action, Instruction):
            return self.action
        return Instruction("superop", len(self.qubits), 0, [_reordered(self.action)])


@dataclass(frozen=True)
class Register:
    """Steps on `width` slots, and where the measured qubits end up.

    Attributes:
        records: For each slot that holds outcomes, the qubit in its row index and any in its column index.
        whole: The slot of each qubit that stays a qubit.
    """

    steps: list[AerStep]
    width: int
    records: dict[int, list[int]]
    whole: dict[int, int]


def as_step(operation: Instruction, qubits: tuple[int, ...]) -> AerStep:
    if len(qubits) > 2 or operation.is_parameterized():
        return AerStep(qubits, operation)
    if isinstance(operation, Reset):
        return AerStep(qubits, _RESET)
    operators = np.array(operation.params if operation.name == "kraus" else [operation.to_matrix()], complex)
    size = operators.shape[1] ** 2
    matrix = np.einsum("kab,kcd->acbd", operators.conj(), operators).reshape(size, size)
    return AerStep(qubits, _reordered(matrix))


def steps_of(circuit: QuantumCircuit, qubits: Iterable[int]) -> list[AerStep]:
    """The circuit's steps, with its qubits renamed."""
    name = dict(zip(circuit.qubits, qubits, strict=True))
    return [as_step(step.operation, tuple(name[qubit] for qubit in step.qubits)) for step in circuit.data]


def product(steps: Sequence[AerStep]) -> Matrix:
    """The superoperator of fixed steps on one qubit."""
    return functools.reduce(lambda total, step: step.action @ total, steps, np.eye(4, dtype=complex))


def fuse(steps: Iterable[AerStep]) -> list[AerStep]:
    """Multiplies out neighbouring superoperators, wherever the product is no wider than the wider one."""
    fused: dict[int, AerStep] = {}
    latest: dict[int, int] = {}
    for index, step in enumerate(steps):
        before = {latest[qubit] for qubit in step.qubits if qubit in latest}
        if isinstance(step.action, np.ndarray):
            matrix = step.action
            for earlier in before:
                other = fused[earlier]
                if isinstance(other.action, Instruction):
                    continue
                if len(step.qubits) < len(other.qubits):
                    fused[earlier] = replace(other, action=_widened(step, other.qubits) @ other.action)
                    break
                if all(qubit in step.qubits and latest[qubit] == earlier for qubit in other.qubits):
                    matrix = matrix @ _widened(fused.pop(earlier), step.qubits)
            else:
                fused[index] = replace(step, action=matrix)
        else:
            fused[index] = step
        if index in fused:
            latest.update(dict.fromkeys(step.qubits, index))
    return list(fused.values())


def narrow(steps: Sequence[AerStep], recorded: Iterable[int], whole: Iterable[int]) -> Register:
    """Measures `recorded` and keeps `whole`. Steps that none of them depends on are dropped."""
    recorded, whole = set(recorded), set(whole)
    idle = [AerStep((qubit,), product([])) for qubit in sorted(recorded | whole)]
    ordered = _finishing_early([*idle, *steps], recorded, whole)
    last = {qubit: index for index, step in enumerate(ordered) for qubit in step.qubits}
    placed, free, width = [], list[int](), 0
    slots: dict[int, int] = {}
    records: dict[int, list[int]] = {}
    for index, step in enumerate(ordered):
        for qubit in step.qubits:
            if qubit not in slots:
                slots[qubit] = heapq.heappop(free) if free else width
                width = max(width, slots[qubit] + 1)
        placed.append(replace(step, qubits=tuple(slots[qubit] for qubit in step.qubits)))
        for qubit in step.qubits:
            if last[qubit] != index or qubit in whole:
                continue
            slot, newest = slots[qubit], next(reversed(records), None)
            if qubit not in recorded:
                placed.append(AerStep((slot,), _RESET))
            elif newest is not None and len(records[newest]) == 1:
                placed.append(AerStep((slot, newest), _RECORD_BESIDE))
                records[newest].append(qubit)
            else:
                placed.append(AerStep((slot,), _RECORD))
                records[slot] = [qubit]
            if slot not in records:
                heapq.heappush(free, slot)
    return Register(fuse(placed), width, records, {qubit: slots[qubit] for qubit in sorted(whole)})


def _finishing_early(steps: Sequence[AerStep], recorded: set[int], whole: set[int]) -> list[AerStep]:
    """Again and again, finishes the qubit that needs the fewest new qubits."""
    kept, needed = light_cone(steps, recorded | whole)
    # What each qubit's last step depends on, as bit masks of steps and of qubits.
    past_steps, past_qubits = dict.fromkeys(needed, 0), dict.fromkeys(needed, 0)
    for index, step in enumerate(kept):
        some_steps, some_qubits = 1 << index, 0
        for qubit in step.qubits:
            some_steps |= past_steps[qubit]
            some_qubits |= past_qubits[qubit] | 1 << qubit
        past_steps.update(dict.fromkeys(step.qubits, some_steps))
        past_qubits.update(dict.fromkeys(step.qubits, some_qubits))
    ordered, done, alive, waiting = [], 0, 0, list(needed)
    while waiting:
        qubit = min(waiting, key=lambda each: (each in whole, (past_qubits[each] & ~alive).bit_count()))
        waiting.remove(qubit)
        new = past_steps[qubit] & ~done
        ordered += [kept[index] for index, bit in enumerate(f"{new:b}"[::-1]) if bit == "1"]
        done |= new
        alive |= past_qubits[qubit]
    return ordered


def _widened(step: AerStep, qubits: tuple[int, ...]) -> Matrix:
    """A step's superoperator on `qubits`, which include its own."""
    assert isinstance(step.action, np.ndarray)
    if step.qubits == qubits:
        return step.action
    if len(step.qubits) == 2:
        return step.action[_SWAP_QUBITS]
    low = (np.eye(4, dtype=complex)[:, None, :, None] * step.action[:, None]).reshape(16, 16)
    return low if step.qubits[0] == qubits[0] else low[_SWAP_QUBITS]


def _reordered(matrix: Matrix) -> Matrix:
    return matrix if len(matrix) == 4 else matrix[_SWAP_MIDDLE_BITS]
