"""A trained link: images → states → a noisy channel → outcomes → pictures and labels."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TypedDict, Unpack

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from rholink.classical.coding import Decoded
from rholink.pipelines.data.images import Images, as_images
from rholink.pipelines.data.images.likeness import SKETCH_LENGTH
from rholink.pipelines.settings import EvaluationSettings
from rholink.quantum.backend import Backend, Result
from rholink.quantum.errors import InputError, check_count
from rholink.quantum.states.channels import check_epsilon
from rholink.quantum.states.dealing import Transitions
from rholink.quantum.states.families import ChannelLike, ErasureChannel, LinkChannel, get_channel
from rholink.quantum.states.outcomes import Seed, as_frequencies, as_generator, check_histograms
from rholink.quantum.states.symbols import SymbolLink

from .coded_link import (
    PILOT_SYMBOLS,
    CodedLink,
    SymbolCircuits,
    SymbolResult,
    by_formula,
    check_single_shots,
    check_size,
)
from .learned import LearnedImages
from .look import Look
from .measurement import Circuits, LinkMeasurement, Pilots, with_erased
from .model import Receiver, TranscoderNetwork
from .settings import FINITE_COPIES, Architecture, Recipe

PILOT_COPIES = 2**16
_IMAGES_AT_ONCE = 256
# No mean of an observable with tr O² = 1 exceeds 1. Mitigation may overshoot that.
_MAX_MEAN = 1.5


class LinkOptions(TypedDict, total=False):
    """What lies between the two ends. Every step of one transmission needs the same.

    Attributes:
        channel: As `get_channel` takes it. The default is the one that the model was trained for.
        entangled, dephase_pairs: For a digital model, as in `SymbolLink`.
    """

    channel: "ChannelLike | None"
    entangled: bool
    dephase_pairs: bool


@dataclass(frozen=True)
class Reception:
    """What the receiver makes of one transmission.

    Attributes:
        squares: `(images, channels, size, size)`, from 0 to 1, or None for a model that only classifies.
        labels, confidences: The likeliest class and its probability, or None for a model without classes.
        outcomes: What was read, `(images, outcomes)`, with its standard errors and origin. For a digital
            model, the soft bits that the code carried: P(1) − P(0) of each.
        sent: The images, where they are known. `decode` sees outcomes alone.
        unfamiliar: From `predict`, which images are unlike the training images. Their confidence is NaN.
        trusted: For a digital model, whether each image's block was decoded. If not, it may be wrong.
        device_errors: What a backend did to a digital model's symbols by itself, as pilots found it.
    """

    squares: NDArray[np.float32] | None
    labels: NDArray[np.str_] | None
    confidences: NDArray[np.float32] | None
    outcomes: Result
    sent: Images | None = field(default=None, repr=False)
    unfamiliar: NDArray[np.bool_] | None = None
    trusted: NDArray[np.bool_] | None = None
    device_errors: Transitions | None = field(default=None, repr=False)

    @cached_property
    def pictures(self) -> NDArray[np.float32] | list[NDArray[np.float32]] | None:
        """`squares`, or if an image was padded, each in its original shape: a list if those differ."""
        if self.squares is None or self.sent is None:
            return self.squares
        shapes = {(original.height, original.width) for original in self.sent.originals}
        if all(height == width for height, width in shapes):
            return self.squares
        pictures = list(self.sent.in_original_shapes(self.squares))
        return pictures if len(shapes) > 1 else np.stack(pictures)


class ImageLink:
    """What a `Transcoder` does once it is trained."""

    def __init__(
        self, architecture: Architecture | None = None, recipe: Recipe | None = None, *, seed: int = 0
    ) -> None:
        check_count("The seed", seed, 2**63 - 1, smallest=0)
        self.architecture = architecture or Architecture()
        self.recipe = recipe or (Recipe.coded() if self.architecture.digital else Recipe())
        if self.recipe.copies is not None:
            self.architecture.check_copies(self.recipe.copies)
        self.seed = seed
        self.classes: tuple[str, ...] = ()
        self.history: dict[str, list[float]] = {}
        self.learned = LearnedImages(np.empty(0, np.int64), np.empty((0, SKETCH_LENGTH), np.float16))
        self.brightness_range = (0.0, 1.0)
        self.look = Look()
        self.noise: str | None = None
        self.data: Path | str | None = None
        self._random = as_generator(seed)
        self._measurements: dict[tuple, tuple[Tensor, LinkMeasurement]] = {}
        self._symbol_links: dict[tuple, SymbolLink] = {}

    @cached_property
    def network(self) -> TranscoderNetwork:
        """`fit` and `restore` set it."""
        raise InputError("This transcoder is not trained. Call fit, or open a saved one with load_model.")

    @property
    def fingerprints(self) -> NDArray[np.int64]:
        return self.learned.fingerprints

    @property
    def dimension(self) -> int:
        return self.architecture.dimension

    def unseen(self, images: Images) -> Images:
        """What a score may count: the images less those that it or a parent learned, and their copies."""
        return self.learned.leave_out(self._images(images))

    @torch.no_grad()
    def encode(
        self,
        images: Images | ArrayLike,
        epsilon: float,
        *,
        copies: float | None = None,
        **link: Unpack[LinkOptions],
    ) -> Tensor:
        """The sender, for a channel of strength ε.

        Returns:
            A unit vector for each state, `(images, B·N)`, or a digital model's symbols, `(images, copies)`.
        """
        images = self._images(images)
        if not self.architecture.digital:
            self.channel_of(**link)
            return torch.cat(list(self._send(images, epsilon)))
        coded = self.coded_link(epsilon, copies, **link)
        check_size(len(images), coded.copies)
        return torch.from_numpy(coded.encode(torch.cat(list(self._send(images, epsilon)))))

    @torch.no_grad()
    def circuits(
        self,
        latents: Tensor,
        epsilon: float,
        *,
        copies: float | None = None,
        seed: Seed | None = None,
        preparation: str = "columns",
        **link: Unpack[LinkOptions],
    ) -> Circuits | SymbolCircuits:
        """The requests that send what `encode` gave through the channel, and how to read their results."""
        if self.architecture.digital:
            symbols, symbol_link = self._symbols(latents, copies, preparation), self.symbol_link(**link)
            sent = symbol_link.circuits(symbols, epsilon, self._generator(seed), pilots=PILOT_SYMBOLS)
            return SymbolCircuits(symbol_link, sent, epsilon)
        measurement, latents = self.measurement(preparation, **link), self._latents(latents)
        measurement.check_size(len(latents))
        shares = measurement.copies(self.copies_for(copies), len(latents))
        factors, random = measurement.factors(latents.double()), self._generator(seed)
        sending = measurement.link.circuits(factors, epsilon, copies=shares, seed=random)
        return Circuits(measurement, sending)

    @torch.no_grad()
    def measure(
        self,
        latents: Tensor,
        epsilon: float,
        *,
        backend: Backend | None = None,
        copies: float | None = None,
        seed: Seed | None = None,
        preparation: str = "columns",
        **link: Unpack[LinkOptions],
    ) -> Result:
        """The channel, as circuits on a backend, or else in closed form.

        Returns:
            Outcomes `(images, outcomes)`, or for a digital model the symbols that arrived.
        """
        if backend is not None:
            if self.architecture.digital:
                check_single_shots(backend)
            else:
                copies = self.copies_for(copies, backend) or math.inf
            # All images go at once, so that they share the backend's jobs and its budget.
            circuits = self.circuits(
                latents, epsilon, copies=copies, seed=seed, preparation=preparation, **link
            )
            return circuits.outcomes(backend.run(circuits.requests))
        if self.architecture.digital:
            symbols, symbol_link = self._symbols(latents, copies, preparation), self.symbol_link(**link)
            received = torch.from_numpy(symbol_link.send(symbols, epsilon, self._generator(seed)))
            return Result(received, by_formula(symbol_link, symbols.shape[1]))
        batches = self._latents(latents).split(_IMAGES_AT_ONCE)
        return self._closed_form(batches, len(latents), epsilon, copies, seed, link)

    @torch.no_grad()
    def decode(self, outcomes: Result | ArrayLike, epsilon: float, **link: Unpack[LinkOptions]) -> Reception:
        """The receiver, which sees the outcomes and the assumed ε alone. Histograms may hold counts."""
        check_epsilon(epsilon)
        if self.architecture.digital:
            given = (
                outcomes
                if isinstance(outcomes, Result)
                else Result(torch.as_tensor(outcomes), "given outcomes")
            )
            received = self.symbol_link(**link).checked(self._symbols(given.values), received=True)
            errors, alone = (
                (given.device_errors, given.device_only) if isinstance(given, SymbolResult) else (None, False)
            )
            coded = self.coded_link(epsilon, received.shape[1], **link)
            decoded = coded.decode(received, errors, device_only=alone)
            return replace(self._from_bits(decoded, given.origin, epsilon), device_errors=errors)
        erases = isinstance(self.channel_of(**link), ErasureChannel)
        if not isinstance(outcomes, Result):  # What a backend measured is taken however noisy it is.
            outcomes = Result(self._checked_outcomes(torch.as_tensor(outcomes)), "given outcomes")
        values = _matrix(outcomes.values, self.architecture.outcomes, "Outcomes").float()
        if self.architecture.histograms:
            given = values.unflatten(1, (-1, self.dimension))
            frequencies = as_frequencies(given)
            if erases:  # Counts do not tell how many copies were lost, so that is taken from ε.
                frequencies = with_erased(
                    frequencies if frequencies is given else frequencies * (1 - epsilon)
                )
            values = frequencies.flatten(1)
        return self._receive(values, epsilon, outcomes)

    @torch.no_grad()
    def transmit(
        self,
        images: Images | ArrayLike,
        epsilon: float,
        *,
        backend: Backend | None = None,
        copies: float | None = None,
        seed: Seed | None = None,
        preparation: str = "columns",
        assumed_epsilon: float | None = None,
        **link: Unpack[LinkOptions],
    ) -> Reception:
        """`encode`, `measure` and `decode`. The channel has ε, and the ends take it for `assumed_epsilon`."""
        images, assumed = self._images(images), epsilon if assumed_epsilon is None else assumed_epsilon
        if backend is not None:
            copies = self.copies_for(copies, backend) or math.inf
            if not self.architecture.digital:
                self.measurement(preparation, **link).check_size(len(images))
            latents = self.encode(images, assumed, copies=copies, **link)
            outcomes = self.measure(
                latents, epsilon, backend=backend, copies=copies, seed=seed, preparation=preparation, **link
            )
        elif self.architecture.digital:  # The symbols of all images could take more memory than the images.
            coded = self.coded_link(assumed, copies, **link)
            decoded = coded.closed_form(self._send(images, assumed), epsilon, self._generator(seed))
            return replace(
                self._from_bits(decoded, by_formula(coded.link, coded.copies), assumed), sent=images
            )
        else:  # So could their latent vectors.
            outcomes = self._closed_form(
                self._send(images, assumed), len(images), epsilon, copies, seed, link
            )
        return replace(self.decode(outcomes, assumed, **link), sent=images)

    @torch.no_grad()
    def without_errors(self, images: Images, bits: int) -> Reception:
        """What a digital receiver makes of the first `bits` of each string, if none of them is in doubt."""
        sent = torch.cat(list(self._send(images, 0.0)))[:, :bits]
        return self._receive(sent, 0.0, Result(sent, f"the first {sent.shape[1]:,} bits without error"))

    def estimate_epsilon(
        self,
        epsilon: float,
        *,
        backend: Backend | None = None,
        copies: int = PILOT_COPIES,
        seed: int | None = None,
    ) -> tuple[float, float]:
        """The ε that known pilot states meet, a backend's noise included, and its standard error."""
        link = self.measurement().link
        return link.estimate_epsilon(epsilon, copies=copies, backend=backend, seed=self._generator(seed))

    def pilots(self, epsilon: float, seed: int, **options: Unpack[LinkOptions]) -> Pilots:
        link, random = self.measurement(**options).link, as_generator(seed)
        states, copies = link.pilots(PILOT_COPIES, random)
        return Pilots(link, states, link.circuits(states, epsilon, copies=copies, seed=random))

    def channel_of(
        self, channel: "ChannelLike | None" = None, entangled: bool = False, dephase_pairs: bool = False
    ) -> LinkChannel:
        """The channel of these `LinkOptions`, once they are found to suit this model."""
        if (entangled or dephase_pairs) and not self.architecture.digital:
            raise InputError(
                "Bell pairs carry symbols, and this model sends analog states. Use a digital one, such as "
                "digits-coded, or send it without entanglement."
            )
        return get_channel(self.architecture.channel if channel is None else channel, self.dimension)

    def symbol_link(self, **link: Unpack[LinkOptions]) -> SymbolLink:
        """Kept, so that backends transpile its circuits once."""
        channel = self.channel_of(**link)
        entangled, dephased = bool(link.get("entangled")), bool(link.get("dephase_pairs"))
        if (key := (channel.description, entangled, dephased)) not in self._symbol_links:
            self._symbol_links[key] = SymbolLink(self.dimension, channel, entangled, dephase_pairs=dephased)
        return self._symbol_links[key]

    def coded_link(
        self, assumed_epsilon: float, copies: float | None, **link: Unpack[LinkOptions]
    ) -> CodedLink:
        count = self.copies_for(copies)
        assert count is not None
        return CodedLink(self.symbol_link(**link), assumed_epsilon, count, self.architecture.bits)

    def measurement(self, preparation: str = "columns", **link: Unpack[LinkOptions]) -> LinkMeasurement:
        """Kept while the observables stay the same, so that backends transpile its circuits once."""
        if not isinstance(receiver := self.network.receiver, Receiver):
            raise InputError("A digital model has no observables. Its circuits bring their own pilots.")
        channel, now = self.channel_of(**link), receiver.observables.coordinates.detach().cpu()
        kept = self._measurements.get(key := (preparation, channel.description))
        if kept is None or not torch.equal(kept[0], now):
            kept = now.clone(), LinkMeasurement(receiver.observables, self.architecture, preparation, channel)
            self._measurements[key] = kept
        return kept[1]

    def copies_for(self, copies: float | None = None, backend: Backend | None = None) -> int | None:
        """The copies that an image gets, or None for exact values."""
        shots = backend.shots if backend else None
        return self.copies_under(EvaluationSettings(copies=copies, backend_shots=shots))

    def copies_under(self, settings: EvaluationSettings) -> int | None:
        """Those asked for, or else the shots asked for, or those trained for, or else a backend's shots."""
        copies, ways = settings.copies, self.architecture.settings
        if self.architecture.digital:
            if copies == math.inf:
                raise InputError("A digital code counts outcomes, and has no exact values. Name the copies.")
            settings = replace(settings, backend_shots=FINITE_COPIES)
        if copies is None:
            asked, offered = (shots and shots * ways for shots in (settings.shots, settings.backend_shots))
            copies = asked or self.recipe.copies or offered or math.inf
        if copies != math.inf:
            self.architecture.check_copies(copies)  # type: ignore[arg-type]
            return int(copies)
        if settings.backend_shots:
            raise InputError("A backend that samples shots gives no exact values. Name a number of copies.")
        return None

    def _images(self, images: Images | ArrayLike, labels: ArrayLike | None = None) -> Images:
        size, channels = self.architecture.size, self.architecture.channels
        if not isinstance(images, Images):
            return as_images(images, labels, size=size, channels=channels)
        if labels is not None:
            raise InputError("Images carry their own labels. Pass labels only with an array of pixels.")
        if images.pixels.shape[1:3] != (channels, size):
            raise InputError(
                f"The images have size {images.pixels.shape[2]} and {images.pixels.shape[1]} channel(s). "
                f"Read them with size={size}, channels={channels}."
            )
        return images

    def _checked_outcomes(self, outcomes: Tensor) -> Tensor:
        values = _matrix(outcomes, self.architecture.outcomes, "Outcomes").float()
        if self.architecture.histograms:
            check_histograms(values.unflatten(1, (-1, self.dimension)))
        elif (typical := float(values.square().mean().sqrt())) > _MAX_MEAN:
            raise InputError(
                f"This model takes each observable's mean, from −1 to 1, and got values near {typical:.3g}. "
                "Divide each sum by its number of copies."
            )
        return outcomes

    def _latents(self, latents: Tensor) -> Tensor:
        return _matrix(latents, self.architecture.numbers, "Latent vectors")

    def _symbols(self, symbols: Tensor, copies: float | None = None, preparation: str = "columns") -> NDArray:
        symbols = torch.as_tensor(symbols)
        if symbols.ndim != 2 or not symbols.numel() or copies not in (None, symbols.shape[1]):
            raise InputError(
                f"Symbols must have shape (images, {copies or 'copies'}), got {tuple(symbols.shape)}."
            )
        if preparation != "columns":
            raise InputError("A digital model sends pure states, which need no preparation. Leave that out.")
        check_size(*symbols.shape)
        return symbols.numpy(force=True)

    def _from_bits(self, decoded: Decoded, origin: str, epsilon: float) -> Reception:
        soft = torch.from_numpy(decoded.soft)
        return replace(self._receive(soft, epsilon, Result(soft, origin)), trusted=decoded.trusted)

    def _receive(self, values: Tensor, epsilon: float, outcomes: Result) -> Reception:
        heads = (self.network.receiver(*self._told(each, epsilon)) for each in values.split(_IMAGES_AT_ONCE))
        pictures, logits = _joined_columns(heads, len(values))
        reception = Reception(None if pictures is None else pictures.numpy(), None, None, outcomes)
        if logits is None:
            return reception
        confidences, numbers = logits.softmax(dim=1).max(dim=1)
        return replace(
            reception, labels=np.array(self.classes)[numbers.numpy()], confidences=confidences.numpy()
        )

    def _send(self, images: Images, epsilon: float) -> Iterator[Tensor]:
        check_epsilon(epsilon)
        for pixels in torch.from_numpy(np.asarray(images.pixels)).split(_IMAGES_AT_ONCE):
            yield self.network.sender(*self._told(pixels, epsilon)).flatten(1).cpu()

    def _closed_form(
        self,
        batches: Iterable[Tensor],
        images: int,
        epsilon: float,
        copies: float | None,
        seed: Seed | None,
        link: LinkOptions,
    ) -> Result:
        measurement = self.measurement(**link)
        count, random = self.copies_for(copies), self._generator(seed)
        results = (measurement.closed_form(latents, epsilon, count, random) for latents in batches)
        first = next(results)
        values, errors = _joined_columns(
            ((each.values, each.errors) for each in chain([first], results)), images
        )
        assert values is not None
        return Result(values, first.origin, errors)

    def _told(self, batch: Tensor, epsilon: float) -> tuple[Tensor, Tensor]:
        batch = batch.to(self.network.receiver.project.weight.device)
        return batch, batch.new_full((len(batch),), epsilon)

    def _generator(self, seed: Seed | None) -> np.random.Generator:
        return self._random if seed is None else as_generator(seed)


def _joined_columns(batches: Iterable[Sequence[Tensor | None]], rows: int) -> list[Tensor | None]:
    """Concatenates each place of the batches on the CPU, without holding the batches as well."""
    wholes: list[Tensor | None] = []
    for number, parts in enumerate(batches):
        if not number:
            wholes = [
                part if part is None else part.new_empty((rows, *part.shape[1:]), device="cpu")
                for part in parts
            ]
        for whole, part in zip(wholes, parts, strict=True):
            if whole is not None and part is not None:
                whole[number * _IMAGES_AT_ONCE :][: len(part)] = part
    return wholes


def _matrix(values: Tensor, columns: int, name: str) -> Tensor:
    values = torch.as_tensor(values)
    if values.ndim != 2 or values.shape[1] != columns or not len(values):
        raise InputError(f"{name} must have shape (images, {columns}), got {tuple(values.shape)}.")
    if len(broken := (~values.isfinite()).nonzero()):
        raise InputError(f"{name} must be finite, but row {int(broken[0, 0])} is not.")
    return values
