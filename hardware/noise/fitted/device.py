"""A device with fitted errors, and the channels that a circuit meets on it."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import CircuitInstruction, Instruction
from qiskit.quantum_info import PTM, Choi

from rholink.hardware.device import Array
from rholink.hardware.noise import kraus

from .patch import Patch
from .sources import READOUT, ErrorSource, channel
from .timeline import Timeline


@dataclass(frozen=True, eq=False)
class FittedDevice:
    """Some qubits of a device, and the rates of all their errors.

    Attributes:
        rates: For each source, in the order of its `generators`.
        errors: Their standard errors.
        fitted_to: The results behind the fit, in words that can follow "fitted to".
        calibrated: The date of the calibration that it started from.
    """

    patch: Patch
    rates: Mapping[ErrorSource, Array]
    errors: Mapping[ErrorSource, Array]
    fitted_to: str
    calibrated: str
    _channels: dict[tuple[ErrorSource, float], Instruction] = field(default_factory=dict, init=False)

    def with_errors(self, placed: QuantumCircuit) -> QuantumCircuit:
        noisy = placed.copy_empty_like()
        for step, qubits, source, exposure in self._timeline.events(placed):
            if step is not None:
                noisy._append(step)
            if source:
                wires = [placed.qubits[qubit] for qubit in qubits]
                noisy._append(CircuitInstruction(self._channel(source, exposure), wires))
        return noisy

    def after(self, gate: str, qubits: tuple[int, ...]) -> Instruction | None:
        """The error of a one-qubit gate. That of a measurement is its `confusion`."""
        source = ErrorSource(gate, qubits)
        return self._channel(source, 1.0) if source.is_gate and source in self.rates else None

    def confusion(self, qubit: int) -> Array:
        source = ErrorSource(READOUT, (qubit,))
        offset, contrast = channel(source, self.rates[source], 1.0)[3, [0, 3]]
        signs = np.array([offset + contrast, offset - contrast])
        return np.stack([1 + signs, 1 - signs], axis=1) / 2

    @functools.cached_property
    def _timeline(self) -> Timeline:
        return Timeline(self.patch.target, self.patch.qubits)

    def _channel(self, source: ErrorSource, exposure: float) -> Instruction:
        if (source, exposure) not in self._channels:
            size = 2 ** len(source.acts_on)
            weights, vectors = np.linalg.eigh(Choi(PTM(channel(source, self.rates[source], exposure))).data)
            operators = (vectors * np.sqrt(weights * (weights > 1e-14))).T.reshape(-1, size, size).mT
            self._channels[source, exposure] = kraus.as_instruction(operators)
        return self._channels[source, exposure]
