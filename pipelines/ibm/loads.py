"""A model and some of its cases, as circuits for a device and as scores for whatever comes back."""

import math
from argparse import Namespace
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch

from rholink.hardware.device import Array
from rholink.pipelines.data.dataset import Dataset
from rholink.pipelines.data.images import Images
from rholink.pipelines.sensing.model import SensingModel
from rholink.pipelines.sensing.scoring import sample_indices, score_results
from rholink.pipelines.transcoding.findings import describe_images, judge, price
from rholink.pipelines.transcoding.link import Transcoder
from rholink.quantum import Engine
from rholink.quantum.backend import Backend, Request, Result

from .options import DEVICE_SHOTS

Data = dict[str, Any]


class Outcome(NamedTuple):
    """Scores, and the values behind them. The values in one row of those share their shots."""

    scores: Data
    values: Array
    errors: Array | None = None


class Load(Protocol):
    """What one model adds to a run.

    Attributes:
        parts: The requests, under the names that the plan gives them. The first part is the one scored.
    """

    parts: dict[str, list[Request]]

    def describe(self) -> Data: ...

    def owners(self) -> list[list[Data]]:
        """For each request of each part, what each of its rows belongs to."""

    def judge(self, results: Sequence[Result]) -> Outcome:
        """Takes the results of the first part."""

    def simulate(self, engine: Backend | None) -> Outcome:
        """The same on an exact backend, or else without noise. The values have no shot noise."""

    def mixed_values(self) -> Array | float:
        """What the values would be for I/n."""


@dataclass(frozen=True)
class Rows:
    """A sensing model with all the rows that a run may choose from."""

    name: str
    model: SensingModel
    cases: Dataset
    split: Data
    training: Dataset | None = None

    kind = "sensing"

    def load(self, samples: int, args: Namespace) -> "RowsLoad":
        return RowsLoad(self, samples, args)


@dataclass(frozen=True)
class Pictures:
    """A transcoder with all the images that a run may choose from."""

    name: str
    model: Transcoder
    cases: Images

    kind = "transcoder"

    def copies(self, args: Namespace) -> int:
        if args.copies is None and args.shots is not None:
            return args.shots * self.model.architecture.settings
        return self.model.copies_for(args.copies) or DEVICE_SHOTS * self.model.architecture.settings

    def load(self, samples: int, args: Namespace) -> "PicturesLoad":
        return PicturesLoad(self, samples, args)


Subject = Rows | Pictures


class RowsLoad:
    def __init__(self, source: Rows, samples: int, args: Namespace) -> None:
        self.source, self.model, self._shots = source, source.model, args.shots or DEVICE_SHOTS
        wanted = {"test" if args.command == "evaluate" else "input": (source.cases, samples)}
        if source.training is not None:
            wanted["training"] = (source.training, args.refit)
        self._numbers = {use: sample_indices(rows, count, args.seed) for use, (rows, count) in wanted.items()}
        self.rows = {use: rows.take(self._numbers[use]) for use, (rows, _) in wanted.items()}
        self.parts = {
            f"{source.name}, {len(rows):,} {use} row{'s' * (len(rows) > 1)}": [
                replace(each, shots=[self._shots] * len(rows)) for each in self.model.requests(rows.features)
            ]
            for use, rows in self.rows.items()
        }

    def describe(self) -> Data:
        return {"kind": "sensing", "split": self.source.split, **self.model.describe(), "shots": self._shots}

    def owners(self) -> list[list[Data]]:
        return [
            [
                {"set": use, "row": number + 1, "label": label, "member": member + 1}
                for number, label in zip(self._numbers[use].tolist(), _labels(rows), strict=True)
            ]
            for use, rows in self.rows.items()
            for member in range(len(self.model.members))
        ]

    def judge(self, results: Sequence[Result], model: SensingModel | None = None) -> Outcome:
        scores = score_results(
            model or self.model, self.rows["test"], [replace(r, raw=None) for r in results]
        )
        errors = [result.errors for result in results if result.errors is not None]
        values = torch.hstack([result.values for result in results])
        return Outcome(scores, _array(values), _array(torch.hstack(errors)) if errors else None)

    def simulate(self, engine: Backend | None) -> Outcome:
        return self.judge(self.model.measure(self.rows["test"].features, backend=engine or Engine()))

    def mixed_values(self) -> float:
        return 0.0


class PicturesLoad:
    def __init__(self, source: Pictures, samples: int, args: Namespace) -> None:
        self._model, self._images = source.model, source.cases.sample(samples, args.seed)
        self._epsilon, self._copies = args.epsilon, source.copies(args)
        self._options = {"seed": args.seed, "preparation": args.preparation}
        self._latents = self._model.encode(self._images, self._epsilon)
        self._circuits = self._model.circuits(
            self._latents, self._epsilon, copies=self._copies, **self._options
        )
        count = len(self._images)
        self.parts = {f"{source.name}, {count:,} image{'s' * (count > 1)}": self._circuits.requests}

    def describe(self) -> Data:
        return {
            **describe_images(self._model, self._images),
            **price(self._model.dimension, self._epsilon, self._copies),
            "preparation": self._options["preparation"],
        }

    def owners(self) -> list[list[Data]]:
        """The circuits that carry the copies of one state all belong to that state."""
        images = zip(self._images.names.tolist(), _labels(self._images), strict=True)
        states = [
            {"image": name, "label": label, "state": state + 1}
            for name, label in images
            for state in range(self._model.architecture.states)
        ]
        return [
            [{**states[state], "observable": part.basis + 1} for state in np.asarray(part.states).tolist()]
            for part in self._circuits.transmission.parts
        ]

    def judge(self, results: Sequence[Result]) -> Outcome:
        outcomes = self._circuits.outcomes(results)
        errors = None if outcomes.errors is None else self._by_setting(outcomes.errors)
        return Outcome(self._score(outcomes), self._by_setting(outcomes.values), errors)

    def simulate(self, engine: Backend | None) -> Outcome:
        # The receiver was trained on sampled copies, so it is scored on as many as the device gets.
        sampled, expected = (self._measure(self._epsilon, engine, each) for each in (self._copies, math.inf))
        return Outcome(self._score(sampled), self._by_setting(expected.values))

    def mixed_values(self) -> Array:
        return self._by_setting(self._measure(1.0, None, math.inf).values)

    def _measure(self, epsilon: float, engine: Backend | None, copies: float) -> Result:
        return self._model.measure(self._latents, epsilon, backend=engine, copies=copies, **self._options)

    def _score(self, outcomes: Result) -> Data:
        return judge(self._images, self._model.decode(outcomes, self._epsilon))

    def _by_setting(self, values: torch.Tensor) -> Array:
        return _array(values).reshape(len(values) * self._model.architecture.settings, -1)


def requests_of(loads: Iterable[Load]) -> list[Request]:
    return [request for load in loads for part in load.parts.values() for request in part]


def _labels(cases: Dataset | Images) -> list[str | None]:
    return [None] * len(cases) if cases.labels is None else cases.labels.tolist()


def _array(tensor: torch.Tensor) -> Array:
    return tensor.detach().double().numpy()
