"""The noise study on an IBM device: one pass for the probes and one for each task, all priced first."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from rholink.hardware.ibm.device import IBMDevice
from rholink.hardware.shots.backend import ShotBackend
from rholink.quantum.backend import Backend
from rholink.quantum.errors import InputError

from .cost import describe_task, judge_cost, predict_epsilons
from .findings import Examiner
from .probes import Probes
from .settings import DEFAULT_DIMENSION, DEPTHS, check_shots
from .tasks import Task


def study_device(
    backend: Backend,
    *,
    dimension: int = DEFAULT_DIMENSION,
    tasks: Sequence[Task] = (),
    seed: int = 0,
    dry_run: bool = False,
) -> dict[str, Any]:
    """Takes `get_backend("ibm", …)`. With `dry_run`, returns the plan and the predicted ε alone."""
    if not isinstance(backend, ShotBackend) or not isinstance(device := backend.device, IBMDevice):
        raise InputError("study_device needs the backend 'ibm'. For simulated noise, use study_noise.")
    check_shots(shots := backend.shots)
    examiner, noise = Examiner(Probes(dimension, seed), seed), device.noise()
    probing = device.plan(examiner.probes.batches(shots, DEPTHS))
    parts = [("probes", probing, [examiner.predict(noise, depth) for depth in DEPTHS])]
    parts += [
        (task.facts["kind"], backend.plan(task.requests), predict_epsilons(task, noise)) for task in tasks
    ]
    result = {
        **examiner.probes.describe(shots),
        "max_qpu_seconds": device.max_qpu_seconds,
        "plan": [{"part": name, **asdict(plan), "predicted_epsilons": each} for name, plan, each in parts],
    }
    if dry_run:
        return result | {"device": device.record(counts=False)}

    # The device checks each pass, but would buy the first before it refused the second.
    seconds = device.spent_seconds + sum(plan.device_seconds for _, plan, _ in parts)
    if seconds > device.max_qpu_seconds:
        raise InputError(
            f"The study needs about {seconds:,.1f} s of device time, and the budget is "
            f"{device.max_qpu_seconds:g} s; nothing was sent. Use fewer --shots, --samples or --qubits, or "
            f"--max-qpu-seconds {math.ceil(seconds)}."
        )
    entry = examiner.examine(device, shots, noise)
    costs = [judge_cost(task, backend.run(task.requests), noise) for task in tasks]
    return result | {
        "device": device.record(counts=False),
        "tasks": [describe_task(task) for task in tasks],
        "noises": [{"name": device.name, **entry, "by_strength": [], "costs": costs}],
    }
