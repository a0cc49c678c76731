"""`--fresh` measures again once, however often its run is interrupted."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager

from rholink.hardware.ibm.ledger import Ledger
from rholink.pipelines.runs import RESULTS, Run

_SERIES = ".fresh"


@contextmanager
def fresh_series(run: Run) -> Iterator[str]:
    """Names a measurement until its run finishes, so that a repeat buys none of it twice."""
    file = run.folder / _SERIES
    if not file.exists():
        run.write_bytes(_SERIES, uuid.uuid4().hex.encode())
    series = file.read_text(errors="replace")
    try:
        yield series
    finally:
        if (run.folder / RESULTS).exists() or all(job.series != series for job in Ledger().jobs()):
            file.unlink()
