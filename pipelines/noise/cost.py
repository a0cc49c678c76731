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
    subject, aside = task.evaluation.subject, task.calibration
    cases = len(task.evaluation.cases) - aside
    return TaskFacts(subject=subject, cases=cases, calibration_cases=aside, clean=task.clean.means())


def predict_epsilons(task: Task, noise: NoiseLike) -> list[float]:
    """For each circuit, from the noise's error rates."""
    return [predicted_epsilon(noise, each.experiment).total for each in task.requests[: len(task.exact)]]


def judge_cost(task: Task, results: Sequence[Result], noise: NoiseLike) -> NoiseCost:
    """Scores one run of the task's requests, and each step of mitigation on those same shots."""
    own = len(task.evaluation.requests)
    stages = score_stages(task.evaluation, results[:own])
    raw, best = ([*map(_estimate, stage.outcomes)] for stage in (stages.raw, stages.best))
    fits = _fit(task, raw, slice(None))
    theory = task.theory([fit.epsilon for fit in fits])
    measured, mitigated = task.score(stages.raw.outcomes), best if stages.corrected else None
    rescaled = pilots = None
    with suppress(InputError):  # Too little signal may be left to stretch.
        rescaled, mitigated = _rescale(task, best) if task.rescales else (None, None)
    if task.pilots:
        told = task.pilots.epsilon(results[own:])
        scores = _unsure_of([told], 1, lambda epsilons: task.score(stages.best.outcomes, *epsilons))
        pilots = PilotScores(epsilon=told, scores=scores)
    predictions = zip(fits, predict_epsilons(task, noise), strict=True)
    return NoiseCost(
        origin=stages.raw.outcomes[0].origin,
        fits=[CircuitFit(fit=fit, predicted_epsilon=predicted) for fit, predicted in predictions],
        theory=theory.means(),
        raw=measured.means(),
        change=measured.minus(task.clean),
        theory_miss=measured.minus(theory),
        readout_corrected=task.score(stages.corrected.outcomes).means() if stages.corrected else None,
        rescaled=rescaled,
        pilots=pilots,
        values=_shown(task, raw, mitigated),
    )


def _estimate(outcome: Result) -> Estimate:
    values = outcome.values.detach().double().numpy()
    return Estimate(values, 0 * values if outcome.errors is None else outcome.errors.double().numpy() ** 2)


def _fit(task: Task, outcomes: Sequence[Estimate], cases: slice) -> list[Fit]:
    fits = []
    for exact, seen, mixed in zip(task.exact, outcomes, task.mixed, strict=True):
        width = task.evaluation.shared_outputs() or exact.shape[1]
        parts = (exact, seen.values, np.sqrt(seen.variances), mixed)
        fits.append(fit_expectations(*(each[cases].reshape(-1, width) for each in parts)))
    return fits


def _rescale(task: Task, outcomes: Sequence[Estimate]) -> tuple[RescaledScores, list[Estimate]]:
    """Stretches each circuit's outcomes by the ε of the calibration cases."""

    def score(epsilons: Sequence[float]) -> Scores:
        parts = map(Rescaling.apply, map(Rescaling, epsilons), outcomes, task.mixed)
        return task.score([Result(torch.from_numpy(part.values), "rescaled") for part in parts])

    fits = _fit(task, outcomes, slice(task.calibration))
    rescalings = [Rescaling(fit.epsilon, fit.error) for fit in fits]
    stretched = list(map(Rescaling.apply, rescalings, outcomes, task.mixed))
    scores = _unsure_of([Score(fit.epsilon, fit.error) for fit in fits], 0.99, score)
    return RescaledScores(epsilons=[fit.epsilon for fit in fits], scores=scores), stretched


def _unsure_of(
    epsilons: Sequence[Score], most: float, score: Callable[[Sequence[float]], Scores]
) -> dict[str, Score]:
    """The mean scores at these ε. All cases share their error, so it does not average out."""
    low, means, high = (
        score([min(max(each.value + step * (each.error or 0), 0.0), most) for each in epsilons]).means()
        for step in (-1, 0, 1)
    )
    return {key: mean.widened((high[key].value - low[key].value) / 2) for key, mean in means.items()}


def _shown(task: Task, raw: Sequence[Estimate], mitigated: Sequence[Estimate] | None) -> ShownOutcomes:
    def scored(parts: Sequence[Array]) -> Array:
        return np.hstack(parts)[task.calibration :].ravel()

    exact = scored(task.exact)
    order = np.argsort(exact)
    levels = np.linspace(exact.min(), exact.max(), _SHOWN_VALUES)
    places = order[np.unique(np.searchsorted(exact[order], levels))]

    def misses(parts: Sequence[Estimate]) -> Misses:
        values, errors = scored([p.values for p in parts]), scored([p.variances for p in parts]) ** 0.5
        miss = rms(values - exact)
        return Misses(values=values[places], errors=errors[places], rms_miss=miss, rms_error=rms(errors))

    return ShownOutcomes(
        exact=exact[places], raw=misses(raw), mitigated=misses(mitigated) if mitigated else None
    )
