"""From a command's data options to its training and test rows."""

from collections.abc import Sequence
from pathlib import Path

from rholink.pipelines.data.beams import FEATURE_NAMES, simulate_poses
from rholink.pipelines.data.dataset import Dataset
from rholink.pipelines.data.splits import Split, describe_split, split
from rholink.pipelines.data.tables import read_features, read_table
from rholink.quantum.errors import InputError


def load_split(
    path: str | Path | None,
    *,
    label: str | None = None,
    session: str | None = None,
    sender: str | None = None,
    test: str | Path | None = None,
    test_sessions: Sequence[str | int] | str | None = None,
    feature_names: Sequence[str] | None = None,
) -> Split:
    """Read and split the data at `path`, or the simulated poses if there is none.

    `test` is a second file whose columns are matched to the first by name. With `feature_names`, those
    of a saved model, the features are these columns in this order.
    """
    if test is not None and test_sessions is not None:
        raise InputError("--test and --test-sessions both choose the test rows; give one of them")

    def read_matching(file: str | Path, names: Sequence[str]) -> Dataset:
        return read_features(file, names, label=label, session=session, sender=sender, labelled=True)

    if path is None:
        if test is None and (label, session, sender) != (None, None, None):
            raise InputError("--label, --session and --sender describe a data file; give its path too")
        if feature_names is not None and tuple(feature_names) != FEATURE_NAMES:
            raise InputError("the model was not trained on the simulated poses; give the path of its data")
        dataset = simulate_poses()
    elif feature_names is None:
        dataset = read_table(path, label=label, session=session, sender=sender)
    else:
        dataset = read_matching(path, feature_names)
    if test is None:
        return split(dataset, test_sessions)
    return describe_split(dataset, read_matching(test, dataset.feature_names), method="file")
