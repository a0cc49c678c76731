"""What one would predict without a fit: depolarizing theory and the calibration's model, each at its best."""

import functools

import numpy as np
from qiskit.circuit import Delay, Instruction
from qiskit.quantum_info import PTM, Kraus
from scipy.optimize import least_squares

from rholink.hardware.device import Array
from rholink.hardware.noise.fitted.sources import READOUT, WAIT, ErrorSource
from rholink.hardware.noise.gate_errors import CalibratedErrors

from .fit import PartFit
from .forecast import Forecast

# A length of circuit with so many values gets an ε of its own.
_ENOUGH_VALUES = 20


def depolarizing(fit: PartFit, forecast: Forecast) -> Array:
    """ρ → (1−ε)ρ + εI/2ᵏ, with an ε for each number of two-qubit gates, or from a curve through them all."""
    known = fit.forecast
    ideal, gates = known.noiseless, known.two_qubit_gates
    unit = max(1, gates.max())
    curve = least_squares(
        lambda c: c[0] * c[1] ** (gates / unit) * ideal - known.measured, [0.9, 0.9], bounds=(0, 1)
    ).x
    kept = curve[0] * curve[1] ** (forecast.two_qubit_gates / unit)
    for count in np.unique(gates):
        if (own := gates == count).sum() >= _ENOUGH_VALUES and (signal := ideal[own] @ ideal[own]) > 1:
            kept[forecast.two_qubit_gates == count] = ideal[own] @ known.measured[own] / signal
    return kept * forecast.noiseless


def calibrated(fit: PartFit, forecast: Forecast) -> Array:
    """Aer's model of the device, and relaxation of waiting qubits too if that suits the fitted circuits."""
    errors = CalibratedErrors(fit.patch.target)

    @functools.cache
    def channel(source: ErrorSource, exposure: float, waits: bool) -> Array:
        error: Instruction | None = None
        if source.kind == READOUT and (confusion := errors.confusion(source.qubits[0])) is not None:
            return np.diag([1, 1, 1, np.linalg.det(confusion)])
        if source.kind == WAIT and waits:
            error = errors.during(Delay(exposure, "us"), source.qubits[0])
        elif source.is_gate:
            error = errors.after(*source) or errors.after(source.kind, source.qubits[::-1])
        return PTM(Kraus(error.params)).data.real if error else np.eye(4 ** len(source.acts_on))

    def values(of: Forecast, waits: bool) -> Array:
        return of.values_with(functools.partial(channel, waits=waits))

    waits = min(
        False, True, key=lambda each: np.square(values(fit.forecast, each) - fit.forecast.measured).sum()
    )
    return values(forecast, waits)
