"""A labelled table as networks see it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from rholink.pipelines.data.dataset import Dataset
from rholink.pipelines.data.missing import readings
from rholink.pipelines.data.names import class_name, column_key, listed, natural_order, public_column
from rholink.pipelines.data.request import ReadRequest
from rholink.pipelines.data.splits import labels_of
from rholink.quantum.errors import InputError

from .scaler import FingerprintScaler, Scaler, TargetScaler
from .settings import QNNRecipe
from .trainer import Rows

# Classes are uneven if the largest has over this many times the rows of the smallest.
_UNEVEN = 3
# A class of a few stray rows must not count as much as all the rows of another.
_MAX_CLASS_WEIGHT = 20


@dataclass(frozen=True)
class Problem:
    """What the training rows fix for every later row: its features, their scaling, and classes or targets.

    Attributes:
        classes: Empty for a regression, which has `target_names` and a `target_scaler` instead.
        class_weights: What a row of each class counts in training, or None if all count alike.
        missing: What marked a missing reading in the training table.
        window: How many rows a window has. `feature_names` are a row's, and the `scaler` is of windows.
    """

    feature_names: tuple[str, ...]
    classes: tuple[str, ...]
    scaler: Scaler
    target_names: tuple[str, ...] = ()
    target_scaler: TargetScaler | None = None
    class_weights: tuple[float, ...] | None = None
    missing: str | None = None
    window: int = 1

    @classmethod
    def of(cls, train: Dataset, *, balanced: bool = True, fingerprints: bool = False) -> "Problem":
        """`balanced` and `fingerprints` are as in `QNNRecipe`."""
        names = tuple(train.as_read.feature_names)
        scaler = FingerprintScaler if fingerprints and FingerprintScaler.suits(train.features) else Scaler
        problem = cls(names, (), scaler.fit(train.features), missing=train.missing, window=train.window)
        if train.targets is not None:
            return replace(
                problem, target_names=train.target_names, target_scaler=TargetScaler.fit(train.targets)
            )
        classes = natural_order(set(labels_of(train).tolist()))
        if len(classes) < 2:
            raise InputError(f"The training rows hold one class, {classes[0]!r}; at least two are needed.")
        sizes = pd.Series(labels_of(train)).value_counts()[classes].to_numpy()
        if not balanced or sizes.max() <= _UNEVEN * sizes.min():
            return replace(problem, classes=tuple(classes))
        weights = np.minimum(sizes.max() / sizes, _MAX_CLASS_WEIGHT)
        weights /= np.average(weights, weights=sizes)
        return replace(problem, classes=tuple(classes), class_weights=tuple(weights.tolist()))

    @classmethod
    def for_recipe(cls, train: Dataset, recipe: QNNRecipe) -> "Problem":
        return cls.of(train, balanced=recipe.balanced, fingerprints=recipe.fingerprints)

    @property
    def regression(self) -> bool:
        return self.target_scaler is not None

    @property
    def output_names(self) -> tuple[str, ...]:
        return self.classes or self.target_names

    @property
    def outputs(self) -> int:
        return len(self.output_names)

    @property
    def target_unit(self) -> float:
        """What turns a distance between standardised targets into the table's units."""
        return self.target_scaler.scale if self.target_scaler else 1

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of features and of outputs."""
        return len(self.scaler.mean), self.outputs

    @property
    def public_names(self) -> list[str]:
        """The features as files name them. They match the same columns."""
        return [*map(public_column, self.feature_names)]

    def rows(self, dataset: Dataset, sample_weight: ArrayLike | None = None) -> Rows:
        """A row's weight is its class's weight times its `sample_weight`."""
        weights = checked_weights(sample_weight, len(dataset))
        if self.target_scaler is None:
            targets: NDArray[Any] = self.targets(labels_of(dataset))
        elif dataset.targets is None or dataset.targets.shape[1] != self.outputs:
            raise InputError(f"{dataset.source} lacks the model's targets {listed(self.target_names)}.")
        else:
            targets = self.target_scaler(dataset.targets)
        if self.class_weights is not None:
            by_class = np.array([*self.class_weights, 1.0])[targets]  # The last is for an unknown class.
            weights = by_class if weights is None else by_class * weights
        features = self.scaler(dataset.features)
        return Rows(features, targets, None if weights is None else weights.astype(np.float32))

    def targets(self, labels: ArrayLike) -> NDArray[np.int64]:
        """A class that training never saw gets the number -1, which no prediction matches."""
        numbers = {class_name(name): number for number, name in enumerate(self.classes)}
        numbers |= {name: number for number, name in enumerate(self.classes)}
        rows, names = pd.factorize(np.asarray(labels).astype(str).ravel())
        return np.array([numbers.get(name, numbers.get(class_name(name), -1)) for name in names], int)[rows]

    def target_order(self, names: Iterable[Any]) -> list[int] | None:
        """Where each of the model's targets stands among these names, if all of them do."""
        keys = [column_key(str(name)) for name in names]
        wanted = [column_key(name) for name in self.target_names]
        found = wanted and all(keys.count(key) == 1 for key in wanted)
        return [keys.index(key) for key in wanted] if found else None

    def target_columns(self, targets: ArrayLike) -> ArrayLike:
        """A data frame's targets in the model's order. Under other names, they stay as they stand."""
        order = self.target_order(getattr(targets, "columns", ()))
        return targets if order is None else pd.DataFrame(targets).iloc[:, order]

    def columns(self, features: ArrayLike) -> NDArray[np.float64]:
        """A data frame's columns in the model's order. Where either side has no names, as they stand."""
        given = list(getattr(features, "columns", []))
        keys = [column_key(str(name)) for name in given]
        wanted = [column_key(name) for name in self.feature_names]
        if set(self.feature_names) <= set(given):
            features = features[list(self.feature_names)]  # type: ignore[index,call-overload]
        elif set(wanted) <= set(keys) and len(set(keys)) == len(keys):
            features = features[[given[keys.index(key)] for key in wanted]]  # type: ignore[index,call-overload]
        elif (
            any(isinstance(name, str) for name in given)
            and not ReadRequest(feature_names=self.feature_names).unnamed
        ):
            missing = [name for name, key in zip(self.feature_names, wanted, strict=True) if key not in keys]
            raise InputError(f"The data frame lacks the model's columns {listed(missing or given)}.")
        return readings(features, self.missing)


def checked_weights(sample_weight: ArrayLike | None, rows: int) -> NDArray[np.float64] | None:
    """A user's weights, scaled to a mean of 1. None if they are all alike."""
    if sample_weight is None:
        return None
    try:
        weights = np.asarray(sample_weight, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError("sample_weight must hold numbers.") from None
    if weights.shape != (rows,):
        raise InputError(f"sample_weight needs one number for each of {rows:,} rows; got {weights.shape}.")
    if not (np.isfinite(weights).all() and (weights >= 0).all() and weights.any()):
        raise InputError("The weights in sample_weight must be finite and not negative, and not all zero.")
    weights = weights / weights.max()
    return None if (weights == 1).all() else weights / weights.mean()
