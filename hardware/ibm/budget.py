"""Refusing a run that does not fit, saying what would, and the limit at which IBM stops each job."""

import math
from collections.abc import Sequence

from rholink.hardware.device import Batch
from rholink.quantum.backend import Plan

from .errors import BudgetError

# IBM stops a job at its limit and still charges for it, so each limit leaves room for a low estimate.
# Limits are whole seconds.
HEADROOM = 1.2
_MAX_JOB_SECONDS = 3 * 3600
# Costs rise in steps, so advice that is scaled from them aims a little lower.
_ADVISED_SHARE = 0.9


def headroom(seconds: float) -> float:
    """A fifth of the first minute and a tenth of the rest: IBM's rule of thumb errs high on long jobs."""
    return (HEADROOM - 1) * (seconds + min(seconds, 60)) / 2


def least_budget(plan: Plan) -> int:
    longest = getattr(plan, "longest_run_seconds", plan.device_seconds)
    return math.ceil(plan.device_seconds + headroom(longest)) + plan.jobs - 1


def advised_budget(plan: Plan) -> int:
    return math.ceil(HEADROOM * plan.device_seconds) + plan.jobs - 1


def fitting_seconds(budget: float, jobs: int = 1) -> float:
    """The largest estimate that is advised for a budget."""
    return (math.floor(budget) - jobs + 1) / HEADROOM


def time_limits(estimates: Sequence[float], free: float, later: float, *, capped: bool) -> list[int] | None:
    """Shares `free` seconds among these jobs and `later` seconds of others. None if they are too few.

    A job holds its whole limit until its bill is settled, so a `capped` one leaves the rest to the next run.
    """
    total = sum(estimates)
    least = [math.ceil(seconds + headroom(total) * (seconds / total)) for seconds in estimates]
    if sum(least) > free:
        return None
    spare = max(0.0, free * (total / (total + later)) - sum(least))
    most = [min(3 * seconds + 10 if capped else math.inf, _MAX_JOB_SECONDS) for seconds in estimates]
    return [
        each + int(min(spare * (seconds / total), max(0, cap - each)))
        for each, cap, seconds in zip(least, most, estimates, strict=True)
    ]


def check_budget(
    plan: Plan,
    batches: Sequence[Batch],
    *,
    overhead: float,
    budget: float,
    spent: float,
    quota: float | None,
    gradients: bool,
) -> None:
    """`overhead` is the part of the plan that fewer rows or shots would not save. `batches` may be empty."""
    by_quota = quota is not None and quota <= budget - spent
    available = max(0.0, quota if quota is not None and by_quota else budget - spent)
    if (needed := least_budget(plan)) <= available:
        return
    seconds = plan.device_seconds
    saving = max(seconds - overhead, 1e-9)
    share = _ADVISED_SHARE * max(0.0, fitting_seconds(available, plan.jobs) - overhead) / saving
    # The batches of a backward pass come second, and their rows are not the user's.
    own = [batch for batch in batches[: len(batches) // 2 if gradients else None] if len(batch.shots)]
    shots = {int(each) for batch in own for each in (batch.shots.min(), batch.shots.max())}
    cures = []
    if len(own) == 1 and len(shots) == 1:
        for count, unit in ((len(own[0].shots), "rows"), (min(shots), "shots")):
            cures += [f"{int(share * count)} {unit} in place of {count}"] * (share * count >= 1)
    elif share >= 1e-3:
        cures.append(f"{math.floor(share * 1000) / 10:g}% of the rows or shots")
    if quota is None or needed <= quota:
        cures.append(f"max_qpu_seconds (--max-qpu-seconds) of {math.ceil(spent + advised_budget(plan))}")
    limit, whose = (
        ("quota", "the instance's quota") if by_quota else ("budget", f"the budget of {budget:g} s")
    )
    what = "The run with its gradients" if gradients else "The run"
    problem = (
        f"{what} needs about {seconds:,.1f} s of device time, or {needed:,} s with headroom, "
        f"and {whose} has {available:,.1f} s left; it was not sent."
    )
    raise BudgetError(problem, cures, limit, seconds, available, quota, share)
