"""What a command would cost on a device: its plan as data and as a table, and whether it may go ahead."""

import math
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from rholink.hardware.ibm.budget import advised_budget, fitting_seconds, least_budget
from rholink.hardware.ibm.device import IBMDevice
from rholink.hardware.ibm.errors import BudgetError
from rholink.hardware.ibm.progress import describe_age
from rholink.pipelines.report.page import Table
from rholink.quantum.backend import Plan

from .origin import Data, place

_COUNTS = {
    "shots": "Shots",
    "rows_per_shot": "Packing",
    "circuits": "Circuits",
    "depth": "Depth",
    "two_qubit_gates": "2-qubit gates",
    "executions": "Executions",
    "jobs": "Jobs",
}


def approve(
    device: IBMDevice,
    parts: Mapping[str, Plan],
    total: Plan,
    *,
    cures: Callable[[float], Sequence[str]],
    dry_run: bool,
    progress: bool = True,
) -> dict[str, Any]:
    """Returns the plan as plain data, or raises `BudgetError`. A run that goes ahead shows it on stderr.

    Args:
        cures: Given some seconds, names the options with which the run would take no longer.
    """
    plan = {
        "device": device.name,
        "simulated": device.simulated,
        "max_qpu_seconds": device.max_qpu_seconds,
        "stored_age_seconds": device.stored_age_seconds and round(device.stored_age_seconds),
        **_costs(total),
        "parts": [{"part": name, **_costs(each)} for name, each in parts.items()],
    }
    refusal = _refusal(device, total, cures)
    # A dry run that fits has the plan as its result.
    if progress and dry_run == bool(refusal):
        print(plan_table(plan).as_text(), end="\n\n", file=sys.stderr, flush=True)
    if refusal:
        raise refusal
    return plan


def plan_table(plan: Data, *remarks: str) -> Table:
    parts = [*plan["parts"], *[{**plan, "part": "Together"}] * (len(plan["parts"]) > 1)]
    rows = [[each["part"], *(each[n] for n in _COUNTS), f"{each['device_seconds']:,.1f}"] for each in parts]
    caption = [
        f"The plan for {place(plan)}: about {plan['device_seconds']:,.1f} s of device time, with a budget of "
        f"{plan['max_qpu_seconds']:g} s. Packing is the rows that share a shot."
    ]
    if sum(each["jobs"] for each in plan["parts"]) > plan["jobs"]:
        caption.append("The parts share their jobs, and so cost less together.")
    if plan["stored_shots"]:
        age = (
            ""
            if plan["stored_age_seconds"] is None
            else f", up to {describe_age(plan['stored_age_seconds'])} old"
        )
        caption.append(
            f"{plan['stored_shots']:,} shots come from earlier jobs{age}, and are not bought again."
        )
    return Table(["Part", *_COUNTS.values(), "Seconds"], rows, " ".join([*caption, *remarks]))


def dry_run_table(plan: Data, *remarks: str) -> Table:
    return plan_table(plan, *remarks, "Nothing was sent.")


def _costs(plan: Plan) -> dict[str, Any]:
    return {
        name: value
        for name, value in asdict(plan).items()
        if name not in ("memory_bytes", "longest_run_seconds")
    }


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
