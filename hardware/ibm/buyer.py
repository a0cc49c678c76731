"""Which jobs a backend has paid for, and which shots it has taken.

The ledger keeps both, so all copies of a backend, in any process, have one budget and share no shot.
"""

import uuid
from dataclasses import replace
from typing import Any

import numpy as np

from .errors import LedgerError
from .job import Job
from .ledger import FOLDER_VARIABLE, Ledger, ScratchLedger
from .stored_shots import Allotment, Dealt


class Buyer:
    """With `fresh`, it takes no shot that an earlier run has had, except in the series that `fresh` names."""

    def __init__(self, ledger: Ledger, fresh: bool | str) -> None:
        self._ledger, self.name, self._is_copy = ledger, uuid.uuid4().hex, False
        self.series = (self.name if fresh is True else fresh) or None

    def __getstate__(self) -> dict[str, Any]:
        if not self._is_copy:
            self._ledger.enrol(self.name)
        return vars(self) | {"_is_copy": not isinstance(self._ledger, ScratchLedger)}

    def own_jobs(self) -> list[Job]:
        if self._is_copy and not self._ledger.knows(self.name):
            raise LedgerError(
                f"This copy of a backend cannot tell what is left of its budget, since {self._ledger.file} "
                f"is not the original's ledger. Set {FOLDER_VARIABLE} to a folder that both can reach, or "
                "make a new backend here."
            )
        return [job for job in self._ledger.jobs() if job.buyer == self.name]

    def usable_jobs(self) -> list[Job]:
        """In the order that their shots are taken in: the newest series first, each from its start."""
        jobs = self._ledger.jobs()
        if self.series:
            jobs = [job for job in jobs if job.series == self.series or self._may_adopt(job)]
        starts = {job.series: job.number for job in reversed(jobs)} | {None: 0}
        return sorted(jobs, key=lambda job: -starts[job.series])

    @property
    def always_measures(self) -> bool:
        """Whether it has `fresh=True`, and so a series that no later run can name."""
        return self.series == self.name

    def _may_adopt(self, job: Job) -> bool:
        """What an interrupted run with `fresh=True` has just left behind is still fresh."""
        nameless = self.always_measures and job.series is not None and job.series == job.buyer
        return nameless and job.is_recent and not self._ledger.was_dealt(job)

    def has_used(self, job: Job, dealt: Dealt) -> bool:
        paid = job.buyer == self.name and (job.is_open or job.state == "done")
        return paid or any((job.tag, block) in dealt for block in range(len(job.blocks)))

    def dealt(self) -> Dealt:
        return {place: np.frombuffer(shots, "<i8") for place, shots in self._ledger.dealt(self.name).items()}

    def take(self, allotment: Allotment) -> None:
        for job in allotment.jobs.values():
            if self.series and job.series != self.series:  # Should its sender still wait, it buys another.
                self._ledger.update(replace(job, series=self.series))
        taken = {place: shots for place, shots in allotment.dealt.items() if place[0] in allotment.jobs}
        self._ledger.deal(self.name, {place: shots.astype("<i8").tobytes() for place, shots in taken.items()})
