"""What `Transcoder.fit` does: classes, starting weights, the channel, epochs, validation and checkpoints."""

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
from tqdm import tqdm

from rholink.pipelines.data.images import Images
from rholink.pipelines.data.names import natural_order
from rholink.pipelines.gpu import check_gpu
from rholink.quantum.backend import Backend
from rholink.quantum.errors import InputError

from .channel import TrainingChannel
from .checkpoints import Checkpoint
from .learned import LearnedImages
from .model import TranscoderNetwork
from .scores import accuracy, image_psnr
from .settings import DEFAULT_EPSILON
from .train import Trainer

if TYPE_CHECKING:
    from .link import Transcoder

MAX_VALIDATION_IMAGES = 200


def fit(
    model: "Transcoder",
    images: Images,
    *,
    start: "Transcoder | None",
    backend: Backend | None,
    noisy: Backend | None,
    checkpoint: Path | None,
    gpu: bool,
    progress: bool,
) -> None:
    check_gpu(gpu)
    _check_start(model, start)
    kept, held = images.hold_out_indices(min(MAX_VALIDATION_IMAGES, len(images) // 20), model.seed)
    validation, rows = images.take(held), torch.from_numpy(kept)
    if start is not None:
        validation = validation.take(np.flatnonzero(~start.learned.include(validation)))
    _prepare(model, images, start)
    model.network.to("cuda" if gpu else "cpu")
    targets = None
    if model.classes and images.labels is not None:
        names, places = np.unique(images.labels, return_inverse=True)
        targets = torch.tensor([model.classes.index(name) for name in names])[places]

    shape, recipe, observables = model.architecture, model.recipe, model.network.receiver.observables
    observables.requires_grad_(noisy is None)  # The noisy circuits measure them as they are now.
    channel = TrainingChannel(observables, shape, recipe, backend=backend, noisy=noisy)
    trainer = Trainer(model.network, channel, recipe, images=len(rows), seed=model.seed, afresh=start is None)
    saved = checkpoint and Checkpoint(checkpoint, _identity(model, images, channel))
    if saved and (state := saved.read()):
        trainer.resume(state["trainer"])
        model.history = state["history"]
    done = len(model.history.get("loss", ()))
    with tqdm(
        total=trainer.epochs * trainer.batches,
        initial=done * trainer.batches,
        desc="Training the transcoder",
        unit="step",
        disable=not progress,
        mininterval=1,
    ) as bar:
        for epoch in range(done, trainer.epochs):
            loss = trainer.epoch(epoch, torch.from_numpy(images.pixels), rows, targets, bar)
            for name, value in {"loss": loss, **_validate(model, validation, noisy)}.items():
                if value is not None:
                    model.history.setdefault(name, []).append(value)
            if saved:
                saved.save_if_due(trainer=trainer.state(), history=model.history)
    model.network.cpu().requires_grad_()


def _check_start(model: "Transcoder", start: "Transcoder | None") -> None:
    if start is not None and replace(start.architecture, task=model.architecture.task) != model.architecture:
        raise InputError("A model that starts from another must have the same architecture.")


def _prepare(model: "Transcoder", images: Images, start: "Transcoder | None") -> None:
    """Gives the model its classes, its starting weights and its memory of the training images."""
    shape = model.architecture
    classes = natural_order(
        () if images.labels is None or shape.task == "reconstruct" else set(images.labels)
    )
    if start is not None and classes and set(classes) <= set(start.classes):
        classes = list(start.classes)
    if shape.task == "classify" and len(classes) < 2:
        raise InputError("To classify, the images need two classes or more. Label them, or reconstruct.")
    classes = classes if len(classes) > 1 else []
    network = TranscoderNetwork(shape, len(classes), seed=model.seed)
    brightness = images.pixels.mean(axis=(1, 2, 3))
    if start is not None:
        weights = start.network.state_dict()
        if tuple(classes) != start.classes:
            weights = {name: value for name, value in weights.items() if ".classify." not in name}
        network.load_state_dict(weights, strict=False)
    model.learned = LearnedImages.of(images, start.learned if start else None)
    model.network, model.classes = network, tuple(classes)
    model.brightness_range = (float(brightness.min()), float(brightness.max()))
    model.history, model.data = {}, None


def _identity(model: "Transcoder", images: Images, channel: TrainingChannel) -> str:
    """Covers the settings, the images, the starting weights, and the noise by what it does to a state."""
    shape = model.architecture
    digest = hashlib.sha256(repr((shape, model.recipe, model.seed, model.noise)).encode())
    weights = (weight.numpy(force=True) for weight in model.network.parameters())
    parts = [images.fingerprints, images.labels, model.fingerprints, *weights]
    if channel.noisy is not None:
        factors = channel.fixed.factors(torch.ones(shape.latent_size, dtype=torch.float64))
        parts.append(channel.fixed.link.measure(factors, 0.5, backend=channel.noisy).values.numpy().round(8))
    for part in parts:
        digest.update(b"" if part is None else part.tobytes())
    return digest.hexdigest()


def _validate(model: "Transcoder", images: Images, noisy: Backend | None) -> dict[str, float | None]:
    if not len(images):
        return {}
    reception = model.transmit(images, DEFAULT_EPSILON, backend=noisy, seed=model.seed)
    squares = reception.squares
    return {
        "validation_psnr": None if squares is None else float(image_psnr(images, squares).mean()),
        "validation_accuracy": accuracy(images.labels, reception.labels),
    }
