"""Saying where a run's shots came from, so that no rehearsal passes for a measurement."""

from collections.abc import Sequence
from dataclasses import replace

from rholink.hardware.ibm.device import IBMDevice
from rholink.hardware.ibm.progress import describe_age
from rholink.pipelines.records import Record, from_data
from rholink.pipelines.report.page import Picture, Section, Table
from rholink.pipelines.report.style import add_footnote
from rholink.pipelines.runs import Run

from .jobs import JobSummary


class Place(Record):
    device: str
    simulated: bool

    @property
    def place(self) -> str:
        return f"a simulated rehearsal on {self.device}" if self.simulated else self.device

    @property
    def heading(self) -> str:
        return f"{'Simulated rehearsal' if self.simulated else 'Measured'} on {self.device}"


class DeviceRecord(Place):
    """`IBMDevice.record`, without the counts."""

    calibrated: str | None
    age_seconds: int | None
    job_ids: list[str]
    jobs: list[JobSummary]
    seconds: float
    seconds_estimated: bool
    qubits: list[int]

    @classmethod
    def of(cls, device: IBMDevice) -> "DeviceRecord":
        return from_data(cls, device.record(counts=False))

    @property
    def text(self) -> str:
        seconds = f"{'about ' * self.seconds_estimated}{self.seconds:.1f} s"
        jobs = f"job{'s' * (len(self.job_ids) > 1)} {', '.join(self.job_ids)}"
        if self.simulated:
            return (
                f"This was {self.place} ({jobs}), with its calibration of {self.calibrated}. No real "
                f"device ran; one would take {seconds}."
            )
        text = f"{self.heading}, calibrated {self.calibrated}: {seconds} in the {jobs}."
        if earlier := [job for job in self.jobs if job.from_ledger]:
            text += (
                f" Of those, {sum(job.seconds for job in earlier):.1f} s were bought by an earlier run, from "
                f"{min(job.created for job in earlier)[:10]} on, and are up to "
                f"{describe_age(self.age_seconds or 0)} old; --fresh measures again."
            )
        return text

    @property
    def brief(self) -> str:
        """What a report's answer must not leave out."""
        if self.simulated:
            return f"This was {self.place}, and no real device ran."
        if any(job.from_ledger for job in self.jobs):
            age = describe_age(self.age_seconds or 0)
            return f"{self.heading}, with an earlier run's shots, up to {age} old."
        return f"{self.heading}."

    def labelled(self, sections: Sequence[Section]) -> list[Section]:
        """Names the device in each caption, and in each figure, which may be copied without its caption."""

        def label(item: Table | Picture) -> Table | Picture:
            if isinstance(item, Picture):
                add_footnote(item.figure, f"({self.heading})")
            return replace(item, caption=f"{self.heading}. {item.caption}")

        return [
            replace(
                section,
                items=[label(item) for item in section.items],
                details=[each if isinstance(each, str) else label(each) for each in section.details],
            )
            for section in sections
        ]

    def label_folder(self, run: Run) -> None:
        """Speaks for the files that have no room for a label, such as received pictures."""
        if self.simulated:
            run.write_bytes("SIMULATED.txt", f"{self.text}\n".encode())
