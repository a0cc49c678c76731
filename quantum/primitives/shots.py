"""Shots in Qiskit's containers. They stay counts until someone asks for them one by one."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from qiskit.primitives import BitArray, DataBin, SamplerPubResult

Location: TypeAlias = int | tuple[int, ...] | None


@dataclass
class Tally:
    """The outcomes that occurred in many rows, end to end.

    Attributes:
        bits: `(outcomes, measured qubits + 1)`, whose last column is 0.
        starts: Where each row's outcomes start, and then where the last one's end.
        seed: Of the order of each row's shots.
    """

    bits: NDArray[np.uint8]
    counts: NDArray[np.int64]
    starts: list[int]
    shots: int
    seed: int
    _digits: dict[tuple[int, ...], NDArray[np.str_]] = field(default_factory=dict)

    def counted(self, columns: tuple[int, ...], rows: range) -> dict[str, int]:
        """The counts of some rows together, as text with the first column on the right."""
        if (digits := self._digits.get(columns)) is None:
            characters = np.ascontiguousarray(self.bits[:, columns[::-1]], np.uint32) + ord("0")
            digits = self._digits[columns] = characters.view(f"U{len(columns)}")[:, 0]
        span = slice(self.starts[rows.start], self.starts[rows.stop])
        outcomes, counts = digits[span].tolist(), self.counts[span].tolist()
        if len(totals := dict(zip(outcomes, counts, strict=True))) < len(outcomes):
            totals = dict.fromkeys(totals, 0)
            for outcome, count in zip(outcomes, counts, strict=True):
                totals[outcome] += count
        return totals

    def one_by_one(self, columns: tuple[int, ...], rows: range) -> NDArray[np.uint8]:
        """`(rows, shots, bytes)`. Each row has one random order, whatever columns are taken."""
        starts = self.starts[rows.start : rows.stop + 1]
        order = np.empty((len(rows), self.shots), np.intp)
        for place, (start, stop) in enumerate(pairwise(starts)):
            order[place] = np.arange(start - starts[0], stop - starts[0]).repeat(self.counts[start:stop])
        np.random.default_rng([self.seed, rows.start]).permuted(order, axis=1, out=order)
        packed = np.packbits(self.bits[starts[0] : starts[-1], columns], axis=1, bitorder="little")
        return packed[:, ::-1][order]


class CountedBits(BitArray):
    """Some columns of a tally's rows. Qiskit's own `get_counts` visits every shot in Python."""

    def __init__(self, tally: Tally, columns: Sequence[int], rows: range, shape: tuple[int, ...]) -> None:
        self._tally, self._columns, self._rows = tally, tuple(columns), rows
        self._num_bits, self._shape = len(columns), shape

    @cached_property
    def _array(self) -> NDArray[np.uint8]:
        packed = self._tally.one_by_one(self._columns, self._rows)
        return packed.reshape(*self._shape, *packed.shape[1:])

    @property
    def num_shots(self) -> int:
        return self._tally.shots

    def get_counts(self, loc: Location = None) -> dict[str, int]:
        if (rows := self._counted_rows(loc)) is None:
            return super().get_counts(loc)
        return self._tally.counted(self._columns, rows)

    def get_int_counts(self, loc: Location = None) -> dict[int, int]:
        return {int(outcome, 2): count for outcome, count in self.get_counts(loc).items()}

    def _counted_rows(self, loc: Location) -> range | None:
        """None where the array must answer: once it has been handed out, it may have been changed."""
        if "_array" in vars(self) or not self._num_bits:
            return None
        if loc is None:
            return self._rows
        indices = loc if isinstance(loc, tuple) else (loc,)
        if len(indices) != len(self._shape) or not all(isinstance(i, int | np.integer) for i in indices):
            return None
        flat = 0
        for index, size in zip(indices, self._shape, strict=True):
            flat = flat * size + range(size)[index]
        return self._rows[flat : flat + 1]


class Registers(DataBin):
    """A PUB's registers. Without `get_counts`, `SamplerQNN` pools a batch unless one is named `meas`."""

    __slots__ = ("_for_qnn",)

    def __init__(self, for_qnn: BitArray, registers: dict[str, BitArray]) -> None:
        super().__init__(**registers, shape=for_qnn.shape)
        object.__setattr__(self, "_for_qnn", for_qnn)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._for_qnn, dict(self.items()))

    def get_counts(self, loc: Location = None) -> dict[str, int]:
        """The outcomes in the form that `SamplerQNN` reads. Anyone else should ask a register."""
        return self._for_qnn.get_counts(loc if self.shape else None)


class CountedResult(SamplerPubResult):
    def join_data(self, names: Iterable[str] | None = None) -> BitArray:
        if names is None and len(self.data) == 1:
            return next(iter(self.data.values()))
        return super().join_data(names)
