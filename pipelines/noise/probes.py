"""The built-in circuits: random pure states, sent through gates that cancel, and read in Pauli bases."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.quantum_info import Statevector

from rholink.hardware.device import Array, Batch, Device, Template
from rholink.quantum.circuits.pure_states import pure_state_angles, pure_state_template
from rholink.quantum.states.density import qubits_for

from .settings import MAX_CHANNEL_DIMENSION, MAX_DIMENSION, check_dimension

Amplitudes = NDArray[np.complex128]
# Each row is the conjugate of an eigenvector, first that of +1.
_EIGENVECTORS = {
    "X": np.array([[1, 1], [1, -1]]) / 2**0.5,
    "Y": np.array([[1, -1j], [1, 1j]]) / 2**0.5,
    "Z": np.eye(2),
}
_STATES, _WIDE_STATES, _WIDE_BASES = 8, 4, 9
_SPREADING_STEPS = 500


@dataclass(frozen=True)
class ProbeFacts:
    dimension: int
    qubits: int
    states: int
    bases: int
    shots: int

    def __str__(self) -> str:
        return (
            f"Circuits prepare {self.states} random pure states of n = {self.dimension:,} levels, and "
            f"read each in {self.bases} Pauli bases with {self.shots:,} shots."
        )


class Probes:
    """States of n levels, and what each basis would show of them. Noise must not depend on a lucky state.

    Up to 32 levels the states are generic and all 3^q bases are read. Wider ones come from two layers of
    random rotations, and are read in a few random bases.

    Attributes:
        state_vectors: `(states, 2^q)`.
        ideal: `(states, bases, 2^q)`, the outcome probabilities without noise.
        mixed: `(bases, 2^q)`, those of I/n.
    """

    def __init__(self, dimension: int, seed: int = 0) -> None:
        check_dimension(dimension)
        self.dimension, self.qubits = dimension, qubits_for(dimension)
        self.complete = dimension <= MAX_DIMENSION
        generator = np.random.default_rng(seed)
        if self.complete:
            self._circuit = pure_state_template(self.qubits)
            states = np.pad(_random_states(dimension, generator), [(0, 0), (0, 2**self.qubits - dimension)])
            self._angles = pure_state_angles(torch.from_numpy(states)).numpy()
            self.bases = tuple(map("".join, itertools.product("ZXY", repeat=self.qubits)))
        else:
            self._circuit = _shallow_template(self.qubits)
            self._angles = generator.uniform(0, 2 * np.pi, (_WIDE_STATES, self._circuit.num_parameters))
            letters = generator.choice(list("ZXY"), (_WIDE_BASES, self.qubits))
            self.bases = tuple(dict.fromkeys(map("".join, letters)))
        bound = (self._circuit.assign_parameters(row) for row in self._angles)
        self.state_vectors: Amplitudes = np.array([Statevector(circuit).data for circuit in bound])
        self.ideal = self._probabilities(self.state_vectors)
        self.mixed = np.full(self.ideal.shape[1:], 1 / dimension)
        if dimension < 2**self.qubits:
            self.mixed = self._probabilities(np.eye(dimension, 2**self.qubits, dtype=complex)).mean(axis=0)
        self.template = cache(self._template)

    def theory(self, epsilon: float) -> Array:
        """The outcome probabilities after ρ → (1−ε)ρ + εI/n."""
        return (1 - epsilon) * self.ideal + epsilon * self.mixed

    def describe(self, shots: int) -> ProbeFacts:
        states, bases, _ = self.ideal.shape
        return ProbeFacts(self.dimension, self.qubits, states, bases, shots)

    def batches(self, shots: int, depths: Sequence[int]) -> list[Batch]:
        each = np.full(len(self._angles), shots)
        return [Batch(self.template(depth), self._angles, each) for depth in depths]

    def measure(self, device: Device, shots: int, depths: Sequence[int] = (0,)) -> NDArray[np.int64]:
        """Raw counts `(depths, states, bases, 2^q)`, from one call to the device.

        An `Experiment` gives whole histograms in the Z basis only. A change of basis inside its circuit would
        come before some noises, and hide what they do to phases.
        """
        counts = np.zeros((len(depths), *self.ideal.shape), np.int64)
        histograms, places = counts.reshape(-1, 2**self.qubits), 1 << np.arange(self.qubits)
        for histogram, seen in zip(histograms, device.sample(self.batches(shots, depths)), strict=True):
            np.add.at(histogram, seen.bits @ places, seen.counts)
        return counts

    def _template(self, depth: int) -> Template:
        """The preparation, and `depth` rounds of a layer and its inverse. Barriers keep every gate."""
        circuit = self._circuit.copy()
        circuit.barrier()
        for angles in np.random.default_rng(0).uniform(0.1, 3, (depth, self.qubits)):
            layer = QuantumCircuit(self.qubits)
            for qubit, angle in enumerate(angles):
                layer.ry(angle, qubit)
            for pair in itertools.pairwise(range(self.qubits)):
                layer.cx(*pair)
            for half in (layer, layer.inverse()):
                circuit.compose(half, inplace=True)
                circuit.barrier()
        return Template(circuit, tuple(range(self.qubits)), self.bases)

    def _probabilities(self, state_vectors: Amplitudes) -> Array:
        turned = np.repeat(state_vectors[:, None], len(self.bases), axis=1)
        for qubit, letters in enumerate(zip(*self.bases, strict=True)):
            changes = np.array([_EIGENVECTORS[letter] for letter in letters])[:, None]
            turned = changes @ turned.reshape(*turned.shape[:2], -1, 2, 2**qubit)
        return np.abs(turned.reshape(*turned.shape[:2], -1)) ** 2


def _random_states(dimension: int, generator: np.random.Generator) -> Amplitudes:
    """Random states, pushed apart. For a small n there are n², which then determine a channel well."""
    count = dimension**2 if dimension <= MAX_CHANNEL_DIMENSION else _STATES
    states = generator.normal(size=(count, 2 * dimension)).view(complex)
    for _ in range(_SPREADING_STEPS):  # Gradient descent on Σ |⟨ψ|φ⟩|⁴.
        overlaps = (states := _unit(states)) @ states.conj().T
        states -= 0.2 * (np.abs(overlaps) ** 2 * overlaps) @ states
    return _unit(states)


def _unit(states: Amplitudes) -> Amplitudes:
    return states / np.linalg.norm(states, axis=1, keepdims=True)


def _shallow_template(qubits: int) -> QuantumCircuit:
    circuit, angles = QuantumCircuit(qubits), iter(ParameterVector("angle", 4 * qubits))
    for pairs in (itertools.pairwise(range(qubits)), ()):
        for qubit in range(qubits):
            circuit.ry(next(angles), qubit)
            circuit.rz(next(angles), qubit)
        for pair in pairs:
            circuit.cz(*pair)
    return circuit
