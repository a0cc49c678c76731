"""A user's Kraus operators: read from a file, checked to be a channel, and made into a unitary."""

import json
import zipfile
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.linalg import null_space

from rholink.quantum.errors import InputError

KRAUS_SUFFIXES = (".npy", ".npz", ".json")
MAX_KRAUS_DIMENSION = 32
_MAX_OPERATORS = 1024
_TOLERANCE = 1e-5


def read_kraus(path: Path) -> NDArray[np.complex128]:
    """From one array in an NPY or JSON file, or from all the arrays of an NPZ file."""
    try:
        if path.suffix.lower() == ".json":
            operators = json.loads(path.read_bytes())
        elif isinstance(operators := np.load(path, allow_pickle=False), np.lib.npyio.NpzFile):
            with operators as archive:
                arrays = list(archive.values())
            operators = arrays[0] if len(arrays) == 1 else arrays
        return checked_kraus(operators)
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from None
    except OSError as error:
        raise InputError(f"Cannot read Kraus operators from {path}: {error.strerror}.") from error
    except (ValueError, EOFError, RecursionError, zipfile.BadZipFile) as error:
        raise InputError(f"{path.name} is no NPY, NPZ or JSON file of numbers. Save it again.") from error


def checked_kraus(operators: ArrayLike) -> NDArray[np.complex128]:
    """`(k, d, d)`, from those, or from `(k, d, d, 2)` real and imaginary parts, or from one unitary."""
    try:
        given = np.asarray(operators, dtype=complex)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError("Kraus operators must be square matrices of numbers, all of one size.") from error
    if given.ndim == 4 and given.shape[-1] == 2 and not given.imag.any():
        given = given @ np.array([1, 1j])
    given = given[None] if given.ndim == 2 else given
    if given.ndim != 3 or given.shape[1] != given.shape[2] or not given.size:
        raise InputError(f"Kraus operators must have shape (k, d, d), got {given.shape}.")
    if len(given) > _MAX_OPERATORS or given.shape[1] > MAX_KRAUS_DIMENSION:
        raise InputError(
            f"A channel may have {_MAX_OPERATORS:,} Kraus operators on {MAX_KRAUS_DIMENSION} levels, "
            f"got {len(given):,} on {given.shape[1]:,}."
        )
    if not np.isfinite(given).all():
        raise InputError("Kraus operators must be finite, but these hold NaN or infinity.")
    gap = np.abs(np.einsum("kji,kjl->il", given.conj(), given) - np.eye(given.shape[1])).max()
    if not gap < _TOLERANCE:
        raise InputError(
            f"These Kraus operators are no channel: Σ K†K differs from the identity by {gap:.2g}. "
            "Add the missing operators, or normalise them."
        )
    return given


def normalised(operators: NDArray[np.complex128]) -> NDArray[np.complex128]:
    """The same channel in d² operators at most, with Σ K†K = I to the precision that gates and draws need."""
    if len(operators) > operators[0].size:  # QR mixes them by an isometry, which leaves the channel as it is.
        operators = np.linalg.qr(operators.reshape(len(operators), -1)).R.reshape(-1, *operators.shape[1:])
    left, _, right = np.linalg.svd(np.vstack(list(operators)), full_matrices=False)
    return (left @ right).reshape(operators.shape)


def dilation(operators: NDArray[np.complex128], qubits: int) -> NDArray[np.complex128]:
    """A unitary on `qubits` and then some ancillas, which takes |ψ⟩|0⟩ to Σ Kₖ|ψ⟩|k⟩."""
    count, levels = len(operators), operators.shape[1]
    blocks = np.zeros((2 ** (count - 1).bit_length(), 2**qubits, 2**qubits), complex)
    blocks[0] = np.eye(2**qubits)
    blocks[:count, :levels, :levels] = operators
    isometry = np.vstack(list(blocks))
    return np.hstack([isometry, null_space(isometry.conj().T)])
