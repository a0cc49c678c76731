"""A model's score on labelled rows, as plain data."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from rholink.pipelines.data.dataset import Dataset
from rholink.pipelines.data.splits import sample_indices as sample_indices
from rholink.pipelines.verdicts import grouped_accuracy_error
from rholink.quantum.backend import Backend, Result

from .model import SensingModel
from .problem import labels_of


def score(model: SensingModel, test: Dataset, *, backend: Backend | None = None) -> dict[str, Any]:
    return score_results(model, test, model.measure(test.features, backend=backend))


def score_results(model: SensingModel, test: Dataset, results: Sequence[Result]) -> dict[str, Any]:
    """Accuracy with its standard error over sessions, and `confusion[true][predicted]`.

    Classes that the model has never seen come last in `classes`, and count as wrong. Where the results
    were mitigated, `raw` holds the same scores before that.
    """
    labels = labels_of(test)
    prediction = model.classify_results(results)
    targets = model.problem.targets(labels)
    classes = pd.Index([*model.classes, *sorted(set(labels[targets < 0].tolist()))])
    true = np.where(targets < 0, classes.get_indexer(labels), targets)
    confusion = np.zeros((len(classes), len(classes)), dtype=int)
    np.add.at(confusion, (true, prediction.probabilities.argmax(axis=1)), 1)
    accuracy = float(confusion.trace() / len(labels))
    raw = raw_results(results)
    return {
        "origin": prediction.origin,
        "test_rows": len(labels),
        "test_accuracy": accuracy,
        "test_accuracy_error": grouped_accuracy_error(model.correct(test, results), test.sessions),
        "majority_rate": float(confusion.sum(axis=1).max() / len(labels)),
        "classes": classes.tolist(),
        "confusion": confusion.tolist(),
    } | ({"raw": score_results(model, test, raw)} if raw else {})


def raw_results(results: Sequence[Result]) -> list[Result]:
    """The results before mitigation, or none if nothing was corrected."""
    return [result.raw or result for result in results] if any(result.raw for result in results) else []


def score_beside_exact(model: SensingModel, test: Dataset, backend: Backend) -> dict[str, Any]:
    """`score`, with `exact_accuracy` on the same rows if `backend` is not the noiseless engine."""
    scored = score(model, test, backend=backend)
    if scored["origin"] == model.classify(test.features[:1]).origin:
        return scored
    return scored | {"exact_accuracy": score(model, test)["test_accuracy"]}
