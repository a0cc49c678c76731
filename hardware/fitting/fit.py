"""A device's errors, fitted to measured circuits, and what they predict for others."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from qiskit.transpiler import Target
from scipy.cluster.hierarchy import DisjointSet

from rholink.hardware.device import Array, Template
from rholink.hardware.noise.fitted.device import FittedDevice
from rholink.hardware.noise.fitted.patch import Patch, describe_qubits
from rholink.hardware.noise.fitted.sources import ErrorSource, generators
from rholink.hardware.noise.fitted.timeline import Timeline
from rholink.hardware.transpile import active_qubits
from rholink.quantum.errors import InputError

from .drift import DECISIVE_ODDS, latest
from .forecast import Forecast
from .prior import Prior
from .results import MeasuredCircuit
from .solver import Solution, solve

MAX_QUBITS = 40
_ORDER = (
    "Check on every line that z follows the order of 'qubits' and is +1 for a 0, and that the first of "
    "'qubits' is the rightmost character of an outcome."
)
# In standard errors: by how much another reading of the results must match the circuits better.
_CLEARLY = 5


class PredictedValues(NamedTuple):
    """Of each value of a `Forecast`, with its standard error. A measured value adds its shot noise."""

    values: Array
    errors: Array


class PartFit:
    """The fit of some qubits that circuits use together.

    Attributes:
        forecast: Of the circuits that it was fitted to.
        drift_log_odds: For a change between their jobs, if they name several.
    """

    def __init__(
        self, circuits: Sequence[MeasuredCircuit], patch: Patch, start: "PartFit | None" = None
    ) -> None:
        self.patch, self.circuits, self.forecast = patch, circuits, Forecast(circuits, patch)
        self._prior = Prior(self.forecast.terms, patch.target)
        _check_bit_order(self.forecast)
        try:
            self._pooled: Solution = solve(self.forecast, self._prior, start._pooled if start else None)
        except np.linalg.LinAlgError as error:  # Some rate has grown without bound.
            raise InputError(f"No device's errors explain these results. {_ORDER}") from error
        self._solution, self.drift_log_odds = self._pooled, None
        if (jobs := job_numbers(circuits)).any():
            found = latest(self.forecast, self._prior, self._pooled, jobs[self.forecast.owners])
            self._solution, self.drift_log_odds = found
        self.rates = self._prior.rates(self._solution.factors)

    @property
    def drifted(self) -> bool:
        return self.drift_log_odds is not None and bool(self.drift_log_odds >= np.log(DECISIVE_ODDS))

    @functools.cached_property
    def spread(self) -> Array:
        """The rates' covariance is this times its transpose."""
        return self._prior.slopes(self._solution.factors) @ self._solution.spread

    def predict(self, forecast: Forecast) -> PredictedValues:
        values, slopes = forecast.values_and_slopes(self.rates)
        variances = np.square(slopes @ self.spread).sum(axis=1) + self._solution.misfit * forecast.lengths
        return PredictedValues(values, np.sqrt(variances))


def _check_bit_order(forecast: Forecast) -> None:
    """Noise weakens a circuit's values, and neither mirrors nor negates them."""
    singles = np.flatnonzero(forecast.singles[:, 0] == forecast.singles[:, 1])
    ideal, owners = forecast.noiseless[singles], forecast.owners[singles]
    given, mirror = forecast.measured[singles], np.lexsort((-singles, owners))
    others = {"their qubits in reverse order": given[mirror], "the opposite sign": -given}
    fault = max(others, key=lambda name: ideal @ others[name])
    gains, signal = np.bincount(owners, ideal * (others[fault] - given)), ideal @ ideal
    if gains.sum() > max(_CLEARLY * float(np.linalg.norm(gains - gains.mean())), signal / 10, 1):
        raise InputError(f"These results match their circuits better with {fault}. {_ORDER}")


def fitted_device(parts: Sequence[PartFit], fitted_to: str, calibrated: str) -> FittedDevice:
    """Errors between neighbouring parts never acted in any circuit, and keep their prior."""
    first = parts[0].patch
    patch = Patch(first.device, first.target, tuple(sorted(q for part in parts for q in part.patch.qubits)))
    rates, errors = dict[ErrorSource, Array](), dict[ErrorSource, Array]()
    for part in parts:
        rates |= part.forecast.by_source(part.rates)
        errors |= part.forecast.by_source(np.linalg.norm(part.spread, axis=1))
    used = {pair for part in parts for each in part.circuits for pair in _couplers_of(each)}
    patch = replace(patch, avoid=tuple(pair for pair in patch.couplers if pair not in used))
    for source in Timeline(patch.target, patch.qubits).sources():
        if source not in rates:
            prior = Prior([(source, term) for term in generators(source)], patch.target)
            slopes = prior.slopes(np.zeros(len(prior.groups)))
            rates[source], errors[source] = (
                prior.calibrated,
                np.sqrt(slopes**2 @ prior.sizes[prior.groups] ** 2),
            )
    return FittedDevice(patch, rates, errors, fitted_to, calibrated)


def parts_of(
    circuits: Sequence[MeasuredCircuit], device: str, target: Target
) -> dict[Patch, list[MeasuredCircuit]]:
    """Qubits that share no circuit are fitted apart, which keeps a whole chip's results cheap."""
    together, used = DisjointSet(), [qubits_of(each) for each in circuits]
    for qubits in used:
        for qubit in qubits:
            together.add(qubit)
            together.merge(qubits[0], qubit)
    parts = {}
    for qubits in sorted(map(sorted, together.subsets())):
        if len(qubits) > MAX_QUBITS:
            raise InputError(
                f"The circuits overlap on {len(qubits)} qubits ({describe_qubits(qubits)}), and a fit takes "
                f"up to {MAX_QUBITS}. Give those of one region, or of one job."
            )
        own = [each for each, on in zip(circuits, used, strict=True) if on[0] in qubits]
        parts[Patch(device, target, tuple(qubits))] = own
    return parts


def qubits_of(measured: MeasuredCircuit) -> list[int]:
    return active_qubits(Template(measured.circuit, measured.qubits, ()))


def _couplers_of(measured: MeasuredCircuit) -> set[tuple[int, ...]]:
    circuit = measured.circuit
    pairs = {step.qubits for step in circuit.data if len(step.qubits) == 2 and not step.is_directive()}
    return {tuple(sorted(circuit.find_bit(qubit).index for qubit in pair)) for pair in pairs}


def job_numbers(circuits: Sequence[MeasuredCircuit]) -> np.ndarray:
    """From 0: by their numbers if jobs are numbered, or else as they first appear."""
    jobs = list(dict.fromkeys(each.job for each in circuits))
    if all(job and job.isdecimal() for job in jobs):
        jobs.sort(key=lambda job: (len(job or ""), job))
    number = {job: index for index, job in enumerate(jobs)}
    return np.array([number[each.job] for each in circuits])
