"""Training a QNN, and reporting it beside its classical controls."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from tqdm import trange

from rholink.pipelines.data.dataset import Dataset
from rholink.pipelines.data.splits import Split

from .controls import DNN, MAX_BASELINE_ROWS, score_control, verdict
from .model import SensingModel
from .network import QNN
from .problem import Problem
from .scoring import score
from .settings import Candidate
from .trainer import Progress, Rows, Trainer


def qnn_trainer(
    candidate: Candidate, rows: Rows, classes: int, progress: Progress | None = None
) -> Trainer[QNN]:
    network = QNN(candidate.architecture, rows.features.shape[1], classes, seed=candidate.seed)
    return Trainer(network, candidate.recipe, rows, seed=candidate.seed, progress=progress)


def fit(train: Dataset, candidate: Candidate, *, progress: bool = False) -> tuple[SensingModel, list[float]]:
    """Trains one QNN on all of `train`. Returns it with the training loss of each epoch."""
    problem = Problem.of(train)
    trainer = qnn_trainer(candidate, problem.rows(train), len(problem.classes))
    epochs = candidate.recipe.epochs_for(len(train))
    for epoch in trange(
        epochs, desc="Training the QNN", unit="epoch", leave=False, disable=not progress or None
    ):
        trainer.train_until(epoch + 1)
    return SensingModel(problem, [trainer.network]), trainer.progress.losses


def train_sensing(
    split: Split, candidate: Candidate, *, baseline_rows: int = MAX_BASELINE_ROWS, progress: bool = False
) -> tuple[SensingModel, dict[str, Any]]:
    """Trains a QNN, an SVM and the DNN, and scores each once on the test rows."""
    model, losses = fit(split.train, candidate, progress=progress)
    train, test = model.problem.rows(split.train), model.problem.rows(split.test)
    options: dict[str, Any] = {"seed": candidate.seed, "length": candidate.recipe, "max_rows": baseline_rows}
    controls = [score_control(name, train, test, len(model.classes), **options) for name in ("SVM", DNN)]
    return model, training_result(model, split, [candidate], [losses], controls)


def training_result(
    model: SensingModel,
    split: Split,
    candidates: Sequence[Candidate],
    losses: Sequence[Sequence[float]],
    controls: Sequence[Mapping[str, Any]],
) -> dict[str, Any]:
    result = {"split": split.facts, **model.describe(), **score(model, split.test)}
    for member, candidate, curve in zip(result["members"], candidates, losses, strict=True):
        member.update(recipe=asdict(candidate.recipe), seed=candidate.seed, losses=curve)
    return result | {
        "controls": controls,
        "verdict": verdict(result["test_accuracy"], controls),
    }
