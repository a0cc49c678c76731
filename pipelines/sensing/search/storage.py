"""Where a study lives: in memory, in a journal file or in PostgreSQL. One process at a time writes it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import optuna
from filelock import FileLock, Timeout
from optuna.storages import BaseStorage, InMemoryStorage, JournalStorage, RDBStorage
from optuna.storages.journal import BaseJournalBackend

from rholink.pipelines.records import Json
from rholink.pipelines.sensing.workers import INSTALL_CLUSTER
from rholink.quantum.errors import InputError


class _Journal(BaseJournalBackend):
    """Optuna's journal format, for a single writer that may be killed at any moment.

    Optuna's own backend syncs the disk a dozen times a trial, waits half a minute for the lock of a killed
    process, and cannot append to a half-written line.
    """

    def __init__(self, file: BinaryIO) -> None:
        file.seek(0)
        self._file, self._unread = file, file.readlines()
        if self._unread and not self._unread[-1].endswith(b"\n"):
            file.truncate(file.tell() - len(self._unread.pop()))

    def read_logs(self, log_number_from: int) -> Iterator[Json]:
        """The one reader asks for each line once, so none is kept."""
        lines, self._unread = self._unread, []
        return map(json.loads, lines)

    def append_logs(self, logs: list[Json]) -> None:
        lines = [f"{json.dumps(log, separators=(',', ':'))}\n".encode() for log in logs]
        self._file.writelines(lines)
        self._file.flush()
        self._unread += lines


@contextmanager
def open_storage(place: Path | str | None, study_name: str) -> Iterator[BaseStorage]:
    """Opens a journal's path or a PostgreSQL URL, and keeps other searches out of this study meanwhile."""
    if place is None:
        yield InMemoryStorage()
    else:
        with _journal(place) if isinstance(place, Path) else _postgresql(place, study_name) as storage:
            yield storage


@contextmanager
def _journal(path: Path, /) -> Iterator[BaseStorage]:
    lock_path = path.with_name(f".{path.name}.lock")
    try:
        lock = FileLock(lock_path).acquire(blocking=False)
    except Timeout:
        raise InputError(f"Another search is writing {path}; wait for it to end.") from None
    with lock, path.open("a+b") as file:
        try:
            storage = JournalStorage(_Journal(file))
        except (ValueError, KeyError, TypeError):
            raise InputError(f"The study {path} is damaged; delete it to search from the start.") from None
        yield storage


@contextmanager
def _postgresql(url: str, study_name: str) -> Iterator[BaseStorage]:
    from sqlalchemy import exc, func, make_url, select

    wanted = "postgresql://USER@HOST:PORT/DATABASE"
    try:
        address = make_url(url)
    except (exc.ArgumentError, ValueError):
        raise InputError(f"The storage is not a URL; write it as {wanted}.") from None
    if address.get_backend_name() != "postgresql":
        raise InputError(f"The storage must be PostgreSQL, as {wanted}; leave it out to use a local file.")
    database = f"{address.database!r} on {address.host or 'this machine'}"  # The URL may hold a password.
    try:
        storage = RDBStorage(
            address.set(drivername="postgresql+psycopg").render_as_string(hide_password=False)
        )
    except ImportError:
        raise InputError(f"PostgreSQL needs its driver; {INSTALL_CLUSTER}.") from None
    except exc.DBAPIError as error:
        raise InputError(f"Cannot use the database {database}: {str(error.orig).splitlines()[0]}") from None
    try:
        # The server drops this lock with the connection, so a killed search leaves none behind.
        with storage.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            if not connection.scalar(select(func.pg_try_advisory_lock(func.hashtext(study_name)))):
                raise InputError(f"The same search is already running in {database}; wait for it to end.")
            yield storage
    finally:
        storage.remove_session()
        storage.engine.dispose()


@contextmanager
def quiet_optuna() -> Iterator[None]:
    level = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(max(level, optuna.logging.WARNING))
    try:
        yield
    finally:
        optuna.logging.set_verbosity(level)
