"""How well pictures and labels arrived. Pixels run from 0 to 1, in shape `(images, colours, size, size)`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter

from rholink.pipelines.data.images import Images
from rholink.pipelines.data.images.originals import by_box
from rholink.pipelines.data.images.pixels import Pixels
from rholink.pipelines.scores import ACCURACY, PSNR, SSIM, Score, Scores

Labels = NDArray[np.str_] | None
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


def pooled_psnr(by_image: NDArray[np.floating]) -> Score:
    """The PSNR of the images' mean MSE, from their own PSNRs, which may have a row for each seed."""
    mse = Score.mean(np.atleast_2d(10 ** (-by_image.astype(float) / 10)).mean(axis=0))
    return Score(
        float(-10 * np.log10(mse.value)), mse.error and 10 / float(np.log(10)) * mse.error / mse.value
    )


def mean_scores(scores: Scores) -> dict[str, Any]:
    """The scores of a `Received`."""
    by_image = scores.by_case.get(PSNR.key)
    return {**scores.means(), "pooled_psnr": None if by_image is None else pooled_psnr(by_image)}


def mean_image_psnr(train: Images, test: Images) -> float:
    """What a receiver scores that always paints the mean training image."""
    return float(image_psnr(test, train.pixels.mean(axis=0, keepdims=True)).mean())


def image_ssim(images: Images, squares: Pixels) -> NDArray[np.float64]:
    """The SSIM of each received square at the model's resolution, without the padding."""
    values = np.empty(len(images))
    for places, box in by_box(images.originals, squares.shape[-1]):
        for start in range(0, len(places), _IMAGES_AT_ONCE):
            some = places[start : start + _IMAGES_AT_ONCE]
            values[some] = _similarity(images.pixels[some, :, *box], squares[some, :, *box])
    return values


def score_images(
    images: Images, squares: Pixels | None, labels: Labels, *, similarity: bool = True
) -> Scores:
    """Those scores that apply to what was received. `similarity` is the costly one."""
    scores = {}
    if squares is not None:
        scores[PSNR.key] = image_psnr(images, squares)
    if squares is not None and similarity:
        scores[SSIM.key] = image_ssim(images, squares)
    if labels is not None and images.labels is not None:
        scores[ACCURACY.key] = (labels == images.labels).astype(float)
    return Scores(scores)


def _similarity(x: Pixels, y: Pixels) -> NDArray[np.float64]:
    """The SSIM of Wang et al. (2004), over each 7 × 7 window, or the largest odd one that fits."""
    height, width = x.shape[2:]
    margin = (min(_SSIM_WINDOW, height, width) - 1) // 2
    side = 2 * margin + 1
    windows = uniform_filter(np.stack([x, y, x * x, y * y, x * y]), side, axes=(-2, -1))
    x, y, xx, yy, xy = windows[..., margin : height - margin, margin : width - margin]
    unbiased = side**2 / max(side**2 - 1, 1)
    xx, yy, xy = unbiased * (xx - x * x), unbiased * (yy - y * y), unbiased * (xy - x * y)
    local = (2 * x * y + 0.01**2) * (2 * xy + 0.03**2) / ((x * x + y * y + 0.01**2) * (xx + yy + 0.03**2))
    return local.mean(axis=(1, 2, 3), dtype=np.float64)


def _squared_errors(sent: Pixels, received: Pixels) -> NDArray[np.float64]:
    starts = range(_IMAGES_AT_ONCE, len(sent), _IMAGES_AT_ONCE)
    pairs = zip(np.split(sent, starts), np.split(np.broadcast_to(received, sent.shape), starts), strict=True)
    return np.concatenate([np.square(a - b).mean(axis=(1, 2, 3), dtype=np.float64) for a, b in pairs])


def _decibels(errors: NDArray[np.float64]) -> NDArray[np.float64]:
    return -10 * np.log10(errors.clip(min=10 ** (-MAX_PSNR / 10)))
