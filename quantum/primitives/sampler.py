"""Qiskit's `SamplerV2` on any backend."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from qiskit import QuantumCircuit
from qiskit.primitives import BaseSamplerV2, SamplerPubLike
from qiskit.primitives.containers.sampler_pub import SamplerPub
from qiskit.providers import Options

from rholink.quantum.backend import Backend, checked_backend
from rholink.quantum.engine.engine import EXACT, Engine
from rholink.quantum.errors import InputError, check_count, check_seed
from rholink.quantum.experiment import Experiment
from rholink.quantum.memory import require

from .measurements import MeasuredBits
from .programs import Group, grouped, request_of
from .pubs import Array, FinishedJob, Pub, PubReader, fields_of, listed, require_finite
from .shots import CountedBits, CountedResult, Registers, Tally

_FIELDS = ("circuit", "values", "shots")
_DEFAULT_SHOTS, _MOST_SHOTS = 1024, 10**12
# Rows are simulated and sampled together, up to this many probabilities.
_WINDOW_NUMBERS = 2**20
_BYTES_PER_PROBABILITY = 48
_WHEN_TOO_WIDE = (
    "measure fewer, use an Estimator, or sample a shallow circuit with Aer's own SamplerV2 and its method "
    "matrix_product_state"
)


class Sampler(BaseSamplerV2):
    """Shots from a backend, never corrected. All PUBs of a call run together.

    Aer and IBM give their own counts, and those of an exact backend are drawn from its probabilities.
    The shots of a row come in a random order.

    Args:
        backend: The default is the exact engine.
        seed: Fixes the sequence of draws on an exact backend or Aer. Every row and call gets fresh ones.
            Without it, Aer uses the backend's seed, as a rehearsal always does.
        default_shots: The default is the backend's number, or 1,024 if it is exact.
    """

    def __init__(
        self,
        backend: Backend | None = None,
        seed: int | np.random.Generator | None = None,
        *,
        default_shots: int | None = None,
    ) -> None:
        self.backend = Engine() if backend is None else checked_backend(backend)
        if self.backend.shots is not None and not hasattr(self.backend, "sample"):
            raise InputError(f"{type(backend).__name__} reports no single shots; use a ShotBackend.")
        if not isinstance(seed, np.random.Generator | None):
            check_seed(seed)
        self._generator, self._seeded = np.random.default_rng(seed), seed is not None
        self._gradient_of_chip: str | None = None
        self.default_shots = _checked_shots(default_shots, self.backend.shots or _DEFAULT_SHOTS)

    @property
    def options(self) -> Options:
        """Empty, since the backend holds all settings. Qiskit's gradients and fidelities ask for it."""
        return Options()

    def run(self, pubs: Iterable[SamplerPubLike], *, shots: int | None = None) -> FinishedJob:
        reader, shots = PubReader(), _checked_shots(shots, self.default_shots)
        read = [_read(each, shots, reader) for each in listed(pubs)]
        clean, work = isinstance(self.backend, Engine), []
        for group in grouped(read, self.backend):
            require_finite(group.rows)
            measurements = group.program.reading(clean, partial(MeasuredBits, group.program, clean))
            self._refuse_misread_gradient(read[group.members[0]].outline.circuit, measurements)
            work.append((group, measurements, read[group.members[0]].shots or shots))
        with torch.no_grad():
            tallies = (
                [self._drawn(*each) for each in work] if self.backend.shots is None else self._bought(work)
            )
        results: dict[int, CountedResult] = {}
        for (group, measurements, _), (tally, source) in zip(work, tallies, strict=True):
            own = _results([read[place] for place in group.members], measurements, tally, source)
            results.update(zip(group.members, own, strict=True))
        return FinishedJob([results[place] for place in range(len(read))])

    def _refuse_misread_gradient(self, circuit: QuantumCircuit, measurements: MeasuredBits) -> None:
        """`SamplerQNN` undoes a layout for its values, but its gradient's circuit keeps only the name."""
        if circuit.name == self._gradient_of_chip and not circuit.layout:
            raise InputError(
                "SamplerQNN's gradient reads the wrong qubits of a circuit that was transpiled before it was "
                "measured. Leave it untranspiled, or use CircuitNetwork.from_qnn(qnn)."
            )
        self._gradient_of_chip = f"{circuit.name}_gradient" if measurements.on_chip else None

    def _bought(self, work: Sequence[tuple[Group, MeasuredBits, int]]) -> list[tuple[Tally, str]]:
        if not work:
            return []
        requests = [request_of(each.whole, group.rows, shots) for group, each, shots in work]
        generator = self._generator if self._seeded else None
        counts, source = self.backend.sample(requests, generator)  # type: ignore[attr-defined]
        remaining, tallies = iter(counts), []
        for group, measurements, shots in work:
            rows = list(islice(remaining, len(group.rows)))
            bits = np.vstack([np.zeros((0, len(measurements.qubits)), np.uint8), *(row.bits for row in rows)])
            numbers = np.concatenate([np.zeros(0, np.int64), *(row.counts for row in rows)])
            starts = np.cumsum([0, *(len(row.counts) for row in rows)])
            tallies.append((self._tally(np.pad(bits, [(0, 0), (0, 1)]), numbers, starts, shots), source))
        return tallies

    def _drawn(self, group: Group, measurements: MeasuredBits, shots: int) -> tuple[Tally, str]:
        rows, width, parts = len(group.rows), len(measurements.qubits) + 1, measurements.parts
        for columns, experiment in parts:
            if experiment.outputs > _WINDOW_NUMBERS:
                what = f"Drawing shots from the probabilities of {len(columns)} linked qubits"
                require(_BYTES_PER_PROBABILITY * experiment.outputs, what, _WHEN_TOO_WIDE)
        if len(parts) == 1:
            (columns, experiment), *_ = parts
            owners, outcomes, counts, source = self._histograms(experiment, group.rows, shots)
            bits = np.zeros((len(outcomes), width), np.uint8)
            bits[:, columns] = _bits_of(outcomes, len(columns))
            return self._tally(bits, counts, owners.searchsorted(np.arange(rows + 1)), shots), source
        require((width + 32) * rows * shots, f"Keeping {rows * shots:,} shots", "take fewer")
        bits, source = np.zeros((rows * shots, width), np.uint8), EXACT
        for columns, experiment in parts:
            _, outcomes, counts, source = self._histograms(experiment, group.rows, shots)
            outcomes = self._generator.permuted(outcomes.repeat(counts).reshape(rows, shots), axis=1)
            bits[:, columns] = _bits_of(outcomes.ravel(), len(columns))
        return self._tally(bits, np.ones(len(bits), np.int64), np.arange(rows + 1) * shots, shots), source

    def _histograms(
        self, experiment: Experiment, rows: Array, shots: int
    ) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.int64], str]:
        """The row, the number and the count of each outcome that occurred, and the origin."""
        window, found = max(1, _WINDOW_NUMBERS // experiment.outputs), []
        for start in range(0, max(len(rows), 1), window):
            result = self.backend.run([request_of(experiment, rows[start : start + window])])[0]
            probabilities = np.maximum(result.values.numpy(), 0)
            if not np.isfinite(totals := probabilities.sum(axis=1, keepdims=True)).all():
                raise InputError("A PUB's values give a gate an angle that is not finite. Check them.")
            drawn = self._generator.multinomial(shots, probabilities / totals)
            owners, outcomes = drawn.nonzero()
            found.append((owners + start, outcomes, drawn[owners, outcomes]))
        owners, outcomes, counts = np.hstack(found)
        return owners, outcomes, counts, result.origin

    def _tally(self, bits: NDArray[np.uint8], counts: NDArray[np.int64], starts: Any, shots: int) -> Tally:
        return Tally(bits, counts, starts.tolist(), shots, int(self._generator.integers(2**62)))


def _checked_shots(shots: Any, default: int) -> int:
    if shots is None:
        return default
    check_count("Shots", shots, _MOST_SHOTS)
    return int(shots)


def _read(given: Any, shots: int, reader: PubReader) -> Pub:
    if isinstance(given, QuantumCircuit):
        given = (given,)
    elif isinstance(given, SamplerPub):
        given = given.circuit, given.parameter_values, given.shots
    circuit, values, own = fields_of(given, _FIELDS, 1)
    return reader.read(circuit, values, _checked_shots(own, shots))


def _bits_of(outcomes: NDArray[np.int64], width: int) -> NDArray[np.uint8]:
    return np.unpackbits(outcomes.astype("<u8")[:, None].view(np.uint8), 1, count=width, bitorder="little")


def _results(
    pubs: Sequence[Pub], measurements: MeasuredBits, tally: Tally, source: str
) -> Iterator[CountedResult]:
    rows, origin = range(0), f"{source}, {tally.shots:,} shots"
    for pub in pubs:
        rows = range(rows.stop, rows.stop + len(pub.rows))
        registers: dict[str, Any] = {
            name: CountedBits(tally, columns, rows, pub.shape)
            for name, columns in measurements.registers.items()
        }
        data = Registers(CountedBits(tally, measurements.for_qnn, rows, pub.shape), registers)
        metadata = {"origin": origin, "shots": tally.shots, "circuit_metadata": pub.outline.circuit.metadata}
        yield CountedResult(data, metadata)
