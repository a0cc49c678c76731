"""The ε that a noise's error rates predict for a circuit, before anything runs."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from qiskit import QuantumCircuit

from rholink.hardware.device import Array
from rholink.hardware.shots.grouping import measurement_of
from rholink.hardware.shots.settings import PauliSetting, ProbabilitySetting
from rholink.quantum.experiment import Experiment

from . import kraus
from .models import NoiseLike, get_noise

# Probabilities stand for the products of Z on every subset of the qubits. Beyond this, subsets are sampled.
_MOST_SUBSETS = 4096


@dataclass(frozen=True)
class PredictedEpsilon:
    """The share of the signal that is lost, on average over the measured Pauli terms.

    Attributes:
        gates: To everything before the measurement. This is what remains after readout correction.
        readout: To misread bits.
        total: To both.
    """

    gates: float
    readout: float
    total: float


def predicted_epsilon(noise: NoiseLike, experiment: Experiment) -> PredictedEpsilon:
    """Treats each error of the routed circuit as the depolarizing channel of the same fidelity.

    A Pauli term then shrinks by 1−p for each error in its light cone, and by 1 − P01 − P10 for each qubit
    that it reads. That errs on the high side, since not every error in the cone reaches the term.
    """
    measurement = measurement_of(experiment)
    noisy = get_noise(noise).apply(measurement.template)
    supports = [_supports(setting) for setting in measurement.settings]
    gates = np.full(sum(support.shape[1] for support in supports), 1 - noisy.global_epsilon)
    letters = np.array([list(basis) for basis in measurement.template.bases]).T
    letters = letters.repeat([support.shape[1] for support in supports], axis=1)
    support = np.hstack(supports)
    for choices, reads, letter_of_term in zip(noisy.endings, support, letters, strict=True):
        for letter, ending in choices.items():
            gates *= _kept(ending, (reads & (letter_of_term == letter))[None])
    reached = np.zeros((noisy.circuit.num_qubits, support.shape[1]), bool)
    reached[list(noisy.measured)] = support
    gates *= _kept(noisy.circuit, reached)
    readout = np.where(support, np.linalg.det(noisy.readout)[:, None], 1).prod(axis=0)
    return PredictedEpsilon(*(float(1 - kept.mean()) for kept in (gates, readout, gates * readout)))


def _supports(setting: PauliSetting | ProbabilitySetting) -> NDArray[np.bool_]:
    """`(measured, terms)`."""
    if isinstance(setting, PauliSetting):
        return setting.support.astype(bool)
    if 2**setting.width > _MOST_SUBSETS:
        return np.random.default_rng(0).random((setting.width, _MOST_SUBSETS)) < 0.5
    return (np.arange(1, 2**setting.width) >> np.arange(setting.width)[:, None] & 1).astype(bool)


def _kept(circuit: QuantumCircuit, reached: NDArray[np.bool_]) -> Array:
    """Walks each term's light cone backwards from `reached`, `(qubits, terms)`, which grows on the way."""
    kept = np.ones(reached.shape[1])
    for step in reversed(circuit.data):
        qubits = [circuit.find_bit(qubit).index for qubit in step.qubits]
        reached[qubits] = inside = reached[qubits].any(axis=0)
        if step.name == "kraus":
            kept[inside] *= 1 - kraus.depolarizing_strength(np.array(step.params))
    return kept
