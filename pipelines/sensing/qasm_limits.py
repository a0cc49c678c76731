"""Checks an OpenQASM 3 ansatz before Qiskit builds it, which a few lines can make take for ever."""

import math
import operator
import re
from collections.abc import Iterator
from typing import Any

import openqasm3
from openqasm3 import ast

from rholink.quantum.circuit_size import MAX_NESTING, too_many_gates
from rholink.quantum.errors import InputError

from .settings import MAX_QUBITS

MAX_QASM_GATES = 100_000
_MAX_BITS = 10_000
_MAX_OPERATORS = 1000
# About how many gates one becomes for each control that it gets.
_GATES_PER_CONTROL = 10
_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.floordiv}
_CONSTANTS = ("pi", "π", "tau", "τ", "euler", "ℇ")
_NOT_GATES = {
    ast.QuantumMeasurementStatement: "measure",
    ast.QuantumMeasurement: "measure",
    ast.QuantumReset: "reset",
    ast.DelayInstruction: "delay",
    ast.ForInLoop: "for_loop",
    ast.WhileLoop: "while_loop",
    ast.BranchingStatement: "if_else",
    ast.SwitchStatement: "switch_case",
    ast.Box: "box",
}


def checked_program(text: str) -> ast.Program:
    """Parses the text. Refuses what is no gate or too large, and leaves all other mistakes to Qiskit."""
    for code in re.sub(r"//[^\n]*|/\*.*?(\*/|\Z)", "", text, flags=re.DOTALL).split(";"):
        if sum(map(code.count, "([{+-*/~!")) > _MAX_OPERATORS:
            raise InputError(
                f"A statement of the circuit has over {_MAX_OPERATORS:,} operators and brackets, which is "
                "the limit. Shorten it."
            )
    program = openqasm3.parse(text)
    registers: dict[str, int] = {}
    bits = 0
    for node in _nodes(program):
        if type(node) in _NOT_GATES:
            raise InputError(
                f"An ansatz holds only gates; remove {_NOT_GATES[type(node)]!r} from the circuit."
            )
        if isinstance(node, ast.QubitDeclaration):
            registers[node.qubit.name] = max(1, _integer(node.size))
            _check_qubits(sum(registers.values()))
        elif isinstance(node, ast.Identifier) and node.name.startswith("$"):
            _check_qubits(int(node.name[1:]) + 1)
        elif isinstance(node, ast.BitType) and (bits := bits + max(1, _integer(node.size))) > _MAX_BITS:
            raise InputError(
                f"The circuit declares over {_MAX_BITS:,} bits, which is the limit; it needs none."
            )
    counter = _QasmGateCounter(registers)
    for statement in program.statements:
        counter.add(statement)
    return program


class _QasmGateCounter:
    """Counts the gates in definitions too, since Qiskit builds those whether or not they are used."""

    def __init__(self, registers: dict[str, int]) -> None:
        self._registers, self._qubits = dict(registers), sum(registers.values())
        self._sizes: dict[str, int] = {}
        self._depths: dict[str, int] = {}
        self._total = 0

    def add(self, statement: ast.QASMNode) -> None:
        if isinstance(statement, ast.AliasStatement):
            self._registers[statement.target.name] = self._qubits
        elif isinstance(statement, ast.QuantumGate | ast.QuantumPhase):
            self._call(statement, max(map(self._width, statement.qubits), default=1))
        elif isinstance(statement, ast.QuantumGateDefinition):
            calls = [each for each in statement.body if isinstance(each, ast.QuantumGate | ast.QuantumPhase)]
            name = statement.name.name
            self._sizes[name] = max(1, sum(self._call(each, 1) for each in calls))
            self._depths[name] = 1 + max((self._depths.get(_name(each), 0) for each in calls), default=0)
            if self._depths[name] > MAX_NESTING:
                raise InputError(f"The gate {name} nests gates over {MAX_NESTING} deep, which is the limit.")

    def _width(self, qubits: ast.Identifier | ast.IndexedIdentifier) -> int:
        """At most how many qubits an operand stands for."""
        if isinstance(qubits, ast.Identifier):
            return self._registers.get(qubits.name, 1)
        index = qubits.indices[-1]
        if isinstance(index, ast.DiscreteSet):
            return len(index.values)
        return self._width(qubits.name) if isinstance(index[0], ast.RangeDefinition) else 1

    def _call(self, call: ast.QuantumGate | ast.QuantumPhase, copies: int) -> int:
        gates = self._sizes.get(_name(call), 1)
        if _name(call) in self._sizes:  # Passing a + b on, from gate to gate, doubles an angle's length.
            gates *= max([1, *map(_variables, getattr(call, "arguments", ()))])
        for modifier in reversed(call.modifiers):
            self._spend(gates)
            if modifier.modifier is ast.GateModifierName.pow:  # Qiskit takes the power of its matrix.
                gates = max(gates, 4 ** len(call.qubits))
            elif modifier.modifier is not ast.GateModifierName.inv:
                growth = _GATES_PER_CONTROL * max(1, _integer(modifier.argument))
                gates = gates + growth if _name(call) == "x" else gates * growth
        self._spend(gates * max(1, copies))
        return gates

    def _spend(self, gates: int) -> None:
        self._total += gates
        if self._total > MAX_QASM_GATES:
            raise too_many_gates(MAX_QASM_GATES)


def _check_qubits(count: int) -> None:
    if count > MAX_QUBITS:
        shown = f"{count:,}" if math.log10(count) < 20 else "far more"
        raise InputError(f"The circuit must have 2 to {MAX_QUBITS} qubits, and has {shown}.")


def _name(call: ast.QuantumGate | ast.QuantumPhase) -> str:
    return call.name.name if isinstance(call, ast.QuantumGate) else "gphase"


def _variables(angle: ast.Expression) -> int:
    return sum(isinstance(node, ast.Identifier) and node.name not in _CONSTANTS for node in _nodes(angle))


def _integer(node: ast.Expression | None) -> int:
    """The value of a constant integer, or 0 for what Qiskit would not take as one."""
    if isinstance(node, ast.IntegerLiteral | ast.BitstringLiteral):
        return node.value
    if isinstance(node, ast.UnaryExpression):
        return -_integer(node.expression)
    if isinstance(node, ast.BinaryExpression) and node.op.name in _ARITHMETIC:
        left, right = _integer(node.lhs), _integer(node.rhs)
        return _ARITHMETIC[node.op.name](left, right) if right or node.op.name != "/" else 0
    return 0


def _nodes(root: ast.QASMNode) -> Iterator[ast.QASMNode]:
    waiting: list[Any] = [root]
    while waiting:
        if isinstance(item := waiting.pop(), list):
            waiting += reversed(item)
        elif isinstance(item, ast.QASMNode):
            yield item
            waiting += reversed(vars(item).values())
