"""The record of every job, written before the job is sent. It imports nothing heavy."""

import json
import os
import shutil
import sqlite3
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import FileLock

from rholink.quantum.errors import InputError

FORMAT = 1
FOLDER_VARIABLE = "RHOLINK_LEDGER"
# A job is "sending" until IBM is known to have it, and "unsent" once IBM is known not to.
OPEN_STATES = ("sending", "queued", "running")


@dataclass(frozen=True)
class Block:
    """One circuit of a job: a template in one basis, side by side on parts of the chip.

    Attributes:
        key: A digest of the template, the basis and the settings that bear on the shots.
        parts: The device's qubits that each part uses.
        read: Those that it reads, in the template's order.
        repeats: How often the circuit is bound and run.
    """

    key: str
    parts: list[list[int]]
    read: list[list[int]]
    repeats: int


@dataclass
class Job:
    """One submission. IBM knows it by `tag` even if its answer, with `job_id`, never arrived.

    Attributes:
        state: One of `OPEN_STATES`, or "done", "failed", "cancelled" or "unsent".
        calibrated: When the calibration that chose the qubits was made.
        chunk: The shots of each circuit, in `randomizations` equal runs if it is twirled.
        seconds: The device time that IBM has charged, once it has said.
        reason: Why IBM failed or cancelled the job.
        duplicates: The ids of other jobs that turned up under the tag.
    """

    tag: str
    created: str
    device: str
    instance: str | None
    calibrated: str
    blocks: list[Block]
    chunk: int
    randomizations: int
    readout_repeats: int
    executions: int
    estimated_seconds: float
    state: str = "sending"
    job_id: str | None = None
    seconds: float | None = None
    reason: str | None = None
    duplicates: list[str] = field(default_factory=list)

    @property
    def is_open(self) -> bool:
        return self.state in OPEN_STATES

    @property
    def age_seconds(self) -> float:
        return (datetime.now(UTC) - datetime.fromisoformat(self.created)).total_seconds()

    @property
    def charged_seconds(self) -> float:
        """What IBM has charged, or else the estimate for a job that has run or may still."""
        if self.seconds is not None:
            return self.seconds
        return 0.0 if self.state in ("unsent", "cancelled") else self.estimated_seconds

    @property
    def read_qubits(self) -> list[int]:
        return sorted({qubit for block in self.blocks for part in block.read for qubit in part})

    def summary(self) -> dict[str, Any]:
        """Plain data for a table or a report."""
        names = ("job_id", "tag", "created", "device", "calibrated", "state", "executions", "reason")
        return {name: getattr(self, name) for name in names} | {
            "seconds": self.charged_seconds,
            "seconds_estimated": self.seconds is None,
            "duplicates": list(self.duplicates),
        }


class Ledger:
    """One SQLite file of jobs, each with the rows that it carries and, once collected, its shots."""

    def __init__(self, folder: str | Path | None = None) -> None:
        chosen = folder or os.environ.get(FOLDER_VARIABLE) or "~/.rholink/ledger"
        self.folder = Path(chosen).expanduser().absolute()
        self.file = self.folder / "jobs.sqlite"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps other processes and threads from deciding on jobs. A killed holder lets go."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(self.folder / "lock"):
            yield

    def jobs(self) -> list[Job]:
        """Oldest first."""
        if not self.file.exists():
            return []
        return [_job(text) for (text,) in self._execute("SELECT job FROM jobs ORDER BY rowid")]

    def job(self, tag: str) -> Job:
        return _job(self._execute("SELECT job FROM jobs WHERE tag = ?", tag)[0][0])

    def rows(self, tag: str) -> bytes:
        return self._execute("SELECT angles FROM jobs WHERE tag = ?", tag)[0][0]

    def shots(self, tag: str) -> bytes:
        return self._execute("SELECT shots FROM jobs WHERE tag = ?", tag)[0][0]

    def add(self, job: Job, rows: bytes) -> None:
        self._execute("INSERT INTO jobs VALUES (?, ?, ?, NULL)", job.tag, json.dumps(asdict(job)), rows)

    def update(self, job: Job, shots: bytes | None = None) -> None:
        statement = "UPDATE jobs SET job = ?, shots = coalesce(?, shots) WHERE tag = ?"
        self._execute(statement, json.dumps(asdict(job)), shots, job.tag)

    def _execute(self, statement: str, *values: object) -> list[Any]:
        try:
            with closing(sqlite3.connect(self.file, timeout=60, isolation_level=None)) as database:
                (version,) = database.execute("PRAGMA user_version").fetchone()
                if version > FORMAT:
                    raise InputError(
                        f"The ledger {self.file} has format {version}, and this rholink reads {FORMAT}. "
                        "Upgrade rholink."
                    )
                if not version:
                    columns = "tag TEXT PRIMARY KEY, job TEXT, angles BLOB, shots BLOB"
                    database.execute(f"CREATE TABLE IF NOT EXISTS jobs ({columns})")
                    database.execute(f"PRAGMA user_version = {FORMAT}")
                return database.execute(statement, values).fetchall()
        except sqlite3.Error as error:
            raise InputError(
                f"The ledger {self.file} cannot be used: {error}. Repair it, or set {FOLDER_VARIABLE} to "
                "another folder, where its jobs are unknown."
            ) from error


class ScratchLedger(Ledger):
    """A rehearsal's ledger. It goes with its backend, so simulated shots never meet real ones."""

    def __init__(self) -> None:
        super().__init__(tempfile.mkdtemp(prefix="rholink-rehearsal-"))
        weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return ScratchLedger, ()


def _job(text: str) -> Job:
    fields = json.loads(text)
    return Job(**fields | {"blocks": [Block(**block) for block in fields["blocks"]]})
