"""Where a model's data came from, so that its held-out rows can be found again."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rholink.pipelines.data.dataset import Dataset
from rholink.pipelines.data.source import load_split
from rholink.pipelines.data.splits import Split
from rholink.pipelines.data.tables import read_features
from rholink.quantum.errors import InputError

from .model import SensingModel
from .problem import labels_of

READING = ("label", "session", "sender")
SPLITTING = ("test", "test_sessions")


def digest(dataset: Dataset) -> str:
    """Changes with any feature or label, and not with the name or the layout of the file."""
    labels = "\n".join(labels_of(dataset).tolist()).encode()
    return hashlib.sha256(dataset.features.astype("<f4").tobytes() + labels).hexdigest()


def record(path: Path | None, options: Mapping[str, Any], split: Split) -> dict[str, Any]:
    """What `SensingModel.data` holds of a split that `load_split(path, **options)` made.

    The sender is left out, since a MAC address identifies someone's device.
    """
    test = options.get("test")
    options = {name: value for name, value in options.items() if name != "sender"}
    return {
        "path": path and str(Path(path).resolve()),
        "options": {**options, "test": test and str(Path(test).resolve())},
        "simulated": split.train.simulated,
        "train_sha256": digest(split.train),
        "test_sha256": digest(split.test),
    }


def recorded_split(model: SensingModel, sender: str | None = None) -> Split:
    """The split that the model was trained and scored on, read again and checked."""
    saved, cure = model.data, "name a labelled table as DATA"
    if not saved:
        raise InputError(f"This model does not record its data; {cure}.")
    for path in (saved["path"], saved["options"]["test"]):
        if path and not Path(path).exists():
            raise InputError(f"This model's data, {path}, is no longer there; {cure}.")
    split = load_split(saved["path"], **saved["options"], sender=sender, feature_names=model.feature_names)
    if (digest(split.train), digest(split.test)) != (saved["train_sha256"], saved["test_sha256"]):
        raise InputError(f"This model's data, {split.train.source}, has changed since training; {cure}.")
    return split


def rows_to_score(
    model: SensingModel, path: Path | None, options: Mapping[str, Any]
) -> tuple[Dataset, dict[str, Any]]:
    """The rows that `evaluate` scores, and facts about them.

    Those are the held-out rows if `path` is None or holds the model's own data, the test part if
    `options` choose one, and otherwise all rows.
    """
    given = {name: value for name, value in options.items() if value is not None}
    if path is None:
        sender = given.pop("sender", None)
        if given:
            raise InputError(f"--{next(iter(given)).replace('_', '-')} describes a table; name it as DATA.")
        split = recorded_split(model, sender)
        return split.test, split.facts
    if given.keys() & SPLITTING:
        split = load_split(path, **given, feature_names=model.feature_names)
        return split.test, split.facts
    if own := _own_split(model, path, given):
        return own.test, own.facts
    dataset = read_features(path, model.feature_names, **given, labelled=True)
    return dataset, {
        "source": dataset.source,
        "simulated": dataset.simulated,
        "description": f"All {len(dataset):,} rows of {dataset.source}.",
        "notes": [
            *dataset.notes,
            "If the model trained on some of them, hold those out with --test-sessions.",
        ],
    }


def _own_split(model: SensingModel, path: Path, given: Mapping[str, Any]) -> Split | None:
    if not model.data:
        return None
    try:
        split = load_split(path, **{**model.data["options"], **given}, feature_names=model.feature_names)
    except InputError:  # Other data need not split as the model's did.
        return None
    return split if digest(split.train) == model.data["train_sha256"] else None
