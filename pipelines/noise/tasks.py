"""A model and its test cases, of which a few are set aside to fit ε."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from rholink.hardware.registry import DEFAULT_SHOTS
from rholink.pipelines.data.copies import copied_rows
from rholink.pipelines.data.splits import describe_scored, stratified_subset
from rholink.pipelines.evaluation import Cases, Model
from rholink.pipelines.scores import Score, Scores
from rholink.pipelines.settings import DEFAULT_EPSILON, EvaluationSettings
from rholink.quantum.backend import Request, Result
from rholink.quantum.errors import InputError

from .settings import IMAGE_SAMPLES, SAMPLES

_CASES_PER_CALIBRATION_CASE = 5


class Task:
    """Takes any model. The first `calibration` cases only fit ε, and `samples` others are scored.

    Args:
        epsilon: For a model with a channel, its strength. Both ends know it, and the noise comes on top.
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
    ) -> None:
        self.model: Any = model
        cases, samples = self.unseen(cases), self.usual_samples if samples is None else samples
        if len(cases) < 2:
            raise InputError(
                "The cost of noise needs at least 2 test cases, one of them to fit ε. Give more."
            )
        self.calibration = math.ceil(min(samples, len(cases) - 1) / _CASES_PER_CALIBRATION_CASE)
        aside, rest = np.split(np.random.default_rng(seed).permutation(len(cases)), [self.calibration])
        labels = np.zeros(len(rest)) if cases.labels is None else cases.labels[rest]
        chosen = np.concatenate([aside, rest[stratified_subset(labels, samples, seed)]])
        self.settings = EvaluationSettings(backend_shots=shots, seed=seed, epsilon=epsilon)
        self.evaluation = model.evaluation(cases.take(chosen), self.settings)
        self.requests = [*self.evaluation.requests, *self.pilot_requests()]
        # The outcomes without the backend's noise, and those of I/n. Each circuit has its own columns and ε.
        exact = [each.values.double().numpy() for each in self.evaluation.expected()]
        self.exact, self.mixed = np.hstack(exact), np.hstack(self.evaluation.mixed())
        ends = np.cumsum([each.shape[1] for each in exact]).tolist()
        self.blocks = list(map(slice, [0, *ends], ends))

    def score(self, outcomes: Sequence[Result], told: float | None = None) -> Scores:
        """Of the scored cases. `told` is the ε that a receiver takes for its channel's."""
        evaluation = self.evaluation
        if told is not None:
            settings = replace(self.settings, use="input", epsilon=told)
            evaluation = self.model.evaluation(evaluation.cases, settings)
        return evaluation.score(outcomes).take(slice(self.calibration, None))

    def unseen(self, cases: Any) -> Cases:
        """The cases that the model has not learned from."""
        return cases

    def pilot_requests(self) -> list[Request]:
        return []

    def pilot_epsilon(self, results: Sequence[Result]) -> Score | None:
        """From the answers to `pilot_requests`, a receiver's estimate of channel and noise together."""
        return None


class SensingTask(Task):
    def unseen(self, cases: Any) -> Cases:
        return describe_scored(cases, copied_rows(self.model.learned, cases), self.model.learned)


class TranscoderTask(Task):
    usual_samples = IMAGE_SAMPLES

    def unseen(self, cases: Any) -> Cases:
        return self.model.unseen(cases)

    def pilot_requests(self) -> list[Request]:
        self.model.estimate_epsilon(self.settings.epsilon, backend=(tape := _Tape()), seed=self.settings.seed)
        return tape.requests

    def pilot_epsilon(self, results: Sequence[Result]) -> Score:
        tape = _Tape(results)
        return Score(
            *self.model.estimate_epsilon(self.settings.epsilon, backend=tape, seed=self.settings.seed)
        )


TASKS = {"sensing": SensingTask, "transcoder": TranscoderTask}


@dataclass
class _Tape:
    """Notes requests, and later plays back their results, so that pilots share the images' plan and jobs."""

    results: Sequence[Result] = ()
    requests: list[Request] = field(default_factory=list)

    def run(self, requests: Sequence[Request]) -> list[Result]:
        self.requests = list(requests)
        blanks = (each.inputs.new_zeros(len(each.inputs), each.experiment.outputs) for each in requests)
        return list(self.results) or [Result(blank, "nothing yet") for blank in blanks]
