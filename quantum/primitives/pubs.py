"""Reads a call's PUBs, and hands back its results as a job.

Gradients send thousands of PUBs with one circuit, where Qiskit's own checks would cost more than the run.
"""

import math
import uuid
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from qiskit import QuantumCircuit
from qiskit.primitives import BasePrimitiveJob, BindingsArray, PrimitiveResult, PubResult
from qiskit.providers import JobStatus

from rholink.quantum.errors import InputError, join_qiskit_errors

from .outline import Outline

Array: TypeAlias = NDArray[np.float64]

join_qiskit_errors()


@dataclass(slots=True)
class Pub:
    """A circuit at many parameter values.

    Attributes:
        rows: `(rows, parameters)`, which came as an array of `shape`.
        shots: For each row, or None for the backend's own number.
    """

    outline: Outline
    rows: Array
    shape: tuple[int, ...]
    shots: int | None


class PubReader:
    """Serves one call, during which no circuit can change."""

    def __init__(self) -> None:
        self._outlines: dict[int, Outline] = {}

    def read(self, circuit: QuantumCircuit, values: Any, shots: int | None) -> Pub:
        if (outline := self._outlines.get(id(circuit))) is None:
            outline = self._outlines[id(circuit)] = Outline(circuit)
        count = len(outline.parameters)
        try:
            table = _table(outline.parameters, values)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"A PUB's values must be real, and fit its circuit's {count} parameter(s): {error}"
            ) from error
        shape = table.shape[:-1]
        return Pub(outline, table.reshape(math.prod(shape), count), shape, shots)


def _table(names: tuple[str, ...], values: Any) -> Array:
    """`(..., parameters)`."""
    if not isinstance(values, BindingsArray | Mapping | None):
        table = np.asarray(values)
        if table.shape[-1:] == (len(names),) and table.dtype.kind in "fiu":
            return table.astype(float, copy=False)
        if table.dtype.kind == "c":
            raise TypeError("these are complex.")
        values = {names: values}
    return BindingsArray.coerce(values).as_array(names)


def listed(pubs: Iterable[Any]) -> list[Any]:
    if isinstance(pubs, QuantumCircuit) or not isinstance(pubs, Iterable):
        raise InputError(f"run takes a list of PUBs, got {type(pubs).__name__}; put it in brackets.")
    return list(pubs)


def fields_of(pub: Any, names: Sequence[str], needed: int) -> tuple[Any, ...]:
    """A PUB's fields, with None for those that it leaves out."""
    if not isinstance(pub, tuple | list) or not needed <= len(pub) <= len(names):
        got = f"{len(pub)} items" if isinstance(pub, tuple | list) else type(pub).__name__
        raise InputError(
            f"run takes a list of PUBs, each ({', '.join(names)}) or at least the first {needed}; got {got}."
        )
    return (*pub, *[None] * (len(names) - len(pub)))


def require_finite(rows: Array) -> None:
    if not np.isfinite(rows).all():
        raise InputError("A PUB has a parameter value that is not finite. Check the data and the weights.")


class FinishedJob(BasePrimitiveJob):
    """`run` does the work before it returns, so that a refusal or Ctrl-C reaches its caller."""

    def __init__(self, results: Sequence[PubResult]) -> None:
        super().__init__(str(uuid.uuid4()))
        self._result = PrimitiveResult(results, metadata={"version": 2})

    def result(self) -> PrimitiveResult:
        return self._result

    def status(self) -> JobStatus:
        return JobStatus.DONE

    def done(self) -> bool:
        return True

    def in_final_state(self) -> bool:
        return True

    def running(self) -> bool:
        return False

    def cancelled(self) -> bool:
        return False

    def cancel(self) -> bool:
        return False
