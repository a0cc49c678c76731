"""What a backend has measured, as plain data for a report and as a results file."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from rholink.hardware.device import Template
from rholink.hardware.fitting.qasm import QasmForm
from rholink.hardware.fitting.results import result_line
from rholink.quantum.errors import InputError

from .job import Job
from .prediction import Calibrated
from .shot_requests import as_records
from .stored_shots import RowCounts


def record_of(
    name: str, simulated: bool, jobs: Sequence[Job], buyer: str, readings: list[list[RowCounts]] | None
) -> dict[str, Any]:
    """`jobs` gave the shots. Those of another `buyer` were paid for by an earlier run."""
    record = {
        "device": name,
        "simulated": simulated,
        "calibrated": max((job.calibrated for job in jobs), default=None),
        "age_seconds": max((round(job.age_seconds) for job in jobs), default=None),
        "job_ids": [job.job_id for job in jobs],
        "jobs": [job.summary() | {"from_ledger": job.buyer != buyer} for job in jobs],
        "seconds": sum((job.charged_seconds for job in jobs), 0.0),
        "seconds_estimated": any(job.seconds_estimated for job in jobs),
        "qubits": sorted({q for job in jobs for block in job.blocks for part in block.parts for q in part}),
    }
    if readings is not None:
        record["counts"] = [[_row(reading) for reading in batch] for batch in readings]
    return record


def result_lines(
    readings: Iterable[RowCounts],
    jobs: Mapping[str, Job],
    as_sent: Callable[[Template, Job], Calibrated],
    *,
    simulated: bool,
) -> Iterator[str]:
    """A line of a results file for each row, job and part of the chip."""

    @functools.cache
    def on_chip(
        template: Template, basis: str, tag: str, read: tuple[int, ...]
    ) -> tuple[QasmForm, list[int]] | None:
        try:
            packing = as_sent(template, jobs[tag]).packing
        except (
            InputError
        ):  # An old job's calibration is out of reach, which must not cost the run its results.
            return None
        for part in range(len(packing.parts)):
            if tuple(packing.read_qubits(part)) == read:
                return QasmForm(packing.in_basis(part, basis)), packing.columns
        return None  # Another release of Qiskit compiled the job, so its circuit is not known.

    for reading in readings:
        for (tag, read), counts in reading.sources.items():
            if found := on_chip(reading.template, reading.basis, tag, read):
                job, circuit = jobs[tag], found[0].text(reading.angles[found[1]])
                yield result_line(
                    circuit, read, counts, device=job.device, simulated=simulated, job=job.job_id
                )


def _row(reading: RowCounts) -> dict[str, Any]:
    """Outcomes and bases read as in Qiskit: the first measured qubit is the rightmost character."""
    outcomes = np.char.decode(
        as_records(reading.counts.bits[:, ::-1] + ord("0")).view(f"S{len(reading.basis)}")
    )
    return {
        "basis": reading.basis[::-1],
        "counts": dict(sorted(zip(outcomes.tolist(), reading.counts.counts.tolist(), strict=True))),
        "read_on": [{"qubits": list(qubits), "shots": shots} for qubits, shots in reading.qubits.items()],
    }
