"""The classical methods that a referee would ask for, each with its grid and the rows that it can afford.

Targets are class numbers from 0 with none skipped, or standardised numbers `(rows, targets)`.
"""

import math
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from typing import Any, NamedTuple, Protocol

import numpy as np
from joblib import cpu_count
from numpy.typing import NDArray
from sklearn import ensemble
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import euclidean_distances, rbf_kernel
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize
from sklearn.svm import SVC, SVR

from rholink.pipelines.records import Json

from .svm import predict_svm

Array = NDArray[Any]
Trials = Iterator[tuple[Json, Array]]
# Each column standardised; all columns on one scale, from the lowest reading; the square of that; and the
# QNN's own `FingerprintScaler`, on a table that it suits.
STANDARD, COMMON, SQUARED, FINGERPRINT = "standard", "common", "squared", "fingerprint"
TREES = 200
_BLOCK_ROWS = 1024


class Examples(NamedTuple):
    features: NDArray[np.float32]
    targets: Array
    weights: NDArray[np.float64]

    @property
    def regression(self) -> bool:
        return self.targets.ndim == 2

    @property
    def outputs(self) -> int:
        return self.targets.shape[1] if self.regression else int(self.targets.max()) + 1

    @property
    def values(self) -> Array:
        """What a prediction averages: the targets, or a column of 1 and 0 for each class."""
        return self.targets if self.regression else np.eye(self.outputs, dtype=np.float32)[self.targets]

    def decide(self, values: Array) -> Array:
        return values if self.regression else values.argmax(axis=1)


class Learner(Protocol):
    """`names` are for classes and for targets.

    Tuning tries each of `scalings` of the features, and where readings are missing, as in a radio
    fingerprint, also each of `fingerprint_scalings`.
    """

    names: tuple[str, str]
    scalings: tuple[str, ...] = (STANDARD,)
    fingerprint_scalings: tuple[str, ...] = (COMMON,)

    def trials(self, rows: Examples, held: Array, scaling: str, seed: int) -> Trials:
        """Each setting of the grid, the usual one first, with its predictions for the features `held`."""

    def predict(self, settings: Json, rows: Examples, features: Array, seed: int) -> Array:
        """Fits the rows, and predicts for these features."""

    def max_rows(self, features: int, outputs: int, supporting: float) -> int:
        """What it can fit in about half a minute. An SVM would have `supporting` vectors for each row."""
        return min(50_000, 20_000_000 // features, 10_000_000 // outputs)


class SupportVectors(Learner):
    """An RBF kernel. `gamma` is a multiple of scikit-learn's default."""

    names = ("Tuned SVM", "Tuned SVR")
    scalings, fingerprint_scalings = (STANDARD, COMMON), (SQUARED,)
    _MANY_CLASSES = 100
    _MAX_ITERATIONS_PER_ROW = 50

    def trials(self, rows: Examples, held: Array, scaling: str, seed: int) -> Trials:
        known = rows.features.astype(float)
        distances = [euclidean_distances(each, known, squared=True) for each in (known, held.astype(float))]
        # Every pair of classes is a machine of its own.
        many = rows.outputs > self._MANY_CLASSES
        for gamma in (1,) if many else (1, 0.25, 4, 0.0625):
            among, across = (np.exp(each * (-gamma * self._unit(rows))) for each in distances)
            for cost in (1, 10) if many else (1, 10, 100, 0.2):
                machines = self._fit(rows, among, C=cost, kernel="precomputed")
                predicted = np.column_stack([each.predict(across) for each in machines])
                yield {"C": cost, "gamma": gamma}, predicted if rows.regression else predicted[:, 0]

    def predict(self, settings: Json, rows: Examples, features: Array, seed: int) -> Array:
        gamma = settings["gamma"] * self._unit(rows)
        machines = self._fit(rows, rows.features, C=settings["C"], gamma=gamma)
        if not rows.regression:
            return predict_svm(machines[0], features)
        duals = np.zeros(rows.targets.shape)
        for dual, machine in zip(duals.T, machines, strict=True):
            dual[machine.support_] = machine.dual_coef_[0]
        known = rows.features.astype(float)
        sums = [rbf_kernel(block.astype(float), known, gamma=gamma) @ duals for block in _blocks(features)]
        return np.concatenate(sums) + [machine.intercept_[0] for machine in machines]

    def max_rows(self, features: int, outputs: int, supporting: float) -> int:
        affordable = math.isqrt(int(4.5e10 / ((features + 30) * supporting)))
        return min(affordable, super().max_rows(features, outputs, supporting))

    def _unit(self, rows: Examples) -> float:
        return 1 / (rows.features.var(axis=0, dtype=float).sum() or 1)

    def _fit(self, rows: Examples, inputs: Array, **options: Any) -> list[SVC | SVR]:
        options["max_iter"] = self._MAX_ITERATIONS_PER_ROW * len(inputs)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            if rows.regression:
                with ThreadPoolExecutor(cpu_count()) as threads:  # libsvm lets go of Python's lock.
                    return list(
                        threads.map(
                            lambda one: SVR(epsilon=0.01, **options).fit(inputs, one, rows.weights),
                            rows.targets.T,
                        )
                    )
            return [SVC(**options).fit(inputs, rows.targets, rows.weights)]


class Linear(Learner):
    """Written out, since scikit-learn's LDA takes no weights. For targets, ridge regression."""

    names = ("Tuned LDA", "Tuned ridge")

    def trials(self, rows: Examples, held: Array, scaling: str, seed: int) -> Trials:
        shrinkages = (0.01, 1e-4, 0.1, 0.3, 0.6, 0.9)
        predictions = self._predictions(rows, held, shrinkages)
        return zip(({"shrinkage": each} for each in shrinkages), predictions, strict=True)

    def predict(self, settings: Json, rows: Examples, features: Array, seed: int) -> Array:
        return next(self._predictions(rows, features, (settings["shrinkage"],)))

    def _predictions(self, rows: Examples, features: Array, shrinkages: tuple[float, ...]) -> Iterator[Array]:
        shares = rows.weights / rows.weights.sum()
        if rows.regression:
            for shrinkage in shrinkages:
                ridge = Ridge(shrinkage / (1 - shrinkage)).fit(
                    rows.features.astype(float), rows.targets, shares
                )
                yield ridge.predict(features).reshape(len(features), -1)
            return
        members = rows.values * shares[:, None]
        priors = members.sum(axis=0)
        means = members.T @ rows.features / priors[:, None]
        spread = (rows.features - means[rows.targets]) * np.sqrt(shares)[:, None]
        _, deviations, axes = np.linalg.svd(spread, full_matrices=False)
        for shrinkage in shrinkages:
            along = (1 - shrinkage) * deviations**2
            floor = shrinkage * (np.square(deviations).sum() / spread.shape[1] or 1)
            slopes = (means - (means @ axes.T * (along / (along + floor))) @ axes) / floor
            offsets = np.log(priors) - (means * slopes).sum(axis=1) / 2
            yield np.concatenate([(block @ slopes.T + offsets).argmax(1) for block in _blocks(features)])


class ExtraTrees(Learner):
    """Grown a few at a time and then dropped, since 200 trees of a large table would take gigabytes."""

    names = ("Tuned extra trees", "Tuned extra trees")
    _VALUES_AT_ONCE = 5_000_000

    def trials(self, rows: Examples, held: Array, scaling: str, seed: int) -> Trials:
        width = rows.features.shape[1]
        root = round(math.sqrt(width))
        for tried, leaf in product(dict.fromkeys([root, min(3 * root, width, 100)]), (1, 5)):
            settings = {"max_features": tried, "min_samples_leaf": leaf}
            yield settings, self.predict(settings, rows, held, seed)

    def predict(self, settings: Json, rows: Examples, features: Array, seed: int) -> Array:
        kind = ensemble.ExtraTreesRegressor if rows.regression else ensemble.ExtraTreesClassifier
        targets = rows.targets[:, 0] if rows.targets.shape[1:] == (1,) else rows.targets
        total = np.zeros((len(features), rows.outputs), np.float32)
        at_once = math.ceil(self._VALUES_AT_ONCE / (len(targets) * (rows.outputs + 8)))
        random = np.random.RandomState(seed % 2**32)
        for grown in range(0, TREES, at_once):
            forest = kind(min(at_once, TREES - grown), **settings, random_state=random, n_jobs=-1)
            forest.fit(rows.features, targets, rows.weights).set_params(n_jobs=1)  # Sums keep their order.
            vote = forest.predict if rows.regression else forest.predict_proba
            for block, sums in zip(_blocks(features, 16), _blocks(total, 16), strict=True):
                sums += len(forest) / TREES * vote(block).reshape(sums.shape)
        return rows.decide(total)


class Boosting(Learner):
    """Each round grows a tree for each class or target, so a table with many gets fewer rounds."""

    names = ("Tuned boosting", "Tuned boosting")
    _MAX_ROUNDS, _MAX_TREES, _MAX_TREE_FEATURES = 200, 1000, 250_000

    def trials(self, rows: Examples, held: Array, scaling: str, seed: int) -> Trials:
        trees = min(self._MAX_TREES, self._MAX_TREE_FEATURES // rows.features.shape[1])
        rounds = min(self._MAX_ROUNDS, trees // rows.outputs, 10 + len(rows.targets) // 4)
        if rounds < 10:
            return
        for leaves in (16, 4):
            models = self._fit({"max_leaf_nodes": leaves, "max_iter": rounds}, rows, seed)
            stages = list(zip(*(each.staged_predict(held) for each in models), strict=True))
            for done in (rounds, rounds // 2, rounds // 4):
                predicted = np.column_stack(stages[done - 1]) if rows.regression else stages[done - 1][0]
                yield {"max_leaf_nodes": leaves, "max_iter": done}, predicted

    def predict(self, settings: Json, rows: Examples, features: Array, seed: int) -> Array:
        predicted = np.column_stack([each.predict(features) for each in self._fit(settings, rows, seed)])
        return predicted if rows.regression else predicted[:, 0]

    def _fit(self, settings: Json, rows: Examples, seed: int) -> list[Any]:
        options = settings | {
            "learning_rate": 0.15,
            "max_features": 0.3,
            "max_bins": 63,
            "l2_regularization": 1,
            "min_samples_leaf": min(10, 1 + len(rows.targets) // (10 * rows.outputs)),
            "early_stopping": False,  # It would validate on random rows, whose neighbours it has seen.
            "random_state": seed % 2**32,
        }
        weights = rows.weights if np.ptp(rows.weights) else None  # Binning with weights is slow.
        if rows.regression:
            kind, columns = ensemble.HistGradientBoostingRegressor, rows.targets.T
        else:
            kind, columns = ensemble.HistGradientBoostingClassifier, rows.targets[None]
        return [kind(**options).fit(rows.features, column, weights) for column in columns]


class Neighbours(Learner):
    """Each neighbour counts by its weight over its distance. Sørensen's distance suits fingerprints."""

    names = ("Tuned kNN", "Tuned kNN")
    scalings, fingerprint_scalings = (STANDARD, COMMON), (SQUARED,)
    _COUNTS = (5, 1, 3, 9, 15, 31, 63)

    def trials(self, rows: Examples, held: Array, scaling: str, seed: int) -> Trials:
        for metric in ("euclidean", "braycurtis" if scaling == SQUARED else "cosine"):
            counts = list(dict.fromkeys(min(count, len(rows.targets)) for count in self._COUNTS))
            for count, predicted in zip(counts, self._predictions(rows, held, metric, counts), strict=True):
                yield {"k": count, "metric": metric}, predicted

    def predict(self, settings: Json, rows: Examples, features: Array, seed: int) -> Array:
        return self._predictions(rows, features, settings["metric"], [settings["k"]])[0]

    def _predictions(self, rows: Examples, features: Array, metric: str, counts: list[int]) -> list[Array]:
        known, values = rows.features, rows.values
        if metric == "cosine":  # The Euclidean distance between unit vectors, which is much quicker.
            known, features, metric = normalize(known), normalize(features), "euclidean"
        index = NearestNeighbors(n_neighbors=max(counts), metric=metric, algorithm="brute").fit(known)
        parts: list[list[Array]] = [[] for _ in counts]
        for block in _blocks(features):
            distances, nearest = index.kneighbors(block)
            pulls = rows.weights[nearest] / (np.nan_to_num(distances) + 1e-9)
            for part, count in zip(parts, counts, strict=True):
                pull = pulls[:, :count] / pulls[:, :count].sum(axis=1, keepdims=True)
                part.append(rows.decide(np.einsum("rk,rko->ro", pull, values[nearest[:, :count]])))
        return [np.concatenate(part) for part in parts]


LEARNERS: tuple[Learner, ...] = (SupportVectors(), Linear(), ExtraTrees(), Boosting(), Neighbours())


def _blocks(features: Array, times: int = 1) -> list[Array]:
    return np.array_split(features, math.ceil(len(features) / (times * _BLOCK_ROWS)))
