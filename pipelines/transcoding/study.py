"""Trains and scores one transcoder, and returns the findings as plain data for `views` to draw."""

import math
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from rholink.pipelines.data.images import Images
from rholink.quantum.backend import Backend
from rholink.quantum.states.channels import check_epsilon

from .findings import describe_images, judge, price, show, with_notes_of
from .learned import LearnedImages
from .link import Transcoder
from .scores import mean_image_psnr
from .settings import DEFAULT_EPSILON, FINITE_COPIES, SWEPT_EPSILONS

MAX_SWEPT_IMAGES = 10_000
# A model whose best PSNR is no further above the mean image's has learned nothing of the pictures.
_COLLAPSE_DB = 0.5


def train_and_score(
    model: Transcoder, train: Images, test: Images, *, epsilon: float = DEFAULT_EPSILON, **options: Any
) -> dict[str, Any]:
    """Fits the model, with the `options` of `Transcoder.fit`, and scores the test images in closed form."""
    check_epsilon(epsilon)
    start = options.get("start")
    test = LearnedImages.of(train, start and start.learned).leave_out(test)  # If none is left, say so first.
    model.fit(train, **options)
    test = with_notes_of(train, test)
    if not model.classes and model.architecture.task == "both":
        test = test.noting("The images have fewer than two classes, so the model only reconstructs.")
    result = _evaluate(model, test, epsilon, None, model.seed)
    mean_image = mean_image_psnr(train, test)
    if result["psnr"] is not None and max(row["psnr"] for row in result["sweep"]) < mean_image + _COLLAPSE_DB:
        result["notes"].append(
            f"The pictures are no better than the mean training image ({mean_image:.1f} dB). "
            "Train for more epochs, or with more copies or images."
        )
    training = {"source": train.source, "images": len(train), "recipe": asdict(model.recipe), **model.history}
    return {**result, "mean_image_psnr": mean_image, "training": training}


def evaluate_transcoder(
    model: Transcoder,
    images: Images,
    *,
    epsilon: float = DEFAULT_EPSILON,
    copies: float | None = None,
    backend: Backend | None = None,
    preparation: str = "columns",
    seed: int = 0,
) -> dict[str, Any]:
    """Scores the images at `epsilon`, and over a sweep of ε, all with the same number of copies.

    With a backend, the top-level scores are those of its circuits, and the sweep stays in closed form.
    """
    check_epsilon(epsilon)
    images, count = model.unseen(images), model.copies_for(copies, backend)
    circuits = backend and run_circuits(
        model, images, epsilon, backend, copies=copies, preparation=preparation, seed=seed
    )
    result = _evaluate(model, images, epsilon, count or math.inf, seed)
    if not circuits:
        return result
    shared = {name: value for name, value in circuits.items() if name in result["sweep"][0]}
    return {**result, **shared, "circuits": circuits}


def send(model: Transcoder, images: Images, epsilon: float, copies: int | None, seed: int) -> dict[str, Any]:
    """One transmission in closed form, from exact values if `copies` is None."""
    reception = model.transmit(images, epsilon, copies=copies or math.inf, seed=seed)
    cost = price(model.dimension, epsilon, copies, closed_form=True)
    return {"images": len(images), **cost, **judge(images, reception)}


def at_finite_copies(
    model: Transcoder, images: Images, epsilons: Iterable[float], seed: int
) -> list[dict[str, Any]]:
    """What stands beside scores from exact values, which hide what the channel costs."""
    copies = max(FINITE_COPIES, model.architecture.settings)
    return [send(model, images, epsilon, copies, seed) for epsilon in epsilons]


def _evaluate(
    model: Transcoder, images: Images, epsilon: float, copies: float | None, seed: int
) -> dict[str, Any]:
    count = model.copies_for(copies)
    chosen = send(model, images, epsilon, count, seed)
    swept = images if len(images) <= MAX_SWEPT_IMAGES else images.sample(MAX_SWEPT_IMAGES, seed)
    strengths = sorted({*SWEPT_EPSILONS, epsilon})
    sweep = [
        chosen if each == epsilon and swept is images else send(model, swept, each, count, seed)
        for each in strengths
    ]
    return {
        **describe_images(model, images),
        **chosen,
        "sweep": sweep,
        "finite_copies": [] if count else at_finite_copies(model, swept, strengths, seed),
        "sent": show(swept, swept.pixels, swept.labels),
    }


def run_circuits(
    model: Transcoder,
    images: Images,
    epsilon: float,
    backend: Backend,
    *,
    copies: float | None = None,
    preparation: str = "columns",
    seed: int = 0,
) -> dict[str, Any]:
    """The scores through a backend, beside those of the closed form with the same number of copies."""
    latents, count = model.encode(images, epsilon), model.copies_for(copies, backend)
    measured = model.measure(
        latents, epsilon, backend=backend, copies=count or math.inf, seed=seed, preparation=preparation
    )
    exact = model.measure(latents, epsilon, copies=math.inf)
    sampled = model.measure(latents, epsilon, copies=count or math.inf, seed=seed)
    errors = measured.errors if measured.errors is not None and measured.errors.isfinite().all() else None
    return {
        "images": len(images),
        "preparation": preparation,
        "sent": show(images, images.pixels, images.labels),
        **price(model.dimension, epsilon, count),
        **judge(images, model.decode(measured, epsilon)),
        "closed_form": judge(images, model.decode(sampled, epsilon)),
        "raw": measured.raw and judge(images, model.decode(measured.raw, epsilon)),
        "outcome_rms_difference": float((measured.values - exact.values).square().mean().sqrt()),
        "outcome_rms_error": None if errors is None else float(errors.square().mean().sqrt()),
    }
