"""What is found out about one transcoder."""

from collections.abc import Sequence

from rholink.pipelines.evaluation import Summary
from rholink.pipelines.records import Record, inline
from rholink.pipelines.scores import Score

from .settings import Architecture


class Strip(Record):
    """A few pictures side by side in one PNG, in base 64, and their classes."""

    png: str | None
    labels: list[str] | None


class Received(Summary):
    """What arrived of some images. A score is None where it does not apply."""

    psnr: Score | None = None
    ssim: Score | None = None
    test_accuracy: Score | None = None
    received: Strip


class Price(Record):
    """Only finite copies in closed form have a known capacity. A backend's own noise lowers it."""

    epsilon: float
    copies: int | None
    capacity_bits: float | None = None


class LinkFacts(Record):
    """A trained model. The compression ratios are pixel values for each latent number and each outcome."""

    architecture: Architecture = inline()
    dimension: int
    qubits: int
    classes: list[str]
    parameters: int
    latent_compression: float
    outcome_compression: float
    trained_copies: int | None
    trained_noise: str | None


class ImageFacts(Record):
    kind: str = "transcoder"
    model: LinkFacts
    source: str
    images: int
    left_out: int
    notes: Sequence[str]
    sent: Strip


class LinkRunFacts(Record):
    about: ImageFacts = inline()
    price: Price = inline()
    preparation: str
