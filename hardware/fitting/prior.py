"""What is believed of a device's rates before any result: its calibration, and how far that tends to be off.

The fit moves *factors*, which are normal about zero. A coherent rate is a sum of factors, and any other is
the calibration's rate times the exponential of such a sum. Sources share some factors, so that a few
circuits move the rates together, and only many circuits tell them apart.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from qiskit.transpiler import Target
from scipy import sparse

from rholink.hardware.device import Array
from rholink.hardware.noise.fitted.sources import (
    COUPLING,
    CROSSTALK,
    DRIVEN_COUPLING,
    READOUT,
    WAIT,
    ErrorSource,
    is_coherent,
)


class _Spread(NamedTuple):
    """A group of factors: their usual size, and how many well-measured factors that guess is worth."""

    name: str
    size: float
    weight: float = 1.0


# In radians, for each gate or each µs.
_GATE_ANGLES = {1: 0.005, 2: 0.02}
_OTHER_ANGLES = {WAIT: 0.1, COUPLING: 0.2, DRIVEN_COUPLING: 0.1, CROSSTALK: 0.03}
_OWN, _OF_SOURCE, _OF_DEVICE = _Spread("term", 1.5, 30), _Spread("source", 0.7, 5), _Spread("device", 0.5, 5)
# Where a calibration gives no figure, or 0. A factor could not move a rate of 0.
_LEAST_ERROR, _USUAL_SECONDS = 1e-5, 1e-4
_LARGEST_LOGARITHM = 12


class Prior:
    """`groups` gives each factor's place in `sizes` and `weights`."""

    def __init__(self, terms: Sequence[tuple[ErrorSource, str]], target: Target) -> None:
        lifetimes = _lifetimes(target)
        self.coherent = np.array([is_coherent(term) for _, term in terms])
        self.calibrated = np.array([_calibrated(*each, target, lifetimes) for each in terms])
        factors: dict[tuple[_Spread, object], list[int]] = defaultdict(list)
        for index, (source, term) in enumerate(terms):
            if is_coherent(term):
                angle = _OTHER_ANGLES.get(source.kind) or _GATE_ANGLES[len(source.qubits)]
                factors[_Spread(f"{source.kind} {term}", angle), index].append(index)
                factors[_Spread(f"every {source.kind}", angle / 2), term].append(index)
            else:
                for factor in ((_OWN, index), (_OF_SOURCE, source), (_OF_DEVICE, None)):
                    factors[factor].append(index)
        spreads = {spread: number for number, spread in enumerate(dict.fromkeys(key[0] for key in factors))}
        self.groups = np.array([spreads[spread] for spread, _ in factors])
        self.sizes, self.weights = np.array([spread[1:] for spread in spreads]).T
        moved = list(factors.values())
        rows, starts = np.concatenate(moved), np.cumsum([0, *map(len, moved)])
        self._sums = sparse.csc_array((np.ones(len(rows)), rows, starts), shape=(len(terms), len(moved)))
        self.is_angle = self.coherent[rows[starts[:-1]]]

    def rates(self, factors: Array) -> Array:
        sums = self._sums @ factors
        return np.where(self.coherent, sums, self.calibrated * np.exp(sums.clip(max=_LARGEST_LOGARITHM)))

    def slopes(self, factors: Array) -> sparse.csc_array:
        """`(rates, factors)`."""
        return sparse.diags_array(np.where(self.coherent, 1, self.rates(factors))) @ self._sums


def _lifetimes(target: Target) -> list[tuple[float, float]]:
    known = target.qubit_properties or [None] * target.num_qubits
    return [((each and each.t1) or _USUAL_SECONDS, (each and each.t2) or _USUAL_SECONDS) for each in known]


def _calibrated(
    source: ErrorSource, term: str, target: Target, lifetimes: list[tuple[float, float]]
) -> float:
    if is_coherent(term):
        return 0.0
    if source.kind == WAIT:
        t1, t2 = lifetimes[source.qubits[0]]
        return 1e-6 / t1 if term == "decay" else 1e-6 * max(1 / t2 - 0.5 / t1, 0.1 / t1) / 2
    calibration = target[source.kind]
    entry = calibration.get(source.qubits) or calibration.get(source.qubits[::-1])
    error, seconds = max((entry and entry.error) or 0, _LEAST_ERROR), (entry and entry.duration) or 0
    if source.kind == READOUT:
        return -math.log1p(-2 * min(error, 0.4)) / 2
    decays = [max(seconds / lifetimes[qubit][0], _LEAST_ERROR) for qubit in source.qubits]
    if term.startswith("decay"):
        return decays[term.endswith("second")]
    # An average gate error e is a chance of e·(d+1)/d of some Pauli flip. A decay of γ makes up γ/2 of it.
    size = 2 ** len(source.qubits)
    flips = min(error, 0.5) * (size + 1) / size
    return max(flips - sum(decays) / 2, flips / 4) / (size**2 - 1)
