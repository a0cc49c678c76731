"""Listing, resuming and cancelling the ledger's jobs. Listing needs no credentials and no heavy library.

Each function returns `Job.summary()` of the jobs concerned, oldest first.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rholink.quantum.errors import InputError

from .account import check_access
from .errors import LedgerError
from .job import NO_RESULTS, Job
from .ledger import Ledger
from .progress import Progress, get_progress

if TYPE_CHECKING:
    from .tracker import Tracker

Summaries = list[dict[str, Any]]


def list_jobs(*, ledger: str | Path | None = None) -> Summaries:
    """All jobs, as they stood when IBM was last asked."""
    return [job.summary() for job in Ledger(ledger).jobs()]


def resume_jobs(
    ids: Sequence[str] = (),
    *,
    wait: bool = True,
    ledger: str | Path | None = None,
    progress: bool | Progress = True,
) -> Summaries:
    """Collects the jobs with these ids or tags, or else all open ones, into the ledger. Sends nothing.

    It also settles pending bills, and fetches a named job's shots again if they are missing or damaged.
    """
    book = Ledger(ledger)
    jobs = _chosen(book, ids)
    pending = [job for job in book.jobs() if job.awaits_bill and not ids]
    if not jobs and not pending:
        return []
    tracker = _tracker(book, progress)
    if wait:
        tracker.wait([job.tag for job in jobs])
    with book.locked():
        jobs = [tracker.refresh(job.tag, again=_lacks_shots(book, job)) for job in jobs]
    jobs = tracker.settled(jobs) + [job for job in tracker.settled(pending) if job.settled]
    return [job.summary() for job in sorted(jobs, key=lambda job: job.number)]


def cancel_jobs(
    ids: Sequence[str] = (), *, ledger: str | Path | None = None, progress: bool | Progress = True
) -> Summaries:
    """Cancels the jobs with these ids or tags, or else all open ones. A finished job is collected instead."""
    book = Ledger(ledger)
    jobs = _chosen(book, ids)
    if not jobs:
        return []
    tracker = _tracker(book, progress)
    with book.locked():
        return [tracker.cancel(job.tag).summary() for job in jobs]


def _chosen(ledger: Ledger, ids: Sequence[str]) -> list[Job]:
    jobs, wanted = ledger.jobs(), {ids} if isinstance(ids, str) else set(ids)
    if unknown := wanted.difference(name for job in jobs for name in (job.job_id, job.tag)):
        raise InputError(
            f"The ledger {ledger.folder} has no job {min(unknown)!r}. List its jobs for their ids."
        )
    return [job for job in jobs if (wanted & {job.job_id, job.tag} if wanted else job.is_open)]


def _lacks_shots(ledger: Ledger, job: Job) -> bool:
    try:
        return not ledger.shots(job) if job.state == "done" else job.reason == NO_RESULTS
    except LedgerError:
        return True


def _tracker(ledger: Ledger, progress: bool | Progress) -> "Tracker":
    check_access()
    from .cloud import Cloud
    from .tracker import Tracker

    say = get_progress(progress)
    return Tracker(ledger, Cloud(None, say), say)
