"""Training a QNN, and reporting it beside its classical controls."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from numpy.typing import ArrayLike
from tqdm import trange

from rholink.pipelines.data.dataset import Dataset
from rholink.pipelines.data.splits import Split, labels_of
from rholink.pipelines.gpu import check_gpu
from rholink.pipelines.scores import ACCURACY
from rholink.pipelines.settings import EvaluationSettings
from rholink.pipelines.verdicts import Contestant, grouped_accuracy, judge
from rholink.quantum import Engine

from .candidate import Candidate
from .controls import DNN, SVM, score_control
from .model import SensingModel
from .network import QNN
from .problem import Problem
from .results import ControlScore, TrainedModel
from .steps import check_time, is_sampled
from .trainer import Progress, Rows, RowTrainer

SIMPLE_CONTROLS = (SVM, DNN)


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
    problem = Problem.of(train, balanced=candidate.recipe.balanced)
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
    split: Split, candidate: Candidate, *, gpu: bool = False, progress: bool = False
) -> tuple[SensingModel, TrainedModel]:
    """Trains a QNN, an SVM and the DNN, and scores each once on the test rows."""
    model, losses = fit(split.train, candidate, gpu=gpu, progress=progress, scored_rows=len(split.test))
    rows = (model.problem.rows(split.train), model.problem.rows(split.test), len(model.classes))
    controls = [
        score_control(name, *rows, seed=candidate.seed, length=candidate.recipe) for name in SIMPLE_CONTROLS
    ]
    return model, training_result(model, split, [candidate], [losses], controls)


def training_result(
    model: SensingModel,
    split: Split,
    candidates: Sequence[Candidate],
    losses: Sequence[list[float]],
    controls: Sequence[ControlScore],
) -> TrainedModel:
    """A model that was trained under a noise is scored under it, beside its `exact_accuracy` without."""
    noise, test, facts = candidates[0].noise, split.test, model.describe()
    backend = noise.backend(torch.Generator().manual_seed(candidates[0].seed)) if noise else None
    scores, by_row = model.evaluation(test, EvaluationSettings()).run(backend)
    members = [
        replace(member, recipe=candidate.recipe, seed=candidate.seed, losses=curve)
        for member, candidate, curve in zip(facts.members, candidates, losses, strict=True)
    ]
    qnn = Contestant("QNN", by_row.by_case[ACCURACY.key] > 0, len(split.train))
    rivals = [Contestant(each.name, each.right, each.train_rows) for each in controls]
    return TrainedModel(
        left_out=split.facts.left_out,
        split=split.facts,
        model=replace(facts, members=members),
        scores=scores,
        controls=[
            replace(each, test_accuracy=grouped_accuracy(each.right, test.sessions)) for each in controls
        ],
        verdict=judge(qnn, rivals, labels_of(test), test.sessions),
    )
