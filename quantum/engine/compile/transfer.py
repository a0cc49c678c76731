"""Gates and channels as Pauli transfer matrices: real maps on the expectation values of Pauli strings.

A qubit's letters are I, X, Y and Z. On two qubits, string 4b + a has a on the first and b on the second.
"""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np
from qiskit.quantum_info import pauli_basis

from rholink.quantum.angles import CONSTANT
from rholink.quantum.errors import InputError
from rholink.quantum.lower import Step

_STRINGS = {2**qubits: pauli_basis(qubits).to_matrix(array=True) for qubits in (1, 2)}
_SWAPPED = np.arange(16).reshape(4, 4).T.ravel()
# Turns Z into the axis of each rotation.
FROM_Z = {"rx": np.eye(4)[[0, 3, 1, 2]], "ry": np.eye(4)[[0, 2, 3, 1]], "rz": np.eye(4)}
# What rounding leaves of a zero.
_NEGLIGIBLE = 1e-14


@lru_cache(maxsize=4096)
def _of_kraus(operators: bytes, size: int) -> np.ndarray:
    kraus, strings = np.frombuffer(operators, complex).reshape(-1, 1, size, size), _STRINGS[size]
    images = (kraus @ strings @ kraus.conj().mT).sum(axis=0)
    matrix = np.einsum("iab,jba->ij", strings, images).real / size
    trace = np.eye(size**2)[0]
    if not np.abs(matrix[0] - trace).max() < 1e-6:
        raise InputError("A channel does not preserve the trace; its Kraus operators must have Σ K†K = I.")
    matrix[0] = trace
    return matrix


def _channel(operators: Sequence | np.ndarray) -> np.ndarray:
    array = np.asarray(operators, dtype=complex)
    return _of_kraus(array.tobytes(), array.shape[-1])


_KRAUS: dict[str, Sequence] = {
    "cx": [np.eye(4)[[0, 3, 2, 1]]],
    "reset": [[[1, 0], [0, 0]], [[0, 1], [0, 0]]],
    # Nothing can read the result of a measurement in mid-circuit, so it only erases coherence.
    "measure": [np.diag([1, 0]), np.diag([0, 1])],
}
_FIXED = {name: _channel(operators) for name, operators in _KRAUS.items()}


@lru_cache(maxsize=4096)
def _rotation(name: str, angle: float) -> np.ndarray:
    cos, sin = math.cos(angle), math.sin(angle)
    about_z = np.array([[1, 0, 0, 0], [0, cos, -sin, 0], [0, sin, cos, 0], [0, 0, 0, 1]])
    return FROM_Z[name] @ about_z @ FROM_Z[name].T


def check_channel(step: Step) -> None:
    if step.name not in ("kraus", "reset", "measure") or len(step.qubits) > 2:
        raise InputError(
            f"The exact engine runs gates, and channels on one or two qubits, but not '{step.name}' on "
            f'qubits {list(step.qubits)}; use get_backend("aer").'
        )


def varies(step: Step) -> bool:
    """Whether a step depends on inputs or weights."""
    return step.angle is not None and (len(step.angle) > 1 or CONSTANT not in step.angle)


def transfer_matrix(step: Step) -> np.ndarray:
    """The matrix of a step that does not vary."""
    if step.angle is not None:
        return _rotation(step.name, step.angle[CONSTANT])
    if step.kept is not None and step.name == "kraus":
        return _channel(step.kept.params)
    return _FIXED[step.name]


def kraus_operators(step: Step) -> np.ndarray:
    """Those of a channel, once it is known to preserve the trace."""
    transfer_matrix(step)
    return np.asarray(step.kept.params if step.kept and step.name == "kraus" else _KRAUS[step.name], complex)


def product(steps: Iterable[Step], qubits: Sequence[int]) -> np.ndarray:
    """The matrix of such steps, one after another, on one or two qubits."""
    size = 4 ** len(qubits)
    total = np.eye(size)
    for step in steps:
        matrix = transfer_matrix(step)
        if len(step.qubits) == 2:
            total = (matrix if step.qubits[0] == qubits[0] else matrix[_SWAPPED][:, _SWAPPED]) @ total
        else:
            shape = (-1, 4, size) if step.qubits[0] == qubits[0] else (4, -1)
            total = (matrix @ total.reshape(shape)).reshape(size, size)
    return without_dust(total)


def without_dust(matrix: np.ndarray) -> np.ndarray:
    return np.where(np.abs(matrix) < _NEGLIGIBLE, 0.0, matrix)
