"""The shots that the ledger holds or awaits, and dealing them out so that a backend gets none twice."""

import itertools
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from rholink.hardware.device import Array, Batch, Counts, Readout, Template

from .errors import LedgerError
from .job import Job
from .ledger import Ledger
from .payload import from_bytes
from .shot_requests import ANGLE_STEP, Claim, Integers, ShotRequest, as_records

# Another run's arithmetic may round differently, so rows this near are the same row.
_TOLERANCE = 2.5 * ANGLE_STEP
_NEIGHBOURS = 4

# For a job's tag and a block's number, how many shots of each stored row have been dealt.
Dealt = dict[tuple[str, int], Integers]


class ShotRange(NamedTuple):
    """A run of a block's shots, counted through its slots."""

    tag: str
    block: int
    start: int
    stop: int


@dataclass
class Allotment:
    """Which stored shots would go to each row of some requests, and how many would still be missing."""

    spans: dict[ShotRequest, list[deque[ShotRange]]]
    missing: dict[ShotRequest, Integers]
    dealt: Dealt
    jobs: dict[str, Job] = field(default_factory=dict)
    damage: list[LedgerError] = field(default_factory=list)

    @property
    def missing_shots(self) -> int:
        return sum(int(shots.sum()) for shots in self.missing.values())

    def main_source(self, request: ShotRequest) -> Job | None:
        """The job that gives most of a request's shots, or None if more are missing."""
        shots = Counter({"": int(self.missing[request].sum())})
        for span in itertools.chain.from_iterable(self.spans[request]):
            shots[span.tag] += span.stop - span.start
        return self.jobs.get(shots.most_common(1)[0][0])


@dataclass(frozen=True)
class RowCounts:
    """The shots of one row in one basis, and how many of them each set of qubits read."""

    counts: Counts
    basis: str
    qubits: dict[tuple[int, ...], int]
    template: Template
    angles: Array
    # The counts again, apart for each job's tag and the qubits that it read.
    sources: dict[tuple[str, tuple[int, ...]], Counts]


def serves(job: Job, requests: Sequence[ShotRequest]) -> bool:
    """A damaged job may have only a piece of a key."""
    return any(block.key in request.key for block in job.blocks for request in requests)


def allot(ledger: Ledger, jobs: Sequence[Job], requests: Sequence[ShotRequest], dealt: Dealt) -> Allotment:
    """Takes from the jobs in their order, so that a program gets the same shots each time that it runs."""
    result = Allotment(
        {request: [deque() for _ in request.rows] for request in requests},
        {request: request.shots.copy() for request in requests},
        dict(dealt),
    )
    by_key = {request.key: request for request in requests}
    for job in jobs:
        arrays = None
        for number, block in enumerate(job.blocks):
            request = by_key.get(block.key)
            if request is None or not result.missing[request].any():
                continue
            try:
                arrays = arrays or from_bytes(ledger.rows(job))
            except LedgerError as error:
                result.damage.append(error)
                break
            rows, held = arrays[f"rows{number}"], arrays[f"slots{number}"] * job.chunk
            taken = result.dealt.get((job.tag, number), np.zeros_like(held)).copy()
            starts, missing = np.cumsum(held) - held, result.missing[request]
            wanting = np.flatnonzero(missing)
            _, near = KDTree(rows).query(
                request.rows[wanting], _NEIGHBOURS, p=np.inf, distance_upper_bound=_TOLERANCE
            )
            # Every row takes from its nearest stored row before any takes from its second nearest.
            for rank, place in zip(*np.nonzero(len(rows) > near.T), strict=True):
                row, stored = wanting[place], near[place, rank]
                if shots := int(min(missing[row], held[stored] - taken[stored])):
                    start = int(starts[stored] + taken[stored])
                    result.spans[request][row].append(ShotRange(job.tag, number, start, start + shots))
                    missing[row] -= shots
                    taken[stored] += shots
                    result.jobs[job.tag], result.dealt[job.tag, number] = job, taken
    return result


class Dealer:
    """Reads the shots of an allotment whose jobs are done."""

    def __init__(self, ledger: Ledger, allotment: Allotment) -> None:
        self._jobs, self._spans = allotment.jobs, allotment.spans
        self._file = cache(lambda tag: from_bytes(ledger.shots(self._jobs[tag])))
        self._array = cache(lambda tag, name: self._file(tag)[name])
        self._read_qubits = cache(lambda tag: self._jobs[tag].read_qubits)
        self._readout = cache(self._mixed_readout)

    def deal(self, batch: Batch, claim: Claim) -> Iterator[RowCounts]:
        """Row by row and basis by basis, each with exactly its own number of shots."""
        for row, shots in zip(claim.rows.tolist(), batch.shots.tolist(), strict=True):
            for request in claim.requests:
                yield self._read(_take(self._spans[request][row], shots), request, row)

    def _read(self, spans: list[ShotRange], request: ShotRequest, row: int) -> RowCounts:
        pieces: dict[tuple[str, tuple[int, ...]], list[NDArray[np.uint8]]] = {}
        for tag, number, start, stop in spans:
            bits, block = self._array(tag, f"shots{number}"), self._jobs[tag].blocks[number]
            each = block.repeats * self._jobs[tag].chunk
            for part in range(start // each, -(-stop // each)):
                piece = bits[max(start, part * each) : min(stop, (part + 1) * each)]
                pieces.setdefault((tag, tuple(block.read[part])), []).append(piece)
        sources = Counter({source: sum(map(len, own)) for source, own in pieces.items()})
        width = len(request.template.measured)
        tallies = {source: _tally(own, width) for source, own in pieces.items()}
        whole = (
            _tally([*itertools.chain(*pieces.values())], width)
            if len(pieces) > 1
            else next(iter(tallies.values()))
        )
        readout = self._readout(
            tuple((*source, shots / sources.total()) for source, shots in sources.items())
        )
        qubits: Counter[tuple[int, ...]] = Counter()
        for (_, read), shots in sources.items():
            qubits[read] += shots
        return RowCounts(
            replace(whole, readout=readout),
            request.basis,
            qubits,
            request.template,
            request.rows[row],
            tallies,
        )

    def _mixed_readout(self, sources: tuple[tuple[str, tuple[int, ...], float], ...]) -> Readout:
        """A row that was read on several parts has the mean of their errors."""
        flips: Any = 0.0
        variance = 0.0
        for tag, qubits, share in sources:
            flips += share * self._array(tag, "misread")[np.searchsorted(self._read_qubits(tag), qubits)]
            variance += share**2 / (self._jobs[tag].readout_repeats * self._jobs[tag].chunk)
        confusion = np.array([[1 - flips[:, 0], flips[:, 0]], [flips[:, 1], 1 - flips[:, 1]]])
        return Readout(confusion.transpose(2, 0, 1).copy(), round(1 / variance))


def _tally(pieces: list[NDArray[np.uint8]], width: int) -> Counts:
    outcomes, counts = np.unique(as_records(np.concatenate(pieces)), return_counts=True)
    return Counts(np.unpackbits(outcomes[:, None].view(np.uint8), axis=1, count=width), counts)


def _take(spans: deque[ShotRange], shots: int) -> list[ShotRange]:
    taken = []
    while shots:
        span = spans.popleft()
        if span.stop - span.start > shots:
            spans.appendleft(span._replace(start=span.start + shots))
            span = span._replace(stop=span.start + shots)
        taken.append(span)
        shots -= span.stop - span.start
    return taken
