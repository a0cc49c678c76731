"""Where a model's data came from, and which rows of a table may score it."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from rholink.pipelines.data.copies import Mask, copied_rows
from rholink.pipelines.data.dataset import Dataset
from rholink.pipelines.data.learned import Learned
from rholink.pipelines.data.missing import NO_MARK, evident_mark, readings, unannounced_mark
from rholink.pipelines.data.request import Patterns, column_names
from rholink.pipelines.data.source import load_split, load_table, simulated_poses_for
from rholink.pipelines.data.splits import (
    Split,
    describe_scored,
    describe_split,
    held_out_rows,
    in_named_sessions,
    labels_of,
    sessions_in_order,
)
from rholink.pipelines.data.tables import read_features
from rholink.pipelines.data.windows import windows
from rholink.pipelines.files import public_name
from rholink.pipelines.records import from_data, to_data
from rholink.pipelines.settings import DataSource
from rholink.pipelines.storage import read_model
from rholink.quantum.errors import InputError

from .facts import DataOrigin, SplitOptions
from .model import SensingModel
from .profile import Profile
from .scaler import FingerprintScaler

_NOT_READING = ("data", "test", "test_sessions", "window")
_FAR_SQUARE = 4
_CURE = "name a labelled table as DATA"


def digest(dataset: Dataset) -> str:
    """Changes with any feature, label or target, and not with the name or the layout of the file."""
    if dataset.targets is None:
        answers = "\n".join(labels_of(dataset).tolist()).encode()
    else:
        answers = dataset.targets.astype("<f8").tobytes()
    return hashlib.sha256(dataset.as_read.features.astype("<f4").tobytes() + answers).hexdigest()


def read_split(source: DataSource, search: Path | None = None) -> Split:
    """A search's trials go with that search's data. On other data, what the search saw is not scored."""
    parent = search_model(search) if search else None
    if parent and source == DataSource(sender=source.sender):
        return replace(recorded_split(parent, source.sender), inherited=parent.learned[1:])
    inherited = learned_by(parent, source.sender) if parent else ()
    options = {name: value for name, value in vars(source).items() if name != "data"}
    return replace(load_split(source.data, **options, learned=inherited), source=source, inherited=inherited)


def read_whole(source: DataSource) -> Dataset:
    """Every row of a table, for a cross-validation over its sessions."""
    if source.test is not None or source.test_sessions is not None:
        raise InputError("--cross-validate tests on every session in turn; drop --test and --test-sessions")
    options = {name: value for name, value in vars(source).items() if name not in _NOT_READING}
    return windows(load_table(source.data, **options), source.window)


def search_model(run: Path) -> SensingModel:
    if (saved := read_model(run)).kind != "sensing":
        raise InputError(f"{run} holds no sensing model; name the folder of a finished `rholink search`.")
    return SensingModel.restore(saved.settings, saved.tensors())


def with_origin(model: SensingModel, split: Split) -> SensingModel:
    """The model, knowing the rows of the split that it was trained on, and where they came from."""
    if source := split.source:
        model = replace(model, data=_origin(source, split.train, digest(split.held_out)))
    profile = Profile.of(model.problem.rows(split.train))
    return replace(model, learned=(_outline(split), *split.inherited), profile=profile)


def with_whole_origin(model: SensingModel, source: DataSource, table: Dataset) -> SensingModel:
    """The same for a model that was trained on every row, and so has no checksum of test rows."""
    profile = Profile.of(model.problem.rows(table))
    return replace(model, data=_origin(source, table, ""), learned=(Learned.of(table),), profile=profile)


def with_new_day(model: SensingModel, source: DataSource, table: Dataset) -> SensingModel:
    """A model that was just adapted, knowing where the table is if its weights have learned from it."""
    if not (model.new_day and model.adaptation and model.adaptation.adapted):
        return model
    return replace(model, new_day=replace(model.new_day, data=_origin(source, table, "")))


def _origin(source: DataSource, train: Dataset, test_sha256: str) -> DataOrigin:
    path, test = (each and Path(each).resolve() for each in (source.data, source.test))
    return DataOrigin(
        path=path,
        options=from_data(SplitOptions, vars(source) | {"test": test, "missing": train.missing}),
        simulated=train.simulated,
        train_sha256=digest(train),
        test_sha256=test_sha256,
        sketched=True,
    )


def read_rows(model: SensingModel, source: DataSource, *, labelled: bool = True) -> Dataset:
    """A table as the model takes it. What its training was told of the columns need not be said again."""
    usual = model.data.options if model.data else SplitOptions()
    if source.data is None:
        return windows(simulated_poses_for(model.feature_names), model.problem.window)
    if source.target is not None and model.classes:
        raise InputError("--target is for a regression, and this model predicts classes; use --label.")
    mark, window = model.problem.missing, model.problem.window
    frames = read_features(
        source.data,
        model.feature_names,
        target=source.target,
        usual_target=_usual_target(usual.target, model.target_names),
        missing=mark if source.missing is None else source.missing,
        label=source.label,
        session=source.session,
        sender=source.sender,
        labelled=labelled,
        classes=model.classes,
        usual_label=usual.label,
        usual_session=usual.session,
    )
    if frames.targets is not None and (order := model.problem.target_order(frames.target_names)):
        frames = replace(frames, targets=frames.targets[:, order], target_names=model.target_names)
    if source.missing is not None:  # The model's own mark holds beside it, as in `predict`.
        return windows(replace(frames, features=readings(frames.features, mark)), window)
    rows = windows(frames, window)
    _refuse_new_mark(model, rows)
    return rows


def _usual_target(asked: str | None, names: tuple[str, ...]) -> Patterns:
    """A column's number means nothing in a later table, so it stands only for a column without a name."""
    if asked is None or len(parts := column_names(asked)) != len(names):  # An array may hold several.
        return asked or names or None
    pairs = zip(parts, names, strict=True)
    return [name if part.isdecimal() and name != f"column_{part}" else part for part, name in pairs]


def _refuse_new_mark(model: SensingModel, rows: Dataset) -> None:
    """Scaled, the training rows had a mean square of 1, with any mark that the model took for a reading.

    Fingerprints are scaled to one length, which hides a mark, and were all levels in training.
    """
    scaler, sample = model.problem.scaler, rows.features[:: 1 + len(rows) // 1000]
    far = isinstance(scaler, FingerprintScaler) or np.square(scaler(sample)).mean() > _FAR_SQUARE
    if far and rows.missing != NO_MARK and (mark := evident_mark(rows.as_read.features, rows.source)):
        raise unannounced_mark(mark, rows.source)


def recorded_split(model: SensingModel, sender: str | None = None) -> Split:
    """The split that the model was trained and scored on, read again and checked."""
    if model.data and not model.data.test_sha256:
        raise InputError(
            f"This model was cross-validated, then trained on all its rows; {_CURE}, with new rows."
        )
    saved = _still_there(model.data)
    table = read_rows(model, DataSource(data=saved.path, sender=sender))
    if saved.options.test:
        splits = [("file", table, read_rows(model, DataSource(data=saved.options.test, sender=sender)))]
    else:
        splits = [(how, table.take(~held), table.take(held)) for how, held in _usual_splits(saved, table)]
    for method, train, test in splits:
        if (digest(train), digest(test)) == (saved.train_sha256, saved.test_sha256):
            split = describe_split(train, test, method=method, learned=model.learned)
            return replace(split, source=DataSource(data=saved.path, **to_data(saved.options)))
    raise _changed(table)


def last_training_rows(model: SensingModel, sender: str | None = None) -> Dataset:
    """The rows that its weights learned from last, read again and checked: a new day's, or its own."""
    if not (day := model.new_day) and model.data and model.data.test_sha256:
        return recorded_split(model, sender).train
    saved = _still_there(day.data if day else model.data)
    table = read_rows(model, DataSource(data=saved.path, sender=sender, **to_data(saved.options)))
    if digest(table) != saved.train_sha256:
        raise _changed(table)
    return table.take(~copied_rows(model.learned[: day.outline], table)) if day else table


def _still_there(saved: DataOrigin | None) -> DataOrigin:
    if not saved:
        raise InputError(f"This model does not record its data; {_CURE}.")
    for path in (saved.path, saved.options.test):
        if path and not Path(path).exists():
            raise InputError(f"This model's data, {public_name(path)}, is no longer there; {_CURE}.")
    return saved


def _changed(table: Dataset) -> InputError:
    return InputError(f"This model's data, {table.source}, has changed since training; {_CURE}.")


def learned_by(model: SensingModel, sender: str | None = None) -> tuple[Learned, ...]:
    """A model of format 1 knows its rows only as long as its table is where it was."""
    if model.data and not model.data.sketched:
        with suppress(InputError):
            return (_outline(recorded_split(model, sender)), *model.learned)
    return model.learned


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
    own = _own_training_rows(model, table)
    if own.all() and test_file is None and sessions is None:
        with suppress(InputError):  # The model was scored on a second file, which may still be there.
            return recorded_split(model, source.sender).test
    learned, seen = _seen(model, table, own, source.sender)
    if sessions is not None:
        chosen = in_named_sessions(table, sessions)
        table, seen = table.take(chosen), seen[chosen]
    return describe_scored(table, seen, learned)


def leave_out_learned(model: SensingModel, rows: Dataset) -> Dataset:
    """`unseen_rows`, for rows that have been read already."""
    learned, seen = _seen(model, rows, _own_training_rows(model, rows))
    return describe_scored(rows, seen, learned)


def learned_rows(model: SensingModel, rows: Dataset) -> Mask:
    """The labelled rows that no score counts."""
    own = _own_training_rows(model, rows)
    # To look for stray copies too, the built-in model would have to simulate all its poses again.
    simulated = model.data and model.data.simulated and not model.data.sketched
    return own if simulated else _seen(model, rows, own)[1]


def _seen(
    model: SensingModel, table: Dataset, own: Mask, sender: str | None = None
) -> tuple[tuple[Learned, ...], Mask]:
    """What the model learned from, and which rows are of that. `own` are known to be."""
    learned = learned_by(model, sender)
    new_days = model.adaptation.generation if model.adaptation else 0
    if own.any() and len(learned) <= new_days:
        learned = (Learned.of(table.take(own)), *learned)
    return learned if len(learned) > new_days else (), own | copied_rows(learned, table)


def _outline(split: Split) -> Learned:
    return Learned.of(split.train, None if split.facts.method == "file" else split.held_out)


def _usual_splits(origin: DataOrigin, table: Dataset) -> Iterator[tuple[str, Mask]]:
    """Held-out rows by the model's own options. Its table's sessions may have gone unrecognised."""
    for each in (table, replace(table, sessions=None)):
        with suppress(InputError):
            yield held_out_rows(each, origin.options.test_sessions)


def _own_training_rows(model: SensingModel, table: Dataset) -> Mask:
    """The part of the table that the model's checksums or its scaler prove to be its training part."""
    if model.data:
        masks = [~held for _, held in _usual_splits(model.data, table)] + [np.ones(len(table), dtype=bool)]
        for mask in masks:
            if digest(table.take(mask)) == model.data.train_sha256:
                return mask
        if not model.data.sketched:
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
            if model.data and (named := model.data.options.test_sessions):
                kept = ~in_named_sessions(table, named)
                orders = [order[kept[order]] for order in orders]
    for order in orders:
        drift = np.median(abs(scaled[order].cumsum(axis=0, dtype=float)), axis=1) / (1 + rows[: len(order)])
        yield np.isin(rows, order[: drift.argmin() + 1] if len(order) else [])
