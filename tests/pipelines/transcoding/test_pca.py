import numpy as np
import pytest

from rholink.pipelines.transcoding.pca import PcaQuantiser
from rholink.pipelines.transcoding.scores import pooled_psnr, psnr

# Max (1960): the least squared error of 0, 1, 2 and 3 bits for a normal variable of variance 1.
NORMAL_ERRORS = np.array([1, 0.3634, 0.1175, 0.03454])
SPREADS = np.array([0.08, 0.04, 0.02, 0.002])


@pytest.fixture(scope="module")
def pixels():
    return (0.5 + SPREADS * np.random.default_rng(0).normal(size=(40_000, 4))).reshape(-1, 1, 2, 2)


@pytest.mark.parametrize(("budget", "shares"), [(0, [0, 0, 0, 0]), (3, [2, 1, 0, 0]), (6, [3, 2, 1, 0])])
def test_normal_components_get_the_best_bits_and_levels(pixels, budget, shares):
    quantiser = PcaQuantiser(pixels, 6)
    received = quantiser.decode(quantiser.encode(pixels, budget))
    best = (SPREADS**2 * NORMAL_ERRORS[shares]).mean()
    assert np.square(received - pixels).mean() == pytest.approx(best, rel=0.03)
    assert pooled_psnr(psnr(pixels[:2000], received[:2000])).value == pytest.approx(
        -10 * np.log10(np.square(received - pixels)[:2000].mean())
    )


def test_an_unsure_bit_gives_the_mean_of_its_two_pictures(pixels):
    quantiser = PcaQuantiser(pixels, 6)
    low, unsure, high = quantiser.decode(np.array([[1, -1, bit, 1] for bit in (-1, 0, 1)], np.float32))
    np.testing.assert_allclose(unsure, (low + high) / 2, atol=1e-6)
    assert abs(high - low).max() > 0.01
