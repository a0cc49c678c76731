"""The exact probability of each bit of a convolutional code (Bahl, Cocke, Jelinek and Raviv, 1974).

Step t's *window* holds the last few bits, with bit t at place t modulo its length. A new bit so replaces the
oldest where it stands, and a step only pairs windows that differ in one place. The log-likelihoods of all
windows are one Walsh–Hadamard transform of a few terms.
"""

import math
from pathlib import Path
from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import njit, types
from numpy.typing import NDArray

from rholink.classical.simd.caching import cached, fingerprint
from rholink.classical.simd.lanes import ahead, intrinsic, kernel, odd, scalars
from rholink.classical.simd.registers import WIDTH, Vectors, broadcast, exp, larger, total, vectors_at

_LANE_BITS = WIDTH.bit_length() - 1
# No window is ever ruled out, which keeps products clear of subnormal numbers and of zero.
_FLOOR = 1e-18


@intrinsic
def _swapped(typing: Any, vector: Any, distance: Any) -> Any:
    """Lane i takes the value of lane i ^ distance, for a constant distance."""
    if not isinstance(distance, types.IntegerLiteral):
        return None

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = [(lane ^ distance.literal_value) % WIDTH for lane in range(WIDTH)]
        order = ir.VectorType(ir.IntType(32), WIDTH)(lanes)
        return builder.shuffle_vector(values[0], values[0], order)

    return vector(vector, distance), emit


@kernel
def _forget(out: Vectors, source: Vectors, size: int, place: int, scale: float) -> None:
    """Sums over the bit at `place`, and gives both of its values that sum."""
    for i in range(size):
        if place >= _LANE_BITS:
            other = source[i ^ 1 << place - _LANE_BITS]
        elif place < 2:
            other = _swapped(source[i], 2) if place else _swapped(source[i], 1)
        else:
            other = _swapped(source[i], 4) if place == 2 else _swapped(source[i], 8)
        out[i] = larger((source[i] + other) * scale, _FLOOR)


@kernel
def _multiply(out: Vectors, left: Vectors, right: Vectors, size: int) -> float:
    """Returns the sum of the products."""
    even = uneven = broadcast(0.0)
    for i in range(size):
        out[i] = left[i] * right[i]
        even, uneven = uneven + out[i], even
    return total(even + uneven)


@kernel
def _rescale(weights: Vectors, size: int) -> None:
    """Makes them add up to one."""
    sums = broadcast(0.0)
    for i in range(size):
        sums += weights[i]
    scale = 1 / total(sums)
    for i in range(size):
        weights[i] = larger(weights[i] * scale, _FLOOR)


@kernel
def _likelihoods(out: Vectors, size: int, terms: Any, masks: Any, walsh: Vectors) -> float:
    """Sets `out` to each window's likelihood over the greatest, and returns the logarithm of that."""
    for i in range(size):
        out[i] = broadcast(0.0)
    for word in range(terms.shape[0]):
        for slot in range(terms.shape[1]):
            mask = masks[word, slot]
            out[mask >> _LANE_BITS] += walsh[mask & WIDTH - 1] * terms[word, slot]
    span = 1
    while span < size:
        for start in range(0, size, 2 * span):
            low, high = ahead(out, start), ahead(out, start + span)
            for i in range(span):
                low[i], high[i] = low[i] + high[i], low[i] - high[i]
        span *= 2
    peaks = out[0]
    for i in range(size):
        peaks = larger(peaks, out[i])
    peaks = larger(peaks, _swapped(peaks, 1))
    peaks = larger(peaks, _swapped(peaks, 2))
    peaks = larger(peaks, _swapped(peaks, 4))
    peaks = larger(peaks, _swapped(peaks, 8))
    for i in range(size):
        out[i] = exp(out[i] - peaks)
    return total(peaks) / WIDTH


@kernel
def _lean(weights: Vectors, size: int, place: int, walsh: Vectors) -> float:
    """The weight of the windows with a 1 at `place`, less that of the others."""
    signs, lean = walsh[1 << place & WIDTH - 1], broadcast(0.0)
    for i in range(size):
        lean += weights[i] * (2 * odd(i & 1 << place >> _LANE_BITS) - 1)
    return total(lean * signs)


def _compile(version: str) -> Any:
    @cached
    @njit(nogil=True, error_model="numpy")
    def run(terms: Any, masks: Any, starts: Any, window: int, work: int, soft: Any) -> float:
        _ = version
        steps, size = len(soft), (1 << window) // WIDTH
        walsh = vectors_at(work)
        for i in range(WIDTH * WIDTH):
            scalars(walsh)[i] = 1 - 2 * odd(i // WIDTH & i)
        here = ahead(walsh, WIDTH)
        prior, likelihoods = ahead(here, size), ahead(here, 2 * size)
        kept = ahead(likelihoods, steps * size)

        for i in range(size):
            here[i] = broadcast(0.0)
        scalars(here)[0] = 1
        evidence, mass, before = 0.0, 1.0, here
        for step in range(steps):
            own, slots = ahead(likelihoods, step * size), slice(starts[step], starts[step + 1])
            evidence += _likelihoods(own, size, terms[:, slots], masks[:, slots], walsh)
            _forget(prior, before, size, step % window, 0.5 / mass)
            # One step's windows give all of their bits, so only every so many are kept.
            before = ahead(kept, step // window * size)
            mass = _multiply(before, prior, own, size)
            evidence += math.log(mass)

        for i in range(size):
            prior[i] = broadcast(1.0)
        for step in range(steps - 1, -1, -1):
            if step == steps - 1 or step % window == window - 1:
                forward = ahead(kept, step // window * size)
                _rescale(forward, size)
                mass = _multiply(here, forward, prior, size)
                for place in range(step % window + 1):
                    soft[step - step % window + place] = _lean(here, size, place, walsh) / mass
            mass = _multiply(here, prior, ahead(likelihoods, step * size), size)
            _forget(prior, here, size, step % window, 1 / mass)
        return evidence

    return run


_run = _compile(f"{WIDTH} {fingerprint(Path(__file__).parent)}")


class Bcjr:
    """For a code that starts from zeros and is not terminated. Each thread needs its own.

    Args:
        masks: `(terms, slots)`. A term adds its value to the log-likelihood of each window that has an even
            number of ones under its mask, and subtracts it from the others'.
        starts: `(bits + 1,)`. The slots from `starts[t]` up to `starts[t + 1]` see step t's window.
    """

    def __init__(self, masks: NDArray[np.int32], starts: NDArray[np.int64], window: int) -> None:
        self.masks, self.starts, self.window, self.bits = masks, starts, window, len(starts) - 1
        tables = 3 + self.bits + self.bits // window
        self._work = torch.empty((tables << window) + WIDTH**2, dtype=torch.float32)  # Torch aligns it.

    def __call__(self, terms: NDArray[np.float32]) -> tuple[NDArray[np.float32], float]:
        """P(1) − P(0) of each bit, and the logarithm of the mean likelihood of all messages."""
        soft = np.empty(self.bits, np.float32)
        evidence = _run(terms, self.masks, self.starts, self.window, self._work.data_ptr(), soft)
        return soft.clip(-1, 1), evidence
