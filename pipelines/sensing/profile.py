"""What a model keeps of its training rows, so that it can practise them again without holding any."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy  # Its parts load when they are first used, which saves most commands some time.
from numpy.typing import NDArray

from .trainer import Rows

# A cluster's mean, and its few directions, must never give a row back.
_FEWEST_ROWS, _ROWS_PER_DIRECTION = 5, 5
_DIRECTIONS = 8
_CLUSTERS, _ROWS_PER_CLUSTER = 48, 40
_SAMPLE_VALUES, _SAMPLE_ROWS = 2_000_000, 1000

Values = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Profile:
    """A mixture of Gaussians over standardised rows. A regression's targets are its last columns.

    Attributes:
        shares: How much of the training each cluster was, `(clusters,)`.
        strata: Each cluster's class number. In a regression, each is a stratum of its own.
        means, deviations: `(clusters, columns)`. The deviations are those that `directions` leave over.
        directions: Each cluster's main axes, as long as its deviation along them.
    """

    shares: Values
    strata: NDArray[np.int64]
    means: Values
    directions: Values
    deviations: Values

    @classmethod
    def of(cls, rows: Rows) -> "Profile":
        """A class is clustered by its features, and a regression by its targets."""
        weights = np.ones(len(rows.targets)) if rows.weights is None else rows.weights
        table, rng = joined(rows), np.random.default_rng(0)
        classes = np.zeros(len(table), dtype=int) if rows.regression else rows.targets
        numbers = np.unique(classes[weights > 0])
        each = max(_CLUSTERS // len(numbers), 1)
        most = max(
            min(_SAMPLE_VALUES // table.shape[1] // len(numbers), each * _SAMPLE_ROWS), 5 * _ROWS_PER_CLUSTER
        )
        shares, strata, shapes = [], list[int](), []
        for number in numbers:
            own = np.flatnonzero((classes == number) & (weights > 0))
            sample = rng.permutation(own)[:most]
            clusters = _clusters((rows.targets if rows.regression else table)[sample], each, rng)
            for members in clusters:
                shares.append(weights[own].sum() * weights[sample[members]].sum() / weights[sample].sum())
                strata.append(len(strata) if rows.regression else number)
                shapes.append(_gaussian(table[sample[members]], rng))
        shaped = np.array(shapes, np.float32).reshape(len(shapes), _DIRECTIONS + 2, table.shape[1])
        parts = (shaped[:, 0], shaped[:, 2:], shaped[:, 1])
        return cls(
            np.array(shares / weights.sum(), np.float32), np.array(strata, np.int64), *map(np.copy, parts)
        )

    @classmethod
    def mixture(cls, parts: Sequence[tuple["Profile", float]], *, regression: bool) -> "Profile":
        """Several profiles in one, each with its weight."""
        weighted: list[dict[str, Any]] = [
            vars(part) | {"shares": part.shares * np.float32(weight)} for part, weight in parts
        ]
        whole = cls(*(np.concatenate([part[name] for part in weighted]) for name in weighted[0]))
        return replace(whole, strata=np.arange(len(whole.strata))) if regression else whole

    def take(self, clusters: NDArray[Any]) -> "Profile":
        return Profile(**{name: values[clusters] for name, values in vars(self).items()})

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Values, NDArray[np.intp]]:
        """About `count` made-up rows, and the cluster of each. Every cluster has some."""
        sizes = np.ceil(count * self.shares / self.shares.sum()).astype(int)
        drawn = [
            mean
            + rng.standard_normal((size, len(axes)), np.float32) @ axes
            + rng.standard_normal((size, len(mean)), np.float32) * deviation
            for size, mean, axes, deviation in zip(
                sizes, self.means, self.directions, self.deviations, strict=True
            )
        ]
        return np.concatenate(drawn), np.repeat(np.arange(len(sizes)), sizes)

    def moments(self, stratum: int) -> tuple[Values, float]:
        """A stratum's mean, and its variance summed over the columns."""
        own = self.take(self.strata == stratum)
        mean = np.average(own.means, axis=0, weights=own.shares)
        each = np.square(own.means - mean) + np.square(own.deviations) + np.square(own.directions).sum(axis=1)
        return mean, float(np.average(each.sum(axis=1), weights=own.shares))

    def strata_of(self, rows: Rows) -> NDArray[np.int64]:
        """Each row's class, or the cluster whose targets are nearest to its own."""
        if not rows.regression:
            return rows.targets
        return scipy.cluster.vq.vq(rows.targets, self.means[:, -rows.targets.shape[1] :])[0].astype(np.int64)


def joined(rows: Rows) -> Values:
    """The columns of a profile."""
    return np.hstack([rows.features, rows.targets]) if rows.regression else rows.features


def _clusters(points: Values, most: int, rng: np.random.Generator) -> list[NDArray[np.intp]]:
    """By k-means. Clusters of a few rows are dropped."""
    numbers = np.zeros(len(points), dtype=int)
    if (count := min(most, len(points) // _ROWS_PER_CLUSTER)) > 1:
        centres = scipy.cluster.vq.kmeans(points, rng.choice(points, count, replace=False), thresh=1e-2)[0]
        numbers = scipy.cluster.vq.vq(points, centres)[0]
    return [np.flatnonzero(numbers == each) for each in np.flatnonzero(np.bincount(numbers) >= _FEWEST_ROWS)]


def _gaussian(points: Values, rng: np.random.Generator) -> Values:
    """The mean, the deviations and the directions, which a randomised SVD finds."""
    mean = points.mean(axis=0)
    centred = (points - mean).astype(float) / np.sqrt(len(points))
    basis = np.linalg.qr(centred @ (centred.T @ rng.normal(size=(len(points), 3 * _DIRECTIONS))))[0]
    _, lengths, axes = np.linalg.svd(basis.T @ centred, full_matrices=False)
    kept = (lengths[:, None] * axes)[: min(_DIRECTIONS, len(points) // _ROWS_PER_DIRECTION)]
    deviations = np.sqrt((np.square(centred).sum(axis=0) - np.square(kept).sum(axis=0)).clip(0))
    return np.vstack([mean, deviations, np.pad(kept, [(0, _DIRECTIONS - len(kept)), (0, 0)])])
