"""The parts of a result: a model, its images, a price in copies, and a few pictures."""

import base64
import io
from collections.abc import Iterator

import numpy as np
from PIL import Image

from rholink.pipelines.data.images import Images
from rholink.pipelines.data.images.originals import by_box
from rholink.pipelines.data.names import listed, natural_order
from rholink.pipelines.data.splits import stratified_subset
from rholink.pipelines.files import public_name
from rholink.quantum.states.channels import capacity_bits
from rholink.quantum.states.density import qubits_for

from .results import ImageFacts, LinkFacts, Price, Strip
from .scores import Labels, Pixels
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
        latent_compression=values / shape.numbers,
        outcome_compression=values / shape.outcomes,
        trained_copies=model.recipe.copies,
        trained_noise=model.noise,
    )


def describe_images(model: ImageLink, images: Images) -> ImageFacts:
    return ImageFacts(
        model=describe_model(model),
        source=images.source,
        images=len(images),
        left_out=images.left_out,
        notes=(*images.notes, *_cautions(model, images)),
        sent=show(images, images.pixels, images.labels),
    )


def with_notes_of(train: Images, test: Images) -> Images:
    return test.noting(*(f"Training set: {note}" for note in train.notes if note not in test.notes))


def closed_form_price(dimension: int, epsilon: float, copies: int | None) -> Price:
    bits = copies * capacity_bits(dimension, epsilon) if copies else None
    return Price(epsilon=epsilon, copies=copies, capacity_bits=bits)


def show(images: Images, pictures: Pixels | None, labels: Labels) -> Strip:
    """The pictures are picked by class, not by quality."""
    places = np.unique(np.linspace(0, len(images) - 1, SHOWN_IMAGES).round().astype(int))
    if images.labels is not None:
        places = stratified_subset(images.labels, SHOWN_IMAGES, 0)
        places = places[np.argsort(images.labels[places], kind="stable")]
    png = (
        None if pictures is None else base64.b64encode(_strip(images.take(places), pictures[places])).decode()
    )
    return Strip(png=png, labels=None if labels is None else labels[places].tolist())


def png_bytes(picture: Pixels) -> bytes:
    """One picture `(channels, height, width)` as an 8-bit PNG."""
    levels = (255 * picture.clip(0, 1)).round().astype(np.uint8)
    buffer = io.BytesIO()
    Image.fromarray(levels[0] if len(levels) == 1 else np.moveaxis(levels, 0, -1)).save(buffer, "PNG")
    return buffer.getvalue()


def _strip(images: Images, squares: Pixels) -> bytes:
    shown = np.full_like(squares, _BLANK)
    for places, box in by_box(images.originals, squares.shape[-1]):
        shown[places, :, *box] = squares[places, :, *box]
    return png_bytes(np.concatenate(list(shown), axis=-1))


def _cautions(model: ImageLink, images: Images) -> Iterator[str]:
    brightness = images.pixels.mean(axis=(1, 2, 3))
    odd = images.names[abs(brightness - brightness.clip(*model.brightness_range)) > _BRIGHTNESS_MARGIN]
    if len(odd):
        names = listed([public_name(name) for name in odd])
        yield f"Far lighter or darker than any training image, perhaps inverted: {names}."
    unknown = set() if images.labels is None else set(images.labels) - set(model.classes)
    if model.classes and unknown:
        yield f"Classes that the model does not know, and cannot get right: {listed(natural_order(unknown))}."
