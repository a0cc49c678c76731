"""The classical models that every QNN stands beside."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from torch import nn

from rholink.classical.baselines import baselines
from rholink.classical.dnn import ResidualDNN, count_parameters
from rholink.pipelines.accuracy import accuracy_error
from rholink.pipelines.data.splits import stratified_subset

from .settings import PAPER_RECIPE, Recipe
from .svm import predict_svm
from .trainer import Rows, Trainer, logits

SVM, DNN = "SVM", "DNN"
CONTROLS = (*baselines(rows=1), DNN)
# An SVM's cost grows with the square of the rows.
MAX_BASELINE_ROWS = 10_000


def score_control(
    name: str,
    train: Rows,
    test: Rows,
    classes: int,
    *,
    seed: int,
    length: Recipe,
    max_rows: int | None = MAX_BASELINE_ROWS,
) -> dict[str, Any]:
    """Trains one of `CONTROLS` and scores it.

    Args:
        length: The DNN follows the paper's recipe, for as many epochs and steps as this one.
        max_rows: The scikit-learn models train on a stratified subset of at most this size.
    """
    if name == DNN:
        network = ResidualDNN(train.features.shape[1], classes, seed=seed)
        recipe = replace(PAPER_RECIPE, epochs=length.epochs, max_steps=length.max_steps)
        return score_network(name, network, recipe, train, test, seed=seed)
    train = at_most(train, max_rows, seed)
    model = baselines(rows=len(train.targets), seed=seed)[name]
    if name == SVM:
        spread = train.features.shape[1] * train.features.var(dtype=float)
        model.set_params(gamma=1 / (spread or 1))  # The default, "scale", as a number.
        predicted = predict_svm(model.fit(*train), test.features)
    else:
        predicted = model.fit(*train).predict(test.features)
    accuracy = float((predicted == test.targets).mean())
    return {"name": name, "train_rows": len(train.targets), "test_accuracy": accuracy}


def score_network(
    name: str, network: nn.Module, recipe: Recipe, train: Rows, test: Rows, *, seed: int
) -> dict[str, Any]:
    trainer = Trainer(network, recipe, train, seed=seed)
    trainer.train_until(recipe.epochs_for(len(train.targets)))
    return {
        "name": name,
        "train_rows": len(train.targets),
        "test_accuracy": float((logits(network, test.features).argmax(1).numpy() == test.targets).mean()),
        "total_parameters": count_parameters(network),
        "losses": trainer.progress.losses,
    }


def at_most(rows: Rows, count: int | None, seed: int) -> Rows:
    if count is None or count >= len(rows.targets):
        return rows
    chosen = stratified_subset(rows.targets, count, seed)
    return Rows(rows.features[chosen], rows.targets[chosen])


def verdict(accuracy: float, controls: Sequence[Mapping[str, Any]], test_rows: int) -> str:
    """Says in one sentence who won. A lead within a standard error is a tie."""
    best = max(controls, key=lambda control: control["test_accuracy"])
    rival, ours = f"{best['test_accuracy']:.1%}", f"{accuracy:.1%}"
    if abs(accuracy - best["test_accuracy"]) < accuracy_error(accuracy, test_rows):
        return f"The QNN, at {ours}, ties with the best classical model, {best['name']}, at {rival}."
    if best["test_accuracy"] > accuracy:
        return f"A classical model wins: {best['name']} scores {rival}, the QNN {ours}."
    return f"The QNN scores {ours}, ahead of the best classical model, {best['name']}, at {rival}."
