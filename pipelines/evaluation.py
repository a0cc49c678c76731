"""A model on some cases, as circuits to run and as scores. Studies and devices see no more of a model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from rholink.quantum import Engine
from rholink.quantum.backend import Backend, Request, Result

from .records import Json, Record, inline, optional, unsaved
from .scores import METRICS, Score, Scores
from .settings import EvaluationSettings

if TYPE_CHECKING:
    from .report.page import Picture


class Cases(Protocol):
    """Rows, images, or whatever else a model takes."""

    @property
    def labels(self) -> NDArray[np.str_] | None: ...

    def __len__(self) -> int: ...

    def take(self, indices: ArrayLike) -> Self: ...


class Model(Protocol):
    def evaluation(self, cases: Any, settings: EvaluationSettings) -> "Evaluation": ...


class Subject(Record):
    """The words in which a report speaks of a model and its cases.

    Attributes:
        model, circuits: The model in a line, and its circuits in a few words.
        title, noun: What to call such a model, and its cases.
        conditions: How the cases were run, as in "with 1,024 shots each".
        value_name: What the circuits return, for an axis.
    """

    kind: str
    model: str
    circuits: str
    epsilon: float | None = optional()
    copies: int | None = optional()
    source: str
    simulated_data: bool = False
    left_out: int | None = optional()
    notes: Sequence[str] = ()
    title: str = unsaved(default="model")
    noun: str = unsaved(default="cases")
    conditions: str = unsaved(default="")
    value_name: str = unsaved(default="value")


class Summary(Record):
    """The scores of one run of the cases, and what produced them. Each kind of model adds its own fields."""

    origin: str

    def scores(self) -> dict[str, Score]:
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        return {key: values[key] for key in METRICS if values.get(key) is not None}

    def remark(self) -> str:
        """A sentence that a reader needs beside these scores, after a space."""
        return ""


class Means(Summary):
    means: Mapping[str, Score] = inline()

    def scores(self) -> dict[str, Score]:
        return dict(self.means)


class Evaluation(Protocol):
    """A subclass needs `cases`, `subject`, `requests` and `score`.

    The rest suits circuits that return Pauli expectation values, a row for each case. Outcomes are a list of
    `Result`s `(cases, outputs)`, one for each circuit that has a noise of its own.

    Attributes:
        mitigable: Whether the scores rest on means, which mitigation can correct, and not on single shots.
    """

    mitigable: bool = True

    @property
    def cases(self) -> Cases:
        """Those that the settings chose."""

    @property
    def subject(self) -> Subject: ...

    @property
    def requests(self) -> Sequence[Request]:
        """What any backend must run."""

    def score(self, outcomes: Sequence[Result]) -> Scores: ...

    def check_backend(self, backend: Backend) -> None:
        """May refuse a backend, before anything runs on it."""
        return

    def outcomes(self, results: Sequence[Result]) -> list[Result]:
        """From a backend's answers to `requests`, to what `score` takes."""
        return list(results)

    def summary(self, outcomes: Sequence[Result]) -> Summary:
        return Means(origin=outcomes[0].origin, means=self.score(outcomes).means())

    def facts(self) -> Record:
        """What results.json says of the model and its cases in a run on a device."""
        return self.subject

    def pictures(self, stages: Mapping[str, Summary]) -> "list[Picture]":
        """Figures that set summaries side by side. They come under their labels, with the best one last."""
        return []

    def owners(self) -> list[list[Json]]:
        """For each request, what each of its rows belongs to: the start of a line of raw counts."""
        return [
            [{"case": case + 1, "circuit": circuit + 1} for case in range(len(request.inputs))]
            for circuit, request in enumerate(self.requests)
        ]

    def expected(self, engine: Backend | None = None) -> list[Result]:
        """The outcomes that shots average to: on a noisy exact engine, or else without noise."""
        with torch.no_grad():
            return self.outcomes((engine or Engine()).run(self.requests))

    def simulated(self, engine: Backend | None = None) -> list[Result] | None:
        """Outcomes to score in place of the `expected` ones, if the model must not be given exact values."""
        return None

    def mixed(self) -> list[torch.Tensor]:
        """The values of each outcome for I/n."""
        return [torch.zeros(len(each.inputs), each.experiment.outputs) for each in self.requests]

    def shared_outputs(self) -> int | None:
        """How many neighbouring outputs come from the same shots. None is all of an outcome's."""
        return None

    def depolarized(self, epsilons: Sequence[float], generator: np.random.Generator) -> list[Result]:
        """One draw of the outcomes, shots and all, if each one's noise were depolarizing at its ε."""
        exact = [each.values.double().numpy() for each in self.expected()]
        means = np.hstack([(1 - epsilon) * each for epsilon, each in zip(epsilons, exact, strict=True)])
        if (shots := self.requests[0].shots) is not None:
            counts = np.array(shots)[:, None]
            means = 2 * generator.binomial(counts, ((1 + means) / 2).clip(0, 1)) / counts - 1
        parts = torch.from_numpy(means).split([each.shape[1] for each in exact], dim=1)
        return [Result(part, "depolarizing theory") for part in parts]


@dataclass(frozen=True)
class Stage:
    """Outcomes, and their scores once these are asked for. `scored` has any that stand in for them there."""

    evaluation: Evaluation
    outcomes: Sequence[Result]
    scored: Sequence[Result] | None = None

    @cached_property
    def scores(self) -> Scores:
        return self.evaluation.score(self.scored or self.outcomes)

    @cached_property
    def summary(self) -> Summary:
        return self.evaluation.summary(self.scored or self.outcomes)


@dataclass(frozen=True)
class Stages:
    """One run of an evaluation on a backend, beside what simulation gives for the same cases.

    Attributes:
        corrected: After the backend's mitigation, if it applied any.
    """

    raw: Stage
    corrected: Stage | None

    @property
    def best(self) -> Stage:
        return self.corrected or self.raw

    @cached_property
    def exact(self) -> Stage:
        return self.predicted(None)

    def predicted(self, engine: Backend | None) -> Stage:
        evaluation = self.raw.evaluation
        return Stage(evaluation, evaluation.expected(engine), evaluation.simulated(engine))


def score_stages(evaluation: Evaluation, results: Sequence[Result]) -> Stages:
    """Takes a backend's answers to the evaluation's requests."""
    outcomes = evaluation.outcomes(results)
    raw = Stage(evaluation, [each.raw or each for each in outcomes])
    corrected = Stage(evaluation, [replace(each, raw=None) for each in outcomes])
    return Stages(raw, corrected if any(each.raw for each in outcomes) else None)


def run_stages(evaluation: Evaluation, backend: Backend) -> Stages:
    evaluation.check_backend(backend)
    with torch.no_grad():
        return score_stages(evaluation, backend.run(evaluation.requests))
