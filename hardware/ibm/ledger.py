"""The record of every job, written before the job is sent. It imports nothing heavy."""

import io
import os
import shutil
import sqlite3
import tempfile
import weakref
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from rholink.quantum.errors import InputError

from .errors import LedgerError
from .job import Job, damaged_job, job_from_text, job_to_text

FORMAT = 2
FOLDER_VARIABLE = "RHOLINK_LEDGER"
MEASURE_AGAIN = "--fresh (fresh=True) measures again"
_FORMAT_1 = "CREATE TABLE IF NOT EXISTS jobs (tag TEXT PRIMARY KEY, job TEXT, angles BLOB, shots BLOB)"
# IBM can send a job's shots again, but only the ledger knows what they mean, so it holds that twice.
_FORMAT_2 = (
    "CREATE TABLE spares (tag TEXT PRIMARY KEY, job TEXT, angles BLOB)",
    "CREATE TABLE calibrations (name TEXT PRIMARY KEY, calibration BLOB)",
    "CREATE TABLE buyers (buyer TEXT PRIMARY KEY)",
    "CREATE TABLE dealt (buyer TEXT, tag TEXT, block INTEGER, shots BLOB, PRIMARY KEY (buyer, tag, block))",
)
_ENTRIES = "SELECT rowid, CAST(tag AS BLOB), CAST(job AS BLOB) FROM {} ORDER BY rowid"


class Ledger:
    """One SQLite file of jobs, each with its rows, its calibration and, once collected, its shots."""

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
        """Oldest first. One whose entry is lost has the state "damaged"."""
        return self._jobs(_ENTRIES)

    def job(self, tag: str) -> Job:
        found = self._jobs(_ENTRIES.replace("ORDER", "WHERE tag = ? ORDER"), tag)
        if not found:
            raise self.damage(f"job {tag} is missing")
        return found[0]

    def rows(self, job: Job) -> bytes:
        return self._array_file(job, "angles", "jobs", "spares")

    def shots(self, job: Job) -> bytes:
        cure = f"`rholink jobs resume {job.job_id}` fetches them again for nothing, and {MEASURE_AGAIN}"
        return self._array_file(job, "shots", "jobs", cure=cure)

    def calibration(self, job: Job) -> bytes | None:
        """None for a job of format 1."""
        if "calibration" not in job.checksums:
            return None
        for (data,) in self._select("SELECT calibration FROM calibrations WHERE name = ?", _calibration(job)):
            if _is_sound(data, job.checksums["calibration"]):
                return zlib.decompress(data)
        raise self.damage(f"the calibration of job {job.job_id} cannot be read")

    def add(self, job: Job, rows: bytes, calibration: bytes) -> None:
        packed = zlib.compress(calibration)
        job.number = max((each.number for each in self.jobs()), default=0) + 1
        job.checksums = {"angles": zlib.crc32(rows), "calibration": zlib.crc32(packed)}
        with self._transaction(write=True) as database:
            database.execute("INSERT INTO jobs VALUES (?, ?, ?, NULL)", (job.tag, job_to_text(job), rows))
            database.execute("INSERT INTO spares VALUES (?, ?, ?)", (job.tag, job_to_text(job), rows))
            database.execute("REPLACE INTO calibrations VALUES (?, ?)", (_calibration(job), packed))

    def update(self, job: Job, shots: bytes | None = None) -> None:
        if shots is not None:
            job.checksums["shots"] = zlib.crc32(shots)
        with self._transaction(write=True) as database:
            statement = "UPDATE jobs SET job = ?, shots = coalesce(?, shots) WHERE tag = ?"
            database.execute(statement, (job_to_text(job), shots, job.tag))
            database.execute("UPDATE spares SET job = ? WHERE tag = ?", (job_to_text(job), job.tag))

    def enrol(self, buyer: str) -> None:
        """Lets the copies of a backend tell that they see the same ledger."""
        with self._transaction(write=True) as database:
            database.execute("REPLACE INTO buyers VALUES (?)", (buyer,))

    def knows(self, buyer: str) -> bool:
        return bool(self._select("SELECT 1 FROM buyers WHERE buyer = ?", buyer))

    def dealt(self, buyer: str) -> dict[tuple[str, int], bytes]:
        """For a job's tag and a block's number, what `deal` was last given for this buyer."""
        found = self._select("SELECT tag, block, shots FROM dealt WHERE buyer = ?", buyer)
        try:
            return {(tag.decode(), block): zlib.decompress(shots) for tag, block, shots in found}
        except (zlib.error, ValueError, TypeError, AttributeError):
            raise self.damage("the shots that this backend has used are unknown", "Make a new one") from None

    def deal(self, buyer: str, dealt: Mapping[tuple[str, int], bytes]) -> None:
        rows = [(buyer, tag, block, zlib.compress(shots)) for (tag, block), shots in dealt.items()]
        with self._transaction(write=True) as database:
            database.executemany("REPLACE INTO dealt VALUES (?, ?, ?, ?)", rows)

    def was_dealt(self, job: Job) -> bool:
        return bool(self._select("SELECT 1 FROM dealt WHERE tag = ? LIMIT 1", job.tag))

    def damage(self, what: str, cure: str = MEASURE_AGAIN) -> LedgerError:
        return LedgerError(f"The ledger {self.file} is damaged: {what}. Its other jobs are usable. {cure}.")

    def _jobs(self, statement: str, *values: object) -> list[Job]:
        entries = self._select_from(("spares", "jobs"), statement, *values)
        sound: dict[str, Job] = {}
        damaged: dict[str, Job] = {}
        for row, tag, text in entries:
            name = (tag or b"").decode(errors="replace")
            if name in sound:
                continue
            if job := job_from_text(text, row):
                sound.setdefault(job.tag, job)
            else:
                damaged[name] = damaged_job(name, text or b"", row)
        return sorted((damaged | sound).values(), key=lambda job: job.number)

    def _array_file(self, job: Job, column: str, *tables: str, cure: str = MEASURE_AGAIN) -> bytes:
        for table in tables:
            with suppress(LedgerError):
                for (data,) in self._select(f"SELECT {column} FROM {table} WHERE tag = ?", job.tag):
                    checksum = job.checksums.get(column)
                    if (
                        _is_whole_archive(data, job, column)
                        if checksum is None
                        else _is_sound(data, checksum)
                    ):
                        return data
        raise self.damage(f"the {column} of job {job.job_id or job.tag} cannot be read", cure)

    def _select_from(self, tables: tuple[str, str], statement: str, *values: object) -> list[Any]:
        """The rows of both tables, or of the one that can be read."""
        found, failures = [], []
        for table in tables:
            try:
                found += self._select(statement.format(table), *values)
            except LedgerError as error:
                failures.append(error)
        if failures and not found:
            raise failures[0]
        return found

    def _select(self, statement: str, *values: object) -> list[Any]:
        if not self.file.exists():
            return []
        with self._transaction(write=False) as database:
            return database.execute(statement, values).fetchall()

    @contextmanager
    def _transaction(self, *, write: bool) -> Iterator[sqlite3.Connection]:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            with closing(sqlite3.connect(self.file, timeout=60, isolation_level=None)) as database:
                database.text_factory = bytes
                outdated = _format(database) != FORMAT
                database.execute("BEGIN IMMEDIATE" if write or outdated else "BEGIN")
                if outdated:
                    self._upgrade(database)
                elif not database.execute("SELECT 1 FROM sqlite_master WHERE name = 'spares'").fetchall():
                    raise sqlite3.DatabaseError(f"its tables are not those of format {FORMAT}")
                yield database
                database.execute("COMMIT")
        # SQLite's own message quotes a damaged schema, which need not be UTF-8.
        except (sqlite3.Error, UnicodeDecodeError, MemoryError) as error:
            cause = error if isinstance(error, sqlite3.Error) else "malformed database"
            raise LedgerError(
                f"The ledger {self.file} cannot be used, and may be damaged: {cause}. Restore or repair it, "
                f"or set {FOLDER_VARIABLE} to another folder, where its jobs are unknown."
            ) from None

    def _upgrade(self, database: sqlite3.Connection) -> None:
        """Adds tables, and leaves the rows of format 1 as they are."""
        if (version := _format(database)) == FORMAT:  # Another process was quicker.
            return
        if version not in (0, 1):
            raise InputError(
                f"The ledger {self.file} has format {version}, and this rholink reads {FORMAT}. Upgrade "
                "rholink. If no newer one has written the ledger, it is damaged."
            )
        (verdict,) = database.execute("PRAGMA quick_check(1)").fetchone()
        if verdict != b"ok":
            raise sqlite3.DatabaseError(" ".join(verdict.decode(errors="replace").split()))
        for statement in (*[_FORMAT_1] * (version == 0), *_FORMAT_2, f"PRAGMA user_version = {FORMAT}"):
            database.execute(statement)
        for row, _, text in database.execute(_ENTRIES.format("jobs")).fetchall():
            if job := job_from_text(text, row):
                statement = "INSERT INTO spares SELECT ?, ?, angles FROM jobs WHERE rowid = ?"
                database.execute(statement, (job.tag, job_to_text(job), row))


class ScratchLedger(Ledger):
    """A rehearsal's ledger. It goes with its backend, so simulated shots never meet real ones."""

    def __init__(self, shared: Path | None = None) -> None:
        if shared and shared.exists():
            super().__init__(shared)
        else:
            super().__init__(tempfile.mkdtemp(prefix="rholink-rehearsal-"))
            weakref.finalize(self, _remove, self.folder, os.getpid())

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        _copied.add(self)
        return ScratchLedger, (self.folder,)


# A copy may outlive its original, so these folders stay until the process ends.
_copied: set[ScratchLedger] = set()


def _remove(folder: Path, process: int) -> None:
    if os.getpid() == process:  # Not in a fork.
        shutil.rmtree(folder, ignore_errors=True)


def _format(database: sqlite3.Connection) -> int:
    return database.execute("PRAGMA user_version").fetchone()[0]


def _calibration(job: Job) -> str:
    """Jobs of one calibration share its row."""
    return f"{job.device} {job.calibrated} {job.checksums['calibration']}"


def _is_sound(data: object, checksum: int) -> bool:
    return isinstance(data, bytes) and zlib.crc32(data) == checksum


def _is_whole_archive(data: bytes, job: Job, column: str) -> bool:
    """In format 1, the only checksums are those inside the NPZ files."""
    stems, others = (("rows", "slots"), []) if column == "angles" else (("shots",), ["misread"])
    names = [f"{stem}{index}" for stem in stems for index in range(len(job.blocks))] + others
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            return all(archive.read(f"{name}.npy") for name in names)
    except Exception:  # zipfile has a different error for nearly each byte that can be wrong.
        return False
