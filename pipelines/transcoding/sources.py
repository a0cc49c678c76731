"""Which images a transcoder trains on, and which it may be scored on."""

from pathlib import Path

import numpy as np

from rholink.pipelines.data.images import Images, builtin_digits, load_image_split, read_images
from rholink.quantum.errors import InputError

from .sending import ImageLink
from .settings import BUILTIN_DIGITS, MNIST

_MNIST_TRAINING_IMAGES = 60_000


def training_split(
    data: str | Path | None, *, size: int, channels: int | None, seed: int
) -> tuple[Images, Images]:
    """The built-in digits come from MNIST's training set. A model of all MNIST leaves out a fifth of them."""
    train, test = load_image_split(data, size=size, channels=channels, seed=seed)
    if len(train) != _MNIST_TRAINING_IMAGES:
        return train, test
    spared = np.isin(train.fingerprints, builtin_digits(size=size).fingerprints[::5])
    if not spared.any():
        return train, test
    note = f"{spared.sum():,} built-in digits were left out of training, so that they can score it offline."
    return train.take(np.flatnonzero(~spared)).noting(note), test


def where(data: str | Path | None) -> Path | str:
    """What a model remembers of its images' place."""
    if data is None:
        return BUILTIN_DIGITS
    return MNIST if str(data) == MNIST and not Path(data).exists() else Path(data).resolve()


def unseen_images(model: ImageLink, data: str | Path | None = None) -> Images:
    """The images in `data` that the model was not trained on. The default is its own test set."""
    size, channels = model.architecture.size, model.architecture.channels
    if data is None and model.data == BUILTIN_DIGITS:
        return model.unseen(builtin_digits(size=size, channels=channels))
    if data is None and model.data != MNIST and not (model.data and Path(model.data).exists()):
        raise InputError("The images that this model was trained on are not here. Name the images to score.")
    images = read_images(data or str(model.data), size=size, channels=channels, pack=True)
    return model.learned.leave_out(images, in_place=True)
