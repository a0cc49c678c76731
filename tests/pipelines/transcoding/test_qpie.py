import numpy as np
import pytest
from skimage import data
from sklearn.datasets import load_digits

from rholink.hardware import get_backend
from rholink.pipelines.transcoding.qpie import send_qpie
from rholink.quantum import InputError

DIGITS = load_digits().images[:64, None] / 16
PHOTOGRAPH = data.camera()[::4, ::4].reshape(8, 16, 8, 16).swapaxes(1, 2).reshape(-1, 1, 16, 16) / 255


def images(*shape):
    pixels = np.random.default_rng(0).random(shape)
    pixels[0], pixels[1], pixels[2] = 0, 1, pixels[2] / 100
    return pixels


def mean_square(pictures, pixels):
    return ((pictures - pixels) ** 2).mean()


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 4, 4), (3, 2, 3)])
@pytest.mark.parametrize("name", [None, "exact"])
def test_exact_probabilities_wash_out_the_plain_picture_and_are_corrected_fully(shape, name):
    pixels = images(4, *shape)
    received = send_qpie(pixels, 0.9, backend=name and get_backend(name))
    power = (pixels**2).mean(axis=(1, 2, 3), keepdims=True)
    np.testing.assert_allclose(received.plain, np.sqrt(0.1 * pixels**2 + 0.9 * power), atol=1e-6)
    np.testing.assert_allclose(received.corrected, pixels, atol=1e-5)
    assert "exact" in received.origin


def test_aer_scores_as_the_formula_does():
    pixels = DIGITS[:20]
    on_aer = send_qpie(pixels, 0.5, backend=get_backend("aer", shots=2000))
    drawn = send_qpie(np.tile(pixels, (10, 1, 1, 1)), 0.5, copies=2000)
    for name in ("plain", "corrected"):
        expected = mean_square(getattr(drawn, name).reshape(10, *pixels.shape), pixels)
        assert mean_square(getattr(on_aer, name), pixels) == pytest.approx(expected, rel=0.2)
    assert "Aer" in on_aer.origin and "2,000 copies" in on_aer.origin


@pytest.mark.parametrize("epsilon", [0.5, 0.9])
@pytest.mark.parametrize("pixels", [DIGITS, PHOTOGRAPH])
def test_correction_beats_the_plain_picture_and_a_subtraction(epsilon, pixels):
    power, errors = (pixels**2).mean(axis=(1, 2, 3), keepdims=True), []
    for copies in (1000, 10**5, 10**9):
        received = send_qpie(pixels, epsilon, copies=copies)
        subtracted = np.sqrt(((received.plain**2 - epsilon * power) / (1 - epsilon)).clip(0, 1))
        errors.append(mean_square(received.corrected, pixels))
        assert errors[-1] < mean_square(received.plain, pixels)
        assert errors[-1] < mean_square(subtracted, pixels) + 1e-5
    assert errors == sorted(errors, reverse=True) and errors[-1] < 1e-4


@pytest.mark.parametrize("epsilon", [0.0, 1.0])
@pytest.mark.parametrize("copies", [None, 1, 500])
def test_extremes_give_valid_pictures_and_black_stays_black(epsilon, copies):
    received = send_qpie(images(4, 1, 5, 5), epsilon, copies=copies)
    for pictures in (received.plain, received.corrected):
        assert 0 <= pictures.min() <= pictures.max() <= 1 and not pictures[0].any()


@pytest.mark.parametrize(
    ("pixels", "options", "message"),
    [
        (np.ones((2, 4, 4)), {}, "shape"),
        (np.full((1, 1, 2, 2), 255), {}, "from 0 to 1"),
        (np.full((1, 1, 2, 2), np.nan), {}, "from 0 to 1"),
        (np.ones((1, 1, 2, 2)), {"copies": 0}, "whole number"),
        (np.ones((1, 3, 64, 64)), {"backend": get_backend("exact")}, "at most 4,096 levels"),
    ],
)
def test_bad_input_is_refused(pixels, options, message):
    with pytest.raises(InputError, match=message):
        send_qpie(pixels, 0.5, **options)
