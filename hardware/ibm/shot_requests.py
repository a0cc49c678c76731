"""What batches ask for, in a form that another run of the same program asks for too."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import CircuitInstruction, Delay, Instruction, Operation, ParameterExpression
from qiskit.circuit.library import UnitaryGate
from qiskit.quantum_info import Clifford

from rholink.hardware.device import Array, Batch, Template

# Angles are rounded to this step, in radians. A good gate errs by hundreds of times as much.
ANGLE_STEP = 2**-14

Integers = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class ShotRequest:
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
    """One batch's share: its request in each basis, and where each of its rows lies in them."""

    requests: list[ShotRequest]
    rows: Integers


def pool(batches: Sequence[Batch], settings: str) -> tuple[list[ShotRequest], list[Claim]]:
    """`settings` is text for all else that tells one measurement from another."""
    alike: dict[str, list[int]] = {}
    for index, batch in enumerate(batches):
        if len(batch.shots):
            alike.setdefault(digest_of(batch.template), []).append(index)
    requests, claims = [], [Claim([], np.zeros(0, np.int64))] * len(batches)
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
            ShotRequest(_hash([digest, number, settings]), template, basis, angles[firsts], shots)
            for number, basis in enumerate(template.bases)
        ]
        requests += own
        ends = np.cumsum([len(batches[index].shots) for index in members])
        for index, rows in zip(members, np.split(places, ends[:-1]), strict=True):
            claims[index] = Claim(own, rows)
    return requests, claims


def as_records(table: NDArray[Any]) -> NDArray[np.void]:
    """Each row as one item, which `np.unique` sorts far faster than it sorts rows."""
    return np.ascontiguousarray(table).view(f"V{table.shape[1] * table.itemsize}")[:, 0]


_digests: WeakKeyDictionary[Template, str] = WeakKeyDictionary()


def digest_of(template: Template) -> str:
    """Equal for templates that do the same, in any process, and for no others.

    Ledgers hold it, so it may change only for templates that it fails to tell apart.
    """
    if template not in _digests:
        circuit = template.circuit
        names = [parameter.name for parameter in circuit.parameters]
        measured = [int(qubit) for qubit in template.measured]
        layout = [] if template.layout_width is None else ["layout", template.layout_width]
        layout += [] if template.folds == 1 else ["folds", template.folds]
        _digests[template] = _hash(
            [_steps(circuit), names, measured, list(map(str, template.bases)), *layout]
        )
    return _digests[template]


def _steps(circuit: QuantumCircuit) -> list[Any]:
    return [
        [step.name, [circuit.find_bit(qubit).index for qubit in step.qubits], _action(step)]
        for step in circuit.data
    ]


def _action(step: CircuitInstruction) -> list[Any]:
    """All that a step's name leaves open."""
    operation = step.operation
    if isinstance(operation, Delay):
        return [str(operation.duration), operation.unit]
    # `step.params` leaves out a unitary's matrix.
    values = [_value(value) for value in getattr(operation, "params", ())]
    if step.is_standard_gate() or isinstance(operation, UnitaryGate):
        return values
    if not isinstance(operation, Instruction):
        # The text of a Clifford spells it out, unless it is too large.
        is_whole = isinstance(operation, Clifford) and "..." not in repr(operation)
        return [*values, repr(operation) if is_whole else _steps(_synthesized(operation))]
    if operation.definition is not None:
        return [*values, _steps(operation.definition)]
    if hasattr(operation, "__array__") and not operation.base_class.__module__.startswith("qiskit."):
        return [*values, _value(operation.to_matrix())]
    return values


def _synthesized(operation: Operation) -> QuantumCircuit:
    holder = QuantumCircuit(operation.num_qubits)
    holder.append(operation, holder.qubits)
    return transpile(holder, basis_gates=["u", "cx"], optimization_level=0, qubits_initially_zero=False)


def _value(value: Any) -> Any:
    if isinstance(value, ParameterExpression | str):
        return str(value)
    numbers = np.asarray(value)
    if numbers.dtype.kind not in "biufc":
        return ""  # Such as a circuit or an operator, which the gate's definition spells out.
    steps = np.round(np.array([numbers.real, numbers.imag]) / ANGLE_STEP)
    return (steps.astype(np.int64) if (np.abs(steps) < 2**63).all() else steps).tolist()


def _hash(data: list[Any]) -> str:
    return hashlib.sha256(repr(data).encode()).hexdigest()[:32]
