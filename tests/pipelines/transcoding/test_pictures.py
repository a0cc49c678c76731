from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from rholink.pipelines import load_model
from rholink.pipelines.data.images import as_images
from rholink.pipelines.transcoding.scores import image_psnr, image_ssim


def wide(digits, shape=(47, 33)):
    return Image.fromarray((255 * digits.pixels[0, 0]).astype(np.uint8)).resize(shape)


@pytest.mark.parametrize("seed", range(20))
def test_psnr_is_that_of_the_picture_in_its_original_shape(seed):
    generator = np.random.default_rng(seed)
    (height, width), channels = generator.integers(1, 90, 2).tolist(), 1 + 2 * (seed % 2)
    stack = generator.random((2, height, width + (width == height), channels), np.float32)
    images = as_images(stack, size=32, channels=channels)
    squares = (images.pixels + generator.random(images.pixels.shape, np.float32)) / 2
    expected = [
        peak_signal_noise_ratio(sent.transpose(2, 0, 1), received, data_range=1)
        for sent, received in zip(stack, images.in_original_shapes(squares), strict=True)
    ]
    np.testing.assert_allclose(image_psnr(images, squares), expected, atol=1e-3)
    assert image_ssim(images, images.pixels) == pytest.approx(1, abs=1e-3)


def test_ssim_ignores_the_padding():
    sent, received = np.random.default_rng(0).random((2, 1, 1, 32, 32), np.float32)
    expected = structural_similarity(sent[0, 0, 10:22], received[0, 0, 10:22], data_range=1)
    assert image_ssim(as_images(sent[:, :, 10:22], size=32), received) == pytest.approx(expected, abs=1e-6)


def test_a_picture_comes_back_in_its_shape_and_scores_as_its_file_does(run, digits):
    wide(digits).save("a.png")
    result = run("predict", "digits", "a.png", "--out", "out")
    sent, received = (np.asarray(Image.open(path)) for path in ("a.png", "out/received/a.png"))
    assert received.shape == (33, 47)
    assert result["psnr"] == pytest.approx(peak_signal_noise_ratio(sent, received), abs=0.02)
    assert load_model("digits").transmit(sent[None], 0.5).pictures.shape == (1, 1, 33, 47)


def test_a_noisy_backend_shows_no_noiseless_capacity(run, digits):
    wide(digits).save("a.png")
    for command in ("evaluate", "predict"):
        assert (
            run(command, "digits", "a.png", "--noise", "global:0.5", "--out", command)["capacity_bits"]
            is None
        )
        assert "Capacity" not in Path(command, "report.html").read_text("utf-8")


def test_exact_scores_stand_beside_those_of_finite_copies(run, digits):
    np.savez("few.npz", images=digits.pixels[::100])
    result = run("evaluate", "digits", "few.npz", "--copies", "exact", "--out", "out")
    exact, finite = result["sweep"][-1], result["finite_copies"][-1]
    assert (finite["epsilon"], finite["copies"]) == (exact["epsilon"], 4096)
    assert finite["psnr"] < exact["psnr"] - 2
    assert "4,096 copies" in Path("out/report.html").read_text("utf-8")
