"""From an experiment's outputs to measurement settings, and from their counts back to the outputs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray
from qiskit.quantum_info import Pauli, PauliList

from rholink.hardware.device import Array, Counts, Template
from rholink.quantum.errors import InputError
from rholink.quantum.experiment import Experiment

from .all_zeros import AllZerosSetting
from .mitigation import Correction, Estimate, Mitigated, ReadoutCorrector
from .settings import Outcomes, PauliSetting, ProbabilitySetting

# Rows are estimated together until their arrays hold about this many numbers.
_CHUNK_NUMBERS = 2**18


@dataclass(frozen=True)
class Measurement:
    """The settings of an experiment, one for each of the template's bases.

    Attributes:
        offset: `(outputs,)`, the identity terms, which need no shots.
    """

    template: Template
    settings: Sequence[PauliSetting | ProbabilitySetting]
    offset: Array

    @property
    def mixed_values(self) -> Array:
        """The outputs in the maximally mixed state."""
        return self.offset + isinstance(self.settings[0], ProbabilitySetting) * 0.5 ** len(
            self.template.measured
        )

    def estimate(
        self, counts: Iterator[Counts], shots: NDArray[np.int64], *, correct_readout: bool = False
    ) -> list[Estimate]:
        """Takes the counts of one batch. Returns the raw estimate, and then any corrected one."""
        values = np.tile(self.offset, (1 + correct_readout, len(shots), 1))
        variances, calibration = np.zeros_like(values), np.zeros_like(values[0])
        # One shot says nothing about the spread.
        degrees = np.where(shots > 1, shots - 1, np.nan)[:, None]
        corrector = ReadoutCorrector(len(self.template.measured))
        for rows, chunk in self._chunks(counts, len(shots)):
            outcomes = [Outcomes(each) for each in chunk]
            versions: list[Sequence[Correction | None]] = [[None] * len(chunk)]
            if correct_readout:
                corrections = [corrector([row.readout for row in each]) for each in chunk]
                versions.append(corrections)
                calibration[rows] = self._calibration_variance(outcomes, corrections)
            for index, version in enumerate(versions):
                for setting, seen, correction in zip(self.settings, outcomes, version, strict=True):
                    mean, variance = setting.moments(seen, correction)
                    values[index, rows] += mean
                    variances[index, rows] += variance / degrees[rows]
        estimates = [Estimate(values[0], variances[0])]
        if correct_readout:
            estimates.append(Mitigated(values[1], variances[1] + calibration, (np.sqrt(calibration),)))
        return estimates

    def _chunks(self, counts: Iterator[Counts], rows: int) -> Iterator[tuple[slice, list[list[Counts]]]]:
        """Yields some rows, and their counts in each setting."""
        start, numbers, taken = 0, 0, []
        for stop in range(1, rows + 1):
            for setting in self.settings:
                taken.append(next(counts))
                numbers += setting.numbers_for(len(taken[-1].counts))
            if numbers >= _CHUNK_NUMBERS or stop == rows:
                count = len(self.settings)
                yield slice(start, stop), [taken[index::count] for index in range(count)]
                start, numbers, taken = stop, 0, []

    def _calibration_variance(self, outcomes: list[Outcomes], corrections: list[Correction]) -> Array | float:
        """To first order. Settings that rest on one calibration err together, so their drifts add up."""
        if not any(correction.drift.any() for correction in corrections):
            return 0.0
        sources = np.array([correction.source for correction in corrections]).T
        shared = (sources[:, :, None] == sources[:, None]).astype(float)
        variance = np.zeros((len(sources), len(self.offset)))
        each = zip(self.settings, outcomes, corrections, strict=True)
        for by_setting in zip(*(setting.drifts(seen, fix) for setting, seen, fix in each), strict=True):
            drifts = np.stack(by_setting, axis=1)
            variance += (drifts * (shared @ drifts)).sum(axis=1)
        return np.maximum(variance, 0)


_measurements: WeakKeyDictionary[Experiment, Measurement] = WeakKeyDictionary()
_outcome_templates: WeakKeyDictionary[Experiment, Template] = WeakKeyDictionary()


def measurement_of(experiment: Experiment) -> Measurement:
    if experiment not in _measurements:
        if experiment.state:
            raise InputError(
                "Only the exact engine without noise gives a state vector: shots do not show amplitudes, and "
                "a noisy state has none. Use observables or measured qubits in place of state=True."
            )
        _measurements[experiment] = (_observables if experiment.measured is None else _outcomes)(experiment)
    return _measurements[experiment]


def outcome_template(experiment: Experiment) -> Template:
    """Reads the experiment's `measured` qubits, which may be too many to list their outcomes."""
    if experiment not in _outcome_templates:
        measured = experiment.measured or ()
        _outcome_templates[experiment] = _template(experiment, measured, ("Z" * len(measured),))
    return _outcome_templates[experiment]


def _outcomes(experiment: Experiment) -> Measurement:
    template = outcome_template(experiment)
    kind = AllZerosSetting if experiment.outputs == 1 else ProbabilitySetting
    return Measurement(template, [kind(len(template.measured))], np.zeros(experiment.outputs))


def _observables(experiment: Experiment) -> Measurement:
    circuit, observables = experiment.circuit, experiment.observables or ()
    terms: dict[str, Array] = {}
    for output, observable in enumerate(observables):
        for label, coefficient in observable.simplify(atol=0, rtol=0).to_list():
            terms.setdefault(label, np.zeros(len(observables)))[output] += coefficient.real
    offset = terms.pop("I" * circuit.num_qubits, np.zeros(len(observables)))
    # Constant observables still get one setting, so that every experiment runs the same way.
    terms = terms or {"Z".rjust(circuit.num_qubits, "I"): np.zeros(len(observables))}
    paulis = PauliList([Pauli(label) for label in terms])
    measured = np.flatnonzero((paulis.x | paulis.z).any(axis=0))
    bases, settings = [], []
    for group in _group(paulis):
        x, z = group.x[:, measured], group.z[:, measured]
        bases.append("".join(np.where((x & z).any(axis=0), "Y", np.where(x.any(axis=0), "X", "Z"))))
        coefficients = np.array([terms[label] for label in group.to_labels()])
        settings.append(PauliSetting((x | z).T.astype(float), coefficients))
    return Measurement(_template(experiment, tuple(measured.tolist()), tuple(bases)), settings, offset)


def _template(experiment: Experiment, measured: tuple[int, ...], bases: tuple[str, ...]) -> Template:
    return Template(experiment.template, measured, bases, experiment.auxiliary, experiment.circuit)


def _group(paulis: PauliList) -> list[PauliList]:
    # Qiskit compares all pairs of terms, which diagonal observables can skip.
    return paulis.group_qubit_wise_commuting() if paulis.x.any() else [paulis]
