"""What a backend's noise costs a model: as theory predicts, as measured, and after mitigation."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rholink.hardware.device import Array
from rholink.hardware.noise.models import NoiseLike
from rholink.hardware.noise.prediction import predicted_epsilon
from rholink.hardware.shots.mitigation import Estimate, Rescaling
from rholink.pipelines.accuracy import accuracy_error
from rholink.quantum.backend import Result
from rholink.quantum.errors import InputError

from .fit import Fit, fit_expectations
from .tasks import Scores, Task, TranscoderTask

_THEORY_DRAWS = 4
_SHOWN_VALUES = 30


def describe_task(task: Task) -> dict[str, Any]:
    """The task, and its scores with shot noise alone."""
    cases = {"cases": len(task.exact) - task.calibration, "calibration_cases": task.calibration}
    return {**task.facts, **cases, "clean": _means(_theory(task, [0.0] * len(task.blocks)))}


def predict_epsilons(task: Task, noise: NoiseLike) -> list[float]:
    """For each block, from the noise's error rates."""
    return [predicted_epsilon(noise, each.experiment).total for each in task.requests[: len(task.blocks)]]


def judge_cost(task: Task, results: Sequence[Result], noise: NoiseLike) -> dict[str, Any]:
    """Scores one run of the task's requests, and each step of mitigation on those same shots."""
    raw, origin = task.outcomes([result.raw or result for result in results])
    corrected = task.outcomes(results)[0] if results[0].raw else None
    fits = _fit(task, raw, slice(None))
    clean, theory = (_theory(task, each) for each in ([0.0] * len(fits), [f.epsilon for f in fits]))
    measured, best = task.score(raw.values), corrected or raw
    cost: dict[str, Any] = {
        "origin": origin,
        "fits": [
            fit.as_data() | {"predicted_epsilon": predicted}
            for fit, predicted in zip(fits, predict_epsilons(task, noise), strict=True)
        ],
        "theory": _means(theory),
        "raw": _means(measured),
        "change": _differences(measured, clean),
        "theory_miss": _differences(measured, theory),
        "readout_corrected": corrected and _means(task.score(corrected.values)),
        "rescaled": None,
    }
    if isinstance(task, TranscoderTask):
        estimate, error = task.pilots(results)
        nearby = (task.score(best.values, each) for each in _around(estimate, error, 1))
        cost["pilots"] = {"epsilon": estimate, "epsilon_error": error}
        cost["pilots"] |= _means(task.score(best.values, estimate), *nearby)
    try:
        rescalings = [Rescaling(f.epsilon, f.error) for f in _fit(task, best, slice(task.calibration))]
    except InputError:  # Too little signal is left to stretch.
        return cost | {"values": _shown(task, raw, corrected)}
    rescaled = _rescale(task, best, rescalings)
    ends = zip(*(_around(each.epsilon, each.error, 0.99) for each in rescalings), strict=True)
    nearby = (task.score(_rescale(task, best, list(map(Rescaling, end))).values) for end in ends)
    cost["rescaled"] = {"epsilons": [each.epsilon for each in rescalings]}
    cost["rescaled"] |= _means(task.score(rescaled.values), *nearby)
    return cost | {"values": _shown(task, raw, rescaled)}


def _fit(task: Task, outcomes: Estimate, cases: slice) -> list[Fit]:
    fits = []
    for block in task.blocks:
        parts = [each[cases, block] for each in (task.exact, outcomes.values, outcomes.variances, task.mixed)]
        exact, values, variances, mixed = (each.reshape(-1, task.width or each.shape[1]) for each in parts)
        fits.append(fit_expectations(exact, values, np.sqrt(variances), mixed))
    return fits


def _rescale(task: Task, outcomes: Estimate, rescalings: Sequence[Rescaling]) -> Estimate:
    parts = [
        rescaling.apply(Estimate(outcomes.values[:, b], outcomes.variances[:, b]), task.mixed[:, b])
        for rescaling, b in zip(rescalings, task.blocks, strict=True)
    ]
    return Estimate(np.hstack([part.values for part in parts]), np.hstack([part.variances for part in parts]))


def _around(epsilon: float, error: float, most: float) -> tuple[float, float]:
    return max(epsilon - error, 0), min(epsilon + error, most)


def _theory(task: Task, epsilons: Sequence[float]) -> Scores:
    """The same seed each time, so that theory's columns differ by their ε and not by luck."""
    generator = np.random.default_rng(0)
    draws = [task.score(task.theory(epsilons, generator)) for _ in range(_THEORY_DRAWS)]
    return {name: np.mean([draw[name] for draw in draws], axis=0) for name in draws[0]}


def _means(scores: Scores, *nearby: Scores) -> dict[str, float]:
    """Means with standard errors over cases.

    All cases share the error of an ε that was used on them. `nearby` has the scores at ε ∓ that error.
    """
    means: dict[str, float] = {}
    for name, values in scores.items():
        error = (
            accuracy_error(values.mean(), len(values)) if name == "test_accuracy" else _standard_error(values)
        )
        shared = np.ptp([each[name].mean() for each in nearby]) / 2 if nearby else 0
        means |= {name: float(values.mean()), f"{name}_error": float(np.hypot(error, shared))}
    return means


def _differences(scores: Scores, others: Scores) -> dict[str, float]:
    """Case by case, which is far more precise than either mean. An accuracy is unsure by a case at least."""
    differences: dict[str, float] = {}
    for name, values in scores.items():
        changes, least = values - others[name], (name == "test_accuracy") / len(values)
        differences |= {name: float(changes.mean()), f"{name}_error": max(least, _standard_error(changes))}
    return differences


def _standard_error(values: Array) -> float:
    return float(values.std(ddof=1) / len(values) ** 0.5) if len(values) > 1 else np.nan


def _shown(task: Task, raw: Estimate, mitigated: Estimate | None) -> dict[str, Any]:
    """The scored cases' outcomes, raw and mitigated: their misses as a whole, and a few across the range."""
    exact = task.exact[task.calibration :].ravel()
    order = np.argsort(exact)
    levels = np.linspace(exact.min(), exact.max(), _SHOWN_VALUES)
    places = order[np.unique(np.searchsorted(exact[order], levels))]

    def show(estimate: Estimate) -> dict[str, Any]:
        values, variances = (each[task.calibration :].ravel() for each in vars(estimate).values())
        return {
            "values": values[places].tolist(),
            "errors": np.sqrt(variances[places]).tolist(),
            "rms_miss": float(np.sqrt(np.mean((values - exact) ** 2))),
            "rms_error": float(np.sqrt(variances.mean())),
        }

    return {"exact": exact[places].tolist(), "raw": show(raw), "mitigated": mitigated and show(mitigated)}
