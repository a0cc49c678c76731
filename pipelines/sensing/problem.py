"""A labelled table as networks see it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from rholink.pipelines.data.dataset import Dataset
from rholink.pipelines.data.names import class_name, column_key, listed, natural_order, public_column
from rholink.pipelines.data.request import ReadRequest
from rholink.pipelines.data.splits import labels_of
from rholink.quantum.errors import InputError

from .scaler import Scaler
from .trainer import Rows


@dataclass(frozen=True)
class Problem:
    """What the training rows fix for every later row: its features, their scaling and the classes."""

    feature_names: tuple[str, ...]
    classes: tuple[str, ...]
    scaler: Scaler

    @classmethod
    def of(cls, train: Dataset) -> "Problem":
        classes = natural_order(set(labels_of(train).tolist()))
        if len(classes) < 2:
            raise InputError(f"The training rows hold one class, {classes[0]!r}; at least two are needed.")
        return cls(tuple(train.feature_names), tuple(classes), Scaler.fit(train.features))

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of features and of classes."""
        return len(self.feature_names), len(self.classes)

    @property
    def public_names(self) -> list[str]:
        """The features as files name them. They match the same columns."""
        return [*map(public_column, self.feature_names)]

    def rows(self, dataset: Dataset) -> Rows:
        return Rows(self.scaler(dataset.features), self.targets(labels_of(dataset)))

    def targets(self, labels: ArrayLike) -> NDArray[np.int64]:
        """A class that training never saw gets the number -1, which no prediction matches."""
        numbers = {class_name(name): number for number, name in enumerate(self.classes)}
        numbers |= {name: number for number, name in enumerate(self.classes)}
        rows, names = pd.factorize(np.asarray(labels).astype(str).ravel())
        return np.array([numbers.get(name, numbers.get(class_name(name), -1)) for name in names], int)[rows]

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
        return np.asarray(features, dtype=np.float64)
