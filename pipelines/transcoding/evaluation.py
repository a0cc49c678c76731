"""A transcoder on some images, as circuits to run and as scores."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, cast

import numpy as np
from torch import Tensor

from rholink.pipelines.data.images import Images
from rholink.pipelines.evaluation import Evaluation, Subject, Summary
from rholink.pipelines.records import Json, from_data, to_data
from rholink.pipelines.scores import ACCURACY, PSNR, Scores
from rholink.pipelines.settings import EvaluationSettings
from rholink.quantum.backend import Backend, Request, Result
from rholink.quantum.states.channels import check_epsilon

from .findings import describe_images, judge, show
from .link import Transcoder
from .measurement import Circuits
from .results import ImageFacts, LinkRunFacts, Price, Received
from .scores import image_psnr

if TYPE_CHECKING:
    from rholink.pipelines.report.page import Picture


class TranscoderEvaluation(Evaluation):
    """A backend's noise comes on top of a channel of strength `epsilon`, which both ends know.

    Attributes:
        copies: Those of each image, or None for exact values.
    """

    def __init__(self, model: Transcoder, images: Images, settings: EvaluationSettings) -> None:
        check_epsilon(settings.epsilon)
        self.model, self.settings, self.epsilon = model, settings, settings.epsilon
        self.copies = model.copies_under(settings)
        images = model.unseen(images) if settings.use == "test" else images
        self._images = images if settings.samples is None else images.sample(settings.samples, settings.seed)

    @property
    def cases(self) -> Images:
        return self._images

    @cached_property
    def subject(self) -> Subject:
        copies = f"{self.copies:,} copies" if self.copies else "exact values"
        channel = f"a channel of ε = {self.epsilon:g}, on top of which the fitted ε comes"
        return Subject(
            kind="transcoder",
            circuits=f"Transcoder, n = {self.model.dimension:,}",
            model=f"n = {self.model.dimension}, ε = {self.epsilon:g}, {copies} of each image",
            epsilon=self.epsilon,
            copies=self.copies,
            source=self.cases.source,
            left_out=self.cases.left_out,
            notes=self.cases.notes,
            title="transcoder",
            noun="images",
            conditions=f"in {copies} each, through {channel}",
            value_name="outcome",
        )

    @property
    def requests(self) -> list[Request]:
        return self._circuits.requests

    def outcomes(self, results: Sequence[Result]) -> list[Result]:
        return [self._circuits.outcomes(results)]

    def score(self, outcomes: Sequence[Result], told: float | None = None) -> Scores:
        """The receiver is `told` an ε, which by default is the channel's."""
        reception, scores = self.model.decode(outcomes[0], self.epsilon if told is None else told), {}
        if reception.squares is not None:
            scores[PSNR.key] = image_psnr(self.cases, reception.squares)
        if reception.labels is not None and self.cases.labels is not None:
            scores[ACCURACY.key] = (reception.labels == self.cases.labels).astype(float)
        return Scores(scores)

    def summary(self, outcomes: Sequence[Result]) -> Received:
        return from_data(Received, judge(self.cases, self.model.decode(outcomes[0], self.epsilon)))

    def facts(self) -> LinkRunFacts:
        return LinkRunFacts(
            about=from_data(ImageFacts, describe_images(self.model, self.cases)),
            price=Price(epsilon=self.epsilon, copies=self.copies),
            preparation=self.settings.preparation,
        )

    def pictures(self, stages: Mapping[str, Summary]) -> "list[Picture]":
        from .views.parts import grid_picture

        caption = (
            "Sent and received pictures, with their classes; a wrong class is orange. Every row had as many "
            "copies, so what a row loses against Exact, beyond chance, is the device's noise."
        )
        rows = {
            label: to_data(cast(Received, stage).received)
            for label, stage in stages.items()
            if not label.startswith("Predicted, corrected")
        }
        sent = show(self.cases, self.cases.pixels, self.cases.labels)
        return [grid_picture("ibm-transcoder-received", sent, rows, caption)]

    def owners(self) -> list[list[Json]]:
        """The circuits that carry the copies of one state all belong to that state."""
        labels = [None] * len(self.cases) if self.cases.labels is None else self.cases.labels.tolist()
        states = [
            {"image": name, "label": label, "state": state + 1}
            for name, label in zip(self.cases.names.tolist(), labels, strict=True)
            for state in range(self.model.architecture.states)
        ]
        return [
            [{**states[state], "observable": part.basis + 1} for state in np.asarray(part.states).tolist()]
            for part in self._circuits.transmission.parts
        ]

    def expected(self, engine: Backend | None = None) -> list[Result]:
        return [self._measure(self.epsilon, None, self.settings.seed, engine)]

    def simulated(self, engine: Backend | None = None) -> list[Result] | None:
        """The receiver was trained on sampled copies, so it is scored on as many as a backend gets."""
        return [self._measure(self.epsilon, self.copies, self.settings.seed, engine)] if self.copies else None

    def mixed(self) -> list[Tensor]:
        return [self._measure(1.0, None, self.settings.seed).values]

    def shared_outputs(self) -> int:
        return self.model.dimension if self.model.architecture.histograms else 1

    def depolarized(self, epsilons: Sequence[float], generator: np.random.Generator) -> list[Result]:
        total = 1 - (1 - self.epsilon) * (1 - epsilons[0])
        return [self._measure(total, self.copies, int(generator.integers(2**62)))]

    @cached_property
    def _latents(self) -> Tensor:
        return self.model.encode(self.cases, self.epsilon)

    @cached_property
    def _circuits(self) -> Circuits:
        return self.model.circuits(
            self._latents,
            self.epsilon,
            copies=self.copies or math.inf,
            seed=self.settings.seed,
            preparation=self.settings.preparation,
        )

    def _measure(
        self, epsilon: float, copies: int | None, seed: int, engine: Backend | None = None
    ) -> Result:
        return self.model.measure(
            self._latents,
            epsilon,
            backend=engine,
            copies=copies or math.inf,
            seed=seed,
            preparation=self.settings.preparation,
        )
