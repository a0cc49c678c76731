"""Refusing a run that does not fit, and saying what would."""

import math
from collections.abc import Sequence

from rholink.hardware.device import Batch

from .errors import BudgetError

# IBM stops a job at the budget and still charges for it, so advice leaves room for a low estimate.
HEADROOM = 1.2


def check_budget(
    batches: Sequence[Batch],
    *,
    seconds: float,
    overhead: float,
    budget: float,
    spent: float,
    quota: float,
    gradients: bool,
) -> None:
    """`overhead` is the part of `seconds` that fewer rows or shots would not save. `batches` may be empty."""
    available = max(0.0, min(budget - spent, quota))
    if seconds <= available:
        return
    share = max(0.0, (available / HEADROOM - overhead) / (seconds - overhead))
    # The batches of a backward pass come second, and their rows are not the user's.
    own = [batch for batch in batches[: len(batches) // 2 if gradients else None] if len(batch.shots)]
    shots = {int(each) for batch in own for each in (batch.shots.min(), batch.shots.max())}
    cures = []
    if len(own) == 1 and len(shots) == 1:
        for count, unit in ((len(own[0].shots), "rows"), (min(shots), "shots")):
            cures += [f"{int(share * count)} {unit} in place of {count}"] * (share * count >= 1)
    elif share >= 1e-3:
        cures.append(f"{math.floor(share * 1000) / 10:g}% of the rows or shots")
    if seconds <= quota:
        cures.append(f"max_qpu_seconds (--max-qpu-seconds) of {math.ceil(spent + HEADROOM * seconds)}")
    if quota <= budget - spent:
        limit, left = "quota", f"the instance's quota has {available:,.1f} s left"
    else:
        limit, left = "budget", f"the budget of {budget:g} s has {available:,.1f} s left"
    what = "The run with its gradients" if gradients else "The run"
    problem = f"{what} needs about {seconds:,.1f} s of device time, and {left}; it was not sent."
    raise BudgetError(problem, cures, limit, seconds, available, quota, share)
