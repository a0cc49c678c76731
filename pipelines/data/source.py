"""From a command's data options to its training and test rows."""

from collections.abc import Sequence
from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import Any

from rholink.pipelines.data.beams import FEATURE_NAMES, simulate_poses
from rholink.pipelines.data.dataset import Dataset
from rholink.pipelines.data.learned import Learned
from rholink.pipelines.data.missing import evident_mark, is_marked, unannounced_mark
from rholink.pipelines.data.splits import Split, describe_split, split
from rholink.pipelines.data.tables import read_features, read_table
from rholink.pipelines.data.windows import windows
from rholink.quantum.errors import InputError

_simulated_once = cache(simulate_poses)  # One command may ask for a model's rows three times.


def load_split(
    path: str | Path | None,
    *,
    label: str | None = None,
    target: Sequence[str] | str | None = None,
    session: str | None = None,
    sender: str | None = None,
    test: str | Path | None = None,
    test_sessions: Sequence[str | int] | str | None = None,
    features: Sequence[str] | str | None = None,
    drop: Sequence[str] | str | None = None,
    missing: float | str | None = None,
    window: int | None = None,
    feature_names: Sequence[str] | None = None,
    learned: Sequence[Learned] = (),
) -> Split:
    """Read and split the data at `path`, or the simulated poses if there is none.

    `test` is a second file whose columns are matched to the first by name. With `feature_names`, those
    of a saved model, the features are these columns in this order. No test row is one of `learned`.
    """
    if test is not None and test_sessions is not None:
        raise InputError("--test and --test-sessions both choose the test rows; give one of them")
    roles: dict[str, Any] = {"label": label, "target": target, "session": session, "sender": sender}
    if path is not None and feature_names is not None:
        dataset = read_features(path, feature_names, labelled=True, missing=missing, **roles)
    elif path is None and test is not None:  # The roles are those of the test file.
        dataset = load_table(None, feature_names, features=features, drop=drop, target=target)
    else:
        dataset = load_table(path, feature_names, features=features, drop=drop, missing=missing, **roles)
    if test is None:
        return split(windows(dataset, window), test_sessions, learned)
    classes = [] if dataset.labels is None else sorted(set(dataset.labels.tolist()))
    mark = dataset.missing if missing is None else missing
    held_out = read_features(
        test, dataset.feature_names, labelled=True, classes=classes, missing=mark, **roles
    )
    if (
        missing is None
        and (other := evident_mark(held_out.features, held_out.source))
        and not is_marked(dataset.features, other).any()
    ):
        raise unannounced_mark(other, held_out.source)
    return describe_split(windows(dataset, window), windows(held_out, window), method="file", learned=learned)


def load_table(path: str | Path | None, names: Sequence[str] | None = None, **options: Any) -> Dataset:
    """All rows at `path`, or the simulated poses for a model with these feature `names`."""
    if path is not None:
        return read_table(path, **options)
    if given := [f"--{name}" for name, value in options.items() if value is not None]:
        raise InputError(f"{', '.join(given)}: such options describe a data file; give its path too")
    return simulated_poses_for(names or FEATURE_NAMES)


def simulated_poses_for(feature_names: Sequence[str]) -> Dataset:
    if tuple(feature_names) != FEATURE_NAMES:
        raise InputError("the model was not trained on the simulated poses; give the path of its data")
    return deepcopy(_simulated_once())
