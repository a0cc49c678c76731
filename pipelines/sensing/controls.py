"""The classical models that every QNN stands beside: the tuned rivals, and the paper's own baselines."""

import math
import warnings
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import has_fit_parameter
from torch import nn

from rholink.classical.baselines import baselines
from rholink.classical.dnn import ResidualDNN, count_parameters
from rholink.pipelines.data.dataset import Dataset
from rholink.pipelines.data.splits import stratified_subset
from rholink.pipelines.scores import ACCURACY, MEAN_ERROR, Score

from .answers import truth_of
from .problem import Problem
from .results import Answers, ControlScore, Tuning, measured
from .rivals import TUNING_ROWS, rival_predictions, tune_rivals
from .settings import PAPER_RECIPE, QNNRecipe
from .svm import predict_svm
from .trainer import Rows, RowTrainer, logits
from .workers import Workers

SVM, DNN = "SVM", "DNN"
CONTROLS = (*baselines(rows=1), DNN)
# An SVM's time grows as rows² × features. Its memory, and a tree's, grow as rows × classes.
MAX_BASELINE_ROWS, _FEWEST_ROWS = 50_000, 10_000
_MAX_KERNEL_TERMS = 40 * MAX_BASELINE_ROWS**2
_MAX_ROW_CLASSES = 10**7


@dataclass(frozen=True, kw_only=True)
class Lineup:
    """Which classical models are scored.

    Attributes:
        baselines: Some of `CONTROLS`. A regression has only the DNN, since the paper has no other for it.
        every_rival: Fit each tuned rival to the training rows, and not only the one that validation picks.
        tuning_rows, max_rows: What a rival is tuned on, and at most fitted to.
    """

    baselines: tuple[str, ...] = CONTROLS
    every_rival: bool = True
    tuning_rows: int = TUNING_ROWS
    max_rows: int = MAX_BASELINE_ROWS


def score_controls(
    train: Dataset, test: Dataset, recipe: QNNRecipe, lineup: Lineup, *, seed: int, workers: Workers
) -> list[ControlScore]:
    """The tuned rivals, the best in validation first, and then the baselines. `recipe` is the QNN's."""
    problem = Problem.of(train, balanced=recipe.balanced)
    tunings = tune_rivals(
        train, seed=seed, balanced=recipe.balanced, max_rows=lineup.tuning_rows, workers=workers
    )
    scoring = [
        workers.submit(score_rival, replace(each, max_rows=limit), train, test, problem, seed)
        for each in (tunings if lineup.every_rival else tunings[:1])
        for limit in [min(each.max_rows, lineup.max_rows)]
    ]
    rows = (problem.rows(train), problem.rows(test), problem.outputs)
    options = {"seed": seed, "length": recipe, "max_rows": lineup.max_rows, "unit": problem.target_unit}
    scoring += [
        workers.submit(score_control, name, *rows, **options)
        for name in lineup.baselines
        if name == DNN or not problem.regression
    ]
    return [future.result() for future in scoring]


def score_rival(tuning: Tuning, train: Dataset, test: Dataset, problem: Problem, seed: int) -> ControlScore:
    balanced = problem.class_weights is not None
    given = rival_predictions(tuning, train, test.features, seed=seed, balanced=balanced)
    by_row = Answers.of(truth_of(test, problem), given).by_row
    scored = _scored(tuning.name, min(len(train), tuning.max_rows), by_row, problem.regression)
    return replace(scored, tuning=tuning)


def score_control(
    name: str,
    train: Rows,
    test: Rows,
    classes: int,
    *,
    seed: int,
    length: QNNRecipe,
    max_rows: int | None = MAX_BASELINE_ROWS,
    unit: float = 1,
) -> ControlScore:
    """Trains one of `CONTROLS`, with the rows' weights unless it is kNN, and scores it.

    Args:
        length: The DNN follows the paper's recipe, for as many epochs and steps as this one.
        max_rows: The scikit-learn models train on a stratified subset of at most this size, and at most
            `affordable_rows`. With None they take all rows.
        unit: The problem's `target_unit`.
    """
    if name == DNN:
        network = ResidualDNN(train.features.shape[1], classes, seed=seed)
        return score_network(
            name, network, PAPER_RECIPE.as_long_as(length), train, test, seed=seed, unit=unit
        )
    if max_rows is not None:
        train = at_most(train, min(max_rows, affordable_rows(train.features.shape[1], classes)), seed)
    model = baselines(rows=len(train.targets), seed=seed % 2**32)[name]
    if name == SVM:
        spread = train.features.shape[1] * train.features.var(dtype=float)
        model.set_params(gamma=1 / (spread or 1))  # The default, "scale", as a number.
    weights = {"sample_weight": train.weights} if has_fit_parameter(model, "sample_weight") else {}
    with warnings.catch_warnings():  # Few rows a class make scikit-learn suspect a regression.
        warnings.filterwarnings("ignore", "The number of unique classes")
        model.fit(train.features, train.targets, **weights)
    predicted = predict_svm(model, test.features) if name == SVM else model.predict(test.features)
    return _scored(name, len(train.targets), Answers.of(test.targets, predicted).by_row, regression=False)


def score_network(
    name: str, network: nn.Module, recipe: QNNRecipe, train: Rows, test: Rows, *, seed: int, unit: float = 1
) -> ControlScore:
    trainer = RowTrainer(network, recipe, train, seed=seed)
    trainer.train_until(recipe.epochs_for(len(train.targets)))
    outputs = logits(network, test.features).double().numpy()
    by_row = unit * Answers.of(test.targets, outputs if test.regression else outputs.argmax(1)).by_row
    scored = _scored(name, len(train.targets), by_row, test.regression)
    return replace(scored, total_parameters=count_parameters(network), losses=trainer.progress.losses)


def at_most(rows: Rows, count: int | None, seed: int) -> Rows:
    if count is None or count >= len(rows.targets):
        return rows
    strata = np.zeros(len(rows.targets)) if rows.regression else rows.targets
    return rows.take(stratified_subset(strata, count, seed))


def affordable_rows(features: int, classes: int) -> int:
    """The rows that a scikit-learn model can take in minutes and a gigabyte or two, however hard they are."""
    return max(_FEWEST_ROWS, min(math.isqrt(_MAX_KERNEL_TERMS // features), _MAX_ROW_CLASSES // classes))


def _scored(name: str, train_rows: int, by_row: NDArray[np.float64], regression: bool) -> ControlScore:
    score = measured(MEAN_ERROR if regression else ACCURACY, Score(float(by_row.mean())))
    return ControlScore(name=name, train_rows=train_rows, by_row=by_row, **score)
