"""What a command would cost on a device: its plan as a result and as a table, and whether it may go ahead."""

import math
import sys
from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter

from rholink.hardware.ibm.budget import advised_budget, fitting_seconds, least_budget
from rholink.hardware.ibm.device import IBMDevice
from rholink.hardware.ibm.errors import BudgetError
from rholink.hardware.ibm.progress import describe_age
from rholink.pipelines.records import Record, from_data, inline, optional
from rholink.pipelines.report.page import Table
from rholink.quantum.backend import Plan

from .origin import Place

_COUNTS = {
    "shots": "Shots",
    "rows_per_shot": "Packing",
    "circuits": "Circuits",
    "depth": "Depth",
    "two_qubit_gates": "2-qubit gates",
    "executions": "Executions",
    "jobs": "Jobs",
}


class DeviceCost(Record):
    """What a `Plan` says of a device, for one `part` of a run or for the whole."""

    part: str | None = optional()
    gates: int
    executions: int
    device_seconds: float
    circuits: int
    depth: int
    two_qubit_gates: int
    shots: int
    jobs: int
    rows_per_shot: int
    stored_shots: int


class ApprovedPlan(Place):
    max_qpu_seconds: float
    stored_age_seconds: float | None
    total: DeviceCost = inline()
    parts: list[DeviceCost]

    def table(self, *remarks: str) -> Table:
        total = self.total
        parts = self.parts + [total] * (len(self.parts) > 1)
        counts = attrgetter(*_COUNTS)
        rows = [[each.part or "Together", *counts(each), f"{each.device_seconds:,.1f}"] for each in parts]
        caption = [
            f"The plan for {self.place}: about {total.device_seconds:,.1f} s of device time, with a budget "
            f"of {self.max_qpu_seconds:g} s. Packing is the rows that share a shot."
        ]
        if sum(each.jobs for each in self.parts) > total.jobs:
            caption.append("The parts share their jobs, and so cost less together.")
        if total.stored_shots:
            seconds = self.stored_age_seconds
            age = "" if seconds is None else f", up to {describe_age(seconds)} old"
            caption.append(
                f"{total.stored_shots:,} shots come from earlier jobs{age}, and are not bought again."
            )
        return Table(["Part", *_COUNTS.values(), "Seconds"], rows, " ".join([*caption, *remarks]))


class PlannedRun(Record):
    """All that a dry run returns, and the start of what a real one does."""

    simulated: bool
    plan: ApprovedPlan

    @property
    def remarks(self) -> list[str]:
        return []


def approve(
    device: IBMDevice,
    parts: Mapping[str, Plan],
    total: Plan,
    *,
    cures: Callable[[float], Sequence[str]],
    dry_run: bool,
    progress: bool = True,
) -> ApprovedPlan:
    """Raises `BudgetError` unless the run fits. One that goes ahead shows its plan on stderr.

    Args:
        cures: Given some seconds, names the options with which the run would take no longer.
    """
    plan = ApprovedPlan(
        device=device.name,
        simulated=device.simulated,
        max_qpu_seconds=device.max_qpu_seconds,
        stored_age_seconds=device.stored_age_seconds and round(device.stored_age_seconds),
        total=from_data(DeviceCost, vars(total)),
        parts=[from_data(DeviceCost, vars(each) | {"part": name}) for name, each in parts.items()],
    )
    refusal = _refusal(device, total, cures)
    # A dry run that fits has the plan as its result.
    if progress and dry_run == bool(refusal):
        print(plan.table().as_text(), end="\n\n", file=sys.stderr, flush=True)
    if refusal:
        raise refusal
    return plan


def _refusal(device: IBMDevice, total: Plan, cures: Callable[[float], Sequence[str]]) -> BudgetError | None:
    """The device's own refusal, in the words of the command line."""
    try:
        device.check(total)
    except BudgetError as error:
        options = list(cures(fitting_seconds(error.available_seconds, total.jobs)))
        if error.quota_seconds is None or least_budget(total) <= error.quota_seconds:
            options.append(f"--max-qpu-seconds {math.ceil(device.spent_seconds + advised_budget(total))}")
        error.cures = options
        return error
    return None
