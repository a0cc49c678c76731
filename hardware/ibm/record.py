"""What a backend has measured, as plain data for a report."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .demand import as_records
from .job import Job
from .stock import RowCounts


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
