"""`rholink jobs`. Listing imports nothing heavy, and needs no account."""

import json
from argparse import Namespace
from typing import Any

from rholink.hardware.ibm.job import OPEN_STATES
from rholink.hardware.ibm.jobs import cancel_jobs, list_jobs, resume_jobs
from rholink.hardware.ibm.ledger import Ledger
from rholink.pipelines.report.text import printable
from rholink.quantum.errors import InputError

_LINE = "{:<22}  {:<16}  {:<16}  {:<9}  {:>10}  {:>7}  {}"


def jobs(args: Namespace) -> str:
    """Does what the command asks for, and returns what to print."""
    if args.action == "cancel":
        if bool(args.ids) == args.all:
            raise InputError(
                "Name the jobs to cancel or give --all, but not both. `rholink jobs` lists them."
            )
        found = cancel_jobs(args.ids)
    else:
        found = resume_jobs(args.ids) if args.action == "resume" else list_jobs()
    folder = printable(str(Ledger().folder))
    if args.json:
        return json.dumps({"command": args.command, "ledger": str(Ledger().folder), "jobs": found}, indent=2)
    if not found:
        return f"The ledger {folder} has no {'jobs' if args.action == 'list' else 'open jobs'}."
    heading = _LINE.format("Job", "Created (UTC)", "Device", "State", "Executions", "Seconds", "")
    remarks = ["Seconds with ~ are estimates, until `rholink jobs resume` gets the bill."] * any(
        job["seconds_estimated"] for job in found
    )
    if any(job["state"] in OPEN_STATES for job in found):
        remarks.append("States are as last seen. `rholink jobs resume` waits for the open jobs.")
    if args.action == "resume" and any(job["state"] == "done" for job in found):
        remarks.append("For the report, run the command that sent them again. It buys nothing twice.")
    return "\n".join([heading.rstrip(), *map(_line, found), "", *remarks]).rstrip()


def _line(job: dict[str, Any]) -> str:
    seconds = f"{'~' * job['seconds_estimated']}{job['seconds']:.1f}"
    cells = (job["job_id"] or job["tag"], job["created"][:16].replace("T", " "), job["device"], job["state"])
    return printable(_LINE.format(*cells, f"{job['executions']:,}", seconds, job["reason"] or "")).rstrip()
