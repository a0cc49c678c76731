"""A model and its test cases, of which a few are set aside to fit ε."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from rholink.hardware.registry import DEFAULT_SHOTS
from rholink.pipelines.data.splits import stratified_subset
from rholink.pipelines.evaluation import Cases, Model
from rholink.pipelines.scores import Scores
from rholink.pipelines.sensing.origin import leave_out_learned
from rholink.pipelines.settings import DEFAULT_EPSILON, EvaluationSettings
from rholink.quantum.backend import Result
from rholink.quantum.errors import InputError
from rholink.quantum.states.channel_names import DEPOLARIZING

from .settings import IMAGE_SAMPLES, SAMPLES

if TYPE_CHECKING:
    from rholink.pipelines.transcoding.measurement import Pilots

_CASES_PER_CALIBRATION_CASE = 5
_THEORY_DRAWS = 4


class Task:
    """Takes any model. The first `calibration` cases only fit ε, and `samples` others are scored.

    Args:
        epsilon: For a model with a channel, its strength. Both ends know it, and the noise comes on top.
        link: Further fields of `EvaluationSettings` for such a model, such as `channel` and `entangled`.

    Attributes:
        exact, mixed: For each circuit that has an ε of its own, the outcomes without noise and those of I/n.
    """

    usual_samples = SAMPLES

    def __init__(
        self,
        model: Model,
        cases: Cases,
        *,
        epsilon: float = DEFAULT_EPSILON,
        shots: int = DEFAULT_SHOTS,
        samples: int | None = None,
        seed: int = 0,
        **link: Any,
    ) -> None:
        self.model: Any = model
        cases, samples = self.unseen(cases), self.usual_samples if samples is None else samples
        if len(cases) < 2:
            raise InputError(
                "The cost of noise needs at least 2 test cases, one of them to fit ε. Give more."
            )
        self.calibration = (
            math.ceil(min(samples, len(cases) - 1) / _CASES_PER_CALIBRATION_CASE) * self.rescales
        )
        aside, rest = np.split(np.random.default_rng(seed).permutation(len(cases)), [self.calibration])
        labels = np.zeros(len(rest)) if cases.labels is None else cases.labels[rest]
        chosen = np.concatenate([aside, rest[stratified_subset(labels, samples, seed)]])
        self.settings = EvaluationSettings(backend_shots=shots, seed=seed, epsilon=epsilon, **link)
        self.evaluation = model.evaluation(cases.take(chosen), self.settings)
        pilots = self.pilots.transmission.requests if self.pilots else []
        self.requests = [*self.evaluation.requests, *pilots]
        self.exact = [each.values.double().numpy() for each in self.evaluation.expected()]
        self.mixed = [each.numpy() for each in self.evaluation.mixed()]

    @cached_property
    def clean(self) -> Scores:
        """With shot noise alone."""
        return self.theory([0.0] * len(self.exact))

    def theory(self, epsilons: Sequence[float]) -> Scores:
        """The same seed each time, so that theory's columns differ by their ε and not by luck."""
        generator = np.random.default_rng(0)
        draws = [self.score(self.evaluation.depolarized(epsilons, generator)) for _ in range(_THEORY_DRAWS)]
        return Scores({key: np.mean([one.by_case[key] for one in draws], axis=0) for key in draws[0].by_case})

    def score(self, outcomes: Sequence[Result], told: float | None = None) -> Scores:
        """Of the scored cases. `told` is the ε that a receiver takes for its channel's."""
        evaluation = self.evaluation
        if told is not None:
            settings = replace(self.settings, use="input", assumed_epsilon=told)
            evaluation = self.model.evaluation(evaluation.cases, settings)
        return evaluation.score(outcomes).take(slice(self.calibration, None))

    @property
    def rescales(self) -> bool:
        """Whether the model's outcomes can be stretched, so that it takes cases to fit ε."""
        return True

    def unseen(self, cases: Any) -> Cases:
        """The cases that the model has not learned from."""
        return cases

    @cached_property
    def pilots(self) -> "Pilots | None":
        """They share the cases' plan and jobs."""
        return None


class SensingTask(Task):
    def unseen(self, cases: Any) -> Cases:
        return leave_out_learned(self.model, cases)


class TranscoderTask(Task):
    usual_samples = IMAGE_SAMPLES

    def unseen(self, cases: Any) -> Cases:
        return self.model.unseen(cases)

    @property
    def rescales(self) -> bool:
        return not self.model.architecture.digital

    @cached_property
    def pilots(self) -> "Pilots | None":
        """A digital model brings its own."""
        channel = self.model.channel_of(self.settings.channel)
        if self.model.architecture.digital or channel.name != DEPOLARIZING:
            return None
        return self.model.pilots(self.settings.epsilon, self.settings.seed, channel=channel)


TASKS = {"sensing": SensingTask, "transcoder": TranscoderTask}
