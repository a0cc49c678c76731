"""TPE without a random state, so that a resumed search draws what an unbroken one would."""

from typing import Any

import numpy as np
from optuna import Study
from optuna.distributions import BaseDistribution
from optuna.samplers import TPESampler
from optuna.trial import FrozenTrial

from rholink.pipelines.records import Json

RANDOM_TRIALS = 10


class RepeatableTPE(TPESampler):
    """Each draw depends on the seed, the trial's number and the study so far, and on no earlier call."""

    def __init__(self, seed: int) -> None:
        super().__init__(n_startup_trials=RANDOM_TRIALS)
        self._search_seed = seed

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> Json:
        return self._seeded(trial).sample_relative(study, trial, search_space)

    def sample_independent(
        self, study: Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        return self._seeded(trial, param_name).sample_independent(
            study, trial, param_name, param_distribution
        )

    def _seeded(self, trial: FrozenTrial, choice: str = "") -> TPESampler:
        seeds = np.random.SeedSequence([self._search_seed, trial.number, *choice.encode()])
        return TPESampler(seed=int(seeds.generate_state(1)[0]), n_startup_trials=RANDOM_TRIALS)
