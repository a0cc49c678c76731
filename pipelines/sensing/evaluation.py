"""A sensing model on some rows, as circuits to run and as scores."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol, cast

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from rholink.pipelines.data.dataset import Dataset, RowFacts
from rholink.pipelines.data.splits import sample_indices
from rholink.pipelines.evaluation import Evaluation, Subject, Summary, run_stages
from rholink.pipelines.records import Json, Record, inline
from rholink.pipelines.scores import Scores
from rholink.pipelines.settings import EvaluationSettings
from rholink.pipelines.verdicts import metric_of
from rholink.quantum import Engine
from rholink.quantum.backend import Backend, Request, Result

from .answers import row_scores, truth_of
from .facts import ModelFacts
from .problem import Problem
from .results import Answers, BackendScores, RowScores

if TYPE_CHECKING:
    from rholink.pipelines.report.page import Picture


class _RowModel(Protocol):
    problem: Problem

    def requests(self, features: ArrayLike) -> list[Request]: ...

    def probabilities(self, results: Sequence[Result]) -> NDArray[np.float32]: ...

    def estimates(self, results: Sequence[Result]) -> NDArray[np.float64]: ...

    def describe(self) -> ModelFacts: ...


class SensingRunFacts(Record):
    kind: str = "sensing"
    left_out: int | None
    split: RowFacts | None
    model: ModelFacts = inline()
    shots: int | None


class SensingEvaluation(Evaluation):
    """One request a member. `numbers` are the positions of the chosen rows among those given."""

    def __init__(self, model: _RowModel, rows: Dataset, settings: EvaluationSettings) -> None:
        self._model, self._use, self._shots = model, settings.use, settings.shots or settings.backend_shots
        self.numbers = sample_indices(rows, settings.samples, settings.seed)
        self._rows = rows if len(self.numbers) == len(rows) else rows.take(self.numbers)

    @property
    def cases(self) -> Dataset:
        return self._rows

    @cached_property
    def subject(self) -> Subject:
        shapes = [member.architecture for member in self._model.describe().members]
        return Subject(
            kind="sensing",
            circuits=f"QNN, {max(shape.qubits for shape in shapes)} qubits",
            model="; ".join(map(str, shapes)),
            source=self.cases.source,
            simulated_data=self.cases.simulated,
            notes=(self.cases.facts or self.cases).notes,
            title="QNN",
            noun=f"{self._use} rows",
            conditions=f"with {self._shots:,} shots each" if self._shots else "",
            value_name="⟨Z⟩",
        )

    @cached_property
    def requests(self) -> list[Request]:
        shots = [self._shots] * len(self.cases) if self._shots else None
        return [replace(each, shots=shots) for each in self._model.requests(self.cases.features)]

    def score(self, outcomes: Sequence[Result]) -> Scores:
        answers = self._answers(outcomes)
        return Scores({metric_of(answers.truth).key: answers.by_row}, answers.sessions)

    def summary(self, outcomes: Sequence[Result]) -> RowScores:
        return row_scores(self._answers(outcomes), self._model.problem.output_names, outcomes[0].origin)

    def run(self, backend: Backend | None = None) -> tuple[BackendScores, Scores]:
        """The scores on a backend, as a whole and row by row."""
        stages = run_stages(self, backend or Engine())
        with torch.no_grad():
            noiseless = Engine().run(self._model.requests(self.cases.features[:1]))[0].origin
        best = self.summary(stages.best.outcomes)
        raw = self.summary(stages.raw.outcomes) if stages.corrected else None
        scores = BackendScores(**vars(best), raw=raw)
        if best.origin != noiseless:
            scores = scores.with_exact(self.summary(stages.exact.outcomes).score.value)
        return scores, stages.best.scores

    def facts(self) -> SensingRunFacts:
        split = self.cases.facts
        return SensingRunFacts(
            left_out=split.left_out if split else None,
            split=split,
            model=self._model.describe(),
            shots=self._shots,
        )

    def pictures(self, stages: Mapping[str, Summary]) -> "list[Picture]":
        from .mistakes import mistake_pictures

        return mistake_pictures(cast(RowScores, list(stages.values())[-1]), "ibm-sensing")

    def owners(self) -> list[list[Json]]:
        cases = self.cases
        if cases.targets is not None:
            truths: list[Json] = [{"targets": tuple(each)} for each in cases.targets.tolist()]
        else:
            labels = [None] * len(cases) if cases.labels is None else cases.labels.tolist()
            truths = [{"label": label} for label in labels]
        rows = list(zip(self.numbers.tolist(), truths, strict=True))
        return [
            [{"set": self._use, "row": row + 1, **truth, "member": member + 1} for row, truth in rows]
            for member in range(len(self.requests))
        ]

    def given(self, outcomes: Sequence[Result]) -> NDArray[Any]:
        """The model's label for each row, or its targets `(rows, targets)`."""
        if self._model.problem.regression:
            return self._model.estimates(outcomes)
        return np.array(self._model.problem.classes)[self._model.probabilities(outcomes).argmax(axis=1)]

    def _answers(self, outcomes: Sequence[Result]) -> Answers:
        return Answers.of(self._truth, self.given(outcomes), self.cases.sessions)

    @cached_property
    def _truth(self) -> NDArray[Any]:
        return truth_of(self.cases, self._model.problem)


def score(model: _RowModel, rows: Dataset, *, backend: Backend | None = None) -> BackendScores:
    """Of all these rows, whether or not the model has learned from them."""
    return SensingEvaluation(model, rows, EvaluationSettings()).run(backend)[0]
