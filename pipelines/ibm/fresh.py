"""`--fresh` measures again once, however often its run is interrupted."""

import uuid
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager

from rholink.hardware.ibm.account import is_rehearsal
from rholink.pipelines.runs import RESULTS, Run

_SERIES = ".fresh"


@contextmanager
def fresh_series(args: Namespace, run: Run) -> Iterator[None]:
    """Names the measurement of `--fresh` until the run finishes, so that a repeat buys none of it twice."""
    if not getattr(args, "fresh", False) or args.dry_run or is_rehearsal(args.device):
        yield
        return
    from rholink.hardware.ibm.ledger import Ledger

    file = run.folder / _SERIES
    if not file.exists():
        run.write_bytes(_SERIES, uuid.uuid4().hex.encode())
    args.fresh = file.read_text(errors="replace")
    try:
        yield
    finally:
        if (run.folder / RESULTS).exists() or all(job.series != args.fresh for job in Ledger().jobs()):
            file.unlink()
