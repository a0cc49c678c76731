"""What takes jobs: IBM's cloud, or a rehearsal."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

from qiskit.transpiler import Target

from .job import Job
from .orders import Chip, Order
from .payload import Bits, Pub


@dataclass(frozen=True)
class Remote:
    """A job as the service sees it. `state` is "queued", "running", "done", "failed" or "cancelled"."""

    job_id: str
    state: str
    reason: str | None = None


@dataclass(frozen=True)
class Bill:
    """What a job has cost, as far as the service says. It may change until it is `settled`."""

    seconds: float | None = None
    resource_units: float | None = None
    settled: bool = False


class Service(Protocol):
    def chip(self, name: str | None, qubits: int | None = None) -> Chip:
        """The named device, or else the least busy of the cheapest, with this many qubits if any has."""

    def past_calibration(self, job: Job) -> Target:
        """The calibration at the time of a job that was stored without it."""

    def report_pause(self, name: str) -> None:
        """Tells the user if the device is not running jobs."""

    def quota_seconds(self, jobs: list[Job]) -> float | None:
        """The device time that will be left once the queued ones of `jobs` have run. None if unknown."""

    def submit(self, job: Job, order: Order, pubs: list[Pub], *, decoupling: bool) -> str:
        """Returns the job's id. After an error, the job may exist all the same."""

    def find(self, job: Job) -> list[Remote]:
        """All jobs under the tag, oldest first."""

    def await_arrival(self, job: Job) -> list[Remote]:
        """Like `find`, but gives a request that was cut off some time to become a job."""

    def queue_length(self, job: Job) -> int: ...

    def cancel(self, job: Job, job_id: str) -> None:
        """Does nothing to a job that has ended."""

    def results(self, job: Job) -> Iterator[Bits] | None:
        """`(repeats, chunk, bits)` for each pub, or None if the service gives none."""

    def bill(self, job: Job, job_id: str) -> Bill: ...
