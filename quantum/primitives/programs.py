"""Compiles each circuit once, however often it, a copy or a bound copy comes back."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter

from rholink.quantum.backend import Backend, Request
from rholink.quantum.drop_in import require_faithful_definitions
from rholink.quantum.engine.engine import Engine
from rholink.quantum.evolutions import refuse_product_formulas
from rholink.quantum.experiment import Experiment

from .outline import Outline, with_angles
from .pubs import Array, Pub

_KEPT_PROGRAMS, _KEPT_READINGS = 64, 64

_Value = TypeVar("_Value")


class _Recent:
    """Keeps the values that were last used. Qiskit's gradients call from threads of their own."""

    def __init__(self, size: int) -> None:
        self._size, self._values, self._lock = size, OrderedDict[Hashable, Any](), threading.Lock()

    def get(self, key: Hashable) -> Any:
        with self._lock:
            if (value := self._values.get(key)) is not None:
                self._values.move_to_end(key)
            return value

    def put(self, key: Hashable, value: _Value) -> _Value:
        with self._lock:
            self._values[key] = value
            if len(self._values) > self._size:
                self._values.popitem(last=False)
        return value


class PubProgram:
    """A private copy of a circuit, whose `inputs` are its parameters and then its `varying` numbers."""

    def __init__(self, outline: Outline, varying: NDArray[np.bool_]) -> None:
        self.numbers, self.varying = np.array(outline.numbers), varying
        self.circuit: QuantumCircuit = outline.circuit.copy()
        self.inputs = list(self.circuit.parameters)
        if varying.any():
            refuse_product_formulas(self.circuit)  # Once it is written out, nothing else can tell.
            prefix = "_" * (1 + max(map(len, outline.parameters), default=0))
            angles: list[Any] = list(outline.numbers)
            for index in np.flatnonzero(varying):
                angles[index] = Parameter(f"{prefix}{index}")
                self.inputs.append(angles[index])
            self.circuit = with_angles(self.circuit, angles)
        self._readings = _Recent(_KEPT_READINGS)

    def reading(self, key: Hashable, make: Callable[[], _Value]) -> _Value:
        """What `make` compiles from this program, kept under `key`."""
        return self._readings.get(key) or self._readings.put(key, make())


@dataclass
class Group:
    """The PUBs of a call that share a program.

    Attributes:
        members: Their places in the call.
        rows: `(rows, inputs)`, those of each PUB in turn.
    """

    program: PubProgram
    members: list[int]
    rows: Array


_programs = _Recent(_KEPT_PROGRAMS)


def grouped(pubs: Sequence[Pub], backend: Backend) -> list[Group]:
    """Bound copies share a program on the exact engine. Under noise each must run just as it is written."""
    clean = isinstance(backend, Engine)
    by_key: dict[Hashable, list[int]] = {}
    by_outline: dict[Outline, list[int]] = {}
    for place, pub in enumerate(pubs):
        if (members := by_outline.get(outline := pub.outline)) is None:
            key = outline.structure, None if clean else tuple(outline.numbers), pub.shots
            members = by_outline[outline] = by_key.setdefault(key, [])
        members.append(place)
    return [_group(pubs, members, clean) for members in by_key.values()]


def _group(pubs: Sequence[Pub], members: list[int], clean: bool) -> Group:
    own = [pubs[place] for place in members]
    outlines = {outline: index for index, outline in enumerate(dict.fromkeys(pub.outline for pub in own))}
    first, numbers = own[0].outline, np.array([outline.numbers for outline in outlines])
    key = first.structure, None if clean else tuple(first.numbers)
    program = _programs.get(key)
    known = numbers[0] if program is None else program.numbers
    varying = (numbers != known).any(axis=0)
    if program is None or (varying & ~program.varying).any():
        if clean:
            require_faithful_definitions(first.circuit)
        if varying.any():
            # The others are likely to vary later. Quarter turns stay, since they cost the engine little.
            varying |= known % (np.pi / 2) != 0
        program = _programs.put(key, PubProgram(first, varying | (program is not None and program.varying)))
    rows = np.concatenate([pub.rows for pub in own])
    if program.varying.any():
        sources = np.repeat([outlines[pub.outline] for pub in own], [len(pub.rows) for pub in own])
        rows = np.hstack([rows, numbers[:, program.varying][sources]])
    return Group(program, members, rows)


def request_of(experiment: Experiment, rows: Array, shots: int | None = None) -> Request:
    inputs = torch.from_numpy(rows)
    return Request(experiment, inputs, inputs.new_empty(0), None if shots is None else [shots] * len(rows))
