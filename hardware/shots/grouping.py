"""From an experiment's outputs to measurement settings, and from their counts back to the outputs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray
from qiskit import QuantumCircuit
from qiskit.quantum_info import Pauli, PauliList, SparsePauliOp

from rholink.hardware.device import Array, Counts, Template
from rholink.quantum.experiment import Experiment


@dataclass(frozen=True)
class PauliSetting:
    """Pauli terms that commute qubit by qubit, so that each shot gives a value of them all.

    Attributes:
        support: `(measured, terms)`, 1 where a term acts on a measured qubit.
        coefficients: `(terms, outputs)`.
    """

    support: Array
    coefficients: Array

    def moments(self, shots: Counts) -> tuple[Array, Array]:
        """The mean and variance over shots. Terms are summed within a shot, which keeps their covariance."""
        values = (1 - 2 * (shots.bits @ self.support % 2)) @ self.coefficients
        shares = shots.counts / shots.counts.sum()
        mean = shares @ values
        return mean, shares @ (values - mean) ** 2


class ProbabilitySetting:
    """The frequency of every outcome in the computational basis."""

    def moments(self, shots: Counts) -> tuple[Array, Array]:
        width = shots.bits.shape[1]
        shares = np.zeros(2**width)
        shares[shots.bits @ (1 << np.arange(width))] = shots.counts / shots.counts.sum()
        return shares, shares * (1 - shares)


@dataclass(frozen=True)
class Measurement:
    """The settings of an experiment, one for each of the template's bases.

    Attributes:
        offset: `(outputs,)`, the identity terms, which need no shots.
    """

    template: Template
    settings: Sequence[PauliSetting | ProbabilitySetting]
    offset: Array

    def estimate(self, counts: Iterator[Counts], shots: NDArray[np.int64]) -> tuple[Array, Array]:
        """Takes the counts of one batch. Returns values and standard errors, both `(rows, outputs)`."""
        values = np.tile(self.offset, (len(shots), 1))
        variances = np.zeros_like(values)
        for row in range(len(shots)):
            for setting in self.settings:
                mean, variance = setting.moments(next(counts))
                values[row] += mean
                variances[row] += variance
        # One shot says nothing about the spread.
        return values, np.sqrt(variances / np.where(shots > 1, shots - 1, np.nan)[:, None])


_measurements: WeakKeyDictionary[Experiment, Measurement] = WeakKeyDictionary()


def measurement_of(experiment: Experiment) -> Measurement:
    if experiment not in _measurements:
        circuit = experiment.template
        if experiment.measured is not None:
            template = Template(circuit, experiment.measured, ("Z" * len(experiment.measured),))
            measurement = Measurement(template, [ProbabilitySetting()], np.zeros(experiment.outputs))
        else:
            assert experiment.observables is not None
            measurement = _measure_observables(circuit, experiment.observables)
        _measurements[experiment] = measurement
    return _measurements[experiment]


def _measure_observables(circuit: QuantumCircuit, observables: Sequence[SparsePauliOp]) -> Measurement:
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
    return Measurement(Template(circuit, tuple(measured.tolist()), tuple(bases)), settings, offset)


def _group(paulis: PauliList) -> list[PauliList]:
    # Qiskit compares all pairs of terms, which diagonal observables can skip.
    return paulis.group_qubit_wise_commuting() if paulis.x.any() else [paulis]
