"""What everything that samples shots looks like."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray
from qiskit import QuantumCircuit

from rholink.quantum.backend import Plan

Array = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Template:
    """A circuit without measurements, and how to read it. Hashed by identity, and transpiled once.

    Attributes:
        bases: The measurement settings. Letter j of each, X, Y or Z, is the basis of qubit `measured[j]`.
        auxiliary: As in `Experiment`.
        source: The experiment's circuit, whose gates with parameters `circuit` spells out in others.
        folds: After compiling, a device runs each gate this many times over, as `folding.folded` writes it.
    """

    circuit: QuantumCircuit
    measured: tuple[int, ...]
    bases: tuple[str, ...]
    auxiliary: bool = False
    source: QuantumCircuit | None = None
    folds: int = 1

    @property
    def layout_width(self) -> int | None:
        """The qubits of the chip that the circuit was transpiled for, or None if it has no layout.

        It is 0 where OpenQASM named physical qubits, such as `$8`, which suit any chip that has them.
        """
        if (layout := self.circuit.layout) is None:
            return None
        return 0 if layout._input_qubit_count is None else self.circuit.num_qubits


@dataclass(frozen=True)
class Batch:
    """One template at many parameter values.

    Attributes:
        angles: `(rows, parameters)`, in the order of `template.circuit.parameters`.
        shots: `(rows,)`, for each of the template's bases.
    """

    template: Template
    angles: Array
    shots: NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Readout:
    """How the qubits that some shots were read on misreport their bits.

    Attributes:
        confusion: `(measured, 2, 2)`, the probability of reading the second index given the first.
        shots: The calibration shots behind each probability, or None if they are known exactly.
    """

    confusion: Array
    shots: int | None = None


@dataclass(frozen=True)
class Counts:
    """The shots of one row in one basis.

    Attributes:
        bits: `(outcomes, measured)`, the distinct outcomes. Column j is qubit `template.measured[j]`.
        counts: `(outcomes,)`, how often each occurred.
        readout: What readout correction needs, or None where the bits are read without error.
    """

    bits: NDArray[np.uint8]
    counts: NDArray[np.int64]
    readout: Readout | None = None


class Device(Protocol):
    """Transpiles templates and samples them."""

    @property
    def description(self) -> str:
        """What samples the shots, in words fit for a caption."""

    def sample(self, batches: Sequence[Batch]) -> Iterator[Counts]:
        """Yields the counts batch by batch, row by row and basis by basis."""

    def plan(self, batches: Sequence[Batch]) -> Plan:
        """Says what `sample` would cost, and runs nothing."""


@runtime_checkable
class Budgeted(Protocol):
    """The optional part of `Device`, for one whose time is limited."""

    def reserve(self, batches: Callable[[], Sequence[Batch]]) -> None:
        """Hears of a forward and a backward pass before the first is sampled, and may refuse them."""
