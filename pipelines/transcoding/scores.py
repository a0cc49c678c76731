"""How well pictures and labels arrived. Pixels run from 0 to 1, in shape `(images, colours, size, size)`."""

from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import NDArray
from skimage.metrics import structural_similarity

from rholink.pipelines.accuracy import accuracy_error
from rholink.pipelines.data.images import Images, as_images
from rholink.pipelines.data.originals import by_box

Pixels = NDArray[np.float32]
Labels = NDArray[np.str_] | None
SCORES = ("psnr", "ssim", "test_accuracy")
MAX_PSNR = 100  # A perfect picture would score infinity, and take every mean with it.
_SSIM_WINDOW = 7
_IMAGES_AT_ONCE = 64


def psnr(sent: Pixels, received: Pixels) -> NDArray[np.float64]:
    """10·log₁₀(1 / MSE) of each image, in dB."""
    return _decibels(_squared_errors(sent, received))


def image_psnr(images: Images, squares: Pixels) -> NDArray[np.float64]:
    """The PSNR of each received square, brought back to its image's shape, against that image's own pixels.

    A square image below the model's size is scored enlarged, as the paper scores MNIST.
    """
    errors, squares = _squared_errors(images.pixels, squares), np.broadcast_to(squares, images.pixels.shape)
    for place, original in enumerate(images.originals):
        if original.overlap is not None:
            errors[place] = original.squared_error(squares[place])
    return _decibels(errors)


def mean_image_psnr(train: Images, test: Images) -> float:
    """What a receiver scores that always paints the mean training image."""
    return float(image_psnr(test, train.pixels.mean(axis=0, keepdims=True)).mean())


def ssim(sent: Pixels, received: Pixels) -> NDArray[np.float64]:
    """The structural similarity of each image, with scikit-image's default window if that fits.

    It ignores an image's margin, where the window would stick out. So many images can go as one tall one.
    """
    height, width = sent.shape[2:]
    margin = (min(_SSIM_WINDOW, height, width) - 1) // 2
    options = {"win_size": 2 * margin + 1, "use_sample_covariance": margin > 0, "data_range": 1}
    means = []
    for pair in _pairs(sent, received):
        tall = (pixels.reshape(-1, width) for pixels in pair)
        local = structural_similarity(*tall, **options, full=True)[1].reshape(pair[0].shape)
        inside = local[..., margin : height - margin, margin : width - margin]
        means.append(inside.mean(axis=(1, 2, 3), dtype=np.float64))
    return np.concatenate(means)


def image_ssim(images: Images, squares: Pixels) -> NDArray[np.float64]:
    """The SSIM of each received square at the model's resolution, without the padding."""
    values = np.empty(len(images))
    for places, box in by_box(images.originals, squares.shape[-1]):
        for start in range(0, len(places), _IMAGES_AT_ONCE):
            some = places[start : start + _IMAGES_AT_ONCE]
            values[some] = ssim(images.pixels[some, :, *box], squares[some, :, *box])
    return values


def accuracy(true: Labels, predicted: Labels) -> float | None:
    return None if true is None or predicted is None else float(np.mean(true == predicted))


def score(
    sent: Images | Pixels, received: Pixels | None, true: Labels, predicted: Labels
) -> dict[str, float | None]:
    images = (
        sent if isinstance(sent, Images) else as_images(sent, size=sent.shape[-1], channels=sent.shape[1])
    )
    return mean_scores(scores_by_image(images, received, true, predicted))


def scores_by_image(
    images: Images, squares: Pixels | None, true: Labels, predicted: Labels
) -> dict[str, NDArray[np.float64]]:
    """Each image's value of those `SCORES` that apply."""
    scores = {}
    if squares is not None:
        scores = {"psnr": image_psnr(images, squares), "ssim": image_ssim(images, squares)}
    if true is not None and predicted is not None:
        scores["test_accuracy"] = (true == predicted).astype(float)
    return scores


def mean_scores(by_image: Mapping[str, NDArray[np.float64]]) -> dict[str, float | None]:
    """Each of `SCORES` as a mean over images, with its standard error, or None where it does not apply."""
    scores: dict[str, float | None] = dict.fromkeys(key for name in SCORES for key in (name, f"{name}_error"))
    for name, values in by_image.items():
        scores[name] = mean = float(values.mean())
        if name == "test_accuracy":
            scores[f"{name}_error"] = accuracy_error(mean, len(values))
        elif len(values) > 1:
            scores[f"{name}_error"] = float(values.std(ddof=1) / len(values) ** 0.5)
    return scores


def _squared_errors(sent: Pixels, received: Pixels) -> NDArray[np.float64]:
    pairs = _pairs(sent, received)
    return np.concatenate([np.square(a - b).mean(axis=(1, 2, 3), dtype=np.float64) for a, b in pairs])


def _decibels(errors: NDArray[np.float64]) -> NDArray[np.float64]:
    return -10 * np.log10(errors.clip(min=10 ** (-MAX_PSNR / 10)))


def _pairs(sent: Pixels, received: Pixels) -> Iterator[tuple[Pixels, Pixels]]:
    received = np.broadcast_to(received, sent.shape)
    for start in range(0, len(sent), _IMAGES_AT_ONCE):
        yield sent[start : start + _IMAGES_AT_ONCE], received[start : start + _IMAGES_AT_ONCE]
