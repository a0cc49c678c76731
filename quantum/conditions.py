"""Which block of an `if_test` or a `switch` runs, given the classical bits."""

import operator
from collections.abc import Callable, Mapping
from typing import TypeAlias

from qiskit import QuantumCircuit
from qiskit.circuit import CASE_DEFAULT, BoxOp, ClassicalRegister, Clbit, IfElseOp, SwitchCaseOp
from qiskit.circuit.classical import expr, types

from .errors import InputError

Branching: TypeAlias = IfElseOp | SwitchCaseOp

_BINARY: dict[str, Callable[[int, int], int]] = {
    **dict.fromkeys(("BIT_AND", "LOGIC_AND"), operator.and_),
    **dict.fromkeys(("BIT_OR", "LOGIC_OR"), operator.or_),
    "BIT_XOR": operator.xor,
    "EQUAL": operator.eq,
    "NOT_EQUAL": operator.ne,
    "LESS": operator.lt,
    "LESS_EQUAL": operator.le,
    "GREATER": operator.gt,
    "GREATER_EQUAL": operator.ge,
    "SHIFT_LEFT": lambda value, places: value << min(places, 1 << 16),
    "SHIFT_RIGHT": operator.rshift,
    "ADD": operator.add,
    "SUB": operator.sub,
    "MUL": operator.mul,
}


def has_branches(circuit: QuantumCircuit) -> bool:
    return circuit.has_control_flow_op() and any(
        not isinstance(step.operation, BoxOp) or has_branches(step.operation.body)
        for step in circuit.data
        if step.is_control_flow()
    )


def refuse_branches(circuit: QuantumCircuit | None) -> None:
    """For whatever gives gates errors: the controlled gates that stand for a branch would get others."""
    if circuit is not None and has_branches(circuit):
        raise InputError(
            "A circuit that tests (if_test) or reports a bit from mid-circuit does not run on a device, or "
            "under noise on gates or readout. Write that step as controlled gates, or use "
            'get_backend("exact") or "aer" without that noise.'
        )


class Condition:
    """What a branching instruction tests. `bits` are those that it reads."""

    def __init__(self, operation: Branching) -> None:
        if isinstance(operation, IfElseOp):
            self._tested = (
                expr.lift_legacy_condition(operation.condition)
                if isinstance(operation.condition, tuple)
                else operation.condition
            )
            self._cases = [(1,), (0,)][: len(operation.blocks)]
        else:
            self._tested = expr.lift(operation.target)
            self._cases = [values for values, _ in operation.cases_specifier()]
        self.bits = list(dict.fromkeys(bit for each in expr.iter_vars(self._tested) for bit in _bits(each)))

    def block(self, values: Mapping[Clbit, int]) -> int | None:
        """The number of the block that runs. Bits that are not given are 0."""
        value = _value(self._tested, values)
        return next((k for k, case in enumerate(self._cases) if value in case or CASE_DEFAULT in case), None)


def _bits(variable: expr.Var) -> list[Clbit]:
    if not isinstance(variable.var, Clbit | ClassicalRegister):
        raise InputError(f"A condition may test measured bits, but not the variable '{variable.name}'.")
    return [variable.var] if isinstance(variable.var, Clbit) else list(variable.var)


def _value(node: expr.Expr, values: Mapping[Clbit, int]) -> int:
    if node.type.kind not in (types.Bool, types.Uint):
        raise InputError(f"A condition may use bits and whole numbers, but not {node.type}.")
    if isinstance(node, expr.Var):
        value = sum(values.get(bit, 0) << place for place, bit in enumerate(_bits(node)))
    elif isinstance(node, expr.Value):
        value = node.value
    elif isinstance(node, expr.Cast):
        value = _value(node.operand, values)
    elif isinstance(node, expr.Index):
        value = _value(node.target, values) >> _value(node.index, values) & 1
    elif isinstance(node, expr.Unary) and node.op.name in ("BIT_NOT", "LOGIC_NOT"):
        value = _value(node.operand, values)
        value = not value if node.type.kind is types.Bool else ~value
    elif isinstance(node, expr.Binary) and node.op.name in _BINARY:
        value = _BINARY[node.op.name](_value(node.left, values), _value(node.right, values))
    else:
        raise InputError(f"No backend computes the condition {node}; use comparisons and operations on bits.")
    return int(bool(value)) if node.type.kind is types.Bool else value % (1 << node.type.width)
