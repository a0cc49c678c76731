"""Reading a user's measurements."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from rholink.pipelines.data.dataset import Dataset

__all__ = ["Dataset", "read_features", "read_table"]


def read_table(
    path: str | Path, *, label: str | None = None, session: str | None = None, sender: str | None = None
) -> Dataset:
    """Labelled rows to train on."""
    if Path(path).suffix == ".npz":
        arrays = np.load(path)
        frame = pd.DataFrame(arrays["X"]).add_prefix("feature_")
        frame = frame.assign(label=arrays["y"], session=arrays["session"])
    else:
        frame = pd.read_csv(path)
    labels, sessions = (
        frame.pop(name).to_numpy(str) if name in frame else None
        for name in (label or "label", session or "session")
    )
    return Dataset(frame.to_numpy(float), labels, sessions, tuple(frame), Path(path).name)


def read_features(
    path: str | Path,
    feature_names: Sequence[str],
    *,
    label: str | None = None,
    session: str | None = None,
    sender: str | None = None,
    labelled: bool = False,
) -> Dataset:
    """The named columns, in this order."""
    data = read_table(path, label=label, session=session, sender=sender)
    columns = [data.feature_names.index(name) for name in feature_names]
    return Dataset(data.features[:, columns], data.labels, data.sessions, tuple(feature_names), data.source)
