"""A program's wall time and memory, as its user meets them."""

import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

RHOLINK = Path(sys.executable).with_name("rholink")


def measure(command: Sequence[object], **options: Any) -> tuple[int, float, float]:
    """The exit status, the seconds, and the peak GB of the process and its children together."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen([*map(str, command)], stdout=subprocess.DEVNULL, **options)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess, psutil.TimeoutExpired):
            peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children(True)]))
            process.wait(0.1)
    return process.wait(), time.perf_counter() - start, peak / 1e9
