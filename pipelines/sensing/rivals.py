"""Classical rivals, tuned on the rows that a search validates on, and then fitted to all training rows."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from threadpoolctl import threadpool_limits

from rholink.pipelines.data.dataset import Dataset, Indices
from rholink.pipelines.data.splits import sample_indices, validation_indices
from rholink.pipelines.records import Json
from rholink.quantum.errors import InputError

from .answers import truth_of
from .learners import FINGERPRINT, LEARNERS, SQUARED, STANDARD, Examples, Learner
from .problem import Problem, checked_weights
from .results import Answers, Tuning
from .scaler import FingerprintScaler, Scaler
from .workers import Workers

# As many as a trial of the default search has.
TUNING_ROWS, _VALIDATION_ROWS = 3000, 1500
_MAX_TUNING_VALUES, _FEWEST_ROWS = 2_000_000, 300
_BY_NAME = {name: learner for learner in LEARNERS for name in learner.names}


def tune_rivals(
    train: Dataset,
    *,
    seed: int = 0,
    sample_weight: ArrayLike | None = None,
    balanced: bool = True,
    parts: tuple[Indices, Indices] | None = None,
    max_rows: int = TUNING_ROWS,
    workers: Workers = Workers(),  # noqa: B008
) -> list[Tuning]:
    """Each rival's best settings, the best rival first. A table too wide for boosting goes without it.

    Args:
        sample_weight, balanced: As for the QNN. Rows count by `sample_weight` in validation too.
        parts: The positions of the rows to fit and to validate on, if not those of `validation_indices`.
        max_rows: How many of the rows to fit each setting gets.
    """
    weights = checked_weights(sample_weight, len(train))
    weights = np.ones(len(train)) if weights is None else weights
    kept, held = tuning_rows(train, seed, weights=weights, parts=parts, max_rows=max_rows)
    task = (train.take(kept), weights[kept], train.take(held), weights[held], balanced, seed)
    tuned = [workers.submit(_tune, learner, *task) for learner in LEARNERS]
    found = [each for future in tuned if (each := future.result())]
    sign = -1 if train.targets is None else 1
    return sorted(found, key=lambda each: sign * (each.validation or 0))


def tuning_rows(
    train: Dataset,
    seed: int,
    *,
    weights: NDArray[np.float64] | None = None,
    parts: tuple[Indices, Indices] | None = None,
    max_rows: int = TUNING_ROWS,
) -> tuple[Indices, Indices]:
    """The rows to fit and to validate on. A table that is too small has none of the second."""
    counted = np.ones(len(train), bool) if weights is None else weights > 0
    count = min(max_rows, max(_FEWEST_ROWS, _MAX_TUNING_VALUES // len(train.feature_names)))

    def some(rows: Indices, most: int) -> Indices:
        return rows[sample_indices(train.take(rows), most, seed)] if len(rows) > most else rows

    with suppress(InputError):
        kept, held = (rows[counted[rows]] for rows in parts or validation_indices(train))
        if len(held) and len(kept) > 1 and (train.labels is None or len(set(train.labels[kept])) > 1):
            return some(kept, count), some(held, _VALIDATION_ROWS)
    return some(np.flatnonzero(counted), count), np.arange(0)


def rival_predictions(
    tuning: Tuning,
    train: Dataset,
    features: NDArray[np.float64],
    *,
    seed: int = 0,
    sample_weight: ArrayLike | None = None,
    balanced: bool = True,
) -> NDArray[Any]:
    """Fits `train`, or `tuning.max_rows` of it, and gives these features labels or targets `(rows, T)`."""
    weights = checked_weights(sample_weight, len(train))
    chosen = np.arange(len(train)) if weights is None else np.flatnonzero(weights)
    chosen = chosen[sample_indices(train.take(chosen), tuning.max_rows, seed)]
    view = _View.of(
        train.take(chosen), None if weights is None else weights[chosen], tuning.scaling, balanced
    )
    with _fitting():
        predicted = _BY_NAME[tuning.name].predict(tuning.settings, view.rows, view.scaled(features), seed)
    return view.answers(predicted)


@dataclass(frozen=True)
class _View:
    """Training rows as a learner takes them, and the way there and back for other rows."""

    problem: Problem
    scaler: Scaler
    scaling: str
    rows: Examples

    @classmethod
    def of(cls, train: Dataset, weights: ArrayLike | None, scaling: str, balanced: bool) -> "_View":
        problem = Problem.of(train, balanced=balanced)
        fits = {STANDARD: Scaler.fit, FINGERPRINT: FingerprintScaler.fit}
        scaler = fits.get(scaling, _common_scaler)(train.features)
        _, targets, given = problem.rows(train, weights)
        shares = np.ones(len(train)) if given is None else given.astype(float)
        rows = Examples(_scaled(scaler, scaling, train.features), targets, shares / shares.mean())
        return cls(problem, scaler, scaling, rows)

    def scaled(self, features: NDArray[np.float64]) -> NDArray[np.float32]:
        return _scaled(self.scaler, self.scaling, features)

    def answers(self, predicted: NDArray[Any]) -> NDArray[Any]:
        if self.problem.target_scaler is not None:
            return self.problem.target_scaler.inverse(predicted)
        return np.array(self.problem.classes)[predicted]


def _tune(
    learner: Learner,
    kept: Dataset,
    weights: NDArray[np.float64],
    held: Dataset,
    held_weights: NDArray[np.float64],
    balanced: bool,
    seed: int,
) -> Tuning | None:
    regression, results = kept.targets is not None, []
    if untuned := not len(held):
        held, held_weights = kept, weights
    with _fitting():
        for scaling, settings, answers in _trials(learner, kept, weights, held, balanced, seed):
            results.append((float(np.average(answers.by_row, weights=held_weights)), scaling, settings))
            if untuned or results[-1][0] == (0 if regression else 1):  # Nothing later could do better.
                break
    if not results:
        return None
    value, scaling, settings = (min if regression else max)(results, key=lambda result: result[0])
    features, outputs = kept.features.shape[1], Problem.of(kept).outputs
    # A regression needs nearly every row as a support vector, and one machine for each target.
    supporting = outputs if regression else min(1, 0.05 + 2 * (1 - value))
    return Tuning(
        name=learner.names[regression],
        scaling=scaling,
        settings=settings,
        tried=len(results),
        validation=None if untuned else value,
        max_rows=max(len(kept), learner.max_rows(features, outputs, supporting)),
    )


def _trials(
    learner: Learner, kept: Dataset, weights: NDArray[np.float64], held: Dataset, balanced: bool, seed: int
) -> Iterator[tuple[str, Json, Answers]]:
    levels = FingerprintScaler.suits(kept.features)
    unheard = levels or bool(np.isnan(kept.features).any())
    for scaling in learner.scalings + learner.fingerprint_scalings * unheard + (FINGERPRINT,) * levels:
        view = _View.of(kept, weights, scaling, balanced)
        truth = truth_of(held, view.problem)
        for settings, predicted in learner.trials(view.rows, view.scaled(held.features), scaling, seed):
            yield scaling, settings, Answers.of(truth, view.answers(predicted))


def _common_scaler(features: NDArray[np.float64]) -> Scaler:
    """Keeps the columns' relative sizes. A reading that is missing lies just below the weakest of any."""
    low = np.nan_to_num(np.fmin.reduce(features, axis=0))
    if np.isnan(features).any() and not np.isnan(features).all():
        weakest, strongest = np.nanmin(features), np.nanmax(features)
        low = np.full_like(low, weakest - 0.01 * (strongest - weakest or 1))
    span = np.nan_to_num(np.fmax.reduce(features, axis=0) - low).max()
    return Scaler(low, low, np.full_like(low, span or 1))


def _scaled(scaler: Scaler, scaling: str, features: NDArray[np.float64]) -> NDArray[np.float32]:
    return np.square(scaler(features).clip(0)) if scaling == SQUARED else scaler(features)


@contextmanager
def _fitting() -> Iterator[None]:
    """On one thread, sums round alike in every worker. Few rows a class make scikit-learn warn."""
    with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=UserWarning):
        yield
