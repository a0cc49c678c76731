"""Seeing jobs through: sending, waiting, collecting and cancelling, with the ledger always a step ahead."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from rholink.hardware.noise.calibration import calibration_to_bytes

from .errors import RefusedError, ServiceError
from .job import NO_RESULTS, Job
from .ledger import Ledger
from .orders import Order
from .payload import Pub, shots_to_bytes
from .service import Remote, Service

# The wait between two looks at a job grows from the first to the second.
POLL_SECONDS = (0.1, 15)
_REMINDER_SECONDS = 60
# With those waits, about five minutes.
_LOOKS_AT_A_BILL = 32
# Of several jobs under one tag, the one to keep.
_PREFERENCE = ("done", "running", "queued", "failed", "cancelled")


class Tracker:
    """`send`, `refresh` and the cancelling need the ledger locked. `wait` and `await_bills` lock it."""

    def __init__(self, ledger: Ledger, service: Service, progress: Callable[[str], None]) -> None:
        self.ledger, self.service, self.progress = ledger, service, progress

    def send(self, job: Job, rows: bytes, order: Order, pubs: list[Pub], *, decoupling: bool) -> None:
        self.ledger.add(job, rows, calibration_to_bytes(order.chip.target))
        try:
            job.job_id = self.service.submit(job, order, pubs, decoupling=decoupling)
            job.state = "queued"
        except RefusedError as error:
            job.state, job.reason = "unsent", str(error)
            raise
        finally:
            self.ledger.update(job)

    def refresh(self, tag: str, *, again: bool = False) -> Job:
        """Brings a job's entry up to date, cancels its duplicates, and stores its shots if it is done.

        Args:
            again: Whether to ask even about a job that has ended.
        """
        job = self.ledger.job(tag)
        if not job.is_open and not (again and job.job_id):
            return job
        # Whoever was sending this job has let go of the lock, and so has died or given up.
        found = self.service.await_arrival(job) if job.state == "sending" else self.service.find(job)
        if not found:
            job.state = "unsent"
            self.ledger.update(job)
            return job
        kept = min(found, key=lambda each: (_PREFERENCE.index(each.state), each.job_id != job.job_id))
        self._cancel_duplicates(job, [each for each in found if each is not kept])
        job.job_id, job.state, job.reason = kept.job_id, kept.state, kept.reason
        results = self.service.results(job) if job.state == "done" else None
        if job.state == "done" and results is None:
            job.state, job.reason = "failed", NO_RESULTS
        self.ledger.update(job, None if results is None else shots_to_bytes(job, results))
        return self.settled([job])[0]

    def settled(self, jobs: Sequence[Job]) -> list[Job]:
        """The same jobs, after asking for the bills that are pending."""
        return [self._settle(job) if job.awaits_bill else job for job in jobs]

    def await_bills(self, jobs: Sequence[Job]) -> None:
        """Returns once it is known what these jobs have cost."""
        self.progress("Waiting to learn what this backend's earlier jobs leave of its budget.")
        self.wait([job.tag for job in jobs if job.is_open])
        pause = POLL_SECONDS[0]
        for _ in range(_LOOKS_AT_A_BILL):
            jobs = [
                job for job in self.settled([self.ledger.job(job.tag) for job in jobs]) if job.awaits_bill
            ]
            if not jobs:
                return
            time.sleep(pause)
            pause = min(1.5 * pause, POLL_SECONDS[1])
        raise ServiceError(
            f"IBM's bill for job {jobs[0].job_id} is still pending, and may take {jobs[0].max_seconds} s of "
            "the budget, so nothing more was sent. Run it again later; no result is lost."
        )

    def cancel(self, tag: str) -> Job:
        """A job that has finished in the meantime is collected instead."""
        job = self.refresh(tag)
        if job.is_open and job.job_id:
            self.service.cancel(job, job.job_id)
            job = self.refresh(tag)
        return job

    def cancel_latecomers(self, job: Job) -> None:
        """An unsent job's work has gone into another, so it must not run should it arrive after all."""
        with suppress(ServiceError):
            self._cancel_duplicates(job, self.service.find(job))
            self.ledger.update(job)

    def wait(self, tags: Sequence[str], unsent: Sequence[Job] = ()) -> list[Job]:
        """Returns the jobs once none of them is open."""
        start, pause = time.monotonic(), POLL_SECONDS[0]
        said: dict[str, tuple[str, float]] = {}
        while True:
            with self.ledger.locked():
                for job in unsent:
                    self.cancel_latecomers(self.ledger.job(job.tag))
                jobs = [self.refresh(tag) for tag in tags]
            now = time.monotonic()
            for number, job in enumerate(jobs, 1):
                state, when = said.get(job.tag, ("", now))
                if job.state != state or (job.is_open and now - when >= _REMINDER_SECONDS):
                    said[job.tag] = job.state, now
                    self.progress(f"Job {number} of {len(jobs)}, {self._news(job, now - start)}.")
            if not any(job.is_open for job in jobs):
                return jobs
            time.sleep(pause)
            pause = min(1.5 * pause, POLL_SECONDS[1])

    def _settle(self, job: Job) -> Job:
        bills = [self.service.bill(job, each) for each in (job.job_id, *job.duplicates) if each]
        job = self.ledger.job(job.tag)
        if job.awaits_bill:
            if bills[0].seconds is not None:
                job.seconds = float(sum(bill.seconds or 0 for bill in bills))
            if bills[0].resource_units is not None:
                job.resource_units = float(sum(bill.resource_units or 0 for bill in bills))
            job.settled = all(bill.settled for bill in bills)
            self.ledger.update(job)
        return job

    def _cancel_duplicates(self, job: Job, duplicates: list[Remote]) -> None:
        for each in duplicates:
            if each.state in ("queued", "running"):
                self.service.cancel(job, each.job_id)
                self.progress(f"Cancelled job {each.job_id}, a duplicate.")
        job.duplicates = [each.job_id for each in duplicates]

    def _news(self, job: Job, seconds: float) -> str:
        news = f"{job.job_id or job.tag} on {job.device}: {job.state}"
        if job.state == "queued":
            with suppress(ServiceError):
                news += f", with {self.service.queue_length(job):,} jobs in the device's queue"
        if job.is_open and seconds >= _REMINDER_SECONDS:
            news += f", after {seconds / 60:.0f} min. Stopping is safe: the same command collects it"
        return news + (f" ({job.reason})" if job.reason else "")
