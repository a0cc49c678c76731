"""`Transcoder`: a link for images that can be trained, evaluated, saved and restored."""

import hashlib
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from tqdm import tqdm

from rholink.hardware import get_backend
from rholink.pipelines.data.images import Images
from rholink.pipelines.data.names import natural_order
from rholink.pipelines.files import public_name
from rholink.pipelines.gpu import check_gpu
from rholink.pipelines.records import Json, from_data
from rholink.pipelines.scores import ACCURACY, PSNR
from rholink.pipelines.settings import DEFAULT_EPSILON, EvaluationSettings
from rholink.pipelines.storage import write_model
from rholink.quantum.backend import Backend
from rholink.quantum.errors import InputError

from .channel import TrainingChannel
from .checkpoints import Checkpoint
from .coded_evaluation import CodedEvaluation
from .evaluation import TranscoderEvaluation
from .learned import LearnedImages
from .look import Look
from .model import Receiver, TranscoderNetwork
from .own_images import marked, read_for
from .scores import score_images
from .sending import ImageLink, Reception
from .settings import Architecture, Recipe
from .train import LinkTrainer

if TYPE_CHECKING:
    from qiskit_aer.noise import NoiseModel

MAX_VALIDATION_IMAGES = 200
_VALIDATION = {PSNR.key: "validation_psnr", ACCURACY.key: "validation_accuracy"}


class Transcoder(ImageLink):
    """Sends images through a noisy channel as n-level states. One model serves every ε.

    Images are `Images`, or an array `(images, height, width)` that `as_images` can convert.

    `copies` counts all the copies of an image's states, and `math.inf` stands for exact expectation
    values. The default is what the model was trained for; a model trained without copies gets exact
    values, or a backend's shots in each setting. Each call draws fresh outcomes, unless it has a `seed`.

    Attributes:
        history: After each epoch of `fit`, the training loss and the validation scores at ε = 0.5.
        learned: The images that the model and its parents learned from.
        brightness_range, look: Those of the images that `fit` was given.
        noise: The noise that `fit` trained under, if any.
        data: Where the training and test images lie, if `rholink train transcoder` read them, or the
            name of a built-in set.
    """

    def fit(
        self,
        images: Images | ArrayLike,
        labels: ArrayLike | None = None,
        *,
        start: "Transcoder | None" = None,
        backend: Backend | None = None,
        noise: "str | NoiseModel | None" = None,
        checkpoint: str | Path | None = None,
        gpu: bool = False,
        progress: bool = False,
    ) -> Self:
        """Trains afresh, through the channel's formula. With fewer than two classes it only reconstructs.

        Args:
            start: A trained model of the same architecture to fine-tune. It is left as it is.
            backend: Trains through a `QuantumLayer` on this backend, in place of the formula.
            noise: Trains through the circuits of `transmit`, simulated exactly with this noise.
            checkpoint: A file that is saved between epochs. The same call takes it up again.
        """
        if backend is not None and noise is not None:
            raise InputError("Train on a backend or under a noise, not both.")
        if self.architecture.digital and (backend is not None or noise is not None):
            raise InputError(
                "A digital model trains without a channel, so circuits and noise would change nothing. "
                "Train without them, and name them when you evaluate."
            )
        noisy = None if noise is None else get_backend("exact", noise=noise)
        name = noise if noise is None or isinstance(noise, str) else "a custom noise model"
        self.noise = name and public_name(name)
        images = self._images(images, labels)
        check_gpu(gpu)
        free = {"task": self.architecture.task, "channel": self.architecture.channel}
        if start is not None and replace(start.architecture, **free) != self.architecture:
            raise InputError("A model that starts from another must have the same architecture.")
        kept, held = images.hold_out_indices(min(MAX_VALIDATION_IMAGES, len(images) // 20), self.seed)
        validation, rows = images.take(held), torch.from_numpy(kept)
        if start is not None:
            validation = validation.take(np.flatnonzero(~start.learned.include(validation)))
        self._prepare(images, start)
        self.network.to("cuda" if gpu else "cpu")
        targets = None
        if self.classes and images.labels is not None:
            names, places = np.unique(images.labels, return_inverse=True)
            targets = torch.tensor([self.classes.index(name) for name in names])[places]

        shape, recipe, channel = self.architecture, self.recipe, None
        if isinstance(receiver := self.network.receiver, Receiver):
            # The noisy circuits measure the observables as they are now.
            receiver.observables.requires_grad_(noisy is None)
            channel = TrainingChannel(receiver.observables, shape, recipe, backend=backend, noisy=noisy)
        trainer = LinkTrainer(
            self.network, channel, recipe, images=len(rows), seed=self.seed, afresh=start is None
        )
        saved = None
        if checkpoint is not None:
            saved = Checkpoint(Path(checkpoint), self._identity(images, channel), shape, recipe)
        if saved and (state := saved.read()):
            trainer.resume(state["trainer"])
            self.history = state["history"]
        done = len(self.history.get("loss", ()))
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
                for name, value in {"loss": loss, **self._validate(validation, noisy)}.items():
                    self.history.setdefault(name, []).append(value)
                if saved:
                    saved.save_if_due(trainer=trainer.state(), history=self.history)
        self.network.cpu().requires_grad_()
        return self

    def predict(
        self, images: str | Path | Images | ArrayLike, epsilon: float, *, framing: bool = True, **sending: Any
    ) -> Reception:
        """`transmit` for your own pictures: it frames them like the training images, and marks odd ones."""
        return marked(self, self.transmit(read_for(self, images, framing=framing), epsilon, **sending))

    def evaluation(self, images: Images, settings: EvaluationSettings) -> TranscoderEvaluation:
        kind = CodedEvaluation if self.architecture.digital else TranscoderEvaluation
        return kind(self, self._images(images), settings)

    def save(self, folder: str | Path) -> None:
        settings = {
            "architecture": asdict(self.architecture),
            "recipe": asdict(self.recipe),
            "seed": self.seed,
            "classes": self.classes,
            "brightness_range": self.brightness_range,
            "look": asdict(self.look),
            "history": self.history,
            "noise": self.noise,
            "data": self.data,
        }
        learned = {name: torch.from_numpy(values) for name, values in vars(self.learned).items()}
        tensors = {**self.network.state_dict(), **learned}
        write_model(folder, "transcoder", settings, tensors)

    @classmethod
    def restore(cls, settings: Json, tensors: Mapping[str, Tensor]) -> Self:
        """Rebuilds what `save` wrote. `load_model` reads and checks the files."""
        weights = dict(tensors)
        try:
            model = cls(
                Architecture(**settings["architecture"]), Recipe(**settings["recipe"]), seed=settings["seed"]
            )
            model.classes = tuple(settings["classes"])
            model.brightness_range = tuple(settings["brightness_range"])
            model.look = from_data(Look, settings.get("look", {}))
            model.history, model.data = settings["history"], settings["data"]
            model.noise = settings.get("noise") and public_name(settings["noise"])
            sketches = weights.pop("sketches", model.learned.sketches)  # Format 1 has none.
            model.learned = LearnedImages(weights.pop("fingerprints").numpy(), np.asarray(sketches))
            model.network = TranscoderNetwork(model.architecture, len(model.classes))
            model.network.load_state_dict(weights)
        except (KeyError, TypeError, RuntimeError) as error:
            raise InputError(
                "The saved settings and weights do not fit this rholink. Upgrade, or train the model again."
            ) from error
        return model

    def _prepare(self, images: Images, start: ImageLink | None) -> None:
        """Gives the model its classes, its starting weights and its memory of the training images."""
        shape = self.architecture
        classes = natural_order(
            () if images.labels is None or shape.task == "reconstruct" else set(images.labels)
        )
        if start is not None and classes and set(classes) <= set(start.classes):
            classes = list(start.classes)
        if shape.task == "classify" and len(classes) < 2:
            raise InputError("To classify, the images need two classes or more. Label them, or reconstruct.")
        classes = classes if len(classes) > 1 else []
        network = TranscoderNetwork(shape, len(classes), seed=self.seed)
        brightness = images.pixels.mean(axis=(1, 2, 3))
        if start is not None:
            weights = start.network.state_dict()
            if tuple(classes) != start.classes:
                weights = {name: value for name, value in weights.items() if ".classify." not in name}
            network.load_state_dict(weights, strict=False)
        self.learned = LearnedImages.of(images, start.learned if start else None)
        self.look = Look.of(images.pixels, self.learned.sketches)
        self.network, self.classes = network, tuple(classes)
        self.brightness_range = (float(brightness.min()), float(brightness.max()))
        self.history, self.data = {}, None

    def _identity(self, images: Images, channel: TrainingChannel | None) -> str:
        """Covers the seed, the images, the starting weights, and the noise by what it does to a state."""
        digest = hashlib.sha256(repr((self.seed, self.noise)).encode())
        weights = (weight.numpy(force=True) for weight in self.network.parameters())
        parts = [images.fingerprints, images.labels, self.fingerprints, *weights]
        if channel is not None and channel.noisy is not None:
            factors = channel.fixed.factors(torch.ones(self.architecture.latent_size, dtype=torch.float64))
            parts.append(
                channel.fixed.link.measure(factors, 0.5, backend=channel.noisy).values.numpy().round(8)
            )
        for part in parts:
            digest.update(b"" if part is None else part.tobytes())
        return digest.hexdigest()

    def _validate(self, images: Images, noisy: Backend | None) -> dict[str, float]:
        if not len(images):
            return {}
        reception = self.transmit(images, DEFAULT_EPSILON, backend=noisy, seed=self.seed)
        scores = score_images(images, reception.squares, reception.labels, similarity=False).means()
        return {_VALIDATION[key]: score.value for key, score in scores.items()}
