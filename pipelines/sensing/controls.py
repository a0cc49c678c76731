"""The classical models that every QNN stands beside."""

import math
import warnings
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from torch import nn

from rholink.classical.baselines import baselines
from rholink.classical.dnn import ResidualDNN, count_parameters
from rholink.pipelines.data.splits import stratified_subset
from rholink.pipelines.scores import Score

from .results import ControlScore
from .settings import PAPER_RECIPE, QNNRecipe
from .svm import predict_svm
from .trainer import Rows, RowTrainer, logits

SVM, DNN = "SVM", "DNN"
CONTROLS = (*baselines(rows=1), DNN)
# An SVM's time grows as rows² × features. Its memory, and a tree's, grow as rows × classes.
MAX_BASELINE_ROWS, _FEWEST_ROWS = 50_000, 10_000
_MAX_KERNEL_TERMS = 40 * MAX_BASELINE_ROWS**2
_MAX_ROW_CLASSES = 10**7


def score_control(
    name: str,
    train: Rows,
    test: Rows,
    classes: int,
    *,
    seed: int,
    length: QNNRecipe,
    max_rows: int | None = MAX_BASELINE_ROWS,
) -> ControlScore:
    """Trains one of `CONTROLS` and scores it.

    Args:
        length: The DNN follows the paper's recipe, for as many epochs and steps as this one.
        max_rows: The scikit-learn models train on a stratified subset of at most this size, and at most
            `affordable_rows`. With None they take all rows.
    """
    if name == DNN:
        network = ResidualDNN(train.features.shape[1], classes, seed=seed)
        return score_network(name, network, PAPER_RECIPE.as_long_as(length), train, test, seed=seed)
    if max_rows is not None:
        train = at_most(train, min(max_rows, affordable_rows(train.features.shape[1], classes)), seed)
    model = baselines(rows=len(train.targets), seed=seed)[name]
    if name == SVM:
        spread = train.features.shape[1] * train.features.var(dtype=float)
        model.set_params(gamma=1 / (spread or 1))  # The default, "scale", as a number.
    with warnings.catch_warnings():  # Few rows a class make scikit-learn suspect a regression.
        warnings.filterwarnings("ignore", "The number of unique classes")
        model.fit(train.features, train.targets)
    predicted = predict_svm(model, test.features) if name == SVM else model.predict(test.features)
    return _scored(name, train, predicted == test.targets)


def score_network(
    name: str, network: nn.Module, recipe: QNNRecipe, train: Rows, test: Rows, *, seed: int
) -> ControlScore:
    trainer = RowTrainer(network, recipe, train, seed=seed)
    trainer.train_until(recipe.epochs_for(len(train.targets)))
    right = logits(network, test.features).argmax(1).numpy() == test.targets
    scored = _scored(name, train, right)
    return replace(scored, total_parameters=count_parameters(network), losses=trainer.progress.losses)


def at_most(rows: Rows, count: int | None, seed: int) -> Rows:
    if count is None or count >= len(rows.targets):
        return rows
    strata = np.zeros(len(rows.targets)) if rows.regression else rows.targets
    return rows.take(stratified_subset(strata, count, seed))


def affordable_rows(features: int, classes: int) -> int:
    """The rows that a scikit-learn model can take in minutes and a gigabyte or two, however hard they are."""
    return max(_FEWEST_ROWS, min(math.isqrt(_MAX_KERNEL_TERMS // features), _MAX_ROW_CLASSES // classes))


def _scored(name: str, train: Rows, right: NDArray[np.bool_]) -> ControlScore:
    accuracy = Score(float(right.mean()))
    return ControlScore(name=name, train_rows=len(train.targets), test_accuracy=accuracy, right=right)
