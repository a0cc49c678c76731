"""Which choices mattered, by fANOVA."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.importance import FanovaImportanceEvaluator, get_param_importances

from .storage import quiet_optuna

CHOICES = ("ansatz", "embedding", "qubits", "layers", "learning_rate", "angle_scale", "input_noise")
LOGARITHMIC = ("learning_rate", "angle_scale")
_MIN_TRIALS = 10
_MAX_TRIALS = 500
_TREES = 16
_DEPTH = 8


def varied_choices(trials: Sequence[Mapping[str, Any]]) -> list[str]:
    return [name for name in CHOICES if len({trial[name] for trial in trials}) > 1]


def importance(trials: Sequence[Mapping[str, Any]], *, seed: int) -> dict[str, float]:
    """Each choice's share of the variance in log validation loss, largest first; empty with too few trials.

    A pruned trial counts with the loss at which it stopped. The complete ones alone would hide the very
    choices that got the others pruned.
    """
    scored = [trial for trial in trials if trial["validation_loss"] is not None]
    scored = [scored[index] for index in np.random.default_rng(seed).permutation(len(scored))[:_MAX_TRIALS]]
    space = {name: _distribution(name, [trial[name] for trial in scored]) for name in varied_choices(scored)}
    if len(scored) < _MIN_TRIALS or not space or len({trial["validation_loss"] for trial in scored}) == 1:
        return {}
    with quiet_optuna():
        study = optuna.create_study()
    for trial in scored:
        choices, value = {name: trial[name] for name in space}, np.log(trial["validation_loss"] + 1e-6)
        study.add_trial(optuna.create_trial(params=choices, distributions=space, value=value))
    evaluator = FanovaImportanceEvaluator(n_trees=_TREES, max_depth=_DEPTH, seed=seed)
    return {name: float(share) for name, share in get_param_importances(study, evaluator=evaluator).items()}


def _distribution(name: str, values: list[Any]) -> BaseDistribution:
    if isinstance(values[0], str):
        return CategoricalDistribution(sorted(set(values)))
    if isinstance(values[0], int):
        return IntDistribution(min(values), max(values))
    return FloatDistribution(min(values), max(values), log=name in LOGARITHMIC)
