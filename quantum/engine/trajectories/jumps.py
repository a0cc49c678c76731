"""Splits a channel into doing nothing, which is likely and costs nothing, and its jumps.

Operators are written in Pauli strings. On two qubits, string 4b + a has a on the first and b on the second.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from qiskit.quantum_info import pauli_basis

from rholink.quantum.engine.compile.transfer import kraus_operators, without_dust
from rholink.quantum.lower import Step

LETTERS = 16
_STRINGS = {2**qubits: pauli_basis(qubits).to_matrix(array=True) for qubits in (1, 2)}
# What rounding leaves of an operator.
_NEGLIGIBLE = 1e-10


class Jumps(NamedTuple):
    """The channel ρ → (1 − chance) ρ + chance Σ KρK†, where Σ K†K = I.

    Attributes:
        operators, effects: `(16, 16)`, with a row for each K and for its K†K, and zeros for the rest.
    """

    chance: float
    operators: np.ndarray
    effects: np.ndarray


def jumps_of(step: Step) -> Jumps:
    kraus = kraus_operators(step)
    return _jumps(kraus.tobytes(), kraus.shape[-1])


@lru_cache(maxsize=4096)
def _jumps(kraus: bytes, size: int) -> Jumps:
    strings = _STRINGS[size]
    rest = np.einsum("lab,kba->kl", strings, np.frombuffer(kraus, complex).reshape(-1, size, size)) / size
    operators, effects = np.zeros((LETTERS, LETTERS), complex), np.zeros((LETTERS, LETTERS))
    # Any unitary mixture of Kraus operators is the same channel. Gram–Schmidt gathers each string in one
    # operator, and so leaves as large a multiple of the identity as the channel holds.
    for letter in range(1, len(strings)):
        if (norm := np.linalg.norm(rest[:, letter])) > _NEGLIGIBLE:
            mixture = rest[:, letter] / norm
            operators[letter, : len(strings)] = gathered = mixture.conj() @ rest
            rest -= np.outer(mixture, gathered)
    chance = float(np.square(np.abs(operators)).sum())
    operators = without_dust(operators) / np.sqrt(chance or 1)
    matrices = np.tensordot(operators[:, : len(strings)], strings, 1)
    effects[:, : len(strings)] = np.einsum("lab,kba->kl", strings, matrices.conj().mT @ matrices).real / size
    return Jumps(min(chance, 1.0), operators, without_dust(effects))
