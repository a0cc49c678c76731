"""Rotation angles as functions of inputs and weights.

Every angle is a polynomial of degree two in a row of columns: 1, the weights, the inputs, then the
value of each expression that is no such polynomial. Nearly all circuits need none of the last kind.
The angles of an amplitude embedding are such values too. Each takes two columns, the second for what
rounding took from the first.
"""

import cmath
import copy
import operator
import re
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from itertools import groupby
from typing import Any, Self

import numpy as np
import torch
from qiskit.circuit import Parameter, ParameterExpression
from torch import Tensor

from .circuits.amplitudes import AmplitudeGate, amplitude_angles, angle_count
from .errors import InputError
from .transforms import lasting_tensors

# Maps a pair of columns to the coefficient of their product.
Polynomial = dict[tuple[int, int], float]
CONSTANT = (0, 0)
MONOMIAL = np.dtype([("angle", "i4"), ("left", "i4"), ("right", "i4"), ("coefficient", "f8")], align=True)

# A function, a division by more than a number, or a power. Qiskit can take minutes to differentiate those.
_NOT_POLYNOMIAL = re.compile(r"[a-z]\(|/(?!\d)|\*\*")
_LONGEST_POLYNOMIAL = 200
_SMALL_FACTOR = 4

_FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    "Add": lambda *terms: reduce(operator.add, terms),
    "Mul": lambda *factors: reduce(operator.mul, factors),
    "Pow": operator.pow,
    "Abs": torch.abs,
    "conjugate": torch.conj,
    **{name: getattr(torch, name) for name in "sin cos tan asin acos atan exp log sign".split()},  # noqa: SIM905
}


def weighted_sum(terms: Iterable[tuple[float, Polynomial]]) -> Polynomial:
    """Σ scale × polynomial, without zero coefficients."""
    total: Polynomial = {}
    for scale, polynomial in terms:
        for pair, coefficient in polynomial.items():
            total[pair] = total.get(pair, 0.0) + scale * coefficient
    return {pair: coefficient for pair, coefficient in total.items() if coefficient}


class Columns:
    """Numbers the values that angles depend on, and writes Qiskit's expressions in those numbers."""

    def __init__(self, inputs: Sequence[Parameter], weights: Sequence[Parameter]) -> None:
        self._index = {parameter: column for column, parameter in enumerate([*weights, *inputs], start=1)}
        # Each is one expression, or the list of an embedding's amplitudes.
        self._formulas: list[Any] = []
        self._count = 1 + len(self._index)
        self.weights = len(weights)

    @classmethod
    def unnamed(cls, inputs: int, weights: int) -> "Columns":
        """For polynomials that are written already."""
        columns = Columns((), ())
        columns._count, columns.weights = 1 + weights + inputs, weights
        return columns

    def __len__(self) -> int:
        return self._count

    def copy(self) -> Self:
        """The same columns, to which others can be added apart from these."""
        columns = copy.copy(self)
        columns._formulas = list(self._formulas)
        return columns

    def polynomial(self, angle: float | ParameterExpression) -> Polynomial:
        if isinstance(angle, Parameter):
            return {(0, self._index[angle]): 1.0}
        if not isinstance(angle, ParameterExpression) or not angle.parameters:
            return {CONSTANT: _real(angle, angle)}
        if (polynomial := self._quadratic(angle)) is not None:
            return polynomial
        self._formulas.append(_formula(angle))
        return self._new_value()

    def embedding_angles(self, gate: AmplitudeGate) -> list[Polynomial]:
        self._formulas.append([self._index.get(value) or _formula(value) for value in gate.params])
        return [self._new_value() for _ in range(angle_count(gate.num_qubits))]

    def _new_value(self) -> Polynomial:
        self._count += 2
        return {(0, self._count - 2): 1.0, (0, self._count - 1): 1.0}

    def magnifies_weights(self, polynomial: Polynomial) -> bool:
        """Whether it may hold a weight in an expression, in a product, or with a large factor."""
        weights = range(1, 1 + self.weights)
        return any(
            right > len(self._index)
            or left in weights
            or (right in weights and abs(coefficient) > _SMALL_FACTOR)
            for (left, right), coefficient in polynomial.items()
        )

    def per_row(self, inputs: Tensor, weights: Tensor, *, checked: bool = True) -> Tensor:
        """The columns that follow the weights: `(rows, inputs + 2 × other expressions)`, with autograd.

        If `checked`, amplitudes that are no state are refused.
        """
        if not self._formulas:
            return inputs
        values: list[Tensor] = []
        by_name: dict[str, Tensor] = {}

        def evaluate(node: Any) -> Tensor:
            if not values:
                values.extend([*weights.double().unbind(), *inputs.double().unbind(1)])
                by_name.update(zip((parameter.name for parameter in self._index), values, strict=True))
            if isinstance(node, int):
                return values[node - 1]
            if isinstance(node, float) or node.is_number:
                return inputs.new_full((), float(node), dtype=torch.float64)
            if node.is_Symbol:
                return by_name[node.name]
            return _FUNCTIONS[type(node).__name__](*map(evaluate, node.args))

        def table(nodes: list[Any]) -> Tensor:
            if all(isinstance(node, int) and node > self.weights for node in nodes):
                return inputs.double()[:, [node - 1 - self.weights for node in nodes]]
            return torch.stack([evaluate(node).expand(len(inputs)) for node in nodes], dim=1)

        parts = []
        for embeds, formulas in groupby(self._formulas, lambda formula: isinstance(formula, list)):
            if embeds:
                parts += [amplitude_angles(table(each), checked=checked) for each in formulas]
            else:
                parts.append(table([*formulas]))
        precise = torch.cat(parts, dim=1)
        rounded = precise.to(inputs.dtype)
        lost = (precise - rounded).detach().to(inputs.dtype)
        return torch.cat([inputs, torch.stack([rounded, lost], dim=2).flatten(1)], dim=1)

    def _quadratic(self, angle: ParameterExpression) -> Polynomial | None:
        """The expression's Taylor series at zero, if it ends after the second degree."""
        if len(text := str(angle)) > _LONGEST_POLYNOMIAL or _NOT_POLYNOMIAL.search(text):
            return None
        origin = dict.fromkeys(angle.parameters, 0.0)
        terms: list[tuple[int, int, complex]] = []
        for parameter in origin:
            slope = angle.gradient(parameter)
            if isinstance(slope, ParameterExpression):
                for other in slope.parameters:
                    curvature = slope.gradient(other)
                    if isinstance(curvature, ParameterExpression):
                        return None
                    terms.append((self._index[parameter], self._index[other], curvature / 2))
                slope = slope.bind_all(origin)
            terms.append((0, self._index[parameter], slope))
        terms.append((0, 0, angle.bind_all(origin)))
        return weighted_sum((_real(c, angle), {(min(i, j), max(i, j)): 1.0}) for i, j, c in terms)


class SubstitutedColumns(Columns):
    """The same columns, for angles that are linear in other parameters, each of which means a polynomial."""

    def __init__(self, columns: Columns, meanings: dict[Parameter, Polynomial]) -> None:
        vars(self).update(vars(columns))
        self._others = Columns((), list(meanings))
        self._meanings = {(0, k): terms for k, terms in enumerate([{CONSTANT: 1.0}, *meanings.values()])}

    def polynomial(self, angle: float | ParameterExpression) -> Polynomial:
        terms = self._others.polynomial(angle)
        if not terms.keys() <= self._meanings.keys():
            raise InputError(
                f"Noise may shift and scale a gate's angle, but made it {angle}; keep it linear."
            )
        return weighted_sum([(scale, self._meanings[pair]) for pair, scale in terms.items()])


def _formula(value: float | ParameterExpression) -> Any:
    """A SymPy expression, or a float."""
    if not isinstance(value, ParameterExpression) or not value.parameters:
        return _real(value, value)
    formula = value.sympify()
    for atom in formula.atoms():
        if atom.is_number:
            _real(atom, value)
    return formula


def _real(number: Any, angle: object) -> float:
    value = complex(number)
    if value.imag or not cmath.isfinite(value):
        raise InputError(f"The angle {angle} is not a finite real number.")
    return value.real


class Angles:
    """A list of angles, as a table of monomials sorted by angle."""

    def __init__(self, columns: Columns, polynomials: Sequence[Polynomial]) -> None:
        self.columns = columns
        self.polynomials = polynomials
        self.count = len(polynomials)
        self.monomials = np.array(
            [(angle, *pair, c) for angle, terms in enumerate(polynomials) for pair, c in terms.items()],
            dtype=MONOMIAL,
        )
        self._on_device: dict[tuple[torch.device, torch.dtype], list[Tensor]] = {}

    def evaluate(self, per_row: Tensor, weights: Tensor) -> Tensor:
        """`(rows, angles)` from the result of `columns.per_row` and the weights, with autograd."""
        key = (per_row.device, per_row.dtype)
        if key not in self._on_device:
            dtypes = (torch.int64, torch.int64, torch.int64, per_row.dtype)
            with lasting_tensors():
                self._on_device[key] = [
                    torch.tensor(self.monomials[field].tolist(), dtype=dtype, device=per_row.device)
                    for field, dtype in zip(("angle", "left", "right", "coefficient"), dtypes, strict=True)
                ]
        angle, left, right, coefficient = self._on_device[key]
        rows = len(per_row)
        table = torch.cat([per_row.new_ones(rows, 1), weights.expand(rows, -1), per_row], dim=1)
        products = table.index_select(1, left) * table.index_select(1, right) * coefficient
        return per_row.new_zeros(rows, self.count).index_add(1, angle, products)
