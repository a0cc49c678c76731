"""How large a run is: the subset that is taken unasked, and the options with which a refused run fits."""

import hashlib
import json
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from rholink.hardware.ibm.account import is_rehearsal
from rholink.hardware.ibm.budget import fitting_seconds
from rholink.hardware.ibm.errors import LedgerError
from rholink.hardware.ibm.ledger import Ledger
from rholink.pipelines.backends import DEVICE_SHOTS, BackendSettings
from rholink.pipelines.evaluation import Evaluation, Subject
from rholink.pipelines.files import write_atomically
from rholink.pipelines.records import changed_fields
from rholink.pipelines.settings import EvaluationSettings
from rholink.quantum.backend import Backend

from .workload import USUAL_SAMPLES, Workload, requests_of

# Unasked, a run takes fewer than the usual cases if they would take longer than this.
USUAL_SECONDS = 20


class Sizer:
    """Builds and prices a run under its own settings, or under changed ones.

    A `share` out of `USUAL_SAMPLES` scales each workload's usual number of cases.
    """

    def __init__(
        self,
        workloads: Sequence[Workload],
        settings: EvaluationSettings,
        where: BackendSettings,
        backend: Backend,
    ) -> None:
        self._workloads, self._settings, self._where, self._backend = workloads, settings, where, backend
        self._unasked = settings.samples is None and settings.use == "test"
        self._refits = [each.refit.samples for each in workloads if each.refit]
        self._share = self._usual_share() if self._unasked else USUAL_SAMPLES

    def parts(self, *, share: int = 0, refit: int = 0, **changes: int) -> list[dict[str, Evaluation]]:
        found = []
        for each in self._workloads:
            if refit and each.refit:
                each = replace(each, refit=replace(each.refit, samples=refit))
            chosen = {"samples": self._samples(each, share or self._share)} | changes
            found.append(each.parts(replace(self._settings, **chosen)))  # type: ignore[arg-type]
        return found

    def cures(self, needed: float, seconds: float) -> list[str]:
        """Each option that could alone bring the run from `needed` to `seconds`, with a value that does."""
        return [
            f"--{name} {value}"
            for name, least, now in self._adjustable()
            if (value := largest_fitting(partial(self._seconds, name), least, now, needed, seconds))
        ]

    def _adjustable(self) -> Iterator[tuple[str, int, int]]:
        """Options with their least and their present values."""
        settings = self._settings
        yield "samples", 1, max(self._samples(each, self._share) for each in self._workloads)
        yield from (("refit", 1, samples) for samples in self._refits)
        present, least = self._subjects(settings), self._subjects(replace(settings, shots=1, copies=None))
        if settings.shots or not all(each.copies for each in present):
            yield "shots", 1, settings.shots or DEVICE_SHOTS
        for low, now in zip(least, present, strict=True):
            if low.copies and now.copies and (settings.copies or not settings.shots):
                yield "copies", low.copies, now.copies

    def _subjects(self, settings: EvaluationSettings) -> list[Subject]:
        one = replace(settings, samples=1)
        return [each.model.evaluation(each.cases, one).subject for each in self._workloads]

    def _seconds(self, option: str, value: int) -> float:
        return self._backend.plan(requests_of(self.parts(**{option: value}))).device_seconds

    def _samples(self, workload: Workload, share: int) -> int:
        usual = math.ceil(workload.usual_samples * share / USUAL_SAMPLES) if self._unasked else None
        return min(self._settings.samples or usual or len(workload.cases), len(workload.cases))

    def _usual_share(self) -> int:
        """The ledger's folder keeps the choice, since it rests on a calibration that will change."""
        if is_rehearsal(self._where.device):
            return self._fitting_share()
        where = replace(self._where, dry_run=False, instance=None, fresh=False)
        shapes = [(each.name, len(each.cases)) for each in self._workloads]
        models = [each.model for each in self._subjects(self._settings)]  # Many folders are named `model`.
        options = [changed_fields(self._settings), changed_fields(where), self._refits]
        text, ledger = json.dumps([options, shapes, models], default=str), Ledger()
        file = ledger.folder / f"subset-2-{hashlib.sha256(text.encode()).hexdigest()[:32]}"
        if not file.exists():
            share = self._fitting_share()
            # The names of format 1 cannot be worked out again, but its shots tell which size was this run's.
            # They are free, which doubles what fits. A far smaller size was chosen under a smaller budget.
            sizes = sorted(set(map(_read_share, ledger.folder.glob("subset-" + "?" * 32))), reverse=True)
            share = next(
                (each for each in sizes if 3 * each > share and not self._seconds("share", each)), share
            )
            if self._where.dry_run:
                return share
            with ledger.locked():
                if not file.exists():
                    write_atomically(file, b"%d %d" % (share, share))
        return _read_share(file)

    def _fitting_share(self) -> int:
        unbudgeted = self._where.max_qpu_seconds is None and not self._refits
        seconds = USUAL_SECONDS if unbudgeted else fitting_seconds(self._where.budget_seconds)
        cost = partial(self._seconds, "share")
        # Where no subset fits, other options are to blame, and the refusal names them for the usual one.
        return largest_fitting(cost, 1, USUAL_SAMPLES, cost(USUAL_SAMPLES), seconds) or USUAL_SAMPLES


def _read_share(file: Path) -> int:
    # The number stands twice, so that damage shows, and once in format 1.
    found = re.fullmatch(rb"([1-9]\d{0,2})( \1)?", file.read_bytes())
    if not found or int(found[1]) > USUAL_SAMPLES:
        raise LedgerError(f"{file} is damaged. Remove it, or name the subset's size with --samples.")
    return int(found[1])


def largest_fitting(
    cost: Callable[[int], float], least: int, most: int, seconds: float, limit: float
) -> int | None:
    """Nearly the largest value whose cost is within `limit`. Costs rise about linearly, to `seconds`."""
    if seconds <= limit:
        return most
    if (floor := cost(least)) > limit:
        return None
    while seconds > limit:
        most = least + int((most - least) * min((limit - floor) / (seconds - floor), 0.98))
        seconds = cost(most)
    return most
