"""The seven trainable circuits that AutoAnsatz searches."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector

from rholink.quantum.errors import InputError

from .names import ANSATZ_NAMES, check_name

# A gate's name and qubits. Every rotation takes the next weight.
Step = tuple[Any, ...]
Layer = Callable[[int, int, np.random.Generator], Iterator[Step]]

_ENTANGLER_SHARE = 0.3


def _ring(qubits: int) -> list[tuple[int, int]]:
    return [(qubit, (qubit + 1) % qubits) for qubit in range(qubits if qubits > 2 else 1)]


def _tensor_block(first: int, second: int) -> list[Step]:
    return [("ry", first), ("ry", second), ("cx", first, second)]


def _s2d(qubits: int, layer: int, rng: np.random.Generator) -> Iterator[Step]:
    for first in [*range(0, qubits - 1, 2), *range(1, qubits - 1, 2)]:
        yield from [("cz", first, first + 1), ("ry", first), ("ry", first + 1)]


def _qaoa(qubits: int, layer: int, rng: np.random.Generator) -> Iterator[Step]:
    yield from (("rzz", *pair) for pair in _ring(qubits))
    yield from (("ry", qubit) for qubit in range(qubits))


def _ttn(qubits: int, layer: int, rng: np.random.Generator) -> Iterator[Step]:
    branches = list(range(qubits))
    while len(branches) > 1:
        for pair in zip(branches[::2], branches[1::2], strict=False):
            yield from _tensor_block(*pair)
        # An unpaired branch moves up a level as it is.
        branches = branches[1::2] + branches[-1:] * (len(branches) % 2)


def _mps(qubits: int, layer: int, rng: np.random.Generator) -> Iterator[Step]:
    for first in range(qubits - 1):
        yield from _tensor_block(first, first + 1)


def _basic(qubits: int, layer: int, rng: np.random.Generator) -> Iterator[Step]:
    yield from (("rx", qubit) for qubit in range(qubits))
    yield from (("cx", *pair) for pair in _ring(qubits))


def _strong(qubits: int, layer: int, rng: np.random.Generator) -> Iterator[Step]:
    yield from ((gate, qubit) for qubit in range(qubits) for gate in ("rz", "ry", "rz"))
    reach = layer % (qubits - 1) + 1
    yield from (("cx", qubit, (qubit + reach) % qubits) for qubit in range(qubits))


def _random(qubits: int, layer: int, rng: np.random.Generator) -> Iterator[Step]:
    for _ in range(qubits):
        while rng.random() <= _ENTANGLER_SHARE:
            yield ("cx", *rng.choice(qubits, 2, replace=False).tolist())
        yield (("rx", "ry", "rz")[rng.choice(3)], *rng.choice(qubits, 1, replace=False).tolist())


_LAYERS: dict[str, Layer] = {
    "s2d": _s2d,
    "qaoa": _qaoa,
    "ttn": _ttn,
    "mps": _mps,
    "basic": _basic,
    "strong": _strong,
    "random": _random,
}


def ansatz(name: str, qubits: int, layers: int = 1, *, seed: int = 42, prefix: str = "w") -> QuantumCircuit:
    """Builds a trainable circuit whose weights, named `prefix[i]`, are numbered in gate order.

    Args:
        name: One of `ANSATZ_NAMES`.
        seed: Fixes the gates of `random`; the other ansätze ignore it.
    """
    check_name("ansatz", name, ANSATZ_NAMES)
    if qubits < 2 or layers < 1:
        raise InputError(f"An ansatz needs at least 2 qubits and 1 layer, got {qubits} and {layers}.")
    rng = np.random.default_rng(seed)
    steps = [step for layer in range(layers) for step in _LAYERS[name](qubits, layer, rng)]
    weights = iter(ParameterVector(prefix, sum(gate.startswith("r") for gate, *_ in steps)))
    circuit = QuantumCircuit(qubits, name=name)
    for gate, *wires in steps:
        angles = [next(weights)] if gate.startswith("r") else []
        getattr(circuit, gate)(*angles, *wires)
    return circuit
