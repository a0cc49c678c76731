"""A model and its test cases, as circuits to run and as scores for whatever comes back."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np
import torch

from rholink.hardware.device import Array
from rholink.hardware.registry import DEFAULT_SHOTS
from rholink.hardware.shots.mitigation import Estimate
from rholink.pipelines.data.dataset import Dataset, Indices
from rholink.pipelines.data.images import Images
from rholink.pipelines.data.splits import stratified_subset
from rholink.pipelines.sensing.model import SensingModel
from rholink.pipelines.sensing.problem import labels_of
from rholink.pipelines.transcoding.link import Transcoder
from rholink.pipelines.transcoding.scores import image_psnr
from rholink.pipelines.transcoding.settings import DEFAULT_EPSILON
from rholink.quantum import Engine
from rholink.quantum.backend import Plan, Request, Result
from rholink.quantum.errors import InputError

from .settings import SAMPLES

Scores = dict[str, Array]
_CASES_PER_CALIBRATION_CASE = 5


class Task(Protocol):
    """Outcomes are `(cases, outputs)`. The first `calibration` cases only fit ε, and the others are scored.

    Attributes:
        exact, mixed: The outcomes without the backend's noise, and those of I/n.
        blocks: The columns that come from each circuit, which has its own ε. The first requests run those.
        width: The neighbouring outputs that share their shots, or None for all of a block.
    """

    facts: dict[str, Any]
    requests: list[Request]
    calibration: int
    exact: Array
    mixed: Array
    blocks: list[slice]
    width: int | None

    def outcomes(self, results: Sequence[Result]) -> tuple[Estimate, str]:
        """The outcomes in the results of `requests`, and their origin."""

    def theory(self, epsilons: Sequence[float], generator: np.random.Generator) -> Array:
        """One draw of the outcomes, if each block's noise were depolarizing."""

    def score(self, outcomes: Array) -> Scores:
        """Each score of each scored case."""


class SensingTask:
    width: int | None = None

    def __init__(
        self,
        model: SensingModel,
        test: Dataset,
        *,
        shots: int = DEFAULT_SHOTS,
        samples: int = SAMPLES["sensing"],
        seed: int = 0,
    ) -> None:
        chosen, self.calibration = _choose(labels_of(test), samples, seed)
        self._model, self._test, self._shots = model, test.take(chosen[self.calibration :]), shots
        self.requests = [
            replace(each, shots=[shots] * len(chosen)) for each in model.requests(test.features[chosen])
        ]
        self.exact = self.outcomes(Engine().run(self.requests))[0].values
        self.mixed = np.zeros_like(self.exact)
        ends = np.cumsum([request.experiment.outputs for request in self.requests]).tolist()
        self.blocks = list(map(slice, [0, *ends], ends))
        self.facts = {
            "kind": "sensing",
            "circuits": f"QNN, {max(member.architecture.qubits for member in model.members)} qubits",
            "model": "; ".join(str(member.architecture) for member in model.members),
            "source": test.source,
            "simulated_data": test.simulated,
            "notes": list(test.notes),
        }

    def outcomes(self, results: Sequence[Result]) -> tuple[Estimate, str]:
        parts = [_estimate(result) for result in results]
        values, variances = np.hstack([p.values for p in parts]), np.hstack([p.variances for p in parts])
        return Estimate(values, variances), results[0].origin

    def theory(self, epsilons: Sequence[float], generator: np.random.Generator) -> Array:
        pairs = zip(epsilons, self.blocks, strict=True)
        means = np.hstack([(1 - epsilon) * self.exact[:, block] for epsilon, block in pairs])
        return 2 * generator.binomial(self._shots, ((1 + means) / 2).clip(0, 1)) / self._shots - 1

    def score(self, outcomes: Array) -> Scores:
        values = torch.from_numpy(outcomes[self.calibration :])
        results = [Result(values[:, block], "given outcomes") for block in self.blocks]
        return {"test_accuracy": self._model.correct(self._test, results).astype(float)}


class TranscoderTask:
    """The backend's noise comes on top of a channel of strength `epsilon`, which both ends know."""

    def __init__(
        self,
        model: Transcoder,
        images: Images,
        *,
        epsilon: float = DEFAULT_EPSILON,
        shots: int = DEFAULT_SHOTS,
        samples: int = SAMPLES["transcoder"],
        seed: int = 0,
    ) -> None:
        images = model.unseen(images)
        chosen, self.calibration = _choose(
            np.zeros(len(images)) if images.labels is None else images.labels, samples, seed
        )
        self._model, self._epsilon, self._seed = model, epsilon, seed
        self._images = images.take(chosen[self.calibration :])
        self._latents = model.encode(images.take(chosen), epsilon)
        pilots = _Tape(shots)
        model.estimate_epsilon(epsilon, backend=pilots, seed=seed)
        self._copies = model.copies_for(None, pilots)
        self._circuits = model.circuits(self._latents, epsilon, copies=self._copies, seed=seed)
        self.requests = [*self._circuits.requests, *pilots.requests]
        self.exact, self.mixed = (
            _estimate(model.measure(self._latents, strength, copies=math.inf)).values
            for strength in (epsilon, 1.0)
        )
        self.blocks = [slice(None)]
        self.width: int | None = model.dimension if model.architecture.histograms else 1
        self.facts = {
            "kind": "transcoder",
            "circuits": f"Transcoder, n = {model.dimension:,}",
            "model": f"n = {model.dimension}, ε = {epsilon:g}, {self._copies:,} copies of each image",
            "epsilon": epsilon,
            "copies": self._copies,
            "source": images.source,
            "left_out": images.left_out,
            "simulated_data": False,
            "notes": list(images.notes),
        }

    def outcomes(self, results: Sequence[Result]) -> tuple[Estimate, str]:
        result = self._circuits.outcomes(results[: len(self._circuits.requests)])
        return _estimate(result), result.origin

    def pilots(self, results: Sequence[Result]) -> tuple[float, float]:
        """The receiver's estimate of the channel and the noise together, and its standard error."""
        tape = _Tape(results=results[len(self._circuits.requests) :])
        return self._model.estimate_epsilon(self._epsilon, backend=tape, seed=self._seed)

    def theory(self, epsilons: Sequence[float], generator: np.random.Generator) -> Array:
        total, seed = 1 - (1 - self._epsilon) * (1 - epsilons[0]), int(generator.integers(2**62))
        return _estimate(self._model.measure(self._latents, total, copies=self._copies, seed=seed)).values

    def score(self, outcomes: Array, epsilon: float | None = None) -> Scores:
        told = self._epsilon if epsilon is None else epsilon
        given = Result(torch.from_numpy(outcomes[self.calibration :]), "given outcomes")
        reception, scores = self._model.decode(given, told), {}
        if reception.squares is not None:
            scores["psnr"] = image_psnr(self._images, reception.squares)
        if reception.labels is not None and self._images.labels is not None:
            scores["test_accuracy"] = (reception.labels == self._images.labels).astype(float)
        return scores


@dataclass
class _Tape:
    """A backend that first notes its requests, and later plays back their results.

    That lets the pilots be priced beforehand, and share a device's jobs with the images.
    """

    shots: int | None = None
    requests: list[Request] = field(default_factory=list)
    results: Sequence[Result] = ()

    def run(self, requests: Sequence[Request]) -> list[Result]:
        self.requests = list(requests)
        blanks = (each.inputs.new_zeros(len(each.inputs), each.experiment.outputs) for each in requests)
        return list(self.results) or [Result(blank, "nothing yet") for blank in blanks]

    def plan(self, requests: Sequence[Request], *, gradients: bool = False) -> Plan:
        return Plan(gates=0)


def _choose(labels: np.ndarray, samples: int, seed: int) -> tuple[Indices, int]:
    """The cases that fit ε and then those to score, and how many the former are."""
    if len(labels) < 2:
        raise InputError("The cost of noise needs at least 2 test cases, one of them to fit ε. Give more.")
    count = math.ceil(min(samples, len(labels) - 1) / _CASES_PER_CALIBRATION_CASE)
    aside, rest = np.split(np.random.default_rng(seed).permutation(len(labels)), [count])
    return np.concatenate([aside, rest[stratified_subset(labels[rest], samples, seed)]]), count


def _estimate(result: Result) -> Estimate:
    values = result.values.detach().double().numpy()
    return Estimate(values, 0 * values if result.errors is None else result.errors.double().numpy() ** 2)
