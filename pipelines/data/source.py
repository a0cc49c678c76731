"""From a command's data options to its training and test rows."""

from collections.abc import Sequence
from copy import deepcopy
from functools import cache, partial
from pathlib import Path

from rholink.pipelines.data.beams import FEATURE_NAMES, simulate_poses
from rholink.pipelines.data.dataset import Dataset
from rholink.pipelines.data.learned import Learned
from rholink.pipelines.data.splits import Split, describe_split, split
from rholink.pipelines.data.tables import read_features, read_table
from rholink.quantum.errors import InputError

_simulated_once = cache(simulate_poses)  # One command may ask for a model's rows three times.


def load_split(
    path: str | Path | None,
    *,
    label: str | None = None,
    session: str | None = None,
    sender: str | None = None,
    test: str | Path | None = None,
    test_sessions: Sequence[str | int] | str | None = None,
    features: Sequence[str] | str | None = None,
    drop: Sequence[str] | str | None = None,
    feature_names: Sequence[str] | None = None,
    learned: Sequence[Learned] = (),
) -> Split:
    """Read and split the data at `path`, or the simulated poses if there is none.

    `test` is a second file whose columns are matched to the first by name. With `feature_names`, those
    of a saved model, the features are these columns in this order. No test row is one of `learned`.
    """
    if test is not None and test_sessions is not None:
        raise InputError("--test and --test-sessions both choose the test rows; give one of them")
    read_columns = partial(read_features, label=label, session=session, sender=sender, labelled=True)
    if path is not None and feature_names is not None:
        dataset = read_columns(path, feature_names)
    elif path is not None:
        dataset = read_table(path, label=label, session=session, sender=sender, features=features, drop=drop)
    elif features or drop or (test is None and (label or session or sender)):
        raise InputError(
            "--label, --session, --sender, --features and --drop describe a data file; give its path too"
        )
    else:
        dataset = simulated_poses_for(feature_names or FEATURE_NAMES)
    if test is None:
        return split(dataset, test_sessions, learned)
    classes = [] if dataset.labels is None else sorted(set(dataset.labels.tolist()))
    held_out = read_columns(test, dataset.feature_names, classes=classes)
    return describe_split(dataset, held_out, method="file", learned=learned)


def simulated_poses_for(feature_names: Sequence[str]) -> Dataset:
    if tuple(feature_names) != FEATURE_NAMES:
        raise InputError("the model was not trained on the simulated poses; give the path of its data")
    return deepcopy(_simulated_once())
