"""What batches ask for, in a form that another run of the same program asks for too."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray
from qiskit import QuantumCircuit
from qiskit.circuit import Instruction, ParameterExpression

from rholink.hardware.device import Array, Batch, Template

# Angles are rounded to this step, in radians. A good gate errs by hundreds of times as much.
ANGLE_STEP = 2**-14

Integers = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Demand:
    """All the shots that are wanted of one circuit in one basis. Identical rows are pooled.

    Attributes:
        rows: `(distinct rows, parameters)`. A template without parameters has one column of zeros.
        shots: `(distinct rows,)`.
    """

    key: str
    template: Template
    basis: str
    rows: Array
    shots: Integers


@dataclass(frozen=True)
class Claim:
    """One batch's share: its demand in each basis, and where each of its rows lies in them."""

    demands: list[Demand]
    rows: Integers


def pool(batches: Sequence[Batch], settings: str) -> tuple[list[Demand], list[Claim]]:
    """`settings` is text for all else that tells one measurement from another."""
    alike: dict[str, list[int]] = {}
    for index, batch in enumerate(batches):
        if len(batch.shots):
            alike.setdefault(digest_of(batch.template), []).append(index)
    demands, claims = [], [Claim([], np.zeros(0, np.int64))] * len(batches)
    for digest, members in alike.items():
        template = batches[members[0]].template
        angles = np.concatenate([batches[index].angles for index in members])
        # Adding zero turns -0.0 into 0.0, whose bytes differ.
        angles = (
            np.round(angles / ANGLE_STEP) * ANGLE_STEP + 0.0 if angles.size else np.zeros((len(angles), 1))
        )
        _, firsts, places = np.unique(as_records(angles), return_index=True, return_inverse=True)
        shots = np.zeros(len(firsts), np.int64)
        np.add.at(shots, places, np.concatenate([batches[index].shots for index in members]))
        own = [
            Demand(_hash([digest, number, settings]), template, basis, angles[firsts], shots)
            for number, basis in enumerate(template.bases)
        ]
        demands += own
        ends = np.cumsum([len(batches[index].shots) for index in members])
        for index, rows in zip(members, np.split(places, ends[:-1]), strict=True):
            claims[index] = Claim(own, rows)
    return demands, claims


def as_records(table: NDArray[Any]) -> NDArray[np.void]:
    """Each row as one item, which `np.unique` sorts far faster than it sorts rows."""
    return np.ascontiguousarray(table).view(f"V{table.shape[1] * table.itemsize}")[:, 0]


_digests: WeakKeyDictionary[Template, str] = WeakKeyDictionary()


def digest_of(template: Template) -> str:
    """Equal for templates that do the same, in any process. Ledgers hold it, so it must never change."""
    if template not in _digests:
        circuit = template.circuit
        names = [parameter.name for parameter in circuit.parameters]
        measured = [int(qubit) for qubit in template.measured]
        _digests[template] = _hash([_steps(circuit), names, measured, list(map(str, template.bases))])
    return _digests[template]


def _steps(circuit: QuantumCircuit) -> list[Any]:
    steps = []
    for step in circuit.data:
        qubits = [circuit.find_bit(qubit).index for qubit in step.qubits]
        # `step.params` leaves out a unitary's matrix.
        values = [_value(value) for value in getattr(step.operation, "params", ())]
        if not step.is_standard_gate() and step.name != "unitary":
            if not isinstance(step.operation, Instruction):  # A Clifford, say, whose text spells it out.
                values.append(repr(step.operation))
            elif step.operation.definition is not None:
                values.append(_steps(step.operation.definition))
        steps.append([step.name, qubits, values])
    return steps


def _value(value: Any) -> Any:
    if isinstance(value, ParameterExpression | str):
        return str(value)
    numbers = np.asarray(value)
    if numbers.dtype.kind not in "biufc":
        return ""  # Such as a circuit or an operator, which the gate's definition spells out.
    return np.round(np.array([numbers.real, numbers.imag]) / ANGLE_STEP).astype(np.int64).tolist()


def _hash(data: list[Any]) -> str:
    return hashlib.sha256(repr(data).encode()).hexdigest()[:32]
