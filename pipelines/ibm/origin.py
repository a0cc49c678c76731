"""Saying where a run's shots came from, so that no rehearsal passes for a measurement."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from rholink.hardware.ibm.progress import describe_age
from rholink.pipelines.report.page import Picture, Section, Table
from rholink.pipelines.runs import Run

Data = Mapping[str, Any]
_LABEL_INCHES = 0.3


def place(record: Data) -> str:
    """Takes a plan, or a device's record."""
    return f"a simulated rehearsal on {record['device']}" if record["simulated"] else record["device"]


def heading(record: Data) -> str:
    return f"{'Simulated rehearsal' if record['simulated'] else 'Measured'} on {record['device']}"


def device_text(record: Data) -> str:
    seconds = f"{'about ' * record['seconds_estimated']}{record['seconds']:.1f} s"
    jobs = f"job{'s' * (len(record['job_ids']) > 1)} {', '.join(record['job_ids'])}"
    if record["simulated"]:
        return (
            f"This was {place(record)} ({jobs}), with its calibration of {record['calibrated']}. No real "
            f"device ran; one would take {seconds}."
        )
    text = f"{heading(record)}, calibrated {record['calibrated']}: {seconds} in the {jobs}."
    if earlier := [job for job in record["jobs"] if job["from_ledger"]]:
        text += (
            f" Of those, {sum(job['seconds'] for job in earlier):.1f} s were bought by an earlier run, from "
            f"{min(job['created'] for job in earlier)[:10]} on, and are up to "
            f"{describe_age(record['age_seconds'])} old; --fresh measures again."
        )
    return text


def labelled(sections: Sequence[Section], record: Data) -> list[Section]:
    """Names the device in each caption, and in each figure, which may be copied without its caption."""

    def label(item: Table | Picture) -> Table | Picture:
        if isinstance(item, Picture):
            # At the foot, since legends take the top.
            item.figure.supxlabel(f"{item.figure.get_supxlabel()}\n({heading(record)})".strip(), size=10)
            item.figure.set_size_inches(item.figure.get_size_inches() + _LABEL_INCHES)
        return replace(item, caption=f"{heading(record)}. {item.caption}")

    return [replace(section, items=[label(item) for item in section.items]) for section in sections]


def label_folder(run: Run, record: Data) -> None:
    """Speaks for the files that have no room for a label, such as received pictures."""
    if record["simulated"]:
        run.write_bytes("SIMULATED.txt", f"{device_text(record)}\n".encode())
