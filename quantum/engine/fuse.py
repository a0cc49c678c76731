"""Reduces an experiment to rotors and CX gates.

A rotor is a run of rotations on one qubit, applied as one gate; each rotation is a factor of it.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rholink.quantum.angles import Angles, Columns, Polynomial, weighted_sum
from rholink.quantum.errors import InputError
from rholink.quantum.experiment import Experiment
from rholink.quantum.lower import ROTATIONS, Step, lower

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
class Fused:
    """Gates on qubits renumbered from 0. The first gate on each qubit is a rotor, perhaps an empty one.

    The factors of rotor r are numbered from `starts[r]` to `starts[r + 1]`, in `axes` and in `angles`.
    The outputs are sums of `terms`, or else the probabilities of the `measured` qubits.
    """

    qubits: int
    gates: list[Gate]
    rotors: list[list[Factor]]
    starts: np.ndarray
    axes: np.ndarray
    angles: Angles
    terms: list[Term]
    measured: list[int]
    outputs: int


def fuse(experiment: Experiment) -> Fused:
    columns = Columns(experiment.inputs, experiment.weights)
    steps = _unitary(lower(experiment.circuit, columns))
    x, z, owners, coefficients = _pauli_table(experiment)
    read = set(experiment.measured or np.flatnonzero((x | z).any(axis=0)).tolist())
    steps, alive = _light_cone(steps, read)
    number = {qubit: index for index, qubit in enumerate(alive)}
    gates, rotors = _rotors(steps, number)
    factors = [factor for rotor in rotors for factor in rotor]
    return Fused(
        qubits=len(alive),
        gates=gates,
        rotors=rotors,
        starts=np.cumsum([0, *map(len, rotors)]),
        axes=np.array([factor.axis for factor in factors], dtype=np.int64),
        angles=Angles(columns, [factor.angle for factor in factors]),
        terms=list(map(Term, owners, _masks(x[:, alive]), _masks(z[:, alive]), coefficients)),
        measured=[number[qubit] for qubit in experiment.measured or ()],
        outputs=experiment.outputs,
    )


def _unitary(steps: list[Step]) -> list[Step]:
    touched: set[int] = set()
    for step in steps:
        if step.kept is None:
            touched.update(step.qubits)
        elif step.name != "reset" or step.qubits[0] in touched:
            raise InputError(
                f"The exact engine runs unitary circuits, and '{step.name}' on qubits {list(step.qubits)} "
                'is not a unitary gate; use get_backend("aer").'
            )
    return [step for step in steps if step.kept is None]


def _pauli_table(experiment: Experiment) -> tuple[np.ndarray, np.ndarray, list[int], list[float]]:
    operators = experiment.observables or ()
    nothing = np.zeros((0, experiment.circuit.num_qubits), dtype=bool)
    return (
        np.vstack([nothing, *(operator.paulis.x for operator in operators)]),
        np.vstack([nothing, *(operator.paulis.z for operator in operators)]),
        [output for output, operator in enumerate(operators) for _ in range(operator.size)],
        [coefficient for operator in operators for coefficient in operator.coeffs.real.tolist()],
    )


def _masks(bits: np.ndarray) -> Iterable[int]:
    return (int.from_bytes(row.tobytes(), "little") for row in np.packbits(bits, axis=1, bitorder="little"))


def _light_cone(steps: list[Step], read: set[int]) -> tuple[list[Step], list[int]]:
    """The steps and the qubits that can affect what is read."""
    alive, kept = set(read), []
    for step in reversed(steps):
        if not alive.isdisjoint(step.qubits):
            alive.update(step.qubits)
            kept.append(step)
    return kept[::-1], sorted(alive)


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
