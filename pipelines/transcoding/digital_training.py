"""A digital link as training sees it: the start of the string arrives, and parts of that are in doubt.

No channel is simulated, so one model serves every channel, ε and number of copies.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

_FEWEST_BITS = 16
# Half of the strings are cut near this share of their length, and the others anywhere.
_USUAL_SHARE = 0.22
_USUAL_SPREAD = 0.25
_BURST_CHANCE = 0.12
_BURST_BITS = 30
_FAILURE_CHANCE = 0.01
_DOUBTFUL_TAIL = 8
# The mean log-odds of a bit that is not in doubt.
_SURE = 50
# Keeps an image that is painted perfectly from taking over the loss.
_MIN_ERROR = 1e-4


def as_decoded(bits: Tensor, random: np.random.Generator) -> Tensor:
    """`(batch, bits)` of ±1 → soft bits such as the decoder gives, some of them wrong.

    Cutting each string at a random length is what orders its bits (nested dropout; Rippel et al., 2014).
    """
    batch, length = bits.shape
    places, kept = np.arange(length), _lengths(batch, length, random)
    burst = random.exponential(_BURST_BITS, (batch, 1)) * (random.random((batch, 1)) < _BURST_CHANCE)
    start = random.random((batch, 1)) * (kept + burst) - burst
    doubtful = (start <= places) & (places < start + burst)
    doubtful |= places >= kept - random.exponential(_DOUBTFUL_TAIL, (batch, 1))
    doubtful |= random.random((batch, 1)) < _FAILURE_CHANCE
    # Log-odds whose variance is twice their mean are calibrated: they are wrong as often as they say.
    means = np.where(doubtful, np.exp(random.normal(0, 1.5, (batch, 1))), _SURE)
    odds = means + np.sqrt(2 * means) * random.standard_normal(means.shape, np.float32)
    return bits * bits.new_tensor(np.tanh(odds / 2) * (places < kept))


def log_error(pictures: Tensor, images: Tensor) -> Tensor:
    """The mean of each image's log MSE. It follows the mean PSNR, so long strings count as much as short."""
    return torch.log((pictures - images).square().mean(dim=(1, 2, 3)) + _MIN_ERROR).mean()


def _lengths(batch: int, length: int, random: np.random.Generator) -> NDArray[np.float64]:
    usual = _USUAL_SHARE * length * random.lognormal(0, _USUAL_SPREAD, batch)
    anywhere = np.exp(random.uniform(np.log(min(_FEWEST_BITS, length / 8)), np.log(2 * length), batch))
    return np.where(random.random(batch) < 0.5, usual, anywhere).clip(max=length + 4 * _DOUBTFUL_TAIL)[
        :, None
    ]
