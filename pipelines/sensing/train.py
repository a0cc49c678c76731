"""Training a QNN, and reporting it beside its classical controls."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar, cast

import torch
from numpy.typing import ArrayLike
from tqdm import trange

from rholink.pipelines.data.dataset import Dataset
from rholink.pipelines.data.splits import Split, SplitFacts
from rholink.pipelines.gpu import check_gpu
from rholink.pipelines.settings import EvaluationSettings
from rholink.pipelines.spread import Groups, grouped_score
from rholink.pipelines.verdicts import Contestant, judge
from rholink.quantum import Engine
from rholink.quantum.errors import InputError

from .answers import percentiles, session_scores
from .candidate import Candidate
from .controls import DNN, Lineup, score_controls
from .facts import ModelFacts
from .model import SensingModel
from .network import QNN
from .noise import TrainingNoise
from .problem import Problem
from .results import Answers, BackendScores, ControlScore, Fold, LearningCurve, TrainedModel, measured
from .rivals import TUNING_ROWS, tuning_rows
from .settings import QNNRecipe
from .steps import STEP_OVERHEAD, batch_seconds, check_time, is_sampled
from .trainer import Progress, Rows, RowTrainer, loss_and_accuracy
from .workers import Workers

Trained = TypeVar("Trained", bound=TrainedModel)
TRAINING_LINEUP = Lineup(baselines=(DNN,))
# By an estimate, since a result must not depend on the clock.
_MAX_TWIN_SECONDS = 10


def qnn_trainer(
    candidate: Candidate, rows: Rows, classes: int, progress: Progress | None = None, *, device: str = "cpu"
) -> RowTrainer[QNN]:
    network = QNN(candidate.architecture, rows.features.shape[1], classes, seed=candidate.seed)
    generator = torch.Generator()
    if candidate.noise:
        network.circuit.backend = candidate.noise.backend(generator, candidate.recipe.trajectories)
    return RowTrainer(
        network,
        candidate.recipe,
        rows,
        seed=candidate.seed,
        progress=progress,
        generator=generator,
        device=device,
    )


def model_of(
    problem: Problem, networks: Sequence[QNN], candidate: Candidate, *, gpu: bool = False
) -> SensingModel:
    """The model records the training noise. Its networks drop it, and so equal those of a loaded model."""
    noise = candidate.noise.facts if candidate.noise else None
    if noise and not gpu and any(is_sampled(network, candidate) for network in networks):
        noise = replace(noise, sampled_trajectories=candidate.recipe.trajectories)
    for network in networks:
        network.circuit.backend = Engine()
    return SensingModel(problem, networks, noise=noise)


def fit(
    train: Dataset,
    candidate: Candidate,
    *,
    gpu: bool = False,
    progress: bool = False,
    scored_rows: int = 0,
    sample_weight: ArrayLike | None = None,
) -> tuple[SensingModel, list[float]]:
    """Trains one QNN on all of `train`. Returns it with the training loss of each epoch.

    Args:
        scored_rows: How many will be scored under the noise, which counts towards the limit on time.
    """
    check_gpu(gpu)
    if candidate.noise and candidate.noise.channel and not gpu:
        check_time(candidate, len(train), scored_rows)
    problem = Problem.for_recipe(train, candidate.recipe)
    trainer = qnn_trainer(
        candidate, problem.rows(train, sample_weight), problem.outputs, device="cuda" if gpu else "cpu"
    )
    epochs = candidate.recipe.epochs_for(len(train))
    for epoch in trange(
        epochs, desc="Training the QNN", unit="epoch", leave=False, disable=not progress or None
    ):
        trainer.train_until(epoch + 1)
    return model_of(problem, [trainer.network], candidate, gpu=gpu), trainer.progress.losses


def train_sensing(
    split: Split,
    candidate: Candidate,
    *,
    gpu: bool = False,
    progress: bool = False,
    workers: Workers = Workers(),  # noqa: B008
) -> tuple[SensingModel, TrainedModel]:
    """Trains a QNN, the tuned rivals and the DNN, and scores each once on the test rows."""
    model, losses = fit(split.train, candidate, gpu=gpu, progress=progress, scored_rows=len(split.test))
    controls = score_controls(
        split.train, split.test, candidate.recipe, TRAINING_LINEUP, seed=candidate.seed, workers=workers
    )
    return model, training_result(model, split, [candidate], [losses], controls)


def with_learning_curve(
    result: Trained, train: Dataset, noise: TrainingNoise | None, max_rows: int = TUNING_ROWS
) -> Trained:
    """Adds the curve of the model's first member."""
    first = result.model.members[0]
    candidate = Candidate(first.architecture, first.recipe or QNNRecipe(), first.seed or 0, noise)
    return replace(result, learning_curve=_learning_curve(train, candidate, max_rows))


def _learning_curve(train: Dataset, candidate: Candidate, max_rows: int) -> LearningCurve | None:
    """A model learns from its validation rows too, so a twin trains without them, on what a trial gets.

    There is none where that would take long: under a noise on the gates, or with a large circuit.
    """
    kept, held = (train.take(rows) for rows in tuning_rows(train, candidate.seed, max_rows=max_rows))
    if not len(held) or (candidate.noise and candidate.noise.channel):
        return None
    recipe, problem = candidate.recipe, Problem.for_recipe(kept, candidate.recipe)
    epochs, rows, validation = recipe.epochs_for(len(kept)), problem.rows(kept), problem.rows(held)
    try:
        step = batch_seconds(candidate.architecture, None, recipe).step + STEP_OVERHEAD
        if step * epochs * recipe.batches_for(len(kept) + len(held)) > _MAX_TWIN_SECONDS:
            return None
        if not problem.regression:
            validation = validation.take(validation.targets >= 0)
        trainer, losses = qnn_trainer(candidate, rows, problem.outputs), []
        for epoch in range(epochs):
            trainer.train_until(epoch + 1)
            losses.append(loss_and_accuracy(trainer.network, validation)[0])
    except InputError:  # The model itself has trained, and must not be lost to its twin's divergence.
        return None
    unit = problem.target_unit
    return LearningCurve(
        train_rows=len(kept),
        validation_rows=len(validation.targets),
        training=[unit * loss for loss in trainer.progress.losses],
        validation=[unit * loss for loss in losses],
    )


def trained_facts(
    model: SensingModel, candidates: Sequence[Candidate], losses: Sequence[list[float]]
) -> ModelFacts:
    facts = model.describe()
    members = [
        replace(member, recipe=candidate.recipe, seed=candidate.seed, losses=curve)
        for member, candidate, curve in zip(facts.members, candidates, losses, strict=True)
    ]
    return replace(facts, members=members)


def training_result(
    model: SensingModel,
    split: Split,
    candidates: Sequence[Candidate],
    losses: Sequence[list[float]],
    controls: Sequence[ControlScore],
) -> TrainedModel:
    """A model that was trained under a noise is scored under it, beside its exact score without."""
    noise = candidates[0].noise
    backend = noise.backend(torch.Generator().manual_seed(candidates[0].seed)) if noise else None
    scores, _ = model.evaluation(split.test, EvaluationSettings()).run(backend)
    return judged(split.facts, trained_facts(model, candidates, losses), scores, controls, len(split.train))


def judged(
    split: SplitFacts,
    model: ModelFacts,
    scores: BackendScores,
    controls: Sequence[ControlScore],
    train_rows: int,
    folds: list[Fold] | None = None,
) -> TrainedModel:
    """Sets the QNN's scores beside those of its controls, the first of which decides the verdict."""
    answers, metric = cast(Answers, scores.answers), scores.metric
    groups = Groups.of(answers.sessions, len(answers.truth), len(folds) if folds else None)

    def spread(control: ControlScore) -> ControlScore:
        sessions = session_scores(control.by_row, answers.sessions, metric)
        return replace(
            control,
            by_session=[each.value for each in sessions] or None,
            error_percentiles=percentiles(control.by_row)
            if metric.distance and control is controls[0]
            else None,
            **measured(metric, grouped_score(control.by_row, groups, metric)),
        )

    rivals = [Contestant(each.name, each.by_row, each.train_rows) for each in controls]
    return TrainedModel(
        left_out=split.left_out,
        split=split,
        model=model,
        scores=scores,
        controls=[*map(spread, controls)],
        verdict=judge(Contestant("QNN", answers.by_row, train_rows), rivals, answers.truth, groups),
        folds=folds,
    )
