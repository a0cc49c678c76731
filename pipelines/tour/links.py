"""The paper's link beside the digital code, without and with Bell pairs, all on equal terms."""

from typing import cast

import numpy as np

from rholink.pipelines.models import load_model
from rholink.pipelines.records import Record, inline
from rholink.pipelines.scores import PSNR, Score, Scores
from rholink.pipelines.settings import EvaluationSettings
from rholink.pipelines.transcoding.evaluation import TranscoderEvaluation
from rholink.pipelines.transcoding.findings import show
from rholink.pipelines.transcoding.link import Transcoder
from rholink.pipelines.transcoding.results import Received, Strip
from rholink.pipelines.transcoding.scores import score_images
from rholink.pipelines.transcoding.settings import FINITE_COPIES
from rholink.pipelines.transcoding.sources import unseen_images
from rholink.quantum.backend import Backend

EPSILON = 0.9
PAPER_MODEL, CODED_MODEL = "digits-paper", "digits-coded"


class TouredLink(Record):
    """One link, by its formula and as circuits.

    Attributes:
        gain, circuits_gain: Its PSNR less that of the link before it, paired image by image.
    """

    model: str
    closed_form: Received
    circuits: Received
    gain: Score | None
    circuits_gain: Score | None


class TouredLinks(Record):
    """The scores at the top are those of the model that the tour saves: the coded link's, by its formula."""

    source: str
    images: int
    dimension: int
    epsilon: float
    copies: int
    sent: Strip
    scores: Received = inline()
    paper: TouredLink
    coded: TouredLink
    entangled: TouredLink


def tour_links(backend: Backend, *, samples: int, seed: int) -> tuple[Transcoder, TouredLinks]:
    """Sends `samples` digits that neither model has learned from. Returns the coded model too."""
    models = {name: cast(Transcoder, load_model(name)) for name in (PAPER_MODEL, CODED_MODEL)}
    coded = models[CODED_MODEL]
    images = coded.unseen(unseen_images(models[PAPER_MODEL])).sample(samples, seed)
    links: list[TouredLink] = []
    before: list[Scores | None] = [None, None]
    for name, entangled in ((PAPER_MODEL, False), (CODED_MODEL, False), (CODED_MODEL, True)):
        settings = EvaluationSettings(
            use="input", epsilon=EPSILON, copies=FINITE_COPIES, entangled=entangled, seed=seed
        )
        evaluation = models[name].evaluation(images, settings)
        (formula, circuits), scores = zip(*(_send(evaluation, each) for each in (None, backend)), strict=True)
        gain, circuits_gain = (
            a.minus(b)[PSNR.key] if b else None for a, b in zip(scores, before, strict=True)
        )
        links.append(
            TouredLink(
                model=name, closed_form=formula, circuits=circuits, gain=gain, circuits_gain=circuits_gain
            )
        )
        before = list(scores)
    return coded, TouredLinks(
        source=images.source,
        images=len(images),
        dimension=coded.dimension,
        epsilon=EPSILON,
        copies=FINITE_COPIES,
        sent=show(images, images.pixels, images.labels),
        scores=links[1].closed_form,
        paper=links[0],
        coded=links[1],
        entangled=links[2],
    )


def _send(evaluation: TranscoderEvaluation, backend: Backend | None) -> tuple[Received, Scores]:
    """What arrives, and each image's PSNR."""
    receptions = list(evaluation.transmissions(backend))
    squares = np.concatenate([each.squares for each in receptions if each.squares is not None])
    return evaluation.judge(receptions), score_images(evaluation.cases, squares, None, similarity=False)
