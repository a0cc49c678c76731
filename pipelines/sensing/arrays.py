"""Arrays and data frames from Python, as the table that a trained model would have read."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rholink.pipelines.data.dataset import Dataset, Texts
from rholink.pipelines.data.names import listed
from rholink.pipelines.data.windows import windows
from rholink.quantum.errors import InputError

from .problem import Problem


def as_cases(problem: Problem, features: ArrayLike) -> NDArray[np.float64]:
    """What the scaler takes. Rows are cut into windows as one recording, unless they are already."""
    if problem.window == 1:
        return problem.columns(features)
    if isinstance(features, np.ndarray) and features.shape[1:] == problem.shape[:1]:
        return features.astype(float, copy=False)
    return as_table(problem, features).features


def as_table(
    problem: Problem, features: ArrayLike, answers: ArrayLike | None = None, groups: ArrayLike | None = None
) -> Dataset:
    """`answers` are labels or targets, and `groups` name each row's session or recording."""
    frames, names = problem.columns(features), problem.feature_names
    if frames.ndim != 2 or frames.shape[1] != len(names):
        raise InputError(f"The model takes rows of {len(names)} features, got shape {frames.shape}.")
    if np.isinf(frames).any():
        raise InputError("The features hold an infinite number; write a missing reading as NaN.")
    sessions = None if groups is None else _texts("groups", groups, len(frames))
    table = Dataset(frames, None, sessions, names, "X", missing=problem.missing)
    if answers is not None and problem.regression:
        targets = np.asarray(problem.target_columns(answers))
        targets = targets[:, None] if targets.ndim == 1 else targets
        shape = (len(frames), problem.outputs)
        if targets.dtype.kind not in "biuf" or targets.shape != shape or not np.isfinite(targets).all():
            raise InputError(f"y needs a number for {listed(problem.target_names)} in each row: {shape}.")
        table = replace(table, targets=targets.astype(float), target_names=problem.target_names)
    elif answers is not None:
        labels = _texts("y", answers, len(frames))
        numbers = problem.targets(labels)
        table = replace(table, labels=np.where(numbers < 0, labels, np.array(problem.classes)[numbers]))
    return windows(table, problem.window)


def _texts(name: str, values: ArrayLike, rows: int) -> Texts:
    texts = np.asarray(values).astype(str)
    if texts.shape not in ((rows,), (rows, 1)):
        raise InputError(f"{name} needs one value for each of {rows:,} rows; got shape {texts.shape}.")
    return texts.ravel()
