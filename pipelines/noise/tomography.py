"""What the probes' counts say about the states that arrived, and about the channel that they crossed."""

import numpy as np
from numpy.typing import NDArray
from qiskit.quantum_info import pauli_basis
from scipy.linalg import hadamard
from scipy.optimize import minimize_scalar
from scipy.sparse import csr_array

from rholink.hardware.device import Array
from rholink.pipelines.scores import Score

from .probes import Probes

Tally = NDArray[np.int64]
_FLOOR_DRAWS = 100


class Tomography:
    """Estimates from counts `(states, bases, 2^q)`. Fidelity and purity need every basis.

    Attributes:
        repeats: For each Pauli string that the bases can show, the number that do. I comes first.
        telling: The places of the other strings, from the one that says most about ε downwards.
    """

    def __init__(self, probes: Probes) -> None:
        self.probes, self._size = probes, 2**probes.qubits
        self._signs = hadamard(self._size, dtype=float)
        subsets = np.arange(self._size)[:, None] >> np.arange(probes.qubits) & 1
        letters = np.array([["IXYZ".index(letter) for letter in basis] for basis in probes.bases])
        # Each basis shows one Pauli string on each subset of the qubits, numbered as in `pauli_basis`.
        numbers = (letters * 4 ** np.arange(probes.qubits)) @ subsets.T
        self._numbers, paulis, self.repeats = np.unique(
            numbers.ravel(), return_inverse=True, return_counts=True
        )
        self._average = csr_array((1 / self.repeats[paulis], (np.arange(len(paulis)), paulis)))
        signal = np.square(self.expectations(probes.ideal - probes.mixed)).sum(axis=0)
        self.telling = 1 + np.argsort(-(self.repeats * signal)[1:], kind="stable")

    def label(self, place: int) -> str:
        digits = np.base_repr(self._numbers[place], 4).zfill(self.probes.qubits)
        return "".join("IXYZ"[int(digit)] for digit in digits)

    def expectations(self, frequencies: Array) -> Array:
        """`(states, bases, 2^q)` → `(states, Pauli strings)`."""
        return (frequencies @ self._signs).reshape(len(frequencies), -1) @ self._average

    def fidelity(self, counts: Tally) -> Score:
        """The mean of ⟨ψ|ρ|ψ⟩ over the probes."""
        coefficients = self.expectations(self.probes.ideal) / self._size
        overlaps = (coefficients * self.expectations(frequencies_of(counts))).sum(axis=1)
        return Score(float(overlaps.mean()), self._error(coefficients, counts))

    def purity(self, counts: Tally) -> Score:
        """The mean of tr ρ². Squares are taken over pairs of different shots, which leaves no bias."""
        means, shots = self.expectations(frequencies_of(counts)), self.repeats * counts[0, 0].sum()
        purities = ((shots * means**2 - 1) / (shots - 1)).sum(axis=1) / self._size
        return Score(float(purities.mean()), self._error(2 * means / self._size, counts))

    def leak(self, counts: Tally) -> Score:
        """The share of shots in the computational basis that fall outside the n levels."""
        plain = counts[:, self.probes.bases.index("Z" * self.probes.qubits)]
        share = float(plain[:, self.probes.dimension :].sum() / plain.sum())
        return Score(share, float(np.sqrt(share * (1 - share) / plain.sum())))

    def distance(self, counts: Tally) -> float:
        """The trace distance between the Choi states of the channel and of the nearest depolarizing one.

        The channel is the linear map that takes the n² probes to the states that arrived.
        """
        return self._distances(frequencies_of(counts)[None])[0]

    def distance_floor(self, epsilon: float, shots: int, generator: np.random.Generator) -> Array:
        """The distances that shot noise alone gives, in repeated draws from the depolarizing law."""
        law = self.probes.theory(epsilon)
        draws = generator.multinomial(shots, frequencies_of(law), (_FLOOR_DRAWS, *law.shape[:2]))
        return np.array(self._distances(draws / shots))

    def _distances(self, repeats: Array) -> list[float]:
        n, vectors = self.probes.dimension, self.probes.state_vectors
        sent = np.einsum("pi,pj->pij", vectors[:, :n], vectors[:, :n].conj())
        recipes = np.linalg.inv(sent.reshape(n**2, -1)).reshape(n, n, -1)  # |i⟩⟨j| as a sum of probes.
        paulis = pauli_basis(self.probes.qubits).to_matrix(array=True) / self._size

        def choi(frequencies: Array) -> NDArray[np.complex128]:
            blocks = np.tensordot(recipes @ self.expectations(frequencies), paulis, 1)
            return blocks.transpose(0, 2, 1, 3).reshape(n * self._size, -1) / n

        perfect = choi(self.probes.ideal)
        step = choi(self.probes.theory(1)) - perfect

        def trace_distance(epsilon: float, change: NDArray[np.complex128]) -> float:
            return float(np.abs(np.linalg.eigvalsh(change - epsilon * step)).sum() / 2)

        changes = (choi(frequencies) - perfect for frequencies in repeats)
        return [float(minimize_scalar(trace_distance, bounds=(0, 1), args=(each,)).fun) for each in changes]

    def _error(self, coefficients: Array, counts: Tally) -> float:
        """Of the probes' mean of Σ coefficient·⟨P⟩. Terms are summed shot by shot, with their covariance."""
        values = (coefficients @ self._average.T).reshape(counts.shape) @ self._signs
        shares = frequencies_of(counts)
        variance = (shares * (values - (shares * values).sum(axis=-1, keepdims=True)) ** 2).sum()
        return float(np.sqrt(variance / (counts[0, 0].sum() - 1)) / len(counts))


def frequencies_of(counts: Tally | Array) -> Array:
    return counts / counts.sum(axis=-1, keepdims=True)
