"""An IBM device behind the `Device` protocol: take what the ledger holds, and buy only the rest."""

import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from rholink.hardware.device import Batch, Counts, Template
from rholink.hardware.noise import Noise
from rholink.hardware.packing import Packer, Packing
from rholink.quantum.backend import Plan

from .account import is_rehearsal
from .budget import check_budget
from .demand import Demand, digest_of, pool
from .errors import JobError
from .ledger import Job
from .orders import Chip, Lot, Order, make_orders, plan_of
from .payload import checked_pubs, new_job
from .prediction import PackedNoise
from .progress import describe_plan
from .record import record_of
from .stock import Allotment, Dealer, Dealt, Reading, allot
from .tracker import Tracker

_CALIBRATION_LIFE_SECONDS = 3600
_RAN_TOO_LONG = "Error code 1305"
_MAX_JOB_SECONDS = 3 * 3600
# How long a job that never arrived is looked out for.
_LATECOMER_SECONDS = 24 * 3600


@dataclass(frozen=True)
class Settings:
    """What tells one measurement of a row from another. Ledgers hold a digest of `text`."""

    seed: int
    twirling: bool
    decoupling: bool
    pack: bool
    optimization_level: int

    @property
    def text(self) -> str:
        return f"{self.seed} {self.twirling} {self.decoupling} {self.pack} {self.optimization_level}"


class IBMDevice:
    """Made by `ibm_backend`. Without a name, it keeps to the device that gives its first shots."""

    def __init__(
        self,
        name: str | None,
        tracker: Tracker,
        settings: Settings,
        max_qpu_seconds: float,
        on_plan: Callable[[Plan], None] | None,
    ) -> None:
        self.settings, self.max_qpu_seconds = settings, max_qpu_seconds
        self.simulated = is_rehearsal(name)
        self._name, self._name_is_final = name, name is not None
        self._tracker, self._ledger, self._on_plan = tracker, tracker.ledger, on_plan
        self._fetched: tuple[Chip, Packer, float] | None = None
        self._packings: dict[str, Packing] = {}
        self._dealt: Dealt = {}
        self._sent: set[str] = set()
        self._used: dict[str, Job] = {}
        self._readings: list[list[Reading]] = []
        self._turn = threading.RLock()

    def __deepcopy__(self, memo: dict[int, Any]) -> "IBMDevice":
        """A copied model shares the budget, and does not get the original's shots again."""
        return self

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_fetched": None, "_packings": {}, "_on_plan": None, "_turn": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _turn=threading.RLock())

    @property
    def name(self) -> str:
        return self._name or self._chip().name

    @property
    def description(self) -> str:
        if self.simulated:
            return f"simulated in a rehearsal on {self.name}"
        return f"measured on {self.name}"

    @property
    def spent_seconds(self) -> float:
        """The device time of the jobs that this backend has sent."""
        return sum((job.charged_seconds for job in self._ledger.jobs() if job.tag in self._sent), 0.0)

    def noise(self, *, readout: bool = True) -> Noise:
        """What the current calibration predicts for raw results or, without `readout`, corrected ones."""
        return PackedNoise(self._chip, self._pack, readout)

    def record(self, *, counts: bool = True) -> dict[str, Any]:
        """Plain data on all that this backend has measured, with each row's raw counts if `counts`."""
        jobs = list(self._used.values())
        return record_of(self.name, self.simulated, jobs, self._sent, self._readings if counts else None)

    def plan(self, batches: Sequence[Batch]) -> Plan:
        return self._foresee(batches)[1]

    def check(self, plan: Plan) -> None:
        """Raises `BudgetError` unless a plan, such as the sum for several runs, fits budget and quota."""
        if plan.jobs:
            self._check([], plan.device_seconds, plan.jobs * self._chip().overhead_seconds, gradients=False)

    def reserve(self, batches: Callable[[], Sequence[Batch]]) -> None:
        both = batches()
        self._check_orders(self._foresee(both)[0], both, gradients=True)

    def sample(self, batches: Sequence[Batch]) -> Iterator[Counts]:
        with self._turn:
            return self._sample(batches)

    def _foresee(self, batches: Sequence[Batch]) -> tuple[list[Order], Plan]:
        demands, _ = pool(batches, self.settings.text)
        with self._turn:
            if self._in_doubt(demands):
                with self._ledger.locked():
                    self._resolve_doubts(demands)
            return self._orders(demands)

    def _in_doubt(self, demands: Sequence[Demand]) -> list[Job]:
        return [job for job in self._ledger.jobs() if job.state == "sending" and _serves(job, demands)]

    def _resolve_doubts(self, demands: Sequence[Demand]) -> None:
        for job in self._in_doubt(demands):
            self._tracker.refresh(job.tag)

    def _sample(self, batches: Sequence[Batch]) -> Iterator[Counts]:
        demands, claims = pool(batches, self.settings.text)
        with self._ledger.locked():
            self._resolve_doubts(demands)
            orders, plan = self._orders(demands)
            if demands:
                self._announce(plan)
            self._check_orders(orders, batches, gradients=False)
            self._send(orders)
            allotment = self._allot(demands)
            self._name_is_final |= bool(demands)
        self._collect(allotment, demands)
        dealer = Dealer(self._ledger, allotment)
        readings = [list(dealer.deal(batch, claim)) for batch, claim in zip(batches, claims, strict=True)]
        self._dealt = allotment.dealt
        self._readings += readings
        return (reading.counts for batch in readings for reading in batch)

    def _chip(self) -> Chip:
        return self._calibration()[0]

    def _calibration(self) -> tuple[Chip, Packer, float]:
        old = self._fetched
        if old and old[0].name == self._name and time.time() - old[2] < _CALIBRATION_LIFE_SECONDS:
            return old
        chip = self._tracker.service.chip(self._name)
        packer = Packer(
            chip.target, several=self.settings.pack, optimization_level=self.settings.optimization_level
        )
        self._name, self._packings, self._fetched = chip.name, {}, (chip, packer, time.time())
        return self._fetched

    def _pack(self, template: Template) -> Packing:
        packer, digest = self._calibration()[1], digest_of(template)
        if digest not in self._packings:
            self._packings[digest] = packer.pack(template)
        return self._packings[digest]

    def _allot(self, demands: Sequence[Demand]) -> Allotment:
        """Until the device is final, whichever has the most of the shots wins over the least busy one."""
        jobs = [job for job in self._ledger.jobs() if job.is_open or job.state == "done"]
        names = [self._name] if self._name_is_final else [self._name, *(job.device for job in reversed(jobs))]
        options = {
            name: allot(self._ledger, [job for job in jobs if job.device == name], demands, self._dealt)
            for name in dict.fromkeys(names)
        }
        self._name = min(options, key=lambda name: options[name].missing_shots)
        return options[self._name]

    def _orders(self, demands: Sequence[Demand]) -> tuple[list[Order], Plan]:
        allotment = self._allot(demands)
        wanted = [
            Lot(demand, self._pack(demand.template), demand.rows[shots > 0], shots[shots > 0])
            for demand, shots in allotment.missing.items()
            if shots.any()
        ]
        orders = make_orders(wanted, self._chip(), twirling=self.settings.twirling) if wanted else []
        stored = sum(int(demand.shots.sum()) for demand in demands) - allotment.missing_shots
        return orders, plan_of(orders, shots=allotment.missing_shots, stored_shots=stored)

    def _announce(self, plan: Plan) -> None:
        where = f"Simulated rehearsal on {self.name}" if self.simulated else f"Plan for {self.name}"
        self._tracker.progress(f"{where}. {describe_plan(plan)}")
        if self._on_plan:
            self._on_plan(plan)

    def _check_orders(self, orders: Sequence[Order], batches: Sequence[Batch], *, gradients: bool) -> None:
        if orders:
            each = orders[0].chip.overhead_seconds  # A backward pass comes in a job of its own.
            seconds = sum(order.seconds for order in orders) + gradients * each
            self._check(batches, seconds, (1 + gradients) * each, gradients=gradients)

    def _check(self, batches: Sequence[Batch], seconds: float, overhead: float, *, gradients: bool) -> None:
        check_budget(
            batches,
            seconds=seconds,
            overhead=overhead,
            budget=self.max_qpu_seconds,
            spent=self.spent_seconds,
            quota=self._tracker.service.quota_seconds([job for job in self._ledger.jobs() if job.is_open]),
            gradients=gradients,
        )

    def _send(self, orders: Sequence[Order]) -> None:
        jobs = [new_job(order) for order in orders]
        pubs = [checked_pubs(order, job) for order, (job, _) in zip(orders, jobs, strict=True)]
        total, left = sum(order.seconds for order in orders), self.max_qpu_seconds - self.spent_seconds
        for order, (job, rows), circuits in zip(orders, jobs, pubs, strict=True):
            # IBM stops a job at its limit and still charges for it, so each gets its share of the budget.
            limit = max(math.ceil(order.seconds), int(min(left * order.seconds / total, _MAX_JOB_SECONDS)))
            self._sent.add(job.tag)
            self._tracker.send(
                job, rows, order, circuits, max_seconds=limit, decoupling=self.settings.decoupling
            )

    def _collect(self, allotment: Allotment, demands: Sequence[Demand]) -> None:
        if waiting := [tag for tag, job in allotment.jobs.items() if job.is_open]:
            recent = [job for job in self._ledger.jobs() if job.age_seconds < _LATECOMER_SECONDS]
            unsent = [job for job in recent if job.state == "unsent" and _serves(job, demands)]
            allotment.jobs |= {job.tag: job for job in self._tracker.wait(waiting, unsent)}
        lost = [job for job in allotment.jobs.values() if job.state != "done"]
        if lost:
            news = "; ".join(
                f"job {job.job_id} on {job.device} {'failed' if job.state == 'failed' else 'was cancelled'}"
                + (f": {job.reason}" if job.reason else "")
                for job in lost
            )
            cure = "Other results are kept, and running again buys only what is missing."
            if _RAN_TOO_LONG in news:
                cure = f"It needed more time than was estimated, so raise max_qpu_seconds. {cure}"
            raise JobError(f"{news[0].upper()}{news[1:]}. {cure}")
        self._used |= allotment.jobs


def _serves(job: Job, demands: Sequence[Demand]) -> bool:
    return not {demand.key for demand in demands}.isdisjoint(block.key for block in job.blocks)
