"""The plain classical way to turn a picture into bits: principal components, each quantised by itself."""

from functools import cache

import numpy as np
from numpy.typing import NDArray
from sklearn.decomposition import PCA

from rholink.pipelines.data.images.pixels import Pixels

MAX_COMPONENTS = 384
_MAX_BITS_EACH = 8
_FITTED_VALUES = 2**24
_LLOYD_STEPS = 100


class PcaQuantiser:
    """Each bit of a budget goes to the component whose error it lowers most, under Lloyd and Max's levels.

    Attributes:
        order: The component of each bit, the most useful first. A budget of k bits takes the first k.
    """

    def __init__(self, pixels: Pixels, max_bits: int) -> None:
        self.shape, rows = pixels.shape[1:], pixels.reshape(len(pixels), -1)
        rows = rows[:: -(-rows.size // _FITTED_VALUES)]
        self.pca = PCA(min(MAX_COMPONENTS, *rows.shape), random_state=0).fit(rows)
        columns = np.sort(self.pca.transform(rows).T.astype(float))
        self._quantiser = cache(lambda component, bits: _lloyd_max(columns[component], bits))
        given, order = np.zeros(len(columns), int), []
        gains = np.array([self._gain(component, 0) for component in range(len(columns))])
        for _ in range(min(max_bits, _MAX_BITS_EACH * len(columns))):
            order.append(best := int(gains.argmax()))
            given[best] += 1
            gains[best] = self._gain(best, given[best]) if given[best] < _MAX_BITS_EACH else -np.inf
        self.order = np.array(order)

    def encode(self, pixels: Pixels, budget: int) -> NDArray[np.float32]:
        """`(images, budget)` of ±1. A component's bits number its level, with the highest bit first."""
        coefficients = self.pca.transform(pixels.reshape(len(pixels), -1))
        bits = np.empty((len(pixels), budget), np.float32)
        for component, places, levels in self._fields(budget):
            numbers = np.searchsorted((levels[1:] + levels[:-1]) / 2, coefficients[:, component])
            bits[:, places] = 2 * (numbers[:, None] >> np.arange(len(places))[::-1] & 1) - 1
        return bits

    def decode(self, soft: NDArray[np.float32]) -> Pixels:
        """The expected picture, from P(1) − P(0) of each bit."""
        coefficients = np.zeros((len(soft), self.pca.n_components_), np.float32)
        for component, places, levels in self._fields(soft.shape[1]):
            expected = levels[None]
            for place in places:
                zero, one = np.split(expected, 2, axis=1)
                expected = zero + (one - zero) * (1 + soft[:, place, None]) / 2
            coefficients[:, component] = expected[:, 0]
        return self.pca.inverse_transform(coefficients).clip(0, 1).reshape(-1, *self.shape)

    def _fields(self, budget: int) -> list[tuple[int, NDArray[np.intp], NDArray[np.float64]]]:
        """Each component that gets bits, their places in the string, and its levels."""
        order = self.order[:budget]
        places = {int(component): np.flatnonzero(order == component) for component in np.unique(order)}
        return [(key, each, self._quantiser(key, len(each))[0]) for key, each in places.items()]

    def _gain(self, component: int, bits: int) -> float:
        return self._quantiser(component, bits)[1] - self._quantiser(component, bits + 1)[1]


def _lloyd_max(values: NDArray[np.float64], bits: int) -> tuple[NDArray[np.float64], float]:
    """The 2^bits levels that suit these sorted values best, and the mean squared error that they leave."""
    sums = np.append(0, values.cumsum())
    levels = np.quantile(values, np.arange(0.5, 2**bits) / 2**bits)
    for _ in range(_LLOYD_STEPS):
        edges = np.concatenate([[0], np.searchsorted(values, (levels[1:] + levels[:-1]) / 2), [len(values)]])
        counts = np.diff(edges)
        levels = np.divide(np.diff(sums[edges]), counts, out=levels, where=counts > 0)
    return levels, float(np.mean((values - levels.repeat(counts)) ** 2))
