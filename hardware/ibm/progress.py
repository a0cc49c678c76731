"""Where news of a run goes, and a plan in words."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rholink.quantum.backend import Plan

Progress = Callable[[str], None]


def get_progress(progress: bool | Progress) -> Progress:
    """True is stderr, and False is nowhere."""
    if callable(progress):
        return progress
    return _to_stderr if progress else _nowhere


def describe_age(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return "2 minutes"


def describe_plan(plan: "Plan", age_seconds: float | None) -> str:
    """`age_seconds` is that of the oldest stored shots."""
    stored = f"{plan.stored_shots:,} shots are already paid for and come from the ledger"
    stored += f", up to {describe_age(age_seconds or 0)} old"
    if not plan.jobs:
        return f"Nothing to send: {stored}."
    return (
        f"{plan.shots:,} shots in {plan.jobs:,} job{'s' * (plan.jobs > 1)}: {plan.circuits:,} circuits, "
        f"rows per shot {plan.rows_per_shot}, depth {plan.depth:,}, two-qubit gates per row "
        f"{plan.two_qubit_gates:,}, {plan.executions:,} executions, about {plan.device_seconds:,.1f} s of "
        "device time."
    ) + (f" Another {stored}." if plan.stored_shots else "")


def _to_stderr(line: str) -> None:
    # IBM's words may be in it, and must not steer the terminal.
    print("".join(letter if letter.isprintable() else " " for letter in line), file=sys.stderr, flush=True)


def _nowhere(line: str) -> None:
    pass
