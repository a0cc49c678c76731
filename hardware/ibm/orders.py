"""From the shots that are missing to as few jobs as will carry them.

All circuits of a job run for one number of shots, the chunk. A slot is one chunk on one part of the chip,
and a row takes as many slots as it needs. Slots go part by part, so most rows are read on a single part.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np
from qiskit import QuantumCircuit
from qiskit.transpiler import Target

from rholink.hardware.device import Array
from rholink.quantum.backend import Plan
from rholink.quantum.errors import InputError

from .packing import Packing, two_qubit_gates
from .shot_requests import Integers, ShotRequest

# IBM's rule of thumb for device time, what public bills add for each binding, and IBM's limit on a job.
JOB_SECONDS, EXECUTION_SECONDS, BINDING_SECONDS = 2.0, 0.35e-3, 1e-3
MAX_EXECUTIONS = 10_000_000
# The largest chunk on a device that names none.
MAX_SHOTS = 100_000
# Keeps a request to a few tens of megabytes.
MAX_VALUES = 4_000_000
# Binding a circuit takes time and payload. When the chunk is chosen, it counts as this many executions.
_BINDING_EXECUTIONS = 3
# Readout is measured with 1% of a run's executions for each of 0 and 1, within these bounds.
_READOUT_SHOTS = (1024, 8192)
_SHOTS_PER_TWIRL, _TWIRLS = 32, (4, 32)


@dataclass(frozen=True)
class Chip:
    """A device as it was calibrated at one time. `instance` is the CRN that pays for it."""

    name: str
    target: Target
    calibrated: str
    max_shots: int
    rest_seconds: float
    instance: str | None = None

    @property
    def overhead_seconds(self) -> float:
        """What even the smallest job costs."""
        return JOB_SECONDS + 2 * _READOUT_SHOTS[0] * self.shot_seconds()

    def shot_seconds(self, packing: Packing | None = None) -> float:
        running = packing.seconds if packing else 0.0
        if packing and "delay" in packing.circuits[0].count_ops():
            running = max(running, packing.routed(0, ()).circuit.estimate_duration(self.target))
        return max(EXECUTION_SECONDS, self.rest_seconds + running)


@dataclass(frozen=True, eq=False)
class Lot:
    """Rows of one request and how many slots each takes, or, before a chunk is chosen, how many shots."""

    request: ShotRequest
    packing: Packing
    rows: Array
    amounts: Integers

    @property
    def repeats(self) -> int:
        return -(-int(self.amounts.sum()) // len(self.packing.parts))

    @property
    def parts(self) -> int:
        return -(-int(self.amounts.sum()) // self.repeats)

    def slots(self) -> Integers:
        """`(parts, repeats)`, the row in each slot. The last row also fills the spare ones."""
        taken = np.arange(len(self.rows)).repeat(self.amounts)
        return np.pad(taken, (0, self.parts * self.repeats - len(taken)), "edge").reshape(self.parts, -1)

    def pub(self) -> tuple[QuantumCircuit, Array]:
        values = self.rows[:, self.packing.columns][self.slots().T]
        return self.packing.packed(self.parts, self.request.basis), values.reshape(self.repeats, -1)

    def between(self, start: int, stop: int) -> "Lot":
        """The slots from `start` to `stop`."""
        amounts = np.diff(np.cumsum(self.amounts).clip(start, stop), prepend=start)
        return replace(self, rows=self.rows[amounts > 0], amounts=amounts[amounts > 0])


@dataclass(frozen=True)
class Order:
    """One job to be. `randomizations` is 0 without twirling."""

    chip: Chip
    lots: list[Lot]
    chunk: int
    randomizations: int
    readout_repeats: int

    @property
    def circuits(self) -> int:
        return sum(lot.repeats for lot in self.lots) + 2 * self.readout_repeats

    @property
    def executions(self) -> int:
        return self.circuits * self.chunk

    @cached_property
    def seconds(self) -> float:
        rows = sum(lot.repeats * self.chip.shot_seconds(lot.packing) for lot in self.lots)
        shots = self.chunk * (rows + 2 * self.readout_repeats * self.chip.shot_seconds())
        return JOB_SECONDS + shots + BINDING_SECONDS * self.circuits * (self.randomizations or 1)


@dataclass(frozen=True)
class JobPlan(Plan):
    """Headroom that one run leaves unused serves the next, so a sum of runs needs only its longest one's."""

    longest_run_seconds: float = 0.0

    def __add__(self, later: Plan) -> Plan:
        longest = max(self.longest_run_seconds, getattr(later, "longest_run_seconds", later.device_seconds))
        return replace(cast(JobPlan, super().__add__(later)), longest_run_seconds=longest)


def make_orders(wanted: Sequence[Lot], chip: Chip, *, twirling: bool) -> list[Order]:
    """Takes lots that count shots. The orders' lots count slots."""
    if not wanted:
        return []
    fewest = sum(lot.amounts.sum(dtype=float) / len(lot.packing.parts) for lot in wanted)
    if fewest > 1000 * MAX_EXECUTIONS:
        raise InputError(
            f"The run needs {fewest:.2g} executions, over a month of device time. Use fewer shots."
        )
    readout_shots = int(np.clip(fewest / 100, *_READOUT_SHOTS))
    chunk = _best_chunk(wanted, readout_shots, chip.max_shots, twirling)
    empty = Order(chip, [], chunk, _randomizations(chunk) if twirling else 0, -(-readout_shots // chunk))
    generator, lots = np.random.default_rng(0), []
    for lot in wanted:
        # Shuffled, so that which part reads a row has nothing to do with the row's values.
        order = generator.permutation(len(lot.rows))
        lots.append(replace(lot, rows=lot.rows[order], amounts=-(-lot.amounts[order] // chunk)))
    return [replace(empty, lots=share) for share in _shares(lots, empty)]


def plan_of(orders: Sequence[Order], *, shots: int, stored_shots: int) -> Plan:
    lots = [lot for order in orders for lot in order.lots]
    circuits = [packing.circuits[0] for packing in {lot.packing for lot in lots}]
    seconds = sum((order.seconds for order in orders), 0.0)
    return JobPlan(
        gates=sum(circuit.size() for circuit in circuits),
        executions=sum(order.executions for order in orders),
        device_seconds=seconds,
        longest_run_seconds=seconds,
        circuits=sum(order.circuits for order in orders),
        depth=max((circuit.depth() for circuit in circuits), default=0),
        two_qubit_gates=max(map(two_qubit_gates, circuits), default=0),
        shots=shots,
        jobs=len(orders),
        rows_per_shot=max((lot.parts for lot in lots), default=1),
        stored_shots=stored_shots,
    )


def _best_chunk(wanted: Sequence[Lot], readout_shots: int, max_shots: int, twirling: bool) -> int:
    """A small chunk wastes few shots and a large one binds few circuits. Near ties go to the larger."""
    tallies = [(*np.unique(lot.amounts, return_counts=True), len(lot.packing.parts)) for lot in wanted]
    largest = max(int(shots[-1]) for shots, _, _ in tallies)
    common = max(((counts * shots).max(), shots[(counts * shots).argmax()]) for shots, counts, _ in tallies)[
        1
    ]
    exact = [-(-size // np.arange(1, 65)) for size in (common, largest, readout_shots)]
    chunks = np.concatenate([*exact, np.geomspace(1, largest, 200).round().astype(int)]).clip(max=max_shots)
    if twirling:
        steps = np.array([_randomizations(chunk) for chunk in chunks])
        chunks = -(-chunks // steps) * steps
        chunks = np.array([size for size in chunks if size <= max_shots and not size % _randomizations(size)])
    chunks = np.unique(chunks)
    circuits = 2 * -(-readout_shots // chunks)
    for shots, counts, parts in tallies:
        circuits += -(-(-(-shots // chunks[:, None]) @ counts) // parts)
    bindings = np.array([_randomizations(chunk) for chunk in chunks]) if twirling else 1
    costs = circuits * (chunks + _BINDING_EXECUTIONS * bindings)
    return int(chunks[costs <= 1.002 * costs.min() + 100].max())


def _randomizations(chunk: int) -> int:
    return int(np.clip(2 ** int(math.log2(max(1, chunk // _SHOTS_PER_TWIRL))), *_TWIRLS))


def _shares(lots: Sequence[Lot], empty: Order) -> Iterator[list[Lot]]:
    """Fills one job after another, cutting a lot where a limit falls."""
    all_circuits = MAX_EXECUTIONS // empty.chunk - empty.circuits
    share: list[Lot] = []
    circuits, values = all_circuits, MAX_VALUES
    for lot in lots:
        parts, start = len(lot.packing.parts), 0
        width = parts * len(lot.packing.columns)
        if all_circuits < 1 or width > MAX_VALUES:
            raise InputError(
                f"One circuit, with {width:,} angles, is too large for a job. Use a smaller one."
            )
        while start < lot.amounts.sum():
            if room := min(circuits, values // width):
                share.append(lot.between(start, start + room * parts))
                start += room * parts
                circuits -= share[-1].repeats
                values -= share[-1].repeats * width
            else:
                yield share
                share, circuits, values = [], all_circuits, MAX_VALUES
    yield share
