"""An IBM device behind the `Device` protocol: take what the ledger holds, and buy only the rest."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from qiskit.transpiler import Target

from rholink.hardware.device import Batch, Counts, Template
from rholink.hardware.noise.calibration import calibration_from_bytes
from rholink.hardware.noise.fitted.patch import Coupler, Patch
from rholink.hardware.noise.models import Noise
from rholink.quantum.backend import Plan

from .budget import check_budget, time_limits
from .buyer import Buyer
from .errors import JobError
from .job import NO_RESULTS, RECENT_DAYS, Job
from .ledger import ScratchLedger
from .orders import Chip, Lot, Order, make_orders, plan_of
from .packing import Packer, Packing
from .payload import checked_pubs, new_job
from .prediction import Calibrated, PackedNoise
from .progress import describe_plan
from .record import record_of, result_lines
from .shot_requests import ShotRequest, digest_of, pool
from .stored_shots import Allotment, Dealer, RowCounts, allot, serves
from .tracker import Tracker

_CALIBRATION_LIFE_SECONDS = 3600
_RAN_TOO_LONG = "Error code 1305"
_CHARGED = (
    f"IBM charges for such a job, so for {RECENT_DAYS} days running again only asks for its results. "
    "To pay for them again, give --fresh (fresh=True)."
)


@dataclass(frozen=True)
class Settings:
    """What tells one measurement of a row from another. Ledgers hold a digest of `text`."""

    seed: int
    twirling: bool
    decoupling: bool
    pack: bool
    optimization_level: int
    qubits: tuple[int, ...] = ()
    avoid: tuple[Coupler, ...] = ()

    @property
    def text(self) -> str:
        text = f"{self.seed} {self.twirling} {self.decoupling} {self.pack} {self.optimization_level}"
        return " ".join([text, *(str(each) for each in (self.qubits, self.avoid) if each)])


class IBMDevice:
    """Made by `ibm_backend`. Without a name, it keeps to the device that gives its first shots."""

    def __init__(
        self,
        name: str | None,
        tracker: Tracker,
        buyer: Buyer,
        settings: Settings,
        max_qpu_seconds: float,
        on_plan: Callable[[Plan], None] | None,
    ) -> None:
        self.settings, self.max_qpu_seconds = settings, max_qpu_seconds
        self.simulated = isinstance(tracker.ledger, ScratchLedger)
        # The age of the oldest stored shots in the latest plan.
        self.stored_age_seconds: float | None = None
        self._name, self._name_is_final = name, name is not None
        self._tracker, self._ledger, self._buyer, self._on_plan = tracker, tracker.ledger, buyer, on_plan
        self._layout_width: int | None = None
        self._fetched: tuple[Chip, Packer, float] | None = None
        self._packings: dict[str, Packing] = {}
        # For each template's digest, the job that gives most of its shots, unless they are yet to be bought.
        self._sources: dict[str, Job | None] = {}
        self._past: dict[tuple[str, str], Calibrated] = {}
        # The seconds of passes that were checked together, and have not been sent.
        self._announced_seconds = 0.0
        self._asked_again: set[str] = set()
        self._used: set[str] = set()
        self._readings: list[list[RowCounts]] = []
        self._turn = threading.RLock()

    def __deepcopy__(self, memo: dict[int, Any]) -> "IBMDevice":
        """A copied model also shares the record."""
        return self

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_fetched": None, "_packings": {}, "_past": {}, "_turn": None}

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
        """The device time of the jobs that this backend and its copies have sent."""
        return sum((job.charged_seconds for job in self._tracker.settled(self._buyer.own_jobs())), 0.0)

    def noise(self, *, readout: bool = True) -> Noise:
        """What the calibration predicts for raw results or, without `readout`, corrected ones.

        A circuit whose shots the ledger holds has the calibration of their job, and any other today's.
        """
        return PackedNoise(self._calibrated, self._calibration_dates, readout)

    def record(self, *, counts: bool = True) -> dict[str, Any]:
        """Plain data on all that this backend has measured, with each row's raw counts if `counts`."""
        jobs = self._tracker.settled([job for job in self._ledger.jobs() if job.tag in self._used])
        return record_of(
            self.name, self.simulated, jobs, self._buyer.name, self._readings if counts else None
        )

    @property
    def kept_patch(self) -> Patch | None:
        """The qubits that every circuit must keep to, if there are such."""
        return self._patch(self.target)

    def best_patch(self, template: Template) -> Patch:
        """The qubits that a row of this template would get if it had the chip to itself."""
        return Patch(self.name, self._chip().target, tuple(sorted(self._pack(template).parts[0])))

    @property
    def target(self) -> Target:
        """The device's gates and latest calibration."""
        return self._chip().target

    def result_lines(self) -> Iterator[str]:
        """All that this backend has measured, as a results file. Twirls and decoupling pulses are unknown."""
        if not (self.settings.twirling or self.settings.decoupling):
            jobs = {job.tag: job for job in self._ledger.jobs() if job.tag in self._used}
            readings = (reading for batch in self._readings for reading in batch)
            yield from result_lines(readings, jobs, self._as_sent, simulated=self.simulated)

    def plan(self, batches: Sequence[Batch]) -> Plan:
        return self._foresee(batches)[1]

    def check(self, plan: Plan) -> None:
        """Raises `BudgetError` unless a plan, such as the sum for several runs, fits budget and quota."""
        self._check(plan)
        self._announced_seconds = plan.device_seconds

    def reserve(self, batches: Callable[[], Sequence[Batch]]) -> None:
        both = batches()
        plan = self.plan(both[: len(both) // 2]) + self.plan(both[len(both) // 2 :])
        self._check(plan, both, gradients=True)
        self._announced_seconds = plan.device_seconds

    def sample(self, batches: Sequence[Batch]) -> Iterator[Counts]:
        with self._turn:
            readings = self._sample(batches)
            self._readings += readings
        return (reading.counts for batch in readings for reading in batch)

    def _foresee(self, batches: Sequence[Batch]) -> tuple[list[Order], Plan]:
        requests, _ = pool(batches, self.settings.text)
        with self._turn:
            if self._in_doubt(requests):
                with self._ledger.locked():
                    self._resolve_doubts(requests)
            return self._orders(requests, self._allot(requests))

    def _in_doubt(self, requests: Sequence[ShotRequest]) -> list[Job]:
        """Jobs that IBM may not have and, before their shots are bought again, those that came back empty."""
        jobs = [job for job in self._buyer.usable_jobs() if serves(job, requests)]
        empty = [job for job in jobs if job.reason == NO_RESULTS and job.tag not in self._asked_again]
        wanted = empty if empty and self._allot(requests).missing_shots else []
        return [job for job in jobs if job.state == "sending"] + wanted

    def _resolve_doubts(self, requests: Sequence[ShotRequest]) -> None:
        for job in self._in_doubt(requests):
            self._asked_again.add(job.tag)
            self._tracker.refresh(job.tag, again=True)

    def _refuse_to_pay_twice(self, allotment: Allotment) -> None:
        empty = [job for job in self._buyer.usable_jobs() if job.reason == NO_RESULTS and job.is_recent]
        missing = [replace(request, shots=shots) for request, shots in allotment.missing.items()]
        for job in allot(self._ledger, empty, missing, {}).jobs.values():
            if job.device == self._name or not self._name_is_final:
                raise JobError(f"Job {job.job_id} on {job.device} failed: {NO_RESULTS}. {_CHARGED}")

    def _sample(self, batches: Sequence[Batch]) -> list[list[RowCounts]]:
        """Shots count as taken only once they are read, so a run that is stopped leaves them to the next.

        A copy may take them while this one waits, so each round starts from what the ledger holds.
        """
        requests, claims = pool(batches, self.settings.text)
        announced = not requests
        while True:
            with self._ledger.locked():
                self._resolve_doubts(requests)
                allotment = self._allot(requests)
                if allotment.missing_shots and not self._buyer.always_measures:
                    self._refuse_to_pay_twice(allotment)
                orders, plan = self._orders(requests, allotment)
                if orders or not announced:
                    self._announce(plan)
                announced = True
                self._check(plan, batches)
                if sent := not orders or self._send(orders):
                    allotment = self._allot(requests) if orders else allotment
                    self._name_is_final |= bool(requests)
                if sent and not any(job.is_open for job in allotment.jobs.values()):
                    dealer = Dealer(self._ledger, allotment)
                    readings = [list(dealer.deal(*each)) for each in zip(batches, claims, strict=True)]
                    self._buyer.take(allotment)
                    self._used |= set(allotment.jobs)
                    return readings
            if sent:
                self._collect(allotment, requests)
            else:
                self._tracker.await_bills(self._buyer.own_jobs())

    def _chip(self) -> Chip:
        return self._calibration()[0]

    def _calibration(self) -> tuple[Chip, Packer, float]:
        old = self._fetched
        if old and old[0].name == self._name and time.time() - old[2] < _CALIBRATION_LIFE_SECONDS:
            return old
        chip = self._tracker.service.chip(self._name, self._layout_width)
        self._name, self._packings = chip.name, {}
        self._fetched = chip, self._packer(chip.target), time.time()
        return self._fetched

    def _packer(self, target: Target) -> Packer:
        level, patch = self.settings.optimization_level, self._patch(target)
        return Packer(target, several=self.settings.pack, optimization_level=level, patch=patch)

    def _patch(self, target: Target) -> Patch | None:
        settings = self.settings
        return Patch(str(self._name), target, settings.qubits, settings.avoid) if settings.qubits else None

    def _pack(self, template: Template) -> Packing:
        packer, digest = self._calibration()[1], digest_of(template)
        if digest not in self._packings:
            self._packings[digest] = packer.pack(template)
        return self._packings[digest]

    def _calibrated(self, template: Template) -> Calibrated:
        if (job := self._sources.get(digest_of(template))) is None:
            return Calibrated(self.name, self._chip().target, self._pack(template))
        return self._as_sent(template, job)

    def _as_sent(self, template: Template, job: Job) -> Calibrated:
        if (job.tag, digest := digest_of(template)) not in self._past:
            kept = self._ledger.calibration(job)
            target = calibration_from_bytes(kept) if kept else self._tracker.service.past_calibration(job)
            self._past[job.tag, digest] = Calibrated(job.device, target, self._packer(target).pack(template))
        return self._past[job.tag, digest]

    def _calibration_dates(self) -> tuple[str, list[str]]:
        jobs = self._sources.values() or [None]
        return self.name, sorted({(job or self._chip()).calibrated[:10] for job in jobs})

    def _allot(self, requests: Sequence[ShotRequest]) -> Allotment:
        """Until the device is final, whichever has the most of the shots wins over the chosen one."""
        jobs, dealt = self._buyer.usable_jobs(), self._buyer.dealt()
        if not self._name_is_final and (taken := [job for job in jobs if self._buyer.has_used(job, dealt)]):
            self._name, self._name_is_final = taken[0].device, True  # A copy has settled it.
        width = max((request.template.layout_width or 0 for request in requests), default=0)
        if not self._name_is_final and width and width != self._layout_width:
            self._name, self._layout_width = None, width
        held = [job for job in jobs if job.is_open or job.state == "done"]
        newest_first = sorted(held, key=lambda job: (job.series is not None, job.number), reverse=True)
        names = [self._name, *(job.device for job in newest_first if not self._name_is_final)]
        options = {
            name: allot(self._ledger, [job for job in held if job.device == name], requests, dealt)
            for name in dict.fromkeys(names)
        }
        self._name = min(options, key=lambda name: options[name].missing_shots)
        allotment = options[self._name]
        if allotment.missing_shots:  # They may be in a damaged job, and must not be bought again unasked.
            for job in jobs:
                if job.state == "damaged" and serves(job, requests):
                    raise self._ledger.damage(f"the entry of job {job.tag} cannot be read")
            for error in (error for option in options.values() for error in option.damage):
                raise error
        self._sources |= {digest_of(request.template): allotment.main_source(request) for request in requests}
        return allotment

    def _orders(self, requests: Sequence[ShotRequest], allotment: Allotment) -> tuple[list[Order], Plan]:
        wanted = [
            Lot(request, self._pack(request.template), request.rows[shots > 0], shots[shots > 0])
            for request, shots in allotment.missing.items()
            if shots.any()
        ]
        orders = make_orders(wanted, self._chip(), twirling=self.settings.twirling) if wanted else []
        stored = sum(int(request.shots.sum()) for request in requests) - allotment.missing_shots
        self.stored_age_seconds = max((job.age_seconds for job in allotment.jobs.values()), default=None)
        return orders, plan_of(orders, shots=allotment.missing_shots, stored_shots=stored)

    def _announce(self, plan: Plan) -> None:
        where = f"Simulated rehearsal on {self.name}" if self.simulated else f"Plan for {self.name}"
        self._tracker.progress(f"{where}. {describe_plan(plan, self.stored_age_seconds)}")
        if self._on_plan:
            self._on_plan(plan)

    def _check(self, plan: Plan, batches: Sequence[Batch] = (), *, gradients: bool = False) -> None:
        if plan.jobs:
            self._tracker.service.report_pause(self.name)
            check_budget(
                plan,
                batches,
                overhead=plan.jobs * self._chip().overhead_seconds,
                budget=self.max_qpu_seconds,
                spent=self.spent_seconds,
                quota=self._tracker.service.quota_seconds(self._ledger.jobs()),
                gradients=gradients,
            )

    def _send(self, orders: Sequence[Order]) -> bool:
        """False, with nothing sent, while earlier jobs could still use up the time that these need."""
        estimates = [order.seconds for order in orders]
        free = self.max_qpu_seconds - sum(job.committed_seconds for job in self._buyer.own_jobs())
        later = max(0.0, self._announced_seconds - sum(estimates))
        overran = any(job.is_recent and _RAN_TOO_LONG in (job.reason or "") for job in self._ledger.jobs())
        if (limits := time_limits(estimates, free, later, capped=not overran)) is None:
            return False
        self._announced_seconds = later
        jobs = [new_job(order) for order in orders]
        pubs = [checked_pubs(order, job) for order, (job, _) in zip(orders, jobs, strict=True)]
        for order, (job, rows), circuits, limit in zip(orders, jobs, pubs, limits, strict=True):
            job.buyer, job.series, job.max_seconds = self._buyer.name, self._buyer.series, limit
            self._tracker.send(job, rows, order, circuits, decoupling=self.settings.decoupling)
            for lot in order.lots:  # Or else it would be compiled again, to tell what ran.
                sent = Calibrated(job.device, order.chip.target, lot.packing)
                self._past[job.tag, digest_of(lot.request.template)] = sent
            if self.simulated:  # Only this process has its shots.
                self._tracker.refresh(job.tag)
        return True

    def _collect(self, allotment: Allotment, requests: Sequence[ShotRequest]) -> None:
        recent = [job for job in self._ledger.jobs() if job.is_recent]
        unsent = [job for job in recent if job.state == "unsent" and serves(job, requests)]
        waiting = [tag for tag, job in allotment.jobs.items() if job.is_open]
        if lost := [job for job in self._tracker.wait(waiting, unsent) if job.state != "done"]:
            news = "; ".join(
                f"job {job.job_id} on {job.device} {'failed' if job.state == 'failed' else 'was cancelled'}"
                + (f": {job.reason}" if job.reason else "")
                for job in lost
            )
            cure = "Other results are kept, and running again buys only what is missing."
            if _RAN_TOO_LONG in news:
                cure = (
                    "It needed more time than was estimated, so the next job may take all that is left of "
                    f"the budget; if this one did, raise max_qpu_seconds. {cure}"
                )
            if NO_RESULTS in news:
                again = "IBM charges for such a job, and each run with --fresh pays for another."
                cure = again if self._buyer.always_measures else _CHARGED
            raise JobError(f"{news[0].upper()}{news[1:]}. {cure}")
