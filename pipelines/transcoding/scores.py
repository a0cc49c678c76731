"""How well pictures and labels arrived. Pixels run from 0 to 1, in shape `(images, colours, size, size)`."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from skimage.metrics import structural_similarity

from rholink.pipelines.accuracy import accuracy_error

Pixels = NDArray[np.float32]
Labels = NDArray[np.str_] | None
SCORES = ("psnr", "ssim", "test_accuracy")
MAX_PSNR = 100  # A perfect picture would score infinity, and take every mean with it.
_SSIM_MARGIN = 3
_IMAGES_AT_ONCE = 64


def psnr(sent: Pixels, received: Pixels) -> NDArray[np.float64]:
    """10·log₁₀(1 / MSE) of each image, in dB."""
    errors = [np.square(a - b).mean(axis=(1, 2, 3), dtype=np.float64) for a, b in _pairs(sent, received)]
    return -10 * np.log10(np.concatenate(errors).clip(min=10 ** (-MAX_PSNR / 10)))


def mean_image_psnr(train: Pixels, test: Pixels) -> float:
    """What a receiver scores that always paints the mean training image."""
    return float(psnr(test, train.mean(axis=0, keepdims=True)).mean())


def ssim(sent: Pixels, received: Pixels) -> NDArray[np.float64]:
    """The structural similarity of each image, with scikit-image's default window.

    It ignores an image's margin, where the window would stick out. So many images can go as one tall one.
    """
    means, inside = [], slice(_SSIM_MARGIN, -_SSIM_MARGIN)
    for pair in _pairs(sent, received):
        tall = (pixels.reshape(-1, pixels.shape[-1]) for pixels in pair)
        local = structural_similarity(*tall, data_range=1, full=True)[1].reshape(pair[0].shape)
        means.append(local[..., inside, inside].mean(axis=(1, 2, 3), dtype=np.float64))
    return np.concatenate(means)


def accuracy(true: Labels, predicted: Labels) -> float | None:
    return None if true is None or predicted is None else float(np.mean(true == predicted))


def score(sent: Pixels, received: Pixels | None, true: Labels, predicted: Labels) -> dict[str, float | None]:
    """`psnr`, `ssim` and `test_accuracy` as means over images, each with its standard error over images."""
    scores: dict[str, float | None] = dict.fromkeys(key for name in SCORES for key in (name, f"{name}_error"))
    if received is not None:
        for name, values in (("psnr", psnr(sent, received)), ("ssim", ssim(sent, received))):
            scores[name] = float(values.mean())
            scores[f"{name}_error"] = (
                float(values.std(ddof=1) / len(values) ** 0.5) if len(values) > 1 else None
            )
    if (share := accuracy(true, predicted)) is not None:
        scores |= {"test_accuracy": share, "test_accuracy_error": accuracy_error(share, len(sent))}
    return scores


def _pairs(sent: Pixels, received: Pixels) -> Iterator[tuple[Pixels, Pixels]]:
    received = np.broadcast_to(received, sent.shape)
    for start in range(0, len(sent), _IMAGES_AT_ONCE):
        yield sent[start : start + _IMAGES_AT_ONCE], received[start : start + _IMAGES_AT_ONCE]
