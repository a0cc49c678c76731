"""The ledger's jobs as a result and as a table. Listing imports nothing heavy, and needs no account."""

from collections.abc import Sequence

from rholink.hardware.ibm.job import OPEN_STATES
from rholink.hardware.ibm.jobs import cancel_jobs, list_jobs, resume_jobs
from rholink.hardware.ibm.ledger import Ledger
from rholink.pipelines.records import Record, from_data, optional
from rholink.pipelines.report.page import Table
from rholink.pipelines.report.text import printable


class JobSummary(Record):
    job_id: str | None
    tag: str
    created: str
    device: str
    calibrated: str
    state: str
    executions: int
    reason: str | None
    seconds: float
    seconds_estimated: bool
    resource_units: float | None
    duplicates: list[str]
    from_ledger: bool | None = optional()


class Jobs(Record):
    ledger: str
    jobs: list[JobSummary]


def act_on_jobs(action: str, ids: Sequence[str]) -> Jobs:
    """Lists all jobs, or resumes or cancels those named. Without ids, that is all open ones."""
    found = list_jobs() if action == "list" else resume_jobs(ids) if action == "resume" else cancel_jobs(ids)
    return Jobs(ledger=str(Ledger().folder), jobs=from_data(list[JobSummary], found))


def jobs_text(result: Jobs, action: str) -> str:
    if not (jobs := result.jobs):
        return f"The ledger {printable(result.ledger)} has no {'jobs' if action == 'list' else 'open jobs'}."
    rows = [
        [job.job_id or job.tag, job.created[:16].replace("T", " "), job.device, job.state, job.executions]
        for job in jobs
    ]
    for row, job in zip(rows, jobs, strict=True):
        row += [f"{'~' * job.seconds_estimated}{job.seconds:.1f}", job.reason or ""]
    remarks = []
    if any(job.seconds_estimated for job in jobs):
        remarks.append("Seconds with ~ are estimates, until `rholink jobs resume` gets the bill.")
    if any(job.state in OPEN_STATES for job in jobs):
        remarks.append("States are as last seen. `rholink jobs resume` waits for the open jobs.")
    if action == "resume" and any(job.state == "done" for job in jobs):
        remarks.append("For the report, run the command that sent them again. It buys nothing twice.")
    columns = ["Job", "Created (UTC)", "Device", "State", "Executions", "Seconds", ""]
    return Table(columns, rows, "\n".join(remarks)).as_text(rule=False)
