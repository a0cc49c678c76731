"""What is found out about a transcoder, or about several that are compared."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from rholink.pipelines.evaluation import Summary
from rholink.pipelines.records import Record, inline, optional, unsaved
from rholink.pipelines.scores import Score

from .settings import Architecture, Recipe


class Strip(Record):
    """A few pictures side by side in one PNG, in base 64, their classes, and which of them are in doubt."""

    png: str | None
    labels: list[str] | None
    marked: list[bool] | None = optional()


def shared_pairs(count: int, *, dephased: bool) -> str:
    state = "dephased on purpose" if dephased else "assumed to be shared without noise"
    return f"{count:,} Bell pairs that are {state}"


class CodeFacts(Record):
    """What a digital code did. The bits and pairs are those of one image.

    Attributes:
        untrusted: The images whose blocks could not be decoded with confidence. The scores include them.
        pairs: The Bell pairs that the ends shared beforehand, which the channel is assumed to have spared.
        pilots: The known symbols, for all images together, that measured a backend's own errors.
        information_bits: What the symbols carry at best at the true ε, and `noisy_bits` the same with a
            backend's errors.
        channel_as_gates: Whether circuits imitate the channel with gates, whose errors the pilots miss.
        unassisted_bits: For an entangled link, the channel's capacity without pairs, if it is known.
    """

    carried_bits: int
    untrusted: int
    pairs: int | None = None
    dephased_pairs: bool = False
    pilots: int | None = None
    information_bits: float
    noisy_bits: float | None = None
    channel_as_gates: bool = False
    unassisted_bits: float | None = None

    @property
    def left_bits(self) -> float:
        return self.information_bits if self.noisy_bits is None else self.noisy_bits

    @property
    def doubts(self) -> str:
        """What an answer must not leave out. It follows another sentence, or is empty."""
        text = f" Untrusted blocks: {self.untrusted:,}, which count in the scores." * bool(self.untrusted)
        if self.carried_bits > self.left_bits:
            text += " The link cannot carry all that was sent; with a higher assumed ε, less is sent."
        return text

    @property
    def text(self) -> str:
        sent = f"The code sent {self.carried_bits:,} bit{'s' * (self.carried_bits != 1)} an image"
        text = f"{sent}, in symbols that can carry {self.information_bits:,.0f}"
        if self.noisy_bits is not None:
            text += (
                f". By {self.pilots:,} pilot symbols, the backend's own errors leave "
                f"{'at most ' * self.channel_as_gates}{self.noisy_bits:,.0f} of those"
            )
        if self.unassisted_bits:
            text += (
                f": {self.left_bits / self.unassisted_bits:.1f} times the channel's capacity without pairs, "
                f"which is {self.unassisted_bits:,.0f} bits"
            )
        text += "." + " The pilots skip the gates that imitate the channel." * self.channel_as_gates
        return text + " Every block was trusted." * (not self.untrusted)


class Received(Summary):
    """What arrived of some images. A score is None where it does not apply.

    Attributes:
        psnr, pooled_psnr: The mean of the images' PSNRs, and as in the paper the PSNR of their mean MSE.
    """

    psnr: Score | None = None
    pooled_psnr: Score | None = None
    ssim: Score | None = None
    test_accuracy: Score | None = None
    received: Strip
    digital: CodeFacts | None = optional()

    def remark(self) -> str:
        return "" if self.digital is None else f" {self.digital.text}{self.digital.doubts}"

    @property
    def source(self) -> str:
        """The origin, less its last clause, which counts the copies."""
        return re.sub(r", [\d,]+( to [\d,]+)? cop(y|ies) .*", "", self.origin)


class Price(Record):
    """Only finite copies in closed form have a known capacity. A backend's own noise lowers it.

    Attributes:
        channel: Its name, or "kraus" for a user's own.
        assumed_epsilon: What the ends took ε for, where that differs.
    """

    epsilon: float
    copies: int | None
    capacity_bits: float | None = None
    channel: str = "depolarizing"
    assumed_epsilon: float | None = optional()
    entangled: bool = False

    @property
    def strength(self) -> str:
        """Such as "ε = 0.5", or "dephasing at ε = 0.5 (assumed 0.4)"."""
        name = {"depolarizing": "", "kraus": "your Kraus operators at "}.get(
            self.channel, f"{self.channel} at "
        )
        assumed = "" if self.assumed_epsilon is None else f" (assumed {self.assumed_epsilon:g})"
        return f"{name}ε = {self.epsilon:g}{assumed}"


class Delivery(Received, Price):
    """One transmission of some images: what it cost, and what arrived."""

    images: int


class CircuitDelivery(Delivery):
    """Through a backend.

    Attributes:
        closed_form, raw, before: The same images and copies by the formula, without the backend's
            mitigation, and through the model that this one started from.
        outcome_rms_difference, outcome_rms_error: From the exact outcomes, and what shot noise explains.
    """

    preparation: str
    sent: Strip
    closed_form: Received
    raw: Received | None
    before: Received | None = optional()
    outcome_rms_difference: float
    outcome_rms_error: float | None


class LinkFacts(Record):
    """A trained model. An analog one compresses so many pixel values into a latent number or an outcome."""

    architecture: Architecture = inline()
    dimension: int
    qubits: int
    classes: list[str]
    parameters: int
    latent_compression: float | None
    outcome_compression: float | None
    trained_copies: int | None
    trained_noise: str | None


class ScoredImages(Record):
    kind: str = "transcoder"
    source: str
    images: int
    left_out: int
    notes: Sequence[str]
    sent: Strip


class ImageFacts(ScoredImages):
    model: LinkFacts


class LinkRunFacts(Record):
    about: ImageFacts = inline()
    price: Price = inline()
    preparation: str


class LinkHistory(Record):
    source: str
    images: int
    recipe: Recipe
    loss: list[float]
    validation_psnr: list[float] | None = optional()
    validation_accuracy: list[float] | None = optional()


class ScoredLink(Record):
    """Scores at one ε, and in closed form over a `sweep` of ε. `finite_copies` repeats an exact sweep."""

    about: ImageFacts = inline()
    delivery: Delivery = inline()
    sweep: list[Delivery]
    finite_copies: list[Delivery]
    circuits: CircuitDelivery | None = optional()
    mean_image_psnr: float | None = optional()
    training: LinkHistory | None = optional()


class SentImages(Record):
    """`delivery` scores the images that are new to the model, and `about` counts them all.

    Attributes:
        reframed: How many were inverted or redrawn. Those are scored against the picture that was sent.
        unfamiliar: The names of those that are unlike the training images.
    """

    delivery: Delivery = inline()
    about: ImageFacts = inline()
    closed_form: bool
    finite_copies: list[Delivery]
    labels: list[str] | None
    reframed: int
    unfamiliar: list[str]


class ExportFacts(Record):
    """`shots` counts those of all circuits together, a digital model's pilots included."""

    about: ImageFacts = inline()
    price: Price = inline()
    export: str
    circuits: int
    shots: int


class ComparedPoint(Received, Price):
    """Scores are means over seeds, with the first seed's errors and pictures.

    Attributes:
        spreads: The standard deviation of each score over seeds, as in `psnr_spread`.
        usable_bits: The finite-length limit of a digital method: the best code's bits at 1% block error.
        by_image: Each score as `(seeds, images)`, so that two methods can be paired.
    """

    spreads: Mapping[str, float | None] | None = inline(default=None)
    usable_bits: float | None = optional()
    by_image: Mapping[str, NDArray[np.floating]] = unsaved()

    def scores(self) -> dict[str, Score]:
        spreads, scores = self.spreads or {}, super().scores()
        return {key: score.widened(spreads.get(f"{key}_spread") or 0) for key, score in scores.items()}


class ComparedMethod(Record):
    """QPIE, PCA and the finite-length limit have no `model`."""

    label: str
    model: LinkFacts | None = optional()
    epochs: int | None = optional()
    points: Sequence[ComparedPoint]

    def at(self, epsilon: float, copies: int | None = None) -> ComparedPoint:
        return next(each for each in self.points if (each.epsilon, each.copies) == (epsilon, copies))


class PaperClaim(Record):
    """`reproduced` is None where the test cannot tell. `by_epsilon` has the verdict at each swept ε."""

    claim: str
    reproduced: bool | None
    by_epsilon: dict[str, bool | None]
    evidence: str


class InvalidShares(Record):
    """The share of random Bloch vectors that are no state, and its standard error, by where they lie."""

    dimension: int
    sphere: tuple[float, float]
    half: tuple[float, float]
    ball: tuple[float, float]


class LinkComparison(ScoredImages):
    """`codes` and `prices` are verdicts on codes and copies; `series`, `claims` and `bloch` on trends."""

    training_images: int
    epsilon: float
    copies: int
    seeds: int
    paper_recipe: bool
    experiments: list[str]
    mean_image_psnr: float
    models: dict[str, ComparedMethod]
    codes: list[str] | None = optional()
    prices: list[str] | None = optional()
    series: dict[str, list[str]] | None = optional()
    claims: list[PaperClaim] | None = optional()
    bloch: list[InvalidShares] | None = optional()
