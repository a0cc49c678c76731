"""`Transcoder`: images → states → a noisy channel → outcomes → pictures and labels."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from qiskit.circuit import Parameter, QuantumRegister
from torch import Tensor

from rholink.pipelines.data.images import Images, as_images
from rholink.pipelines.data.names import natural_order
from rholink.pipelines.models import write_model
from rholink.quantum.backend import Backend, Request, Result
from rholink.quantum.channels import check_epsilon, depolarize, depolarizing_circuit
from rholink.quantum.circuits.preparation import preparation_angles, preparation_template
from rholink.quantum.density import density_matrix, dimension_for, qubits_for
from rholink.quantum.errors import InputError
from rholink.quantum.experiment import Experiment

from .model import TranscoderNetwork
from .scores import accuracy, psnr
from .settings import DEFAULT_EPSILON, Architecture, Recipe, check_count
from .train import train_epochs

CLOSED_FORM = "exact expectation values from the channel's formula"
_IMAGES_AT_ONCE = 256
_MAX_VALIDATION_IMAGES = 200


@dataclass(frozen=True)
class Reception:
    """What the receiver makes of one transmission.

    Attributes:
        pictures: `(images, 1, size, size)`, from 0 to 1.
        labels, confidences: The likeliest class and its probability, or None for a model without classes.
        outcomes: The K values that were read, `(images, K)`, with their standard errors and origin.
    """

    pictures: NDArray[np.float32]
    labels: NDArray[np.str_] | None
    confidences: NDArray[np.float32] | None
    outcomes: Result


class Transcoder:
    """Sends images through a depolarizing channel as n-level states. One model serves every ε.

    Images are `Images`, or an array `(images, height, width)` that `as_images` can convert.

    Attributes:
        history: After each epoch of `fit`, the training loss and the validation scores at ε = 0.5.
        fingerprints, brightness_range: Those of the images that `fit` was given.
        data: Where the training and test images lie, if `train_transcoder` read them.
    """

    def __init__(
        self, architecture: Architecture | None = None, recipe: Recipe | None = None, *, seed: int = 0
    ) -> None:
        check_count("The seed", seed, 2**63 - 1, smallest=0)
        self.architecture = architecture or Architecture()
        self.recipe = recipe or Recipe()
        self.seed = seed
        self.classes: tuple[str, ...] = ()
        self.history: dict[str, list[float]] = {}
        self.fingerprints = np.empty(0, np.int64)
        self.brightness_range = (0.0, 1.0)
        self.data: str | None = None
        self._network: TranscoderNetwork | None = None

    @property
    def network(self) -> TranscoderNetwork:
        if self._network is None:
            raise InputError("This transcoder is not trained. Call fit, or open a saved one with load_model.")
        return self._network

    @property
    def dimension(self) -> int:
        return dimension_for(self.architecture.latent_size)

    def fit(
        self, images: Images | ArrayLike, labels: ArrayLike | None = None, *, progress: bool = False
    ) -> Self:
        """Trains afresh. With fewer than two classes it learns to reconstruct only."""
        images = self._images(images, labels)
        classes = natural_order(() if images.labels is None else images.labels)
        self.classes = tuple(classes) if len(classes) > 1 else ()
        self.fingerprints = np.unique(images.fingerprints)
        brightness = images.pixels.mean(axis=(1, 2, 3))
        self.brightness_range = (float(brightness.min()), float(brightness.max()))
        self.history, self.data = {}, None
        self._network = TranscoderNetwork(self.architecture, len(self.classes), seed=self.seed)

        train, validation = images.hold_out(min(_MAX_VALIDATION_IMAGES, len(images) // 20), self.seed)
        targets = None
        if self.classes and train.labels is not None:
            numbers = {name: number for number, name in enumerate(self.classes)}
            targets = torch.tensor([numbers[label] for label in train.labels])
        pixels = torch.from_numpy(train.pixels)
        for loss in train_epochs(
            self.network, pixels, targets, self.recipe, seed=self.seed, progress=progress
        ):
            for name, value in {"loss": loss, **self._validate(validation)}.items():
                if value is not None:
                    self.history.setdefault(name, []).append(value)
        return self

    @torch.no_grad()
    def encode(self, images: Images | ArrayLike, epsilon: float) -> Tensor:
        """The sender: unit latent vectors `(images, N)` for a channel of strength ε."""
        check_epsilon(epsilon)
        batches = torch.from_numpy(self._images(images).pixels).split(_IMAGES_AT_ONCE)
        return torch.cat([self.network.sender(batch, _each(epsilon, batch)) for batch in batches])

    def circuits(self, latents: Tensor, epsilon: float) -> Request:
        """One circuit that prepares and depolarizes a state, the K observables, and a row for each latent.

        A row holds the preparation's angles and then ε. At ε = 0 the channel and its ancillas are left out.
        """
        check_epsilon(epsilon)
        circuit = preparation_template(self.dimension)
        inputs = list(circuit.parameters)
        rows = preparation_angles(_matrix(latents, self.architecture.latent_size, "Latent vectors").double())
        if epsilon > 0:
            inputs.append(Parameter("epsilon"))
            rows = torch.column_stack([rows, _each(epsilon, rows)])
            channel = depolarizing_circuit(self.dimension, inputs[-1])
            qubits = qubits_for(self.dimension)
            circuit.add_register(QuantumRegister(channel.num_qubits - qubits, "ancilla"))
            circuit.compose(channel, [*range(qubits), *range(2 * qubits, circuit.num_qubits)], inplace=True)
        observables = self.network.receiver.observables.operators(circuit.num_qubits)
        return Request(Experiment(circuit, inputs, observables=observables), rows, rows.new_empty(0))

    @torch.no_grad()
    def measure(self, latents: Tensor, epsilon: float, *, backend: Backend | None = None) -> Result:
        """The channel: outcomes `(images, K)`, from `circuits` on a backend, or else in closed form."""
        if backend is not None:
            return backend.run([self.circuits(latents, epsilon)])[0]
        batches = _matrix(latents, self.architecture.latent_size, "Latent vectors").split(_IMAGES_AT_ONCE)
        observables = self.network.receiver.observables
        values = [observables(depolarize(density_matrix(batch), epsilon)) for batch in batches]
        return Result(torch.cat(values), CLOSED_FORM)

    @torch.no_grad()
    def decode(self, outcomes: Result | ArrayLike, epsilon: float) -> Reception:
        """The receiver, which sees the outcomes `(images, K)` and ε, and nothing else."""
        check_epsilon(epsilon)
        if not isinstance(outcomes, Result):
            outcomes = Result(torch.as_tensor(outcomes), "given outcomes")
        batches = (
            _matrix(outcomes.values, self.architecture.observables, "Outcomes").float().split(_IMAGES_AT_ONCE)
        )
        pictures, logits = zip(
            *(self.network.receiver(batch, _each(epsilon, batch)) for batch in batches), strict=True
        )
        reception = Reception(torch.cat(pictures).numpy(), None, None, outcomes)
        if not self.classes:
            return reception
        confidences, numbers = torch.cat(logits).softmax(dim=1).max(dim=1)
        return replace(
            reception, labels=np.array(self.classes)[numbers.numpy()], confidences=confidences.numpy()
        )

    def transmit(
        self, images: Images | ArrayLike, epsilon: float, *, backend: Backend | None = None
    ) -> Reception:
        """`encode`, `measure` and `decode`, one after the other."""
        return self.decode(self.measure(self.encode(images, epsilon), epsilon, backend=backend), epsilon)

    def save(self, folder: str | Path) -> None:
        settings = {
            "architecture": asdict(self.architecture),
            "recipe": asdict(self.recipe),
            "seed": self.seed,
            "classes": self.classes,
            "brightness_range": self.brightness_range,
            "history": self.history,
            "data": self.data,
        }
        tensors = {**self.network.state_dict(), "fingerprints": torch.from_numpy(self.fingerprints)}
        write_model(folder, "transcoder", settings, tensors)

    @classmethod
    def restore(cls, settings: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> Self:
        """Rebuilds what `save` wrote. `load_model` reads and checks the files."""
        weights = dict(tensors)
        try:
            model = cls(
                Architecture(**settings["architecture"]), Recipe(**settings["recipe"]), seed=settings["seed"]
            )
            model.classes = tuple(settings["classes"])
            model.brightness_range = tuple(settings["brightness_range"])
            model.history, model.data = settings["history"], settings["data"]
            model.fingerprints = weights.pop("fingerprints").numpy()
            model._network = TranscoderNetwork(model.architecture, len(model.classes))
            model._network.load_state_dict(weights)
        except (KeyError, TypeError, RuntimeError) as error:
            raise InputError(
                "The saved settings and weights do not fit this rholink. Upgrade, or train the model again."
            ) from error
        return model

    def _images(self, images: Images | ArrayLike, labels: ArrayLike | None = None) -> Images:
        size = self.architecture.size
        if not isinstance(images, Images):
            return as_images(images, labels, size=size)
        if labels is not None:
            raise InputError("Images carry their own labels. Pass labels only with an array of pixels.")
        if images.pixels.shape[-1] != size:
            raise InputError(f"The images have size {images.pixels.shape[-1]}. Read them with size={size}.")
        return images

    def _validate(self, images: Images) -> dict[str, float | None]:
        if not len(images):
            return {}
        reception = self.transmit(images, DEFAULT_EPSILON)
        return {
            "validation_psnr": float(psnr(images.pixels, reception.pictures).mean()),
            "validation_accuracy": accuracy(images.labels, reception.labels),
        }


def _each(epsilon: float, batch: Tensor) -> Tensor:
    return batch.new_full((len(batch),), epsilon)


def _matrix(values: Tensor, columns: int, name: str) -> Tensor:
    values = torch.as_tensor(values)
    if values.ndim != 2 or values.shape[1] != columns:
        raise InputError(f"{name} must have shape (images, {columns}), got {tuple(values.shape)}.")
    if len(broken := (~values.isfinite()).nonzero()):
        raise InputError(f"{name} must be finite, but row {int(broken[0, 0])} is not.")
    return values
