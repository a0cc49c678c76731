"""A labelled table as networks see it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rholink.pipelines.data.dataset import Dataset
from rholink.pipelines.data.names import natural_order
from rholink.quantum.errors import InputError

from .scaler import Scaler
from .trainer import Rows


def labels_of(dataset: Dataset) -> NDArray[np.str_]:
    if dataset.labels is None:
        raise InputError(f"{dataset.source} has no labels; name their column with --label.")
    return dataset.labels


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

    def rows(self, dataset: Dataset) -> Rows:
        """A class that training never saw gets the number -1, which no prediction matches."""
        targets = pd.Index(self.classes).get_indexer(labels_of(dataset))
        return Rows(self.scaler(dataset.features), targets.astype(np.int64))
