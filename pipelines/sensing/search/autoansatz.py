"""The whole search: trials, then the best of them retrained on all training rows, then the score."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, zip_longest
from pathlib import Path

from numpy.typing import ArrayLike
from tqdm import tqdm

from rholink.classical.dnn import ResidualDNN, count_parameters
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
from .table import COMPLETE, FinishedTrial, trials_frame

_SHARE_OF_DNN = 0.1
_MAX_DEFAULT_MEMBERS = 8
_ACCURACY_TOLERANCE = 0.03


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
    problem = Problem.of(train, balanced=settings.recipe.balanced)
    rows, classes = problem.rows(train, sample_weight), problem.outputs
    if settings.members is None:
        best = choose_members(study.ranking(), _SHARE_OF_DNN * count_parameters(ResidualDNN(*problem.shape)))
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


def choose_members(ranking: Sequence[FinishedTrial], room: float) -> list[FinishedTrial]:
    """The winner, and trials nearly as accurate that fit beside it in `room` parameters.

    Among good trials, an ensemble gains more from variety than from rank, so the ansätze take turns.
    """
    floor = (ranking[0].facts.validation_accuracy or 0) - _ACCURACY_TOLERANCE
    by_ansatz: dict[str, list[FinishedTrial]] = {}
    for record in ranking:
        if (record.facts.validation_accuracy or 0) >= floor:
            by_ansatz.setdefault(record.shape.ansatz, []).append(record)
    members: list[FinishedTrial] = []
    for record in filter(None, chain.from_iterable(zip_longest(*by_ansatz.values()))):
        size = record.facts.total_parameters or 0
        if not members or size <= room:
            members.append(record)
            room -= size
    return members[:_MAX_DEFAULT_MEMBERS]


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
