"""How large a run is: the subset that is taken unasked, and the options with which a refused run fits."""

import hashlib
import json
import math
import re
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from rholink.hardware.ibm.account import is_rehearsal
from rholink.hardware.ibm.budget import fitting_seconds
from rholink.hardware.ibm.errors import LedgerError
from rholink.hardware.ibm.ledger import Ledger
from rholink.pipelines.files import write_atomically
from rholink.quantum.backend import Backend

from .loads import Load, Pictures, Subject, requests_of
from .options import DEFAULT_BUDGET_SECONDS, DEVICE_SHOTS

# Unasked, a run takes this many cases, or fewer if they would take longer than this.
USUAL_SAMPLES = {"sensing": 200, "transcoder": 50}
USUAL_SECONDS = 20
_FULL = max(USUAL_SAMPLES.values())
# These do not bear on what is measured.
_INCIDENTAL = {"out", "json", "dry_run", "instance", "fresh"}


class Sizer:
    """Builds and prices a run under its own options, or under changed ones."""

    def __init__(self, subjects: Sequence[Subject], args: Namespace, backend: Backend) -> None:
        self._subjects, self._args, self._backend = subjects, args, backend
        self._share = _FULL
        if args.samples is None and args.command == "evaluate":
            self._share = self._usual_share()

    def loads(self, share: int | None = None, **changes: int) -> list[Load]:
        args = Namespace(**vars(self._args) | changes)
        return [each.load(self._samples(each, args, share or self._share), args) for each in self._subjects]

    def cures(self, needed: float, seconds: float) -> list[str]:
        """Each option that could alone bring the run from `needed` to `seconds`, with a value that does."""
        cures = []
        for name, least, now in self._adjustable():
            cost = partial(self._seconds_with, name)
            if value := _fitting(cost, least, now, needed, seconds):
                cures.append(f"--{name} {value}")
        return cures

    def _adjustable(self) -> Iterator[tuple[str, int, int]]:
        """Options with their least and their present values."""
        args, links = self._args, [each for each in self._subjects if isinstance(each, Pictures)]
        yield "samples", 1, max(self._samples(each, args, self._share) for each in self._subjects)
        if getattr(args, "refit", None):
            yield "refit", 1, args.refit
        if args.shots or len(links) < len(self._subjects):
            yield "shots", 1, args.shots or DEVICE_SHOTS
        for link in links:
            if args.copies or not args.shots:
                yield "copies", link.model.architecture.settings, link.copies(args)

    def _seconds(self, share: int | None = None, **changes: int) -> float:
        return self._backend.plan(requests_of(self.loads(share, **changes))).device_seconds

    def _seconds_with(self, option: str, value: int) -> float:
        return self._seconds(**{option: value})

    @staticmethod
    def _samples(subject: Subject, args: Namespace, share: int) -> int:
        if args.samples is None and args.command == "evaluate":
            return min(math.ceil(USUAL_SAMPLES[subject.kind] * share / _FULL), len(subject.cases))
        return min(args.samples or len(subject.cases), len(subject.cases))

    def _usual_share(self) -> int:
        """The ledger's folder keeps the choice, since it rests on a calibration that will change."""
        if is_rehearsal(self._args.device):
            return self._fitting_share()
        options = {name: value for name, value in vars(self._args).items() if name not in _INCIDENTAL}
        shapes = [
            (
                each.model.architecture if isinstance(each, Pictures) else each.model.describe(),
                len(each.cases),
            )
            for each in self._subjects
        ]
        key = hashlib.sha256(json.dumps([options, shapes], sort_keys=True, default=str).encode()).hexdigest()
        ledger = Ledger()
        file = ledger.folder / f"subset-{key[:32]}"
        if not file.exists():
            share = self._fitting_share()
            if self._args.dry_run:
                return share
            with ledger.locked():
                if not file.exists():
                    write_atomically(file, b"%d %d" % (share, share))
        # The number stands twice, so that damage shows, and once in format 1.
        found = re.fullmatch(rb"([1-9]\d{0,2})( \1)?", file.read_bytes())
        if not found or int(found[1]) > _FULL:
            raise LedgerError(f"{file} is damaged. Remove it, or name the subset's size with --samples.")
        return int(found[1])

    def _fitting_share(self) -> int:
        budget = self._args.max_qpu_seconds
        if budget is None and not getattr(self._args, "refit", None):
            seconds: float = USUAL_SECONDS
        else:
            seconds = fitting_seconds(DEFAULT_BUDGET_SECONDS if budget is None else budget)
        # Where no subset fits, other options are to blame, and the refusal names them for the usual one.
        return _fitting(self._seconds, 1, _FULL, self._seconds(_FULL), seconds) or _FULL


def _fitting(cost: Callable[[int], float], least: int, most: int, seconds: float, limit: float) -> int | None:
    """Nearly the largest value whose cost is within `limit`. Costs rise about linearly, to `seconds`."""
    if seconds <= limit:
        return most
    if (floor := cost(least)) > limit:
        return None
    while seconds > limit:
        most = least + int((most - least) * min((limit - floor) / (seconds - floor), 0.98))
        seconds = cost(most)
    return most
