"""Trains and scores transcoders, and returns the findings as plain data for `views.py` to draw."""

import base64
import io
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from rholink.pipelines.data.images import Images, builtin_digits, load_image_split, read_images
from rholink.pipelines.data.names import listed, natural_order
from rholink.pipelines.data.splits import stratified_subset
from rholink.quantum.backend import Backend
from rholink.quantum.channels import check_epsilon
from rholink.quantum.density import qubits_for
from rholink.quantum.errors import InputError

from .link import Reception, Transcoder
from .scores import Labels, Pixels, score
from .settings import DEFAULT_EPSILON, SWEPT_EPSILONS, Architecture, Recipe

SHOWN_IMAGES = 10
_BRIGHTNESS_MARGIN = 0.2
_DIGITS = "built-in digits"


def train_transcoder(
    data: str | Path | None = None,
    *,
    architecture: Architecture | None = None,
    recipe: Recipe | None = None,
    epsilon: float = DEFAULT_EPSILON,
    seed: int = 0,
    progress: bool = False,
) -> tuple[Transcoder, dict[str, Any]]:
    """Trains on `data`, or on the built-in digits, and scores the held-out images in closed form."""
    check_epsilon(epsilon)
    model = Transcoder(architecture, recipe, seed=seed)
    train, test = load_image_split(data, size=model.architecture.size, seed=seed)
    result = _fit_and_score(model, train, test, epsilon, progress)
    model.data = _DIGITS if data is None else str(Path(data).resolve())
    return model, result


def tour_transcoder(
    backend: Backend,
    *,
    samples: int = 20,
    recipe: Recipe | None = None,
    seed: int = 0,
    progress: bool = False,
) -> tuple[Transcoder, dict[str, Any]]:
    """The transcoder's part of `rholink simulate`.

    Trains on the built-in digits, then runs `samples` test images on `backend`, under `"circuits"`.
    """
    model = Transcoder(recipe=recipe, seed=seed)
    train, test = load_image_split(None, size=model.architecture.size, seed=seed)
    sample = test.sample(samples, seed)
    result = _fit_and_score(model, train, test, DEFAULT_EPSILON, progress)
    model.data = _DIGITS
    return model, {**result, "circuits": _run_circuits(model, sample, DEFAULT_EPSILON, backend)}


def evaluate_transcoder(
    model: Transcoder,
    data: str | Path | None = None,
    *,
    epsilon: float = DEFAULT_EPSILON,
    backend: Backend | None = None,
    samples: int | None = None,
    seed: int = 0,
) -> dict[str, Any]:
    """Scores the images in `data` that the model was not trained on, or `samples` of them.

    The default is the model's own test set. With a backend, the top-level scores are those of its
    circuits, and the sweep stays in closed form.
    """
    check_epsilon(epsilon)
    images = _unseen(model, _images_to_score(model, data))
    if samples is not None:
        images = images.sample(samples, seed)
    result = _sweep(model, images, epsilon)
    if backend is not None:
        circuits = _run_circuits(model, images, epsilon, backend)
        result |= {name: value for name, value in circuits.items() if name in result} | {"circuits": circuits}
    return result


def describe_reception(
    model: Transcoder, images: Images, reception: Reception, epsilon: float
) -> dict[str, Any]:
    """One transmission's scores, labels and a few of its pictures, with the model's shape."""
    return {
        "kind": "transcoder",
        "model": {
            **asdict(model.architecture),
            "dimension": model.dimension,
            "qubits": qubits_for(model.dimension),
            "classes": list(model.classes),
            "parameters": sum(weight.numel() for weight in model.network.parameters()),
        },
        "source": images.source,
        "images": len(images),
        "notes": [*images.notes, *_cautions(model, images)],
        "epsilon": epsilon,
        "labels": None if reception.labels is None else reception.labels.tolist(),
        "sent": _show(images, images.pixels, images.labels),
        **_judge(images, reception),
    }


def png_bytes(picture: Pixels) -> bytes:
    """One picture `(1, height, width)` as an 8-bit PNG."""
    buffer = io.BytesIO()
    Image.fromarray((255 * picture[0]).round().astype(np.uint8)).save(buffer, "PNG")
    return buffer.getvalue()


def _fit_and_score(
    model: Transcoder, train: Images, test: Images, epsilon: float, progress: bool
) -> dict[str, Any]:
    model.fit(train, progress=progress)
    test = test.noting(*train.notes)
    if not model.classes:
        test = test.noting("The images have fewer than two classes, so the model only reconstructs.")
    if repeats := int(np.isin(test.fingerprints, model.fingerprints).sum()):
        test = test.noting(
            f"Test images that repeat a training image, and so flatter the scores: {repeats:,}."
        )
    training = {"source": train.source, "images": len(train), "recipe": asdict(model.recipe), **model.history}
    return {**_sweep(model, test, epsilon), "training": training}


def _sweep(model: Transcoder, images: Images, epsilon: float) -> dict[str, Any]:
    result = describe_reception(model, images, model.transmit(images, epsilon), epsilon)
    del result["labels"]
    result["sweep"] = [
        {"epsilon": strength, **_judge(images, model.transmit(images, strength))}
        for strength in sorted({*SWEPT_EPSILONS, epsilon})
    ]
    return result


def _run_circuits(model: Transcoder, images: Images, epsilon: float, backend: Backend) -> dict[str, Any]:
    latents = model.encode(images, epsilon)
    request = model.circuits(latents, epsilon)
    exact, (measured,) = model.measure(latents, epsilon), backend.run([request])
    errors = measured.errors if measured.errors is not None and measured.errors.isfinite().all() else None
    return {
        "images": len(images),
        "qubits": request.experiment.circuit.num_qubits,
        "sent": _show(images, images.pixels, images.labels),
        **_judge(images, model.decode(measured, epsilon)),
        "closed_form": _judge(images, model.decode(exact, epsilon)),
        "outcome_rms_difference": float((measured.values - exact.values).square().mean().sqrt()),
        "outcome_rms_error": None if errors is None else float(errors.square().mean().sqrt()),
    }


def _judge(images: Images, reception: Reception) -> dict[str, Any]:
    return {
        "origin": reception.outcomes.origin,
        **score(images.pixels, reception.pictures, images.labels, reception.labels),
        "received": _show(images, reception.pictures, reception.labels),
    }


def _show(images: Images, pictures: Pixels, labels: Labels) -> dict[str, Any]:
    """A few pictures side by side in one PNG, in base 64. They are picked by class, not by quality."""
    places = np.arange(min(SHOWN_IMAGES, len(images)))
    if images.labels is not None:
        places = stratified_subset(images.labels, SHOWN_IMAGES, 0)
        places = places[np.argsort(images.labels[places], kind="stable")]
    strip = png_bytes(np.concatenate(list(pictures[places]), axis=-1))
    return {
        "png": base64.b64encode(strip).decode(),
        "labels": None if labels is None else labels[places].tolist(),
    }


def _images_to_score(model: Transcoder, data: str | Path | None) -> Images:
    size = model.architecture.size
    if data is not None:
        return read_images(data, size=size)
    if model.data == _DIGITS:
        return builtin_digits(size=size)
    if model.data is None or not Path(model.data).exists():
        raise InputError("The images that this model was trained on are not here. Name the images to score.")
    return read_images(model.data, size=size)


def _unseen(model: Transcoder, images: Images) -> Images:
    fresh = np.flatnonzero(~np.isin(images.fingerprints, model.fingerprints))
    if len(fresh) == len(images):
        return images
    if not len(fresh):
        return images.noting("The model trained on all these images, which flatters the scores.")
    left_out = len(images) - len(fresh)
    return images.take(fresh).noting(f"Images left out because the model trained on them: {left_out:,}.")


def _cautions(model: Transcoder, images: Images) -> Iterator[str]:
    brightness = images.pixels.mean(axis=(1, 2, 3))
    odd = images.names[abs(brightness - brightness.clip(*model.brightness_range)) > _BRIGHTNESS_MARGIN]
    if len(odd):
        yield f"Far lighter or darker than any training image, perhaps inverted: {listed(odd.tolist())}."
    unknown = set() if images.labels is None else set(images.labels) - set(model.classes)
    if model.classes and unknown:
        yield f"Classes that the model does not know, and cannot get right: {listed(natural_order(unknown))}."
