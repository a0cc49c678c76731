"""Which error follows which gate: the same everywhere, from a device's calibration, or from a NoiseModel."""

import functools
import math
from typing import TYPE_CHECKING, Protocol

import numpy as np
from qiskit.circuit import Delay, Gate, Instruction
from qiskit.exceptions import QiskitError
from qiskit.quantum_info import Kraus
from qiskit.transpiler import Target
from qiskit.utils import apply_prefix

from rholink.hardware.device import Array
from rholink.quantum.errors import InputError

from . import kraus

if TYPE_CHECKING:
    from qiskit_aer.noise import NoiseModel, QuantumError

# A channel on k qubits is a matrix of 16ᵏ numbers.
MAX_ERROR_QUBITS = 5


class GateErrors(Protocol):
    def after(self, gate: str, qubits: tuple[int, ...]) -> Instruction | None:
        """The `kraus` instruction that follows a gate, or precedes a measurement."""

    def during(self, delay: Delay, qubit: int) -> Instruction | None:
        """The relaxation of a qubit that waits."""

    def confusion(self, qubit: int) -> Array | None:
        """The probability of reading the second index given the first, or None without readout error."""


def confusion_matrix(zero_as_one: float, one_as_zero: float) -> Array:
    return np.array([[1 - zero_as_one, zero_as_one], [one_as_zero, 1 - one_as_zero]])


def delay_seconds(delay: Delay, dt: float | None) -> float:
    if delay.unit == "expr" or (delay.unit == "dt" and dt is None):
        raise InputError(
            f"This noise cannot tell how long a delay of {delay.duration} {delay.unit} lasts. "
            'Give it in units of time, as in delay(20, qubit, unit="us").'
        )
    return delay.duration * dt if delay.unit == "dt" else apply_prefix(delay.duration, delay.unit)


class UniformErrors:
    """The same channel after every gate of a name, and the same readout error on every qubit.

    Args:
        lifetimes: T1 and T2 in seconds, if qubits relax during a delay.
    """

    def __init__(
        self,
        channels: dict[str, kraus.Operators],
        confusion: Array | None = None,
        lifetimes: tuple[float, float] | None = None,
    ) -> None:
        self._channels = {gate: kraus.as_instruction(channel) for gate, channel in channels.items()}
        self._confusion, self._lifetimes = confusion, lifetimes

    def after(self, gate: str, qubits: tuple[int, ...]) -> Instruction | None:
        return self._channels.get(gate)

    def during(self, delay: Delay, qubit: int) -> Instruction | None:
        if self._lifetimes is None:
            return None
        return kraus.as_instruction(kraus.relaxation(*self._lifetimes, delay_seconds(delay, None)))

    def confusion(self, qubit: int) -> Array | None:
        return self._confusion


class CalibratedErrors:
    """The errors of Aer's `NoiseModel.from_backend`, each built when a circuit first needs it.

    A gate's qubits relax while it lasts. Depolarizing before that makes up the rest of its reported error.
    """

    def __init__(self, target: Target) -> None:
        self._target = target
        self._built: dict[tuple[str, tuple[int, ...]], Instruction | None] = {}

    def after(self, gate: str, qubits: tuple[int, ...]) -> Instruction | None:
        if (gate, qubits) not in self._built:
            self._built[gate, qubits] = self._build(gate, qubits)
        return self._built[gate, qubits]

    def during(self, delay: Delay, qubit: int) -> Instruction | None:
        return kraus.as_instruction(self._relaxation(qubit, delay_seconds(delay, self._target.dt)))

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
        if any(getattr(each, "_ops", None) != (Delay,) for each in model._custom_noise_passes):
            raise InputError(
                "Only a noise model's passes for delays are simulated. Run others on the circuit."
            )
        self._model = model
        self._built: dict[str, Instruction] = {}

    def after(self, gate: str, qubits: tuple[int, ...]) -> Instruction | None:
        local, default = self._model._local_quantum_errors, self._model._default_quantum_errors
        error = local.get(gate, {}).get(qubits, default.get(gate))
        if error is None:
            return None
        if error.num_qubits != len(qubits):
            raise InputError(
                f"The noise model's error for {gate} is on {error.num_qubits} qubit(s), and the circuit's "
                f"{gate} on {len(qubits)}. Give gates of each size a label and an error of their own."
            )
        if error.id not in self._built:
            self._built[error.id] = _as_kraus(error)
        return self._built[error.id]

    def during(self, delay: Delay, qubit: int) -> Instruction | None:
        # `from_backend` keeps the relaxation of delays in a pass, apart from all other errors.
        try:
            errors = [each._func(delay, [qubit]) for each in self._model._custom_noise_passes]
        except (IndexError, QiskitError, TypeError, ValueError) as error:
            raise InputError(
                f"The noise model cannot relax qubit {qubit} for {delay.duration} {delay.unit}. "
                "Delay only the model's own qubits, and in units of time."
            ) from error
        found = [error for error in errors if error is not None]
        return _as_kraus(functools.reduce(lambda a, b: a.compose(b), found)) if found else None

    def lacks(self, gate: str, qubits: tuple[int, ...]) -> bool:
        """Whether a gate on several qubits has errors elsewhere and none here, as if it had no coupler."""
        local = self._model._local_quantum_errors
        return len(qubits) > 1 and gate in local and self.after(gate, qubits) is None

    def confusion(self, qubit: int) -> Array | None:
        error = self._model._local_readout_errors.get((qubit,), self._model._default_readout_error)
        return None if error is None else error.probabilities


def _as_kraus(error: "QuantumError") -> Instruction:
    if error.num_qubits > MAX_ERROR_QUBITS:
        raise InputError(
            f"An error may act on up to {MAX_ERROR_QUBITS} qubits, and the noise model has one on "
            f"{error.num_qubits}. Split it, or use the noise global:E."
        )
    return kraus.as_instruction(np.array(Kraus(error.to_quantumchannel()).data))
