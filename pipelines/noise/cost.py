"""What a backend's noise costs a model: as theory predicts, as measured, and after mitigation."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np
import torch

from rholink.hardware.device import Array
from rholink.hardware.noise.models import NoiseLike
from rholink.hardware.noise.prediction import predicted_epsilon
from rholink.hardware.shots.mitigation import Estimate, Rescaling
from rholink.pipelines.evaluation import Subject, score_stages
from rholink.pipelines.records import Record, inline, optional
from rholink.pipelines.scores import Score, Scores
from rholink.quantum.backend import Result
from rholink.quantum.errors import InputError

from .findings import rms
from .fit import Fit, fit_expectations
from .tasks import Task

_THEORY_DRAWS = 4
_SHOWN_VALUES = 30


class TaskFacts(Record):
    """`clean` has the scores with shot noise alone."""

    subject: Subject = inline()
    cases: int
    calibration_cases: int
    clean: dict[str, Score]


class CircuitFit(Record):
    fit: Fit = inline()
    predicted_epsilon: float


class RescaledScores(Record):
    epsilons: list[float]
    scores: dict[str, Score] = inline()


class PilotScores(Record):
    epsilon: Score
    scores: dict[str, Score] = inline()


class Misses(Record):
    """A few outcomes across the range, and how far all of them lie from the exact ones."""

    values: Array
    errors: Array
    rms_miss: float
    rms_error: float


class ShownOutcomes(Record):
    exact: Array
    raw: Misses
    mitigated: Misses | None


class NoiseCost(Record):
    """Scores from the same shots. `change` is raw less clean, and `theory_miss` is raw less theory."""

    origin: str
    fits: list[CircuitFit]
    theory: dict[str, Score]
    raw: dict[str, Score]
    change: dict[str, Score]
    theory_miss: dict[str, Score]
    readout_corrected: dict[str, Score] | None
    rescaled: RescaledScores | None
    pilots: PilotScores | None = optional()
    values: ShownOutcomes


def describe_task(task: Task) -> TaskFacts:
    subject, cases = task.evaluation.subject, len(task.exact) - task.calibration
    clean = _theory(task, [0.0] * len(task.blocks)).means()
    return TaskFacts(subject=subject, cases=cases, calibration_cases=task.calibration, clean=clean)


def predict_epsilons(task: Task, noise: NoiseLike) -> list[float]:
    """For each block, from the noise's error rates."""
    return [predicted_epsilon(noise, each.experiment).total for each in task.requests[: len(task.blocks)]]


def judge_cost(task: Task, results: Sequence[Result], noise: NoiseLike) -> NoiseCost:
    """Scores one run of the task's requests, and each step of mitigation on those same shots."""
    own = len(task.evaluation.requests)
    stages = score_stages(task.evaluation, results[:own])
    raw, best = _estimate(stages.raw.outcomes), _estimate(stages.best.outcomes)
    fits = _fit(task, raw, slice(None))
    clean, theory = (_theory(task, each) for each in ([0.0] * len(fits), [f.epsilon for f in fits]))
    measured, mitigated = task.score(stages.raw.outcomes), best if stages.corrected else None
    rescaled = pilots = None
    with suppress(InputError):  # Too little signal may be left to stretch.
        rescaled, mitigated = _rescale(task, best)
    if told := task.pilot_epsilon(results[own:]):
        scores = _unsure_of([told], 1, lambda epsilons: task.score(stages.best.outcomes, *epsilons))
        pilots = PilotScores(epsilon=told, scores=scores)
    predictions = zip(fits, predict_epsilons(task, noise), strict=True)
    return NoiseCost(
        origin=stages.raw.outcomes[0].origin,
        fits=[CircuitFit(fit=fit, predicted_epsilon=predicted) for fit, predicted in predictions],
        theory=theory.means(),
        raw=measured.means(),
        change=measured.minus(clean),
        theory_miss=measured.minus(theory),
        readout_corrected=task.score(stages.corrected.outcomes).means() if stages.corrected else None,
        rescaled=rescaled,
        pilots=pilots,
        values=_shown(task, raw, mitigated),
    )


def _estimate(outcomes: Sequence[Result]) -> Estimate:
    values = torch.hstack([each.values for each in outcomes])
    errors = torch.hstack([0 * each.values if each.errors is None else each.errors for each in outcomes])
    return Estimate(values.detach().double().numpy(), errors.detach().double().numpy() ** 2)


def _fit(task: Task, outcomes: Estimate, cases: slice) -> list[Fit]:
    fits, width = [], task.evaluation.shared_outputs()
    for block in task.blocks:
        parts = [each[cases, block] for each in (task.exact, outcomes.values, outcomes.variances, task.mixed)]
        exact, values, variances, mixed = (each.reshape(-1, width or each.shape[1]) for each in parts)
        fits.append(fit_expectations(exact, values, np.sqrt(variances), mixed))
    return fits


def _rescale(task: Task, outcomes: Estimate) -> tuple[RescaledScores, Estimate]:
    """Stretches each block by the ε of the calibration cases."""

    def stretched(rescalings: Sequence[Rescaling]) -> list[Estimate]:
        return [
            rescaling.apply(Estimate(outcomes.values[:, b], outcomes.variances[:, b]), task.mixed[:, b])
            for rescaling, b in zip(rescalings, task.blocks, strict=True)
        ]

    def score(epsilons: Sequence[float]) -> Scores:
        parts = stretched([Rescaling(each) for each in epsilons])
        return task.score([Result(torch.from_numpy(part.values), "rescaled") for part in parts])

    fits = _fit(task, outcomes, slice(task.calibration))
    parts = stretched([Rescaling(fit.epsilon, fit.error) for fit in fits])
    whole = Estimate(
        np.hstack([part.values for part in parts]), np.hstack([part.variances for part in parts])
    )
    scores = _unsure_of([Score(fit.epsilon, fit.error) for fit in fits], 0.99, score)
    return RescaledScores(epsilons=[fit.epsilon for fit in fits], scores=scores), whole


def _unsure_of(
    epsilons: Sequence[Score], most: float, score: Callable[[Sequence[float]], Scores]
) -> dict[str, Score]:
    """The mean scores at these ε. All cases share their error, so it does not average out."""
    low, means, high = (
        score([min(max(each.value + step * (each.error or 0), 0.0), most) for each in epsilons]).means()
        for step in (-1, 0, 1)
    )
    return {key: mean.widened((high[key].value - low[key].value) / 2) for key, mean in means.items()}


def _theory(task: Task, epsilons: Sequence[float]) -> Scores:
    """The same seed each time, so that theory's columns differ by their ε and not by luck."""
    generator = np.random.default_rng(0)
    draws = [task.score(task.evaluation.depolarized(epsilons, generator)) for _ in range(_THEORY_DRAWS)]
    return Scores({key: np.mean([draw.by_case[key] for draw in draws], axis=0) for key in draws[0].by_case})


def _shown(task: Task, raw: Estimate, mitigated: Estimate | None) -> ShownOutcomes:
    exact = task.exact[task.calibration :].ravel()
    order = np.argsort(exact)
    levels = np.linspace(exact.min(), exact.max(), _SHOWN_VALUES)
    places = order[np.unique(np.searchsorted(exact[order], levels))]

    def misses(estimate: Estimate) -> Misses:
        values, errors = (
            each[task.calibration :].ravel() for each in (estimate.values, estimate.variances**0.5)
        )
        miss = rms(values - exact)
        return Misses(values=values[places], errors=errors[places], rms_miss=miss, rms_error=rms(errors))

    return ShownOutcomes(
        exact=exact[places], raw=misses(raw), mitigated=misses(mitigated) if mitigated else None
    )
