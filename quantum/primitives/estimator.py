"""Qiskit's `EstimatorV2` on any backend."""

import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from qiskit.exceptions import QiskitError
from qiskit.primitives import BaseEstimatorV2, DataBin, EstimatorPubLike, ObservablesArray, PubResult
from qiskit.primitives.containers.estimator_pub import EstimatorPub
from qiskit.providers import Options
from qiskit.quantum_info import SparseObservable

from rholink.quantum.backend import Backend, Request, Result, checked_backend
from rholink.quantum.engine.engine import Engine
from rholink.quantum.errors import InputError
from rholink.quantum.experiment import Experiment

from .programs import Group, grouped, request_of
from .pubs import Array, FinishedJob, Pub, PubReader, fields_of, listed, require_finite

Indices: TypeAlias = NDArray[np.intp]

_FIELDS = ("circuit", "observables", "values", "precision")
# A projector on k qubits is a sum of 2ᵏ Pauli strings.
_MOST_PROJECTED_QUBITS = 16


class Estimator(BaseEstimatorV2):
    """Expectation values from a backend. All PUBs of a call run together.

    An exact backend meets any precision, and reports `stds` of 0. With shots, a precision p asks for 1/p²
    of them in each measurement setting, and none or 0 for the backend's own number.

    Args:
        backend: The default is the exact engine.
    """

    def __init__(self, backend: Backend | None = None) -> None:
        self.backend = Engine() if backend is None else checked_backend(backend)

    @property
    def options(self) -> Options:
        """Empty, since the backend holds all settings. Qiskit's gradients ask for it."""
        return Options()

    def run(self, pubs: Iterable[EstimatorPubLike], *, precision: float | None = None) -> FinishedJob:
        reader, observables = PubReader(), _Observables()
        questions = [self._question(each, precision, reader, observables) for each in listed(pubs)]
        groups = grouped([each.pub for each in questions], self.backend)
        tables = [
            _Table(group, [questions[place] for place in group.members], observables, self.backend)
            for group in groups
        ]
        with torch.no_grad():
            results = iter(self.backend.run([part.request for table in tables for part in table.parts]))
        answers: dict[int, PubResult] = {}
        for group, table in zip(groups, tables, strict=True):
            answers.update(zip(group.members, table.answers(results), strict=True))
        return FinishedJob([answers[place] for place in range(len(questions))])

    def _question(
        self, given: Any, precision: float | None, reader: PubReader, observables: "_Observables"
    ) -> "_Question":
        if isinstance(given, EstimatorPub):
            given = given.circuit, given.observables, given.parameter_values, given.precision
        circuit, operators, values, own = fields_of(given, _FIELDS, 2)
        precision = precision if own is None else own
        shots = self.backend.shots
        if precision is not None:
            if not isinstance(precision, Real) or not 0 <= float(precision) < math.inf:
                raise InputError(f"The precision must be a number from 0 up, got {precision!r}.")
            if shots is not None and precision:
                # Rounded first, so that a precision of 1/√n means n shots.
                shots = max(1, math.ceil(round(max(float(precision), 1e-100) ** -2, 6)))
        pub, columns = reader.read(circuit, values, shots), observables.numbered(operators)
        shape, of_rows, of_columns = _broadcast(pub.shape, columns.shape)
        return _Question(pub, shape, of_rows, columns.take(of_columns), float(precision or 0))


@dataclass(slots=True)
class _Question:
    """A PUB, and the row and the observable of each cell in its result of `shape`."""

    pub: Pub
    shape: tuple[int, ...]
    rows: Indices
    observables: Indices
    precision: float


@lru_cache(maxsize=16)
def _broadcast(
    values: tuple[int, ...], observables: tuple[int, ...]
) -> tuple[tuple[int, ...], Indices, Indices]:
    try:
        rows, columns = np.broadcast_arrays(
            *(np.arange(math.prod(shape)).reshape(shape) for shape in (values, observables))
        )
    except ValueError as error:
        raise InputError(
            f"A PUB's observables of shape {observables} do not broadcast with its values of shape {values}."
        ) from error
    return rows.shape, rows.ravel(), columns.ravel()


class _Observables:
    """Numbers the distinct observables of one call."""

    def __init__(self) -> None:
        self.keys: list[Hashable] = []
        self.operators: list[SparseObservable] = []
        self._numbers: dict[Hashable, int] = {}
        self._seen: dict[int, Indices] = {}

    def numbered(self, given: Any) -> Indices:
        if (numbers := self._seen.get(id(given))) is None:
            try:
                operators = ObservablesArray.coerce(given).sparse_observables_array()
            except (QiskitError, TypeError, ValueError) as error:
                raise InputError(f"A PUB's observables cannot be read: {error}") from error
            numbers = np.fromiter(map(self._number, operators.flat), np.intp).reshape(operators.shape)
            self._seen[id(given)] = numbers
        return numbers

    def _number(self, operator: SparseObservable) -> int:
        parts = operator.coeffs, operator.bit_terms, operator.indices, operator.boundaries
        key = operator.num_qubits, *(part[:].tobytes() for part in parts)
        if key not in self._numbers:
            self._numbers[key] = len(self.keys)
            self.keys.append(key)
            self.operators.append(operator)
        return self._numbers[key]


@dataclass
class _Part:
    """One request, and the row and column of its result that each of a table's `cells` reads."""

    request: Request
    cells: Indices
    rows: Indices
    columns: Indices


class _Table:
    """The cells of all PUBs that share a program, end to end."""

    def __init__(
        self, group: Group, questions: Sequence[_Question], observables: _Observables, backend: Backend
    ) -> None:
        require_finite(group.rows)
        self._group, self._questions, self._observables = group, questions, observables
        self._sizes = [len(each.rows) for each in questions]
        firsts = np.cumsum([0, *(len(each.pub.rows) for each in questions[:-1])])
        rows = np.concatenate([each.rows for each in questions]) + firsts.repeat(self._sizes)
        columns = np.concatenate([each.observables for each in questions])
        self.parts: list[_Part] = []
        if len(rows):
            distinct = len(questions) == 1 or (columns == columns[0]).all()
            rows = rows if distinct else _shared_rows(group.rows, rows, columns)
            # Further observables cost an exact backend less than a further program would.
            sets = [np.arange(len(rows))] if backend.shots is None else _alike(rows, columns)
            self.parts = [self._part(cells, rows[cells], columns[cells]) for cells in sets]

    def _part(self, cells: Indices, rows: Indices, columns: Indices) -> _Part:
        (sources, rows), (numbers, columns) = _renumbered(rows), _renumbered(columns)
        program, known = self._group.program, self._observables

        def compiled() -> Experiment:
            operators = [_checked(known.operators[number]) for number in numbers]
            return Experiment(program.circuit, program.inputs, observables=operators)

        experiment = program.reading(tuple([known.keys[number] for number in numbers]), compiled)
        request = request_of(experiment, self._group.rows[sources], self._questions[0].pub.shots)
        return _Part(request, cells, rows, columns)

    def answers(self, results: Iterator[Result]) -> Iterator[PubResult]:
        """Takes the result of each part."""
        total = sum(self._sizes)
        fields: dict[str, Array] = {"evs": np.zeros(total), "stds": np.zeros(total)}
        origins = []
        for part in self.parts:
            result = next(results)
            origins.append(result.origin)
            found = {"evs": result.values, "stds": result.errors}
            if result.raw is not None:
                found |= {"raw_evs": result.raw.values, "raw_stds": result.raw.errors}
            for name, values in found.items():
                if values is not None:
                    cells = fields.setdefault(name, np.zeros(total))
                    cells[part.cells] = values.numpy()[part.rows, part.columns]
        origin, stop = "; ".join(dict.fromkeys(origins)), 0
        for question, size in zip(self._questions, self._sizes, strict=True):
            start, stop, shape = stop, stop + size, question.shape
            data = {name: cells[start:stop].reshape(shape) for name, cells in fields.items()}
            metadata = {
                "origin": origin,
                "shots": question.pub.shots,
                "target_precision": question.precision,
                "circuit_metadata": question.pub.outline.circuit.metadata,
            }
            yield PubResult(DataBin(**data, shape=shape), metadata)


def _renumbered(numbers: Indices) -> tuple[Indices, Indices]:
    """The distinct numbers, and each number's place among them."""
    present = np.bincount(numbers) > 0
    return present.nonzero()[0], (present.cumsum() - 1)[numbers]


def _shared_rows(values: Array, rows: Indices, columns: Indices) -> Indices:
    """Lets equal rows of values share a run, but for those that repeat an observable and want fresh shots.

    `EstimatorQNN` sends the same values in a PUB for each observable.
    """
    records = [row.tobytes() for row in values]
    turns: dict[tuple[bytes, int], dict[int, int]] = {}
    runs: dict[tuple[bytes, int], int] = {}
    shared = []
    for row, column in zip(rows.tolist(), columns.tolist(), strict=True):
        askers = turns.setdefault((records[row], column), {})
        shared.append(runs.setdefault((records[row], askers.setdefault(row, len(askers))), row))
    return np.array(shared)


def _alike(rows: Indices, columns: Indices) -> list[Indices]:
    """Sorts cells by the set of observables that their row wants, so that no shots go on any others."""
    wanted: dict[int, set[int]] = {}
    for row, column in zip(rows.tolist(), columns.tolist(), strict=True):
        wanted.setdefault(row, set()).add(column)
    kinds: dict[frozenset[int], int] = {}
    kind_of = np.zeros(rows.max() + 1, np.intp)
    kind_of[list(wanted)] = [kinds.setdefault(frozenset(each), len(kinds)) for each in wanted.values()]
    return np.split(kind_of[rows].argsort(kind="stable"), np.bincount(kind_of[rows]).cumsum()[:-1])


def _checked(operator: SparseObservable) -> SparseObservable:
    projected = max(sum(letter not in "XYZ" for letter in term) for term, _, _ in operator.to_sparse_list())
    if projected > _MOST_PROJECTED_QUBITS:
        raise InputError(
            f"An observable may project up to {_MOST_PROJECTED_QUBITS} qubits, and one projects {projected}; "
            "count that outcome with a Sampler."
        )
    return operator
