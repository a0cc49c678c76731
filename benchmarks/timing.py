"""Times a library's training step in a process of its own, which can be stopped."""

import math
import multiprocessing
import signal
import statistics
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
import psutil

from benchmarks.cases import Case
from benchmarks.steps import Step
from rholink.quantum import InputError

LIMIT_SECONDS = 120
SLOWER = "slower"
_WARM_UP = Case("angle", "basic", 2, 1, batch=2)
_SAMPLE_SECONDS = 0.7
_PATIENCE_SECONDS = 2
_LEAST_FREE_BYTES = 1 << 30


@dataclass(frozen=True)
class Timing:
    """Seconds a step, and its loss and gradients; or the reason why there are none."""

    seconds: float = math.inf
    answer: tuple[np.ndarray, ...] = ()
    failure: str = ""
    first_seconds: float = math.inf

    def __str__(self) -> str:
        return self.failure or milliseconds(self.seconds)

    def require_agreement(self, other: "Timing", label: str) -> None:
        for name, ours, theirs in zip(
            ("loss", "input gradient", "weight gradient"), self.answer, other.answer, strict=True
        ):
            np.testing.assert_allclose(
                ours, theirs, atol=1e-7 + 1e-3 * np.abs(theirs).max(), err_msg=f"{label}: {name}"
            )


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:.3g}" if seconds < 0.1 else f"{seconds * 1e3:,.0f}"


def seconds_of(function: Callable[[], Any]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def time_step(step: Step, rival_seconds: float = math.inf) -> Timing:
    """The median of warm steps. A slow first step stands if a rival is twice as fast anyway."""
    start = time.perf_counter()
    answer = step()
    first, times = time.perf_counter() - start, []
    answer = tuple(np.array(part.tolist()) for part in answer)
    if first > max(_SAMPLE_SECONDS, 2 * rival_seconds):
        return Timing(first, answer, first_seconds=first)
    end = time.perf_counter() + _SAMPLE_SECONDS
    while not times or time.perf_counter() < end:
        times.append(seconds_of(step))
    return Timing(statistics.median(times), answer, first_seconds=first)


class _Lost(BaseException):
    """Stops a step that can no longer be the fastest."""


def _serve(make_step: Callable[[Any], Step], warm_up: Any, pipe: Connection) -> None:
    def lose(*_: Any) -> None:
        raise _Lost

    warnings.simplefilter("ignore")
    signal.signal(signal.SIGALRM, lose)
    make_step(warm_up)()
    pipe.send("warm")
    while True:
        case, rival_seconds = pipe.recv()
        step = make_step(case)
        try:
            # A peer that would beat its rival has run a first and a warm step by then.
            signal.setitimer(
                signal.ITIMER_REAL, min(LIMIT_SECONDS + 1, _PATIENCE_SECONDS + 3 * rival_seconds)
            )
            timing = time_step(step, rival_seconds)
        except _Lost:
            timing = Timing(failure=SLOWER)
        except InputError:
            timing = Timing(failure="refused")
        signal.setitimer(signal.ITIMER_REAL, 0)
        pipe.send(timing)


class Contender:
    """One library. Its process is replaced whenever it runs out of time or holds on to much memory."""

    def __init__(
        self, make_step: Callable[[Any], Step], warm_up: Any = _WARM_UP, limit: float = LIMIT_SECONDS
    ) -> None:
        self._make_step, self._warm_up, self._limit = make_step, warm_up, limit
        self._too_late = f"over {limit / 60:g} min" if limit >= 60 else f"over {limit:g} s"
        self._process: multiprocessing.process.BaseProcess | None = None

    def time(self, case: Any, rival_seconds: float = math.inf) -> Timing:
        if self._process is None:
            context = multiprocessing.get_context("spawn")
            self._pipe, far_end = context.Pipe()
            self._process = context.Process(
                target=_serve, args=(self._make_step, self._warm_up, far_end), daemon=True
            )
            self._process.start()
            far_end.close()
            self._pipe.recv()
        self._pipe.send((case, rival_seconds))
        deadline = time.monotonic() + self._limit
        while not self._pipe.poll(0.1):
            late = time.monotonic() > deadline
            if late or psutil.virtual_memory().available < _LEAST_FREE_BYTES:
                self.stop()
                return Timing(failure=self._too_late if late else "out of memory")
        try:
            timing = self._pipe.recv()
        except EOFError:
            self.stop()
            return Timing(failure="crashed")
        if psutil.Process(self._process.pid).memory_info().rss > 4 << 30:
            self.stop()
        return timing

    def stop(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.join()
            self._process = None
