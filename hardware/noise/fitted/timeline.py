"""Which errors a circuit meets, and for how long, when each gate runs as late as it can, as at IBM."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from qiskit import QuantumCircuit
from qiskit.circuit import CircuitInstruction
from qiskit.transpiler import Target

from rholink.hardware.noise.gate_errors import delay_seconds

from .sources import COUPLING, CROSSTALK, DRIVEN_COUPLING, READOUT, WAIT, ErrorSource

# Times are whole picoseconds, so that those which should be equal are.
_SECOND, _MICROSECOND = 10**12, 10**6
# The same pulses, whichever qubit is named first.
_SYMMETRIC = ("cz", "rzz")
_GAPS = ("barrier", "delay", "id")
_WITHOUT_ERROR = (*_GAPS, "rz", "kraus", "reset", "measure")


class TimedStep(NamedTuple):
    """A step of the circuit, an error that lasts for `exposure`, or a gate and then its error."""

    step: CircuitInstruction | None
    qubits: tuple[int, ...]
    source: ErrorSource | None
    exposure: float = 1.0


class _Span(NamedTuple):
    start: int
    end: int


class Timeline:
    """Schedules circuits that are in a device's gates, and on some of its `qubits`."""

    def __init__(self, target: Target, qubits: Collection[int]) -> None:
        self._qubits, self._dt = sorted(qubits), target.dt
        self._durations = {
            (name, on): round(((entry and entry.duration) or 0) * _SECOND)
            for name in target.operation_names
            for on, entry in target[name].items()
            if on is not None and all(qubit in qubits for qubit in on)
        }
        self.couplers = sorted({(min(on), max(on)) for _, on in self._durations if len(on) == 2})
        self._sides = [*self.couplers, *(pair[::-1] for pair in self.couplers)]

    def sources(self) -> list[ErrorSource]:
        """All that can act on such circuits."""
        gates = {source for gate in self._durations if (source := _source_of(*gate))}
        beside = [(far, *side) for far, near in self._sides for side in self._sides if side[0] == near]
        return [
            *sorted(gates),
            *(ErrorSource(kind, (qubit,)) for kind in (WAIT, READOUT) for qubit in self._qubits),
            *(ErrorSource(kind, pair) for kind in (COUPLING, DRIVEN_COUPLING) for pair in self.couplers),
            *(ErrorSource(CROSSTALK, three) for three in sorted(beside) if three[0] != three[2]),
        ]

    def events(self, circuit: QuantumCircuit, measured: Sequence[int] = ()) -> list[TimedStep]:
        """In an order in which they can be applied. The measured qubits are all read at the end."""
        steps = self._scheduled(circuit)
        # The sort is stable, so an error comes after the gates that start when it does.
        timed = sorted([*steps, *self._between(steps)], key=lambda each: each[0].start)
        readings = [TimedStep(None, (qubit,), ErrorSource(READOUT, (qubit,))) for qubit in measured]
        return [event for _, event in timed] + readings

    def _scheduled(self, circuit: QuantumCircuit) -> list[tuple[_Span, TimedStep]]:
        """The circuit ends at time 0."""
        place = {qubit: index for index, qubit in enumerate(circuit.qubits)}
        starts: dict[int, int] = defaultdict(int)
        steps = []
        for step in reversed(circuit.data):
            name, qubits = step.name, tuple([place[qubit] for qubit in step.qubits])
            end = min([starts[qubit] for qubit in qubits], default=0)
            start = end - self._durations.get((name, qubits), 0)
            if name == "delay":
                start = end - round(delay_seconds(step.operation, self._dt) * _SECOND)
            for qubit in qubits:
                starts[qubit] = start
            if name not in _GAPS:
                source = _source_of(name, qubits)
                steps.append(
                    (_Span(start, end), TimedStep(step, source.qubits if source else qubits, source))
                )
        return steps[::-1]

    def _between(self, steps: list[tuple[_Span, TimedStep]]) -> Iterator[tuple[_Span, TimedStep]]:
        """The errors of qubits that wait, and those between neighbours."""
        waits: dict[int, list[_Span]] = defaultdict(list)
        driven: dict[int, dict[_Span, int]] = defaultdict(dict)  # Each two-qubit gate's other qubit.
        free: dict[int, int] = {}
        for span, event in steps:
            for qubit in event.qubits:
                if qubit in free or event.source:  # Until its first pulse, nothing changes a qubit in |0⟩.
                    if span.start > free.get(qubit, span.start):
                        waits[qubit].append(_Span(free[qubit], span.start))
                    free[qubit] = span.end
                if event.source and len(event.qubits) == 2:
                    driven[qubit][span] = sum(event.qubits) - qubit
        for qubit, time in free.items():
            if time < 0:
                waits[qubit].append(_Span(time, 0))
            yield from (_lasting(WAIT, (qubit,), span) for span in waits[qubit])
        for first, second in self.couplers:
            for _, both in _overlaps(waits[first], waits[second]):
                yield _lasting(COUPLING, (first, second), both)
            for gate, both in _overlaps(list(driven[first]), list(driven[second])):
                if driven[first][gate] != second:
                    yield _lasting(DRIVEN_COUPLING, (first, second), both)
        for near, other in self._sides:
            for gate, both in _overlaps(list(driven[near]), waits[other]):
                yield _lasting(CROSSTALK, (driven[near][gate], near, other), both, gate.end - gate.start)


def _source_of(gate: str, qubits: tuple[int, ...]) -> ErrorSource | None:
    if gate in _WITHOUT_ERROR:
        return None
    return ErrorSource(gate, tuple(sorted(qubits)) if gate in _SYMMETRIC else qubits)


def _lasting(
    kind: str, qubits: tuple[int, ...], span: _Span, unit: int = _MICROSECOND
) -> tuple[_Span, TimedStep]:
    source = ErrorSource(kind, qubits)
    return span, TimedStep(None, source.acts_on, source, (span.end - span.start) / unit)


def _overlaps(these: list[_Span], those: list[_Span]) -> Iterator[tuple[_Span, _Span]]:
    """Each of `these` with each time that it shares with one of `those`. Both lists are in order."""
    mine = theirs = 0
    while mine < len(these) and theirs < len(those):
        this, that = these[mine], those[theirs]
        both = _Span(max(this.start, that.start), min(this.end, that.end))
        if both.start < both.end:
            yield this, both
        mine, theirs = mine + (this.end <= that.end), theirs + (that.end <= this.end)
