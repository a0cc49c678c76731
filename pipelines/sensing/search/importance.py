"""Which choices mattered, by fANOVA."""

from typing import Any

import numpy as np
import optuna
import pandas as pd
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.importance import FanovaImportanceEvaluator, get_param_importances

from .settings import RECIPE_CHOICES, SHAPE_CHOICES
from .storage import quiet_optuna

CHOICES = (*SHAPE_CHOICES, *RECIPE_CHOICES)
LOGARITHMIC = ("learning_rate", "angle_scale")
_MIN_TRIALS = 10
_MAX_TRIALS = 500
_TREES = 16
_DEPTH = 8


def varied_choices(trials: pd.DataFrame) -> list[str]:
    return [name for name in CHOICES if name in trials and trials[name].nunique() > 1]


def importance(trials: pd.DataFrame, *, seed: int) -> dict[str, float]:
    """Each choice's share of the variance in log validation loss, largest first; empty with too few trials.

    A pruned trial counts with the loss at which it stopped. The complete ones alone would hide the very
    choices that got the others pruned.
    """
    scored = trials.dropna(subset="validation_loss")
    scored = scored.iloc[np.random.default_rng(seed).permutation(len(scored))[:_MAX_TRIALS]]
    space = {name: _distribution(name, scored[name].tolist()) for name in varied_choices(scored)}
    if len(scored) < _MIN_TRIALS or not space or scored["validation_loss"].nunique() == 1:
        return {}
    with quiet_optuna():
        study = optuna.create_study()
    for choices, loss in zip(scored[list(space)].to_dict("records"), scored["validation_loss"], strict=True):
        study.add_trial(optuna.create_trial(params=choices, distributions=space, value=np.log(loss + 1e-6)))
    evaluator = FanovaImportanceEvaluator(n_trees=_TREES, max_depth=_DEPTH, seed=seed)
    return {name: float(share) for name, share in get_param_importances(study, evaluator=evaluator).items()}


def _distribution(name: str, values: list[Any]) -> BaseDistribution:
    if isinstance(values[0], str):
        return CategoricalDistribution(sorted(set(values)))
    if isinstance(values[0], int):
        return IntDistribution(min(values), max(values))
    return FloatDistribution(min(values), max(values), log=name in LOGARITHMIC)
