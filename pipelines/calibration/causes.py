"""Which of the fitted errors move the measured values most."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from rholink.hardware.fitting.fit import PartFit
from rholink.hardware.noise.fitted import sources
from rholink.hardware.noise.fitted.sources import ErrorSource

from .results import Cause

_OF_WAITING = {
    "rotation Z": "Detuning while waiting",
    "flip Z": "Dephasing while waiting",
    "decay": "Decay while waiting",
}
_OF_KIND = {
    sources.READOUT: "Readout",
    sources.COUPLING: "ZZ between neighbours",
    sources.DRIVEN_COUPLING: "ZZ between neighbours",
    sources.CROSSTALK: "Crosstalk beside a gate",
}


def causes_of(fits: Sequence[PartFit]) -> list[Cause]:
    """The largest first. Those that no circuit meets are left out."""
    squares, doubts = Counter[str](), Counter[str]()
    places: dict[str, Counter[ErrorSource]] = defaultdict(Counter)
    for fit in fits:
        values, slopes = fit.forecast.values_and_slopes(fit.rates)
        members: dict[str, dict[ErrorSource, list[int]]] = defaultdict(lambda: defaultdict(list))
        for index, (source, term) in enumerate(fit.forecast.terms):
            members[_name(source, term)][source].append(index)
        for name, by_source in members.items():
            without = fit.rates.copy()
            for source, own in by_source.items():
                without[own] = 0
                places[name][source] += np.square(slopes[:, own] @ fit.rates[own]).sum()
            if places[name].total():
                squares[name] += np.square(fit.forecast.values(without) - values).sum()
                moved = np.flatnonzero(without != fit.rates)
                doubts[name] += np.square(slopes[:, moved] @ fit.spread[moved]).sum()
    count = sum(len(fit.forecast.measured) for fit in fits)
    return [
        Cause(
            name=name,
            rms=float(np.sqrt(total / count)),
            rms_error=float(np.sqrt(doubts[name] / count)),
            largest=str(places[name].most_common(1)[0][0]),
        )
        for name, total in squares.most_common()
    ]


def _name(source: ErrorSource, term: str) -> str:
    if not source.is_gate:
        return _OF_KIND.get(source.kind) or _OF_WAITING[term]
    kind = "Coherent errors" if sources.is_coherent(term) else "Decay" if "decay" in term else "Pauli errors"
    return f"{kind} in {'two' if len(source.qubits) == 2 else 'one'}-qubit gates"
