"""Rewrites any Qiskit circuit as RX, RY, RZ and CX, and a global phase."""

import cmath
import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple, Protocol, TypeVar

from qiskit import QuantumCircuit, transpile
from qiskit.circuit import (
    AnnotatedOperation,
    BoxOp,
    CircuitInstruction,
    ControlFlowOp,
    Gate,
    Operation,
    Store,
)
from qiskit.circuit.library import HamiltonianGate, UnitaryGate, get_standard_gate_name_mapping
from qiskit.quantum_info import Clifford, Statevector
from qiskit.transpiler import TranspilerError

from .angles import CONSTANT, Columns, Polynomial, weighted_sum
from .circuits.amplitudes import AmplitudeGate
from .conditions import Branching, Condition, has_branches
from .dense_gates import dense_gate
from .errors import InputError
from .evolutions import in_eigenbasis

ROTATIONS = ("rx", "ry", "rz")
PHASE = "global_phase"
DENSE, BRANCH = "dense gate", "if_test"
_IDLE = ("barrier", "delay", "id")


class Step(NamedTuple):
    """A rotation or a global phase with its angle, a CX, or an operation that was left as it is.

    A `DENSE` step keeps a gate of `dense_gates.py`. A `BRANCH` keeps `Alternatives`, and tests its `clbits`.
    """

    name: str
    qubits: tuple[int, ...]
    angle: Polynomial | None = None
    kept: Any = None
    clbits: tuple[int, ...] = ()


class Alternatives(NamedTuple):
    """The steps of each block of a branching instruction, and what chooses among them."""

    condition: Condition
    blocks: list[list[Step]]


class _OnQubits(Protocol):
    @property
    def qubits(self) -> tuple[int, ...]: ...


_AnyStep = TypeVar("_AnyStep", bound=_OnQubits)

# Qiskit defines no U, and defines CZ with H, which would make a real circuit complex.
# Column k of an angle stands for the gate's k-th parameter.
_RECIPES = {
    **{name: [Step(name, (0,), {(0, 1): 1.0})] for name in ROTATIONS},
    "cx": [Step("cx", (0, 1))],
    "u": [
        Step("rz", (0,), {(0, 3): 1.0}),
        Step("ry", (0,), {(0, 1): 1.0}),
        Step("rz", (0,), {(0, 2): 1.0}),
        Step(PHASE, (), {(0, 2): 0.5, (0, 3): 0.5}),
    ],
    "cz": [
        Step("ry", (1,), {CONSTANT: math.pi / 2}),
        Step("cx", (0, 1)),
        Step("ry", (1,), {CONSTANT: -math.pi / 2}),
    ],
}


def lower(
    circuit: QuantumCircuit,
    columns: Columns,
    *,
    keep_fixed: bool = False,
    keep_dense: bool = False,
    with_phase: bool = False,
) -> list[Step]:
    """The circuit's steps. What is not unitary is kept, and with `keep_fixed` all that has no parameter."""
    lowering = _Lowering(columns, keep_fixed, keep_dense, with_phase, has_branches(circuit))
    return list(lowering.steps(circuit, range(circuit.num_qubits), range(circuit.num_clbits)))


def spell_out(step: Step, columns: Columns, *, with_phase: bool) -> list[Step]:
    """The steps of a dense gate's definition."""
    return list(_Lowering(columns, with_phase=with_phase).of_operation(step.kept, step.qubits, ()))


def is_channel(step: Step) -> bool:
    return step.kept is not None and step.name not in (DENSE, BRANCH)


def light_cone(steps: Sequence[_AnyStep], read: Iterable[int]) -> tuple[list[_AnyStep], list[int]]:
    """The steps and the qubits that can affect what is read."""
    alive, kept = set(read), []
    for step in reversed(steps):
        if not alive.isdisjoint(step.qubits):
            alive.update(step.qubits)
            kept.append(step)
    return kept[::-1], sorted(alive)


class _Lowering(NamedTuple):
    columns: Columns
    keep_fixed: bool = False
    keep_dense: bool = False
    with_phase: bool = False
    reads_bits: bool = False

    def steps(self, circuit: QuantumCircuit, qubits: Sequence[int], clbits: Sequence[int]) -> Iterator[Step]:
        position = dict(zip([*circuit.qubits, *circuit.clbits], [*qubits, *clbits], strict=True))
        if self.with_phase:
            yield Step(PHASE, (), self.columns.polynomial(circuit.global_phase))
        for instruction in circuit.data:
            wires = tuple([position[qubit] for qubit in instruction.qubits])
            if instruction.is_standard_gate() and (not self.keep_fixed or instruction.is_parameterized()):
                yield from self._standard(instruction, wires)
            elif instruction.is_control_flow() and isinstance(instruction.operation, Branching):
                condition = Condition(instruction.operation)
                bits = tuple(position[clbit] for clbit in instruction.clbits)
                inside = _Lowering(self.columns)
                blocks = [list(inside.steps(block, wires, bits)) for block in instruction.operation.blocks]
                tested = tuple(position[bit] for bit in condition.bits)
                yield Step(BRANCH, wires, kept=Alternatives(condition, blocks), clbits=tested)
            else:
                bits = tuple(position[clbit] for clbit in instruction.clbits)
                yield from self.of_operation(instruction.operation, wires, bits)

    def of_operation(
        self, operation: Operation, wires: tuple[int, ...], bits: tuple[int, ...]
    ) -> Iterator[Step]:
        if isinstance(operation, ControlFlowOp | Store) and not isinstance(operation, BoxOp):
            raise InputError(
                f"No backend runs '{operation.name}'. Of classical control, they run if_test and switch on "
                "measured bits, and for loops without a break."
            )
        opens = isinstance(operation, BoxOp) or (self.reads_bits and bits)
        if self.keep_fixed and not has_parameters(operation) and not opens:
            yield Step(operation.name, wires, kept=operation, clbits=bits)
        elif self.keep_dense and dense_gate(operation):
            yield Step(DENSE, wires, kept=operation)
        elif isinstance(operation, AmplitudeGate) and has_parameters(operation):
            angles = self.columns.embedding_angles(operation)
            for qubits, place, sign in operation.rotations():
                angle = None if place is None else weighted_sum([(sign, angles[place])])
                yield Step("ry" if angle else "cx", tuple([wires[qubit] for qubit in qubits]), angle)
        elif (definition := definition_of(operation)) is not None:
            yield from self.steps(definition, wires, bits)
            if self.with_phase and isinstance(operation, Clifford):
                yield Step(PHASE, (), {CONSTANT: _missing_phase(operation, definition)})
        elif isinstance(operation, Gate) or has_parameters(operation):
            raise InputError(f"The gate '{operation.name}' has no definition; give it one.")
        elif operation.name not in _IDLE:
            yield Step(operation.name, wires, kept=operation, clbits=bits)

    def _standard(self, instruction: CircuitInstruction, wires: Sequence[int]) -> Iterator[Step]:
        arguments = [{CONSTANT: 1.0}, *map(self.columns.polynomial, instruction.params)]
        for step in _recipe(instruction.name, self.with_phase):
            qubits = tuple([wires[qubit] for qubit in step.qubits])
            if step.angle is None:
                yield Step(step.name, qubits)
            elif angle := weighted_sum([(scale, arguments[k]) for (_, k), scale in step.angle.items()]):
                yield Step(step.name, qubits, angle)


@cache
def _recipe(name: str, with_phase: bool) -> list[Step]:
    """A standard gate's steps, whose angles are linear in the gate's parameters."""
    if name in _RECIPES:
        return [step for step in _RECIPES[name] if with_phase or step.name != PHASE]
    if name in _IDLE:
        return []
    gate = get_standard_gate_name_mapping()[name]
    return lower(gate.definition, Columns(list(gate.params), ()), with_phase=with_phase)


def _missing_phase(clifford: Clifford, definition: QuantumCircuit) -> float:
    """A Clifford has no phase of its own. Qiskit's simulators give it that of `to_circuit`."""
    return cmath.phase(Statevector(definition).inner(Statevector(clifford.to_circuit())))


def has_parameters(operation: Operation) -> bool:
    return any(getattr(value, "parameters", None) for value in getattr(operation, "params", ()))


def definition_of(operation: Operation) -> QuantumCircuit | None:
    if isinstance(operation, BoxOp):
        return operation.body
    if isinstance(operation, AnnotatedOperation | Clifford):
        holder = QuantumCircuit(operation.num_qubits)
        holder.append(operation, holder.qubits)
        try:
            return transpile(
                holder, basis_gates=["u", "cx"], optimization_level=0, qubits_initially_zero=False
            )
        except TranspilerError as error:
            raise InputError(f"A controlled, inverted or raised gate has no definition: {error}") from error
    if isinstance(operation, HamiltonianGate) and has_parameters(operation):
        return in_eigenbasis(operation)
    definition = getattr(operation, "definition", None)
    if definition is None and isinstance(operation, Gate) and hasattr(operation, "__array__"):
        return None if has_parameters(operation) else UnitaryGate(operation.to_matrix()).definition
    return definition
