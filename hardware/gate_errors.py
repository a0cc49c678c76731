"""Which error follows which gate: the same everywhere, from a device's calibration, or from a NoiseModel."""

import functools
import math
import warnings
from typing import TYPE_CHECKING, Protocol

import numpy as np
from qiskit.circuit import Gate, Instruction
from qiskit.quantum_info import Kraus
from qiskit.transpiler import Target

from rholink.quantum.errors import InputError

from . import kraus
from .device import Array

if TYPE_CHECKING:
    from qiskit_aer.noise import NoiseModel


class GateErrors(Protocol):
    def after(self, gate: str, qubits: tuple[int, ...], label: str | None = None) -> Instruction | None:
        """The `kraus` instruction that follows a gate, or precedes a measurement."""

    def confusion(self, qubit: int) -> Array | None:
        """The probability of reading the second index given the first, or None without readout error."""


def confusion_matrix(zero_as_one: float, one_as_zero: float) -> Array:
    return np.array([[1 - zero_as_one, zero_as_one], [one_as_zero, 1 - one_as_zero]])


class UniformErrors:
    """The same channel after every gate of a name, and the same readout error on every qubit."""

    def __init__(self, channels: dict[str, kraus.Operators], confusion: Array | None = None) -> None:
        self._channels = {gate: kraus.as_instruction(channel) for gate, channel in channels.items()}
        self._confusion = confusion

    def after(self, gate: str, qubits: tuple[int, ...], label: str | None = None) -> Instruction | None:
        return self._channels.get(gate)

    def confusion(self, qubit: int) -> Array | None:
        return self._confusion


class CalibratedErrors:
    """The errors of Aer's `NoiseModel.from_backend`, each built when a circuit first needs it.

    A gate's qubits relax while it lasts. Depolarizing before that makes up the rest of its reported error.
    """

    def __init__(self, target: Target) -> None:
        self._target = target
        self._built: dict[tuple[str, tuple[int, ...]], Instruction | None] = {}

    def after(self, gate: str, qubits: tuple[int, ...], label: str | None = None) -> Instruction | None:
        if (gate, qubits) not in self._built:
            self._built[gate, qubits] = self._build(gate, qubits)
        return self._built[gate, qubits]

    def confusion(self, qubit: int) -> Array | None:
        entry = self._target["measure"].get((qubit,))
        return confusion_matrix(entry.error, entry.error) if entry and entry.error else None

    def _build(self, gate: str, qubits: tuple[int, ...]) -> Instruction | None:
        entry = self._target[gate].get(qubits) if gate in self._target and gate != "measure" else None
        if entry is None:
            return None
        error = (entry.error or 0) if isinstance(self._target.operation_from_name(gate), Gate) else 0
        if not error and not entry.duration:
            return None
        channel = kraus.side_by_side(*(self._relaxation(qubit, entry.duration or 0) for qubit in qubits))
        size = 2 ** len(qubits)
        # An average gate error e amounts to p = e·d/(d−1), and 1−p multiplies along channels.
        reported = min(error, size / (size + 1)) * size / (size - 1)
        relaxed = kraus.depolarizing_strength(channel)
        if reported > relaxed:
            rest = min((reported - relaxed) / (1 - relaxed), size**2 / (size**2 - 1))
            channel = kraus.in_turn(kraus.depolarizing(rest, len(qubits)), channel)
        return kraus.as_instruction(channel)

    @functools.cached_property
    def _qubits(self) -> list:
        return self._target.qubit_properties  # Each access copies them all.

    def _relaxation(self, qubit: int, seconds: float) -> kraus.Operators:
        known = self._qubits[qubit]
        return kraus.relaxation(known.t1 or math.inf, known.t2 or math.inf, seconds)


class ModelErrors:
    """The errors that Aer would place. It has no public way to ask a model for one gate's error."""

    def __init__(self, model: "NoiseModel") -> None:
        if any(len(qubits) > 1 for qubits in model._local_readout_errors):
            raise InputError(
                "Correlated readout errors are not simulated. Give each qubit its own ReadoutError."
            )
        self._model = model
        self._built: dict[str, Instruction] = {}

    def after(self, gate: str, qubits: tuple[int, ...], label: str | None = None) -> Instruction | None:
        # Aer knows a gate by its label, if it has one.
        gate, local = label or gate, self._model._local_quantum_errors
        error = local.get(gate, {}).get(qubits, self._model._default_quantum_errors.get(gate))
        if error is None:
            if len(qubits) > 1 and gate in local:
                warnings.warn(
                    f"The noise model has errors for {gate} on other qubits but none on {qubits}, where it "
                    "runs clean. Transpile the circuit for the model's device first, or name a fake device.",
                    stacklevel=1,
                )
            return None
        if error.id not in self._built:
            self._built[error.id] = kraus.as_instruction(np.array(Kraus(error.to_quantumchannel()).data))
        return self._built[error.id]

    def confusion(self, qubit: int) -> Array | None:
        error = self._model._local_readout_errors.get((qubit,), self._model._default_readout_error)
        return None if error is None else error.probabilities
