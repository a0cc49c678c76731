"""What takes jobs: IBM's cloud, or a rehearsal."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

from .ledger import Job
from .orders import Chip, Order
from .payload import Bits, Pub


@dataclass(frozen=True)
class Remote:
    """A job as the service sees it. `state` is "queued", "running", "done", "failed" or "cancelled"."""

    job_id: str
    state: str
    reason: str | None = None


class Service(Protocol):
    def chip(self, name: str | None) -> Chip:
        """The named device, or else the least busy one."""

    def quota_seconds(self, waiting: list[Job]) -> float:
        """The device time that will be left once those of `waiting` that are still queued have run."""

    def submit(self, job: Job, order: Order, pubs: list[Pub], *, max_seconds: int, decoupling: bool) -> str:
        """Returns the job's id. After an error, the job may exist all the same."""

    def find(self, job: Job) -> list[Remote]:
        """All jobs under the tag, oldest first."""

    def await_arrival(self, job: Job) -> list[Remote]:
        """Like `find`, but gives a request that was cut off some time to become a job."""

    def queue_length(self, job: Job) -> int: ...

    def cancel(self, job: Job, job_id: str) -> None:
        """Does nothing to a job that has ended."""

    def results(self, job: Job) -> Iterator[Bits]:
        """`(repeats, chunk, bits)` for each pub."""

    def seconds(self, job: Job, job_id: str) -> float | None:
        """The device time charged, or None while that is not known."""
