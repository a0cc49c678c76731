"""The parts of a result: a model, its images, a price in copies, and a few pictures."""

import base64
import io
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from rholink.pipelines.data.dataset import Indices
from rholink.pipelines.data.images import Images
from rholink.pipelines.data.images.originals import by_box
from rholink.pipelines.data.names import listed, natural_order
from rholink.pipelines.data.splits import stratified_subset
from rholink.pipelines.files import public_name
from rholink.quantum.states.channels import capacity_bits
from rholink.quantum.states.dealing import Transitions
from rholink.quantum.states.density import qubits_for
from rholink.quantum.states.families import LinkChannel
from rholink.quantum.states.symbols import SymbolLink, information_of

from .coded_link import PILOT_SYMBOLS
from .results import CodeFacts, ComparedPoint, ImageFacts, LinkFacts, Price, Received, Strip
from .scores import Labels, Pixels, mean_scores, score_images
from .sending import ImageLink

SHOWN_IMAGES = 10
_BRIGHTNESS_MARGIN = 0.2
_BLANK = 0.93


def describe_model(model: ImageLink) -> LinkFacts:
    shape = model.architecture
    values = shape.channels * shape.size**2
    return LinkFacts(
        architecture=shape,
        dimension=shape.dimension,
        qubits=qubits_for(shape.dimension),
        classes=list(model.classes),
        parameters=sum(weight.numel() for weight in model.network.parameters()),
        latent_compression=None if shape.digital else values / shape.numbers,
        outcome_compression=None if shape.digital else values / shape.outcomes,
        trained_copies=model.recipe.copies,
        trained_noise=model.noise,
    )


def describe_images(model: ImageLink, images: Images, *, framing: bool = True) -> ImageFacts:
    """With `framing`, a note names the images that are framed unlike the model's."""
    return ImageFacts(
        model=describe_model(model),
        source=images.source,
        images=len(images),
        left_out=images.left_out,
        notes=(*images.notes, *_cautions(model, images, framing)),
        sent=show(images, images.pixels, images.labels),
    )


def named(images: Images, which: NDArray[np.bool_]) -> str:
    return listed([public_name(name) for name in images.names[which]])


def with_notes_of(train: Images, test: Images) -> Images:
    return test.noting(*(f"Training set: {note}" for note in train.notes if note not in test.notes))


def closed_form_price(dimension: int, epsilon: float, copies: int | None) -> Price:
    bits = copies * capacity_bits(dimension, epsilon) if copies else None
    return Price(epsilon=epsilon, copies=copies, capacity_bits=bits)


def capacity_of(channel: LinkChannel, epsilon: float, copies: int | None, *, entangled: bool) -> float | None:
    """In all of an image's copies, where it is known."""
    bits = channel.capacity(epsilon, entangled=entangled)
    return None if bits is None or copies is None else copies * bits


def describe_code(
    link: SymbolLink,
    epsilon: float,
    copies: int,
    carried_bits: int,
    trusted: NDArray[np.bool_],
    device_errors: Transitions | None = None,
) -> CodeFacts:
    transitions = link.transitions(epsilon)
    unassisted = capacity_of(link.channel, epsilon, copies, entangled=False)
    return CodeFacts(
        carried_bits=carried_bits,
        untrusted=int((~trusted).sum()),
        pairs=copies * link.pairs or None,
        dephased_pairs=link.dephase_pairs,
        pilots=None if device_errors is None else PILOT_SYMBOLS,
        information_bits=copies * information_of(transitions)[0],
        noisy_bits=None if device_errors is None else copies * information_of(transitions @ device_errors)[0],
        channel_as_gates=device_errors is not None and not link.drawn,
        unassisted_bits=unassisted if link.entangled else None,
    )


def compared_point(
    images: Images,
    squares: Pixels | None,
    labels: Labels,
    origin: str,
    price: Price,
    trusted: NDArray[np.bool_] | None = None,
) -> ComparedPoint:
    shown = show(images, squares, labels, None if trusted is None else ~trusted)
    scores = score_images(images, squares, labels)
    received = Received(origin=origin, **mean_scores(scores), received=shown)
    by_image = {key: values[None].astype(np.float32) for key, values in scores.by_case.items()}
    return ComparedPoint(**vars(price), **vars(received), by_image=by_image)


def shown_places(images: Images) -> Indices:
    """The pictures are picked by class, not by quality."""
    if images.labels is None:
        return np.unique(np.linspace(0, len(images) - 1, SHOWN_IMAGES).round().astype(int))
    places = stratified_subset(images.labels, SHOWN_IMAGES, 0)
    return places[np.argsort(images.labels[places], kind="stable")]


def show(
    images: Images, pictures: Pixels | None, labels: Labels, marked: NDArray[np.bool_] | None = None
) -> Strip:
    places = shown_places(images)
    return strip(
        images.take(places), *(each if each is None else each[places] for each in (pictures, labels, marked))
    )


def strip(images: Images, pictures: Any, labels: Any, marked: Any) -> Strip:
    """All of a few images. Each of the others is an array with an entry for each image, or None."""
    return Strip(
        png=None if pictures is None else base64.b64encode(_side_by_side(images, pictures)).decode(),
        labels=None if labels is None else labels.tolist(),
        marked=marked.tolist() if marked is not None and marked.any() else None,
    )


def png_bytes(picture: Pixels) -> bytes:
    """One picture `(channels, height, width)` as an 8-bit PNG."""
    levels = (255 * picture.clip(0, 1)).round().astype(np.uint8)
    buffer = io.BytesIO()
    Image.fromarray(levels[0] if len(levels) == 1 else np.moveaxis(levels, 0, -1)).save(buffer, "PNG")
    return buffer.getvalue()


def _side_by_side(images: Images, squares: Pixels) -> bytes:
    shown = np.full_like(squares, _BLANK)
    for places, box in by_box(images.originals, squares.shape[-1]):
        shown[places, :, *box] = squares[places, :, *box]
    return png_bytes(np.concatenate(list(shown), axis=-1))


def _cautions(model: ImageLink, images: Images, framing: bool) -> Iterator[str]:
    if not model.look.framing:
        brightness = np.concatenate([part.pixels.mean(axis=(1, 2, 3)) for part in images.parts()])
        if (odd := abs(brightness - brightness.clip(*model.brightness_range)) > _BRIGHTNESS_MARGIN).any():
            yield f"Far lighter or darker than any training image, perhaps inverted: {named(images, odd)}."
    elif framing and (odd := ~model.look.framing.fits(images.pixels)).any():
        yield f"Framed unlike the training images (predict reframes what it can): {named(images, odd)}."
    unknown = set() if images.labels is None else set(images.labels) - set(model.classes)
    if model.classes and unknown:
        yield f"Classes that the model does not know, and cannot get right: {listed(natural_order(unknown))}."
