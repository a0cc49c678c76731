"""The whole search: trials, then the best of them retrained on all training rows, then the score."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, zip_longest
from pathlib import Path

from numpy.typing import ArrayLike
from tqdm import tqdm

from rholink.hardware.noise.fake_devices import fake_target
from rholink.pipelines.data.dataset import Dataset
from rholink.pipelines.data.splits import Split
from rholink.pipelines.sensing.candidate import Candidate
from rholink.pipelines.sensing.controls import Lineup, score_controls
from rholink.pipelines.sensing.model import SensingModel
from rholink.pipelines.sensing.problem import Problem
from rholink.pipelines.sensing.settings import QNNRecipe
from rholink.pipelines.sensing.train import model_of, qnn_trainer, training_result
from rholink.pipelines.sensing.trainer import Progress, Rows
from rholink.pipelines.sensing.workers import Workers

from .costs import two_qubit_gates
from .importance import importance
from .results import SearchedModel, SearchFacts
from .settings import SearchSettings
from .study import FinishedStudy, run_study
from .table import COMPLETE, FinishedTrial, TrialFacts, trials_frame

_MAX_DEFAULT_MEMBERS = 12
_ACCURACY_TOLERANCE = 0.03
_ERROR_TOLERANCE = 0.2


@dataclass(frozen=True)
class Winners:
    """The best trials, as they were retrained, and the model that they make."""

    model: SensingModel
    numbers: list[int]
    candidates: list[Candidate]
    losses: list[list[float]]


def search_sensing(
    split: Split,
    settings: SearchSettings,
    *,
    workers: Workers,
    storage: Path | str | None = None,
    lineup: Lineup = Lineup(),  # noqa: B008
    progress: bool = False,
) -> tuple[SensingModel, SearchedModel]:
    """Searches on the training rows alone, and scores the model once, beside the classical `lineup`."""
    fake_target(settings.device)  # An unknown device is refused before any trial.
    study = run_study(split.train, settings, workers, storage=storage, progress=progress)
    winners = retrain_best(split.train, study, workers, progress=progress)
    recipe = winners.candidates[0].recipe
    scores = score_controls(split.train, split.test, recipe, lineup, seed=settings.seed, workers=workers)
    search = describe_search(study, winners.numbers)
    result = training_result(winners.model, split, winners.candidates, winners.losses, scores)
    return winners.model, SearchedModel(**vars(result), search=search)


def retrain_best(
    train: Dataset,
    study: FinishedStudy,
    workers: Workers,
    *,
    progress: bool = False,
    sample_weight: ArrayLike | None = None,
) -> Winners:
    settings = study.settings
    problem = Problem.for_recipe(train, settings.recipe)
    rows, classes = problem.rows(train, sample_weight), problem.outputs
    if settings.members is None:
        best = choose_members(study.ranking(), len(study.data.validation.targets))
    else:
        best = study.ranking()[: settings.members]
    # A trial may see few rows, and the winner sees all: however many there are, its steps stay bounded.
    limit = settings.recipe.max_steps or max(QNNRecipe().max_steps or 0, settings.recipe.epochs)
    candidates = [
        replace(one.candidate, recipe=replace(one.candidate.recipe, max_steps=limit)) for one in best
    ]
    training = [workers.submit(_train, candidate, rows, classes) for candidate in candidates]
    bar = tqdm(training, desc="Retraining the best", unit="QNN", leave=False, disable=not progress or None)
    trained = [
        qnn_trainer(one, rows, classes, future.result()) for future, one in zip(bar, candidates, strict=True)
    ]
    model = model_of(problem, [trainer.network for trainer in trained], candidates[0])
    return Winners(model, [one.number for one in best], candidates, [one.progress.losses for one in trained])


def choose_members(ranking: Sequence[FinishedTrial], validation_rows: int) -> list[FinishedTrial]:
    """The winner, and trials that validation can hardly tell from it.

    Among good trials, an ensemble gains more from variety than from rank, so the ansätze take turns.
    """
    by_ansatz: dict[str, list[FinishedTrial]] = {}
    for record in ranking:
        if _nearly_as_good(record.facts, ranking[0].facts, validation_rows):
            by_ansatz.setdefault(record.shape.ansatz, []).append(record)
    return [*filter(None, chain.from_iterable(zip_longest(*by_ansatz.values())))][:_MAX_DEFAULT_MEMBERS]


def _nearly_as_good(trial: TrialFacts, best: TrialFacts, rows: int) -> bool:
    if (accuracy := best.validation_accuracy) is None:
        return (trial.validation_loss or 0) <= (1 + _ERROR_TOLERANCE) * (best.validation_loss or 0)
    tolerance = max(_ACCURACY_TOLERANCE, 2 * math.sqrt(accuracy * (1 - accuracy) / rows))
    return (trial.validation_accuracy or 0) >= accuracy - tolerance


def _train(candidate: Candidate, rows: Rows, classes: int) -> Progress:
    trainer = qnn_trainer(candidate, rows, classes)
    trainer.train_until(candidate.recipe.epochs_for(len(rows.targets)))
    return trainer.progress


def describe_search(study: FinishedStudy, winners: list[int]) -> SearchFacts:
    settings, data, trials = study.settings, study.data, []
    for each in study.records:
        counted = each.state == COMPLETE or settings.max_two_qubit_gates is not None
        gates = two_qubit_gates(each.candidate.architecture, settings.device) if counted else None
        trials.append(replace(each, facts=replace(each.facts, two_qubit_gates=gates)))
    return SearchFacts(
        settings=settings,
        seconds=study.seconds,
        train_rows=len(data.train.targets),
        validation_rows=len(data.validation.targets),
        validation_sessions=data.validation_sessions,
        importance=importance(trials_frame(trials), seed=settings.seed),
        trials=trials,
        winners=winners,
    )
