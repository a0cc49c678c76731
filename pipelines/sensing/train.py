"""Training a QNN, and reporting it beside its classical controls."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import torch
from tqdm import trange

from rholink.pipelines.data.dataset import Dataset
from rholink.pipelines.data.splits import Split
from rholink.pipelines.gpu import check_gpu
from rholink.pipelines.records import to_data
from rholink.pipelines.verdicts import Contestant, grouped_accuracy_error
from rholink.quantum import Engine
from rholink.quantum.errors import InputError

from .controls import DNN, SVM, score_control, verdict_on
from .model import SensingModel
from .network import QNN
from .noise import step_seconds
from .problem import Problem
from .scoring import score, score_results
from .settings import Candidate
from .trainer import Progress, Rows, Trainer

SIMPLE_CONTROLS = (SVM, DNN)
_MAX_NOISY_SECONDS = 3600


def qnn_trainer(
    candidate: Candidate, rows: Rows, classes: int, progress: Progress | None = None, *, device: str = "cpu"
) -> Trainer[QNN]:
    network = QNN(candidate.architecture, rows.features.shape[1], classes, seed=candidate.seed)
    generator = torch.Generator()
    if candidate.noise:
        network.circuit.backend = candidate.noise.backend(generator)
    return Trainer(
        network,
        candidate.recipe,
        rows,
        seed=candidate.seed,
        progress=progress,
        generator=generator,
        device=device,
    )


def model_of(problem: Problem, networks: Sequence[QNN], candidate: Candidate) -> SensingModel:
    """The model records the training noise. Its networks drop it, and so equal those of a loaded model."""
    for network in networks:
        network.circuit.backend = Engine()
    return SensingModel(problem, networks, noise=candidate.noise.facts() if candidate.noise else None)


def fit(
    train: Dataset, candidate: Candidate, *, gpu: bool = False, progress: bool = False
) -> tuple[SensingModel, list[float]]:
    """Trains one QNN on all of `train`. Returns it with the training loss of each epoch."""
    check_gpu(gpu)
    if candidate.noise and candidate.noise.channel and not gpu:
        _check_time(candidate, len(train))
    problem = Problem.of(train)
    trainer = qnn_trainer(
        candidate, problem.rows(train), len(problem.classes), device="cuda" if gpu else "cpu"
    )
    epochs = candidate.recipe.epochs_for(len(train))
    for epoch in trange(
        epochs, desc="Training the QNN", unit="epoch", leave=False, disable=not progress or None
    ):
        trainer.train_until(epoch + 1)
    return model_of(problem, [trainer.network], candidate), trainer.progress.losses


def _check_time(candidate: Candidate, rows: int) -> None:
    recipe = candidate.recipe
    step = step_seconds(candidate.architecture, candidate.noise, min(rows, recipe.batch_size))
    seconds = step * recipe.batches_for(rows) * recipe.epochs_for(rows)
    if seconds > _MAX_NOISY_SECONDS:
        raise InputError(
            f"Under this noise, {candidate.architecture} would train for about {seconds / 3600:,.1f} hours, "
            "and the limit is one. Use fewer qubits, layers or epochs, or the angle embedding with mps."
        )


def train_sensing(
    split: Split, candidate: Candidate, *, gpu: bool = False, progress: bool = False
) -> tuple[SensingModel, dict[str, Any]]:
    """Trains a QNN, an SVM and the DNN, and scores each once on the test rows."""
    model, losses = fit(split.train, candidate, gpu=gpu, progress=progress)
    rows = (model.problem.rows(split.train), model.problem.rows(split.test), len(model.classes))
    controls = [
        score_control(name, *rows, seed=candidate.seed, length=candidate.recipe) for name in SIMPLE_CONTROLS
    ]
    return model, training_result(model, split, [candidate], [losses], controls)


def training_result(
    model: SensingModel,
    split: Split,
    candidates: Sequence[Candidate],
    losses: Sequence[Sequence[float]],
    controls: Sequence[Mapping[str, Any]],
) -> dict[str, Any]:
    """A model that was trained under a noise is scored under it, beside its `exact_accuracy` without."""
    noise, test = candidates[0].noise, split.test
    backend = noise.backend(torch.Generator().manual_seed(candidates[0].seed)) if noise else None
    measured = model.measure(test.features, backend=backend)
    result = {
        "split": to_data(split.facts),
        **to_data(model.describe()),
        **score_results(model, test, measured),
    }
    if noise:
        result["exact_accuracy"] = score(model, test)["test_accuracy"]
    for member, candidate, curve in zip(result["members"], candidates, losses, strict=True):
        member.update(recipe=asdict(candidate.recipe), seed=candidate.seed, losses=curve)
    qnn = Contestant("QNN", model.correct(test, measured), len(split.train))
    rivals = [Contestant(control["name"], control["right"], control["train_rows"]) for control in controls]
    scores = [dict(control) for control in controls]
    for scored in scores:
        scored["test_accuracy_error"] = grouped_accuracy_error(scored.pop("right"), test.sessions)
    return result | {"controls": scores, **verdict_on(qnn, rivals, test)}
