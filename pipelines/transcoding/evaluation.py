"""A transcoder on some images, as circuits to run and as scores."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, TypeVar, cast

import numpy as np
from torch import Tensor

from rholink.pipelines.data.images import Images
from rholink.pipelines.evaluation import Evaluation, Subject, Summary, run_stages
from rholink.pipelines.records import Json
from rholink.pipelines.scores import Scores
from rholink.pipelines.settings import EvaluationSettings
from rholink.quantum.backend import Backend, Request, Result
from rholink.quantum.states.channels import check_epsilon

from .findings import closed_form_price, describe_images, show
from .measurement import Circuits
from .results import CircuitDelivery, Delivery, LinkRunFacts, Price, Received
from .scores import score_images
from .sending import ImageLink, Reception

if TYPE_CHECKING:
    from rholink.pipelines.report.page import Picture

T = TypeVar("T")


class TranscoderEvaluation(Evaluation):
    """A backend's noise comes on top of a channel of strength `epsilon`, which both ends know.

    Attributes:
        copies: Those of each image, or None for exact values.
    """

    def __init__(self, model: ImageLink, images: Images, settings: EvaluationSettings) -> None:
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

    def score(self, outcomes: Sequence[Result]) -> Scores:
        reception = self.model.decode(outcomes[0], self.epsilon)
        return score_images(self.cases, reception.squares, reception.labels, similarity=False)

    def summary(self, outcomes: Sequence[Result]) -> Received:
        return self._judge(self.model.decode(outcomes[0], self.epsilon))

    def transmit(self, backend: Backend | None = None) -> Reception:
        """Without a backend in closed form, which equals the noiseless circuits and costs far less."""
        return self._as_set(self.model.transmit)(self.cases, self.epsilon, backend=backend)

    @cached_property
    def closed_form(self) -> Delivery:
        price = closed_form_price(self.model.dimension, self.epsilon, self.copies)
        return Delivery(**vars(self._by_formula), **vars(price), images=len(self.cases))

    def run(self, backend: Backend) -> CircuitDelivery:
        stages = run_stages(self, backend)
        measured, errors = stages.best.outcomes[0].values, stages.best.outcomes[0].errors
        return CircuitDelivery(
            **vars(stages.best.summary),
            epsilon=self.epsilon,
            copies=self.copies,
            images=len(self.cases),
            preparation=self.settings.preparation,
            sent=show(self.cases, self.cases.pixels, self.cases.labels),
            closed_form=self._by_formula,
            raw=self.summary(stages.raw.outcomes) if stages.corrected else None,
            outcome_rms_difference=_rms(measured - self.expected()[0].values),
            outcome_rms_error=_rms(errors) if errors is not None and errors.isfinite().all() else None,
        )

    def facts(self) -> LinkRunFacts:
        return LinkRunFacts(
            about=describe_images(self.model, self.cases),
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
            label: cast(Received, stage).received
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
        return [self._measure(self.epsilon, backend=engine, copies=math.inf)]

    def simulated(self, engine: Backend | None = None) -> list[Result] | None:
        """The receiver was trained on sampled copies, so it is scored on as many as a backend gets."""
        return [self._measure(self.epsilon, backend=engine)] if self.copies else None

    def mixed(self) -> list[Tensor]:
        return [self._measure(1.0, copies=math.inf).values]

    def shared_outputs(self) -> int:
        return self.model.dimension if self.model.architecture.histograms else 1

    def depolarized(self, epsilons: Sequence[float], generator: np.random.Generator) -> list[Result]:
        total = 1 - (1 - self.epsilon) * (1 - epsilons[0])
        return [self._measure(total, seed=int(generator.integers(2**62)))]

    @cached_property
    def _by_formula(self) -> Received:
        return self._judge(self.transmit())

    def _judge(self, reception: Reception) -> Received:
        squares, labels = reception.squares, reception.labels
        scores = score_images(self.cases, squares, labels).means()
        return Received(
            origin=reception.outcomes.origin, **scores, received=show(self.cases, squares, labels)
        )

    @cached_property
    def _latents(self) -> Tensor:
        return self.model.encode(self.cases, self.epsilon)

    @cached_property
    def _circuits(self) -> Circuits:
        return self._as_set(self.model.circuits)(self._latents, self.epsilon)

    @property
    def _measure(self) -> Callable[..., Result]:
        return partial(self._as_set(self.model.measure), self._latents)

    def _as_set(self, send: Callable[..., T]) -> Callable[..., T]:
        """One of the model's ways to send, with the copies, seed and preparation of the settings."""
        copies, settings = self.copies or math.inf, self.settings
        return partial(send, copies=copies, seed=settings.seed, preparation=settings.preparation)


def _rms(values: Tensor) -> float:
    return float(values.square().mean().sqrt())
