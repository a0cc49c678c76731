"""Where a model's data came from, and which rows of a table may score it."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from rholink.pipelines.data.copies import Mask, copied_rows
from rholink.pipelines.data.dataset import Dataset
from rholink.pipelines.data.learned import Learned
from rholink.pipelines.data.source import simulated_poses_for
from rholink.pipelines.data.splits import (
    Split,
    describe_scored,
    describe_split,
    held_out_rows,
    in_named_sessions,
    sessions_in_order,
)
from rholink.pipelines.data.tables import read_features
from rholink.pipelines.files import public_name
from rholink.pipelines.settings import DataSource
from rholink.quantum.errors import InputError

from .model import SensingModel
from .problem import labels_of

READING = ("label", "session", "sender")
SPLITTING = ("test", "test_sessions")
CHOOSING = ("features", "drop")


def digest(dataset: Dataset) -> str:
    """Changes with any feature or label, and not with the name or the layout of the file."""
    labels = "\n".join(labels_of(dataset).tolist()).encode()
    return hashlib.sha256(dataset.features.astype("<f4").tobytes() + labels).hexdigest()


def record(path: Path | None, options: Mapping[str, Any], split: Split) -> dict[str, Any]:
    """What `SensingModel.data` holds of a split that `load_split(path, **options)` made.

    The sender is left out, since a MAC address identifies someone's device.
    """
    test = options.get("test")
    options = {name: value for name, value in options.items() if name not in ("sender", *CHOOSING)}
    return {
        "path": path and Path(path).resolve(),
        "options": {**options, "test": test and Path(test).resolve()},
        "simulated": split.train.simulated,
        "train_sha256": digest(split.train),
        "test_sha256": digest(split.held_out),
        "sketched": True,
    }


def with_origin(
    model: SensingModel, split: Split, data: dict[str, Any], parents: Sequence[Learned] = ()
) -> SensingModel:
    own = Learned.of(split.train, None if split.facts.method == "file" else split.held_out)
    return replace(model, data=data | {"sketched": True}, learned=(own, *parents))


def read_rows(model: SensingModel, source: DataSource, *, labelled: bool = True) -> Dataset:
    """A table as the model takes it. Its own label and session columns need not be named again."""
    if source.data is None:
        return simulated_poses_for(model.feature_names)
    usual = {f"usual_{name}": model.data.get("options", {}).get(name) for name in ("label", "session")}
    reading = {name: getattr(source, name) for name in READING}
    return read_features(
        source.data, model.feature_names, labelled=labelled, classes=model.classes, **usual, **reading
    )


def recorded_split(model: SensingModel, sender: str | None = None) -> Split:
    """The split that the model was trained and scored on, read again and checked."""
    saved, cure = model.data, "name a labelled table as DATA"
    if not saved:
        raise InputError(f"This model does not record its data; {cure}.")
    test_file = saved["options"]["test"]
    for path in (saved["path"], test_file):
        if path and not Path(path).exists():
            raise InputError(f"This model's data, {public_name(path)}, is no longer there; {cure}.")
    table = read_rows(model, DataSource(data=saved["path"], sender=sender))
    if test_file:
        splits = [("file", table, read_rows(model, DataSource(data=test_file, sender=sender)))]
    else:
        splits = [(how, table.take(~held), table.take(held)) for how, held in _usual_splits(model, table)]
    for method, train, test in splits:
        if (digest(train), digest(test)) == (saved["train_sha256"], saved["test_sha256"]):
            return describe_split(train, test, method=method, learned=model.learned)
    raise InputError(f"This model's data, {table.source}, has changed since training; {cure}.")


def learned_by(model: SensingModel, sender: str | None = None) -> tuple[Learned, ...]:
    """A model of format 1 knows its rows only as long as its table is where it was."""
    if model.data and not model.data.get("sketched"):
        with suppress(InputError):
            return with_origin(model, recorded_split(model, sender), {}, model.learned).learned
    return model.learned


def rows_to_score(model: SensingModel, path: Path | None, options: Mapping[str, Any]) -> tuple[Dataset, Any]:
    rows = unseen_rows(model, DataSource(data=path, **options))
    return rows, rows.facts


def unseen_rows(model: SensingModel, source: DataSource) -> Dataset:
    """The rows of a table, or of its test part, that the model has not learned from, with their `facts`.

    Without a table, they are its own held-out rows.
    """
    if source.data is None:
        for name, value in vars(source).items():
            if value is not None and name != "sender":
                raise InputError(f"--{name.replace('_', '-')} describes a table; name it as DATA.")
        return recorded_split(model, source.sender).test
    test_file, sessions = source.test, source.test_sessions
    if test_file is not None and sessions is not None:
        raise InputError("--test and --test-sessions both choose the test rows; give one of them")
    table = read_rows(model, replace(source, data=test_file or source.data))
    learned, own = learned_by(model, source.sender), _own_training_rows(model, table)
    if own.any() and not learned:
        learned = (Learned.of(table.take(own)),)
    seen = own | copied_rows(learned, table)
    if own.all() and test_file is None and sessions is None:
        with suppress(InputError):  # The model was scored on a second file, which may still be there.
            return recorded_split(model, source.sender).test
    if sessions is not None:
        chosen = in_named_sessions(table, sessions)
        table, seen = table.take(chosen), seen[chosen]
    return describe_scored(table, seen, learned)


def _usual_splits(model: SensingModel, table: Dataset) -> Iterator[tuple[str, Mask]]:
    """Held-out rows by the model's own options. Its table's sessions may have gone unrecognised."""
    for each in (table, replace(table, sessions=None)):
        with suppress(InputError):
            yield held_out_rows(each, model.data["options"].get("test_sessions"))


def _own_training_rows(model: SensingModel, table: Dataset) -> Mask:
    """The part of the table that the model's checksums or its scaler prove to be its training part."""
    if model.data:
        masks = [~held for _, held in _usual_splits(model, table)] + [np.ones(len(table), dtype=bool)]
        for mask in masks:
            if digest(table.take(mask)) == model.data["train_sha256"]:
                return mask
        if not model.data.get("sketched"):
            for mask in (*masks, *_before_additions(model, table)):
                if model.problem.scaler.describes(table.features[mask]):
                    return mask
    return np.zeros(len(table), dtype=bool)


def _before_additions(model: SensingModel, table: Dataset) -> Iterator[Mask]:
    """The first rows or sessions, up to where their mean is that of the training rows."""
    rows, scaled = np.arange(len(table)), model.problem.scaler(table.features)
    orders = [rows]
    if table.sessions is not None:
        rank = {name: place for place, name in enumerate(sessions_in_order(table))}
        orders.append(np.argsort([rank[name] for name in table.sessions.tolist()], kind="stable"))
        with suppress(InputError):
            if named := model.data["options"].get("test_sessions"):
                kept = ~in_named_sessions(table, named)
                orders = [order[kept[order]] for order in orders]
    for order in orders:
        drift = np.median(abs(scaled[order].cumsum(axis=0, dtype=float)), axis=1) / (1 + rows[: len(order)])
        yield np.isin(rows, order[: drift.argmin() + 1] if len(order) else [])


def read_for(model: SensingModel, path: Path | None, *, labelled: bool = True, **reading: Any) -> Dataset:
    return read_rows(model, DataSource(data=path, **reading), labelled=labelled)
