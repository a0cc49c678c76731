"""Trains one transcoder, and scores it at one ε and over a sweep of ε."""

import math
from collections.abc import Iterable
from dataclasses import fields, replace

from rholink.hardware import get_backend
from rholink.pipelines.data.images import Images
from rholink.pipelines.evaluation import run_stages
from rholink.pipelines.runs import CHECKPOINT, Run
from rholink.pipelines.settings import EvaluationSettings
from rholink.quantum.backend import Backend
from rholink.quantum.states.channels import check_epsilon

from .evaluation import TranscoderEvaluation
from .findings import describe_images, show, with_notes_of
from .learned import LearnedImages
from .link import Transcoder
from .results import Delivery, LinkHistory, ScoredLink
from .scores import mean_image_psnr
from .sending import ImageLink
from .settings import COLLAPSE_DB, FINITE_COPIES, SWEPT_EPSILONS, Architecture, LinkTrainingSettings, Recipe
from .sources import training_split, where

MAX_SWEPT_IMAGES = 10_000
NOISY_TEST_IMAGES = 1000


def train_transcoder(
    shape: Architecture, recipe: Recipe, settings: LinkTrainingSettings, start: Transcoder | None, run: Run
) -> ScoredLink:
    """Fits a model, saves it in the run's folder, and scores the test images."""
    shape, recipe = run.pinned("architecture", shape), run.pinned("recipe", recipe)
    Transcoder(shape, recipe)  # Checks them together, before any image is read.
    check_epsilon(settings.epsilon)
    noisy = None if settings.noise is None else get_backend("exact", noise=settings.noise)
    channels = shape.channels if start else settings.channels
    train, test = training_split(settings.data, size=shape.size, channels=channels, seed=settings.seed)
    # If no test image is left, say so before training.
    test = LearnedImages.of(train, start.learned if start else None).leave_out(test)
    model = Transcoder(replace(shape, channels=train.channels), recipe, seed=settings.seed).fit(
        train,
        start=start,
        backend=get_backend("exact") if settings.circuits else None,
        noise=settings.noise,
        checkpoint=run.folder / CHECKPOINT,
        gpu=settings.gpu,
        progress=True,
    )
    model.data = where(settings.data)
    model.save(run.folder / "model")
    sending = EvaluationSettings(use="input", epsilon=settings.epsilon, seed=settings.seed)
    result = _after_training(model, train, test, sending)
    if noisy is None:
        return result
    few = replace(sending, samples=NOISY_TEST_IMAGES, copies=recipe.copies or math.inf, channel=shape.channel)
    circuits = model.evaluation(test, few).run(noisy)
    if start is not None:
        before = start.evaluation(test, few)
        circuits = replace(circuits, before=before.summary(run_stages(before, noisy).best.outcomes))
    return replace(result, circuits=circuits, delivery=replace(result.delivery, capacity_bits=None))


def evaluate_transcoder(
    model: Transcoder, images: Images, settings: EvaluationSettings, backend: Backend | None = None
) -> ScoredLink:
    """With a backend, `delivery` is that of its circuits, and the sweep stays in closed form."""
    evaluation = model.evaluation(images, with_shots_of(backend, settings))
    if backend is None:
        return _sweep(evaluation)
    circuits = evaluation.run(backend)
    delivery = Delivery(**{each.name: getattr(circuits, each.name) for each in fields(Delivery)})
    return replace(_sweep(evaluation), delivery=delivery, circuits=circuits)


def with_shots_of(backend: Backend | None, settings: EvaluationSettings) -> EvaluationSettings:
    return replace(settings, backend_shots=backend.shots) if backend and backend.shots else settings


def at_finite_copies(
    model: ImageLink, images: Images, epsilons: Iterable[float], settings: EvaluationSettings
) -> list[Delivery]:
    """What stands beside scores from exact values, which hide what the channel costs."""
    copies = max(FINITE_COPIES, model.architecture.settings)
    sendings = (
        replace(settings, use="input", samples=None, epsilon=each, copies=copies) for each in epsilons
    )
    return [TranscoderEvaluation(model, images, each).closed_form for each in sendings]


def _sweep(chosen: TranscoderEvaluation) -> ScoredLink:
    model, images, seed = chosen.model, chosen.cases, chosen.settings.seed
    swept = images if len(images) <= MAX_SWEPT_IMAGES else images.sample(MAX_SWEPT_IMAGES, seed)
    strengths = sorted({*SWEPT_EPSILONS, chosen.epsilon})
    sweep = (
        chosen
        if each == chosen.epsilon and swept is images
        else TranscoderEvaluation(
            model, swept, replace(chosen.settings, use="input", samples=None, epsilon=each)
        )
        for each in strengths
    )
    return ScoredLink(
        about=replace(describe_images(model, images), sent=show(swept, swept.pixels, swept.labels)),
        delivery=chosen.closed_form,
        sweep=[each.closed_form for each in sweep],
        finite_copies=[] if chosen.copies else at_finite_copies(model, swept, strengths, chosen.settings),
    )


def _after_training(
    model: Transcoder, train: Images, test: Images, settings: EvaluationSettings
) -> ScoredLink:
    test = with_notes_of(train, test)
    if not model.classes and model.architecture.task == "both":
        test = test.noting("The images have fewer than two classes, so the model only reconstructs.")
    result, mean_image = evaluate_transcoder(model, test, settings), mean_image_psnr(train, test)
    best = max((each.psnr.value for each in result.sweep if each.psnr), default=math.inf)
    if best < mean_image + COLLAPSE_DB:
        note = (
            f"The pictures are no better than the mean training image ({mean_image:.1f} dB). "
            "Train for more epochs, or with more copies or images."
        )
        result = replace(result, about=replace(result.about, notes=(*result.about.notes, note)))
    history = LinkHistory(source=train.source, images=len(train), recipe=model.recipe, **model.history)
    return replace(result, mean_image_psnr=mean_image, training=history)
