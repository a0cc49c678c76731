"""From the probes' counts to plain data: each measurement, beside theory at the ε that fits best."""

from functools import cached_property
from typing import Any

import numpy as np

from rholink.hardware.device import Array, Device
from rholink.hardware.noise.models import NoiseLike
from rholink.hardware.noise.prediction import predicted_epsilon
from rholink.quantum.experiment import Experiment

from .fit import SIGNIFICANCE, fit_counts
from .probes import Probes
from .settings import DEPTHS, MAX_CHANNEL_DIMENSION, MIN_SHOTS
from .tomography import Tally, Tomography, frequencies_of

_SHOWN_VALUES = 240
_PREDICTED_PAULIS = 64
_FEWER_SHOTS = (256, 64, 16, 4, 1)


class Examiner:
    """Judges counts `(states, bases, 2^q)` of one set of probes."""

    def __init__(self, probes: Probes, seed: int = 0) -> None:
        self.probes, self._tomography = probes, Tomography(probes)
        self._generator = np.random.default_rng(seed)

    def predict(self, noise: NoiseLike, depth: int = 0) -> float:
        """The ε that the noise's error rates lead one to expect. No circuit runs."""
        return predicted_epsilon(noise, self._experiments[depth]).total

    def point(self, counts: Tally) -> dict[str, Any]:
        """What each step of a sweep shows."""
        fit = fit_counts(self.probes.ideal, counts, self.probes.mixed)
        return {"fit": fit.as_data(), **self.states(counts, fit.epsilon)}

    def states(self, counts: Tally, epsilon: float) -> dict[str, Any]:
        """Fidelity, purity and leak, with what the law gives at this ε. None where there is no such thing."""
        n, tomography = self.probes.dimension, self._tomography
        if not self.probes.complete:
            return dict.fromkeys(("fidelity", "purity", "leak"))
        return {
            "fidelity": tomography.fidelity(counts)._asdict() | {"theory": 1 - epsilon + epsilon / n},
            "purity": tomography.purity(counts)._asdict()
            | {"theory": (1 - epsilon) ** 2 * (1 - 1 / n) + 1 / n},
            "leak": tomography.leak(counts)._asdict() | {"theory": 0.0}
            if n < 2**self.probes.qubits
            else None,
        }

    def examine(self, device: Device, shots: int, noise: NoiseLike) -> dict[str, Any]:
        """Runs the probes at each depth, in one call to the device. `noise` is what its errors should be."""
        predictions = [self.predict(noise, depth) for depth in DEPTHS]
        counts = self.probes.measure(device, shots, DEPTHS)
        by_depth = [
            {"depth": depth, **self.point(each), "predicted_epsilon": predicted}
            for depth, each, predicted in zip(DEPTHS, counts, predictions, strict=True)
        ]
        epsilon, fewer = by_depth[0]["fit"]["epsilon"], [shots // each for each in _FEWER_SHOTS]
        return {
            "origin": f"{device.description}, {shots:,} shots in each basis",
            **by_depth[0],
            "expectations": {name: x.tolist() for name, x in self.expectations(counts[0], epsilon).items()},
            "distance": self._distance(counts[0], epsilon, shots),
            "by_depth": by_depth,
            "by_shots": [self._with_shots(counts[0], each) for each in fewer if each >= MIN_SHOTS],
        }

    def expectations(self, counts: Tally, epsilon: float) -> dict[str, Array]:
        """The most telling Pauli expectations of each probe, with the errors that theory gives them."""
        places = self._tomography.telling[: _SHOWN_VALUES // len(counts)]
        theory, measured = (
            self._tomography.expectations(each)[:, places]
            for each in (self.probes.theory(epsilon), frequencies_of(counts))
        )
        errors = np.sqrt(
            (1 - theory**2).clip(1e-12) / (self._tomography.repeats[places] * counts[0, 0].sum())
        )
        deviations = (measured - theory) / errors
        values = {"theory": theory, "measured": measured, "errors": errors, "deviations": deviations}
        return {name: each.ravel() for name, each in values.items()}

    @cached_property
    def _experiments(self) -> dict[int, Experiment]:
        paulis = [self._tomography.label(place) for place in self._tomography.telling[:_PREDICTED_PAULIS]]
        circuits = {depth: self.probes.template(depth).circuit for depth in DEPTHS}
        return {
            depth: Experiment(each, each.parameters, observables=paulis) for depth, each in circuits.items()
        }

    def _distance(self, counts: Tally, epsilon: float, shots: int) -> dict[str, float] | None:
        if self.probes.dimension > MAX_CHANNEL_DIMENSION:
            return None
        floors = self._tomography.distance_floor(epsilon, shots, self._generator)
        return {"value": self._tomography.distance(counts), "floor": np.quantile(floors, 1 - SIGNIFICANCE)}

    def _with_shots(self, counts: Tally, shots: int) -> dict[str, Any]:
        """A random part of the shots is as good as a shorter run, and costs no device time."""
        histograms = counts.reshape(-1, counts.shape[-1])
        drawn = [self._generator.multivariate_hypergeometric(each, shots) for each in histograms]
        counts = np.reshape(drawn, counts.shape)
        point = self.point(counts)
        values = self.expectations(counts, point["fit"]["epsilon"])
        misses = {"rms_miss": values["measured"] - values["theory"], "rms_error": values["errors"]}
        return {
            "shots": shots,
            **point,
            **{name: float(np.sqrt(np.mean(x**2))) for name, x in misses.items()},
        }
