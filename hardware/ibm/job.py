"""What the ledger knows of one submission, and that as text which shows any damage."""

import json
import re
import zlib
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from typing import Any

# A job is "sending" until IBM is known to have it, and "unsent" once IBM is known not to.
OPEN_STATES = ("sending", "queued", "running")
_STATES = (*OPEN_STATES, "done", "failed", "cancelled", "unsent")
NO_RESULTS = "IBM completed it, but gave no results"
# IBM fixes no rate. The Open Plan's ten minutes are ten resource units, which serves where no bill says more.
SECONDS_PER_RESOURCE_UNIT = 60
RECENT_DAYS = 3  # Longer than a queue lasts.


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
        state: One of `OPEN_STATES`, or "done", "failed", "cancelled", "unsent" or "damaged".
        calibrated: When the calibration that chose the qubits was made.
        chunk: The shots of each circuit, in `randomizations` equal runs if it is twirled.
        seconds, resource_units: What IBM has charged, which may change until the bill is `settled`.
        reason: Why IBM failed or cancelled the job.
        duplicates: The ids of other jobs that turned up under the tag.
        number: Its place in the ledger, from 1.
        buyer: Names the backend that sent it, with all copies of that backend.
        series: Names the fresh measurement that it is part of, if any.
        max_seconds: The device time at which IBM stops it.
        checksums: Of its "angles", "calibration" and "shots". Format 1 has none.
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
    resource_units: float | None = None
    settled: bool = False
    number: int = 0
    buyer: str | None = None
    series: str | None = None
    max_seconds: int = 0
    checksums: dict[str, int] = field(default_factory=dict)

    @property
    def is_open(self) -> bool:
        return self.state in OPEN_STATES

    @property
    def awaits_bill(self) -> bool:
        return self.job_id is not None and not self.is_open and not self.settled

    @property
    def age_seconds(self) -> float:
        return (datetime.now(UTC) - datetime.fromisoformat(self.created)).total_seconds()

    @property
    def is_recent(self) -> bool:
        return self.age_seconds < RECENT_DAYS * 24 * 3600

    @property
    def seconds_estimated(self) -> bool:
        return self.seconds is None or not self.settled

    @property
    def charged_seconds(self) -> float:
        """What IBM has charged, or else the estimate for a job that has run or may still."""
        if self.settled and self.seconds is not None:
            return self.seconds
        so_far = self.seconds or (self.resource_units or 0) * SECONDS_PER_RESOURCE_UNIT
        return max(0.0 if self.state in ("unsent", "cancelled") else self.estimated_seconds, so_far)

    @property
    def committed_seconds(self) -> float:
        """The most that it can turn out to cost."""
        if self.is_open or self.awaits_bill:
            return max(self.max_seconds, self.charged_seconds)
        return self.charged_seconds

    @property
    def read_qubits(self) -> list[int]:
        return sorted({qubit for block in self.blocks for part in block.read for qubit in part})

    def summary(self) -> dict[str, Any]:
        """Plain data for a table or a report."""
        names = ("job_id", "tag", "created", "device", "calibrated", "state", "executions", "reason")
        return {name: getattr(self, name) for name in names} | {
            "seconds": self.charged_seconds,
            "seconds_estimated": self.seconds_estimated,
            "resource_units": self.resource_units,
            "duplicates": list(self.duplicates),
        }


def job_to_text(job: Job) -> str:
    fields = asdict(job)
    return json.dumps(fields | {"checksum": zlib.crc32(json.dumps(fields).encode())})


def job_from_text(text: bytes, row: int) -> Job | None:
    """None if the text is damaged. Format 1 has no checksum, so its fields must agree with each other."""
    try:
        fields = json.loads(text)
        if "number" not in fields:
            fields |= {"number": row, "settled": fields["seconds"] is not None}
        elif fields.pop("checksum") != zlib.crc32(json.dumps(fields).encode()):
            return None
        job = Job(**fields | {"blocks": [Block(**block) for block in fields["blocks"]]})
        return job if job.checksums or _is_consistent(job) else None
    except (ValueError, TypeError, KeyError, AttributeError):
        return None


def damaged_job(tag: str, text: bytes, row: int) -> Job:
    """Stands in for an entry that cannot be read. Its blocks hold what is left of their keys."""
    blocks = [Block(key.decode(), [], [], 0) for key in re.findall(rb"[0-9a-f]{16,}", text)]
    never, reason = datetime.fromtimestamp(0, UTC).isoformat(), "Its entry in the ledger cannot be read"
    return Job(
        tag, never, "unknown", None, never, blocks, 0, 0, 0, 0, 0, "damaged", reason=reason, number=row
    )


def _is_consistent(job: Job) -> bool:
    circuits = sum(block.repeats for block in job.blocks) + 2 * job.readout_repeats
    return (
        job.state in _STATES
        and job.executions == circuits * job.chunk
        and datetime.fromisoformat(job.created).tzinfo is not None
        and re.fullmatch(r"\w+", job.device) is not None
        and all(re.fullmatch(r"[0-9a-f]{32}", block.key) for block in job.blocks)
        and all(
            len(set(read)) == len(read) and set(read) <= set(part)
            for block in job.blocks
            for read, part in zip(block.read, block.parts, strict=True)
        )
    )
