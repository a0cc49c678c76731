"""Who trains: this process, this machine's cores or a Dask cluster, behind one `submit`."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from multiprocessing.connection import Connection
from typing import Any, TypeVar

import torch
from joblib import cpu_count
from joblib.externals.loky.backend import get_context
from threadpoolctl import threadpool_limits

from rholink.quantum.errors import InputError, check_count

T = TypeVar("T")
INSTALL_CLUSTER = "run `pip install '.[cluster]'` in rholink's source folder"
_RIVALS, _ROWS_WORTH_PROCESSES = 6, 5000
_CONNECT_SECONDS = 10
_WAIT_FOR_WORKERS_SECONDS = 120


@dataclass(frozen=True)
class Workers:
    """Runs tasks that are pure functions of their arguments, so a lost one can simply run again.

    Attributes:
        cluster_slots: How many tasks keep every worker of a cluster busy. Zero for this machine.
    """

    executor: Executor | None = None
    cluster_slots: Callable[[], int] = lambda: 0

    def submit(self, task: Callable[..., T], *args: Any, **options: Any) -> Future[T]:
        call = partial(task, *args, **options)
        if self.executor is not None:
            return self.executor.submit(_on_one_thread, call)
        future: Future[T] = Future()
        future.set_result(_on_one_thread(call))
        return future


@contextmanager
def open_workers(count: int | None = None, *, scheduler: str | None = None) -> Iterator[Workers]:
    """`count` local processes, by default one a core, or the workers of a Dask scheduler."""
    if scheduler is not None:
        if count is not None:
            raise InputError("Give either --workers for this machine, or --scheduler for a Dask cluster.")
        with _dask(scheduler) as workers:
            yield workers
        return
    count = cpu_count() if count is None else count
    check_count("The number of workers", count, 16 * cpu_count())
    if count == 1:
        yield Workers()
        return
    # Unlike the standard "spawn", loky's way of starting a process does not run the user's script again.
    context = get_context("loky")
    lifeline, held = context.Pipe(duplex=False)
    executor = ProcessPoolExecutor(count, context, _follow, (lifeline,))
    try:
        for _ in range(count):  # The workers import their libraries while the caller prepares its data.
            executor.submit(_load_libraries)
        yield Workers(executor)
    except BrokenExecutor:
        raise InputError(
            "A worker process died, perhaps for lack of memory. Run the command again to resume, "
            "or lower --workers."
        ) from None
    finally:
        held.close()
        executor.shutdown()
        lifeline.close()


def rival_workers(rows: int) -> AbstractContextManager[Workers]:
    """For the rivals of a cross-validation, if their rows in all folds repay starting processes."""
    return open_workers(min(cpu_count(), _RIVALS) if rows >= _ROWS_WORTH_PROCESSES else 1)


@contextmanager
def _dask(scheduler: str) -> Iterator[Workers]:
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise InputError(f"A scheduler needs Dask; {INSTALL_CLUSTER}.") from None
    try:
        client = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        raise InputError(
            f"No Dask scheduler answers at {scheduler}; start one with `dask scheduler`."
        ) from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_WAIT_FOR_WORKERS_SECONDS)
        except TimeoutError:
            raise InputError(
                f"The scheduler has no workers; start some with `dask worker {scheduler}`."
            ) from None
        try:
            yield Workers(client.get_executor(pure=False), lambda: 2 * sum(client.nthreads().values()))
        except KilledWorker:
            raise InputError(
                "One task ended several Dask workers; give them more memory, and resume."
            ) from None


def _on_one_thread(call: Callable[[], T]) -> T:
    """Sums round differently on several threads, and a result must not depend on who computed it."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        return call()
    finally:
        torch.set_num_threads(threads)


def _load_libraries() -> None:
    import_module(f"{__package__}.search.trial")


def _follow(lifeline: Connection) -> None:
    """Leaves Ctrl-C to the parent, and ends this worker as soon as the parent lets go or is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threadpool_limits(1)

    def wait() -> None:
        lifeline.poll(None)
        os._exit(0)

    threading.Thread(target=wait, daemon=True).start()
