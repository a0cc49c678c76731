"""What the probes' counts show: each measurement, beside theory at the ε that fits best."""

from functools import cached_property

import numpy as np

from rholink.hardware.device import Array, Device
from rholink.hardware.noise.models import NoiseLike
from rholink.hardware.noise.prediction import predicted_epsilon
from rholink.pipelines.records import Record, inline, optional
from rholink.pipelines.scores import Score
from rholink.quantum.experiment import Experiment

from .fit import SIGNIFICANCE, CountsFit, fit_counts
from .probes import Probes
from .settings import DEPTHS, MAX_CHANNEL_DIMENSION, MIN_SHOTS
from .tomography import Tally, Tomography, frequencies_of

_SHOWN_VALUES = 240
_PREDICTED_PAULIS = 64
_FEWER_SHOTS = (256, 64, 16, 4, 1)


class Quantity(Record):
    measured: Score = inline()
    theory: float


class Arrival(Record):
    """Of the states that arrived. Wide probes show none of these, and only unused levels can take a leak."""

    fidelity: Quantity | None = None
    purity: Quantity | None = None
    leak: Quantity | None = None


class SweepPoint(Record):
    """A step in depth, or in strength: there, `noise` is the named one times `factor`."""

    factor: float | None = optional()
    noise: str | None = optional()
    depth: int | None = optional()
    fit: CountsFit
    arrival: Arrival = inline()
    predicted_epsilon: float


class ShotsPoint(Record):
    """The miss is that of the Pauli expectations from theory, and the error is what shot noise explains."""

    shots: int
    fit: CountsFit
    arrival: Arrival = inline()
    rms_miss: float
    rms_error: float


class PauliValues(Record):
    """The most telling Pauli expectations of each probe, with the errors that theory gives them."""

    theory: Array
    measured: Array
    errors: Array
    deviations: Array


class ChannelDistance(Record):
    value: float
    floor: float


class ProbeFindings(Record):
    """All that the probes say of one noise. `plain` has no gates but those of the preparation."""

    origin: str
    plain: SweepPoint = inline()
    expectations: PauliValues
    distance: ChannelDistance | None
    by_depth: list[SweepPoint]
    by_shots: list[ShotsPoint]


class Examiner:
    """Judges counts `(states, bases, 2^q)` of one set of probes."""

    def __init__(self, probes: Probes, seed: int = 0) -> None:
        self.probes, self._tomography = probes, Tomography(probes)
        self._generator = np.random.default_rng(seed)

    def predict(self, noise: NoiseLike, depth: int = 0) -> float:
        """The ε that the noise's error rates lead one to expect. No circuit runs."""
        return predicted_epsilon(noise, self._experiments[depth]).total

    def point(self, counts: Tally, predicted: float, depth: int | None = None) -> SweepPoint:
        fit = fit_counts(self.probes.ideal, counts, self.probes.mixed)
        arrival = self.arrival(counts, fit.epsilon)
        return SweepPoint(depth=depth, fit=fit, arrival=arrival, predicted_epsilon=predicted)

    def arrival(self, counts: Tally, epsilon: float) -> Arrival:
        n, tomography, kept = self.probes.dimension, self._tomography, 1 - epsilon
        if not self.probes.complete:
            return Arrival()
        return Arrival(
            fidelity=Quantity(measured=tomography.fidelity(counts), theory=kept + epsilon / n),
            purity=Quantity(measured=tomography.purity(counts), theory=kept**2 * (1 - 1 / n) + 1 / n),
            leak=Quantity(measured=tomography.leak(counts), theory=0.0)
            if n < 2**self.probes.qubits
            else None,
        )

    def examine(self, device: Device, shots: int, noise: NoiseLike) -> ProbeFindings:
        """Runs the probes at each depth, in one call to the device. `noise` is what its errors should be."""
        predictions = [self.predict(noise, depth) for depth in DEPTHS]
        counts = self.probes.measure(device, shots, DEPTHS)
        by_depth = list(map(self.point, counts, predictions, DEPTHS))
        epsilon, fewer = by_depth[0].fit.epsilon, [shots // each for each in _FEWER_SHOTS]
        return ProbeFindings(
            origin=f"{device.description}, {shots:,} shots in each basis",
            plain=by_depth[0],
            expectations=self.expectations(counts[0], epsilon),
            distance=self._distance(counts[0], epsilon, shots),
            by_depth=by_depth,
            by_shots=[self._with_shots(counts[0], each) for each in fewer if each >= MIN_SHOTS],
        )

    def expectations(self, counts: Tally, epsilon: float) -> PauliValues:
        places = self._tomography.telling[: _SHOWN_VALUES // len(counts)]
        theory, measured = (
            self._tomography.expectations(each)[:, places].ravel()
            for each in (self.probes.theory(epsilon), frequencies_of(counts))
        )
        shots = np.tile(self._tomography.repeats[places], len(counts)) * counts[0, 0].sum()
        errors = np.sqrt((1 - theory**2).clip(1e-12) / shots)
        deviations = (measured - theory) / errors
        return PauliValues(theory=theory, measured=measured, errors=errors, deviations=deviations)

    @cached_property
    def _experiments(self) -> dict[int, Experiment]:
        paulis = [self._tomography.label(place) for place in self._tomography.telling[:_PREDICTED_PAULIS]]
        circuits = {depth: self.probes.template(depth).circuit for depth in DEPTHS}
        return {
            depth: Experiment(each, each.parameters, observables=paulis) for depth, each in circuits.items()
        }

    def _distance(self, counts: Tally, epsilon: float, shots: int) -> ChannelDistance | None:
        if self.probes.dimension > MAX_CHANNEL_DIMENSION:
            return None
        floor = np.quantile(
            self._tomography.distance_floor(epsilon, shots, self._generator), 1 - SIGNIFICANCE
        )
        return ChannelDistance(value=self._tomography.distance(counts), floor=floor)

    def _with_shots(self, counts: Tally, shots: int) -> ShotsPoint:
        """A random part of the shots is as good as a shorter run, and costs no device time."""
        counts = np.apply_along_axis(self._generator.multivariate_hypergeometric, -1, counts, shots)
        fit = fit_counts(self.probes.ideal, counts, self.probes.mixed)
        values, arrival = self.expectations(counts, fit.epsilon), self.arrival(counts, fit.epsilon)
        miss, error = rms(values.measured - values.theory), rms(values.errors)
        return ShotsPoint(shots=shots, fit=fit, arrival=arrival, rms_miss=miss, rms_error=error)


def rms(values: Array) -> float:
    return float(np.sqrt(np.mean(values**2)))
