"""A sensing model on some rows, as circuits to run and as scores."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Protocol, cast

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike, NDArray

from rholink.pipelines.data.dataset import Dataset, RowFacts
from rholink.pipelines.data.splits import labels_of, sample_indices
from rholink.pipelines.evaluation import Evaluation, Subject, Summary, run_stages
from rholink.pipelines.records import Json, Record, inline
from rholink.pipelines.scores import ACCURACY, Scores
from rholink.pipelines.settings import EvaluationSettings
from rholink.pipelines.verdicts import grouped_accuracy
from rholink.quantum import Engine
from rholink.quantum.backend import Backend, Request, Result

from .facts import ModelFacts
from .problem import Problem
from .results import BackendScores, RowScores

if TYPE_CHECKING:
    from rholink.pipelines.report.page import Picture


class _RowModel(Protocol):
    problem: Problem

    def requests(self, features: ArrayLike) -> list[Request]: ...

    def probabilities(self, results: Sequence[Result]) -> NDArray[np.float32]: ...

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
        predicted = self._model.probabilities(outcomes).argmax(axis=1)
        return Scores({ACCURACY.key: (predicted == self._targets).astype(float)}, self.cases.sessions)

    def summary(self, outcomes: Sequence[Result]) -> RowScores:
        labels, targets = labels_of(self.cases), self._targets
        predicted = self._model.probabilities(outcomes).argmax(axis=1)
        classes = pd.Index([*self._model.problem.classes, *sorted(set(labels[targets < 0].tolist()))])
        confusion = np.zeros((len(classes), len(classes)), dtype=int)
        np.add.at(confusion, (np.where(targets < 0, classes.get_indexer(labels), targets), predicted), 1)
        return RowScores(
            origin=outcomes[0].origin,
            test_rows=len(labels),
            test_accuracy=grouped_accuracy(predicted == targets, self.cases.sessions),
            majority_rate=float(confusion.sum(axis=1).max() / len(labels)),
            classes=classes.tolist(),
            confusion=confusion.tolist(),
        )

    def run(self, backend: Backend | None = None) -> tuple[BackendScores, Scores]:
        """The scores on a backend, as a whole and row by row."""
        stages = run_stages(self, backend or Engine())
        with torch.no_grad():
            noiseless = Engine().run(self._model.requests(self.cases.features[:1]))[0].origin
        best = self.summary(stages.best.outcomes)
        exact = None if best.origin == noiseless else self.summary(stages.exact.outcomes).test_accuracy.value
        raw = self.summary(stages.raw.outcomes) if stages.corrected else None
        return BackendScores(**vars(best), raw=raw, exact_accuracy=exact), stages.best.scores

    def facts(self) -> SensingRunFacts:
        split = self.cases.facts
        return SensingRunFacts(
            left_out=split.left_out if split else None,
            split=split,
            model=self._model.describe(),
            shots=self._shots,
        )

    def pictures(self, stages: Mapping[str, Summary]) -> "list[Picture]":
        from rholink.pipelines.report.figures import confusion_picture

        best = cast(RowScores, list(stages.values())[-1])
        caption = (
            "Test rows by true and predicted class, after any correction. Mistakes lie off the diagonal."
        )
        return [confusion_picture("ibm-sensing-confusion", best.confusion, best.classes, caption)]

    def owners(self) -> list[list[Json]]:
        labels = [None] * len(self.cases) if self.cases.labels is None else self.cases.labels.tolist()
        rows = list(zip(self.numbers.tolist(), labels, strict=True))
        return [
            [{"set": self._use, "row": row + 1, "label": label, "member": member + 1} for row, label in rows]
            for member in range(len(self.requests))
        ]

    @cached_property
    def _targets(self) -> NDArray[np.int64]:
        return self._model.problem.targets(labels_of(self.cases))


def score(model: _RowModel, rows: Dataset, *, backend: Backend | None = None) -> BackendScores:
    """Of all these rows, whether or not the model has learned from them."""
    return SensingEvaluation(model, rows, EvaluationSettings()).run(backend)[0]
