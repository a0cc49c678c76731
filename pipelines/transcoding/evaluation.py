"""A transcoder on some images, as circuits to run and as scores."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, TypeVar, cast

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from rholink.pipelines.data.images import Images
from rholink.pipelines.evaluation import Evaluation, Subject, Summary, run_stages
from rholink.pipelines.records import Json
from rholink.pipelines.scores import Scores
from rholink.pipelines.settings import EvaluationSettings
from rholink.quantum.backend import Backend, Request, Result
from rholink.quantum.states.channel_names import DEPOLARIZING
from rholink.quantum.states.channels import check_epsilon
from rholink.quantum.states.outcomes import as_generator

from .coded_link import SymbolCircuits
from .findings import capacity_of, describe_code, describe_images, show
from .judging import judge
from .measurement import Circuits
from .results import CircuitDelivery, CodeFacts, Delivery, LinkRunFacts, Price, Received, shared_pairs
from .scores import score_images
from .sending import ImageLink, LinkOptions, Reception

if TYPE_CHECKING:
    from rholink.pipelines.report.page import Picture

T = TypeVar("T")


class TranscoderEvaluation(Evaluation):
    """A backend's noise comes on top of a channel of strength `epsilon`, which both ends take for `assumed`.

    Attributes:
        copies: Those of each image, or None for exact values.
    """

    def __init__(self, model: ImageLink, images: Images, settings: EvaluationSettings) -> None:
        check_epsilon(settings.epsilon)
        self.model, self.settings, self.epsilon = model, settings, settings.epsilon
        self.assumed = self.epsilon if settings.assumed_epsilon is None else settings.assumed_epsilon
        self.channel = model.channel_of(settings.channel, settings.entangled, settings.dephase_pairs)
        self.link = LinkOptions(
            channel=self.channel, entangled=settings.entangled, dephase_pairs=settings.dephase_pairs
        )
        self.copies = model.copies_under(settings)
        images = model.unseen(images) if settings.use == "test" else images
        self._images = images if settings.samples is None else images.sample(settings.samples, settings.seed)

    @property
    def cases(self) -> Images:
        return self._images

    @cached_property
    def subject(self) -> Subject:
        copies = f"{self.copies:,} copies" if self.copies else "exact values"
        strength = self.price.strength
        code, pairs = "digital, " * self.model.architecture.digital, ""
        if self.copies and self.settings.entangled:
            link = self.model.symbol_link(**self.link)
            pairs = f", on {shared_pairs(self.copies * link.pairs, dephased=link.dephase_pairs)}"
        channel = f"a channel of {strength}, on top of which the fitted ε comes"
        return Subject(
            kind="transcoder",
            circuits=f"Transcoder, n = {self.model.dimension:,}",
            model=f"n = {self.model.dimension}, {code}{strength}, {copies} of each image{pairs}",
            epsilon=self.epsilon,
            copies=self.copies,
            source=self.cases.source,
            left_out=self.cases.left_out,
            notes=self.cases.notes,
            title="transcoder",
            noun="images",
            conditions=f"in {copies} each{pairs}, through {channel}",
            value_name="outcome",
        )

    @cached_property
    def price(self) -> Price:
        """Without the capacity, which a backend's noise would lower."""
        return Price(
            epsilon=self.epsilon,
            copies=self.copies,
            channel=self.channel.name,
            assumed_epsilon=None if self.assumed == self.epsilon else self.assumed,
            entangled=self.settings.entangled,
        )

    @cached_property
    def closed_form_price(self) -> Price:
        entangled = self.settings.entangled and not self.settings.dephase_pairs
        bits = capacity_of(self.channel, self.epsilon, self.copies, entangled=entangled)
        return replace(self.price, capacity_bits=bits)

    @property
    def requests(self) -> list[Request]:
        return self.circuits.requests

    def outcomes(self, results: Sequence[Result]) -> list[Result]:
        return [self.circuits.outcomes(results)]

    def score(self, outcomes: Sequence[Result]) -> Scores:
        reception = self._received(outcomes[0])
        return score_images(self.cases, reception.squares, reception.labels, similarity=False)

    def summary(self, outcomes: Sequence[Result]) -> Received:
        return self.judge([self._received(outcomes[0])])

    def transmissions(self, backend: Backend | None = None) -> Iterator[Reception]:
        """All at once on a backend. Otherwise part by part in closed form, which costs far less."""
        send = partial(self._as_set(self.model.transmit), epsilon=self.epsilon, assumed_epsilon=self.assumed)
        if backend is not None:
            return iter([send(self.cases, backend=backend)])
        return map(partial(send, seed=as_generator(self.settings.seed)), self.cases.parts())

    def judge(self, receptions: Iterable[Reception], scored: NDArray[np.bool_] | None = None) -> Received:
        return judge(self.cases, receptions, self.code_facts, scored)

    def code_facts(self, reception: Reception) -> CodeFacts | None:
        if reception.trusted is None or self.copies is None:
            return None
        link, bits = self.model.symbol_link(**self.link), reception.outcomes.values.shape[1]
        return describe_code(
            link, self.epsilon, self.copies, bits, reception.trusted, reception.device_errors
        )

    @cached_property
    def closed_form(self) -> Delivery:
        return Delivery(**vars(self._by_formula), **vars(self.closed_form_price), images=len(self.cases))

    def run(self, backend: Backend) -> CircuitDelivery:
        stages = run_stages(self, backend)
        measured, errors = stages.best.outcomes[0].values, stages.best.outcomes[0].errors
        return CircuitDelivery(
            **vars(stages.best.summary),
            **vars(self.price),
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
            price=self.price,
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
            for part in cast(Circuits, self.circuits).transmission.parts
        ]

    def expected(self, engine: Backend | None = None) -> list[Result]:
        return [self._measure(self.epsilon, backend=engine, copies=math.inf)]

    def simulated(self, engine: Backend | None = None) -> list[Result] | None:
        """The receiver was trained on sampled copies, so it is scored on as many as a backend gets."""
        return [self._measure(self.epsilon, backend=engine)] if self.copies else None

    def mixed(self) -> list[Tensor]:
        return [self._measure(1.0, copies=math.inf, channel=DEPOLARIZING).values]

    def shared_outputs(self) -> int | None:
        return self.model.dimension if self.model.architecture.histograms else 1

    def depolarized(self, epsilons: Sequence[float], generator: np.random.Generator) -> list[Result]:
        measurement, random = (
            self.model.measurement(**self.link),
            as_generator(int(generator.integers(2**62))),
        )
        return [measurement.depolarized(self._latents, self.epsilon, epsilons[0], self.copies, random)]

    def _received(self, outcome: Result) -> Reception:
        return self.model.decode(outcome, self.assumed, **self.link)

    @cached_property
    def _by_formula(self) -> Received:
        return self.judge(self.transmissions())

    @cached_property
    def _latents(self) -> Tensor:
        return self.model.encode(self.cases, self.assumed, copies=self.copies or math.inf, **self.link)

    @cached_property
    def circuits(self) -> Circuits | SymbolCircuits:
        return self._as_set(self.model.circuits)(self._latents, self.epsilon)

    @property
    def _measure(self) -> Callable[..., Result]:
        return partial(self._as_set(self.model.measure), self._latents)

    def _as_set(self, send: Callable[..., T]) -> Callable[..., T]:
        """One of the model's ways to send, with the copies, seed, preparation and link of the settings."""
        copies, settings = self.copies or math.inf, self.settings
        return partial(send, copies=copies, seed=settings.seed, preparation=settings.preparation, **self.link)


def _rms(values: Tensor) -> float:
    return float(values.square().mean().sqrt())
