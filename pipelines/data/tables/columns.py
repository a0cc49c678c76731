"""Giving a sheet's columns their roles: label, target, session, feature, or left out."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rholink.pipelines.data.dataset import Dataset, Texts
from rholink.pipelines.data.labels import class_names
from rholink.pipelines.data.names import (
    class_name,
    column_key,
    is_session_name,
    listed,
    occasion,
    public_column,
    quoted,
)
from rholink.pipelines.data.request import ReadRequest, column_names, numbered_names
from rholink.pipelines.data.tables.cells import complex_notes, holds_text, holds_times, to_names, to_numbers
from rholink.pipelines.data.tables.counters import looks_like_sessions, named_like_recording
from rholink.pipelines.data.tables.measurements import Measurements
from rholink.pipelines.data.tables.packed import unpacked
from rholink.pipelines.data.tables.sheet import Recordings, Sheet
from rholink.quantum.errors import InputError

_SESSION_ROWS = 10


class Roles(NamedTuple):
    label: int | None
    session: int | None
    targets: tuple[int, ...] = ()


def training_rows(sheet: Sheet, request: ReadRequest) -> Dataset:
    """The features are the columns that the request chooses, or else all that hold measurements."""
    roles = _find_roles(sheet, request)
    sheet = unpacked(sheet, _others(sheet, roles), request)
    if repeated := [key for key, count in Counter(sheet.keys).items() if key and count > 1]:
        raise sheet.repeated_name(repeated[0])
    if (request.features or request.drop) and sheet.names is None:
        raise InputError(f"--features and --drop go by name, and {sheet.source} names no columns; name them")
    elements = {sheet.name(array): [*map(sheet.name, inside)] for array, inside in sheet.elements.items()}
    excluded = request.excluded(sheet.names or (), sheet.source, elements)
    candidates = [c for c in _others(sheet, roles) if sheet.name(c) not in excluded]
    found = Measurements(sheet, candidates, request.missing)
    if not request.features:
        found.leave_out_bookkeeping()
        found.leave_out_by_name()
    if roles.label is None and not request.regression:
        _refuse_days_as_classes(sheet)
    labels, sessions = _labels_and_sessions(sheet, roles, request)
    features = to_numbers(sheet, found.columns, found.mark) if request.features else found.read(labels)
    if not found.columns:
        raise InputError(
            f"{sheet.source} has no feature columns; add measurements beside the label, "
            "or choose them with --features"
        )
    notes = found.notes + complex_notes(sheet, found.columns)
    if left := [sheet.name(c) for c in _others(sheet, roles) if sheet.name(c) in excluded]:
        notes.append(f"Columns of {sheet.source} left out as asked: {listed(left, limit=20)}.")
    if sessions is None and (
        spare := [sheet.name(c) for c in sorted(found.identifiers) if _recurs(sheet, c)]
    ):
        notes.append(
            f"{sheet.source} has no sessions. If they are in {listed(spare)}, say so with --session."
        )
    if request.session is None and roles.session is not None and sheet.names:
        name = sheet.name(roles.session)
        if column_key(name) != "session":
            notes.append(f"In {sheet.source}, column {quoted(name)} is taken as the session.")
    if (files := sheet.recordings) and roles.session is None:
        rule = "its folder" if _folders_are_sessions(files, labels) else files.session_rule
        notes.append(f"In {sheet.source}, a file's session is {rule}.")
    if sheet.recordings and sheet.recordings.classes and roles.label is not None:
        notes.append(
            f"In {sheet.source}, the labels are those of {sheet.title(roles.label)}, not the folders."
        )
    if sheet.names is None and not sheet.features_declared and roles.label is not None:
        assert labels is not None
        if request.label is None:
            _refuse_header_of_numbers(sheet, roles.label, labels)
        if sessions is None:
            _refuse_unnamed_sessions(sheet, found.columns, features)
        notes.insert(0, f"{sheet.source} has no header; {sheet.title(roles.label)} is taken as the label.")
    names = map(sheet.name, found.columns) if sheet.names else numbered_names(len(found.columns))
    wider = tuple(map(sheet.name, sorted(found.columns + found.identifiers))) if found.identifiers else ()
    notes = [*sheet.notes, *notes]
    rows = Dataset(
        features, labels, sessions, (*names,), sheet.source, notes=(*notes,), with_identifiers=wider
    )
    return _with_targets(_with_recordings(rows, sheet), sheet, roles)


def matching_rows(sheet: Sheet, request: ReadRequest) -> Dataset:
    """A model's features in their order. Where either side has no names, columns go by position."""
    roles, names = _find_roles(sheet, request), tuple(request.feature_names or ())
    sheet = unpacked(sheet, _others(sheet, roles), request)
    labels = sessions = None
    incomplete, mark = [], request.missing
    try:
        labels, sessions = _labels_and_sessions(sheet, roles, request)
    except InputError:  # Rows to be predicted often have a label column that is yet to be filled in.
        if request.labelled:
            raise
        with suppress(InputError):  # Windows must end with their session all the same.
            sessions = _labels_and_sessions(sheet, roles._replace(label=None), request)[1]
        unused = "labels and sessions" if sessions is None else "labels"
        incomplete = [f"The {unused} of {sheet.source} are incomplete, and are not used."]
    missing = [name for name in names if column_key(name) not in sheet.keys]
    # A table with x0, x1 and x3 lacks x2, while one with x1, x2 and x3 only counts from 1.
    shares_names = len(missing) < len(names) and missing != ["x0"]
    if not missing:
        features, notes = _by_name(sheet, names, roles, mark)
    elif sheet.names is None or (request.unnamed and not shares_names):
        features, notes = _by_position(sheet, len(names), roles, labels, mark)
    else:
        raise InputError(
            f"{sheet.source} lacks {len(missing)} of the {len(names)} feature columns: {listed(missing)}; "
            "name its columns as in the training data"
        )
    rows = Dataset(features, labels, sessions, names, sheet.source, notes=(*sheet.notes, *notes, *incomplete))
    rows = _with_recordings(rows, sheet)
    try:
        return _with_targets(rows, sheet, roles)
    except InputError:
        if request.labelled:
            raise
    return replace(
        rows, notes=(*rows.notes, f"The targets of {sheet.source} are incomplete, and are not used.")
    )


def _with_targets(rows: Dataset, sheet: Sheet, roles: Roles) -> Dataset:
    """The mark of a missing reading does not apply to them: 100 may well be a coordinate."""
    if not roles.targets:
        return rows
    targets = np.ascontiguousarray(to_numbers(sheet, roles.targets))
    if len(gaps := np.argwhere(np.isnan(targets))):
        problem = "the target is missing; fill it in or remove the row"
        raise sheet.fault(roles.targets[gaps[0, 1]], gaps[0, 0], problem)
    names = [sheet.targets.get(c) or sheet.name(c) or f"column_{c + 1}" for c in roles.targets]
    return replace(rows, targets=targets, target_names=tuple(map(public_column, names)))


def _with_recordings(rows: Dataset, sheet: Sheet) -> Dataset:
    """Each file of a folder is one. In a table, a column such as `recording` or `trial` may tell them."""
    if files := sheet.recordings:
        return replace(rows, recordings=files.by_row(files.names), in_files=True)
    features = set(map(column_key, rows.feature_names))
    for column, key in enumerate(sheet.keys):
        if key not in features and named_like_recording(key):
            with suppress(InputError):  # Only windows need it, so its slips refuse no table.
                return replace(rows, recordings=to_names(sheet, column, "recording", list))
    return rows


def _by_name(
    sheet: Sheet, names: Sequence[str], roles: Roles, mark: str | None
) -> tuple[NDArray[np.float64], list[str]]:
    columns = [sheet.position(column_key(name)) for name in names]
    unused = [sheet.name(c) for c in sorted(set(_others(sheet, roles)) - set(columns)) if sheet.name(c)]
    notes = [f"Columns of {sheet.source} that the model does not use: {listed(unused)}."] if unused else []
    return to_numbers(sheet, columns, mark), notes + complex_notes(sheet, columns)


def _by_position(
    sheet: Sheet, count: int, roles: Roles, labels: Texts | None, mark: str | None
) -> tuple[NDArray[np.float64], list[str]]:
    """Columns are left out by the rules of training, but only until their number is right."""
    found = Measurements(sheet, _others(sheet, roles), mark)
    if sheet.names or len(found.columns) != count:
        found.leave_out_bookkeeping()
    if len(found.columns) > count:
        found.leave_out_by_name()
    features = found.read(labels) if len(found.columns) > count else to_numbers(sheet, found.columns, mark)
    if len(found.columns) != count:
        raise InputError(
            f"{sheet.source} has {len(found.columns)} feature columns where {count} are needed; "
            "give the same columns as in training, and name any others with --label or --session"
        )
    note = f"The columns of {sheet.source} are matched by position, for want of names."
    return features, [*found.notes, note]


def _others(sheet: Sheet, roles: Roles) -> list[int]:
    taken = {roles.label, roles.session, *roles.targets, *sheet.ignored}
    return [column for column in range(len(sheet.columns)) if column not in taken]


def _labels_and_sessions(
    sheet: Sheet, roles: Roles, request: ReadRequest
) -> tuple[Texts | None, Texts | None]:
    """From their columns, or else from the paths of a folder's files."""
    labels = to_names(sheet, roles.label, "label", lambda texts: class_names(texts, request.classes))
    sessions = to_names(sheet, roles.session, "session", lambda texts: list(map(class_name, texts)))
    if files := sheet.recordings:
        labels = files.by_row(files.classes) if labels is None and not request.regression else labels
        if sessions is None:
            sessions = files.by_row(files.classes if _folders_are_sessions(files, labels) else files.sessions)
    return labels, sessions


def _folders_are_sessions(files: Recordings, labels: Texts | None) -> bool:
    """They are if the files themselves say what to predict, and the folders do not say the same."""
    if len(set(files.classes or ())) < 2:
        return False
    folders = files.by_row(files.classes)
    assert folders is not None
    return labels is None or bool(((labels[1:] != labels[:-1]) & (folders[1:] == folders[:-1])).any())


def _find_roles(sheet: Sheet, request: ReadRequest) -> Roles:
    """A role goes to the column that is asked for, else to the model's usual one, else by its name."""
    if not len(sheet.rows):
        raise InputError(f"{sheet.source} has no rows; give a table with one measurement a row")
    if request.label is not None and request.regression:
        raise InputError("--label is for classes, and --target for a regression; give one of them")
    in_folders = bool(sheet.recordings and sheet.recordings.classes)
    if sheet.features_declared:
        label, session, targets = sheet.label, sheet.session, tuple(sheet.targets)
    else:
        targets = _target_columns(sheet, request)
        label, session = _column(sheet, request.label, "label"), _column(sheet, request.session, "session")
        if label is not None and label == session:
            raise InputError(f"--label and --session both name {sheet.title(label)}; choose two columns")
        label, session, _ = _usual_roles(sheet, request, Roles(label, session))
        features = set(map(column_key, request.feature_names or ()))
        free = [key for c, key in enumerate(sheet.keys) if c not in (label, session) and key not in features]
        if label is None and "label" in free:
            label = sheet.position("label")
        if session is None and (alike := list(filter(is_session_name, free))):
            session = sheet.position("session" if "session" in alike else alike[0])
        if label is None and sheet.names is None and not in_folders:
            columns = [(c, cells) for c, cells in enumerate(sheet.columns) if c != session]
            texts = [c for c, cells in columns if holds_text(cells) and not holds_times(cells)]
            label = texts[0] if len(texts) == 1 else None
    if request.regression:
        if session in targets:
            raise InputError(f"{sheet.title(session)} is both a target and the session; choose two columns")
        return Roles(None, session, targets)
    if label is None and request.labelled and not in_folders:
        raise _no_label(sheet)
    return Roles(label, session)


def _target_columns(sheet: Sheet, request: ReadRequest) -> tuple[int, ...]:
    """Rows to be predicted need not have the model's usual targets."""
    optional = request.target is None and not request.labelled
    if optional and sheet.names is None and len(sheet.columns) <= len(request.feature_names or ()):
        return ()
    try:
        names = column_names(request.target or request.usual_target, sheet.keys)
        columns = [column for name in names if (column := _column(sheet, name, "target")) is not None]
    except InputError:
        if optional:
            return ()
        raise
    if request.regression and (not columns or len(set(columns)) < len(columns)):
        raise InputError("--target needs one or more different columns, as in x,y")
    return tuple(columns)


def _usual_roles(sheet: Sheet, request: ReadRequest, given: Roles) -> Roles:
    """Fills the open roles with the model's columns, if the sheet has them beside the features."""
    features = set(map(column_key, request.feature_names or ()))
    roles = [given.label, given.session]
    for place, usual in enumerate((request.usual_label, request.usual_session)):
        with suppress(InputError):
            column = _column(sheet, usual, "")
            if roles[place] is None and column is not None and column not in roles:
                roles[place] = None if column_key(sheet.name(column)) in features else column
    spare = len(sheet.columns) - len(features) >= sum(role is not None for role in roles)
    return Roles(roles[0], roles[1]) if spare or (sheet.names and not request.unnamed) else given


def _column(sheet: Sheet, given: str | None, option: str) -> int | None:
    if given is None:
        return None
    key = column_key(given)
    if key in sheet.keys:
        return sheet.position(key)
    if key.isdecimal() and 1 <= int(key) <= len(sheet.columns):
        return int(key) - 1
    choices = listed(sheet.names) if sheet.names else f"the numbers 1 to {len(sheet.columns)}"
    raise InputError(f"{sheet.source} has no column {quoted(given)} for --{option}; choose among {choices}")


def _no_label(sheet: Sheet) -> InputError:
    if sheet.features_declared:
        return InputError(f"{sheet.source} has no array 'y' of labels; add it, or name another with --label")
    if sheet.names is None:
        return InputError(
            f"{sheet.source} has no header, so the label column is unknown; "
            f"add a header, or give the column's number (1 to {len(sheet.columns)}) with --label"
        )
    return InputError(
        f"{sheet.source} has no 'label' column among {listed(sheet.names)}; name it with --label, "
        "or the columns of a regression with --target"
    )


def _recurs(sheet: Sheet, column: int) -> bool:
    """Whether a column has few enough values to name sessions."""
    return 1 < len(sheet.columns[column].unique()) <= len(sheet.rows) / _SESSION_ROWS


def _refuse_days_as_classes(sheet: Sheet) -> None:
    """`day1/sit.csv` would train a model that tells the days apart."""
    folders = list(dict.fromkeys(sheet.recordings.classes or ())) if sheet.recordings else []
    words = {"".join(filter(str.isalpha, folder.casefold())) for folder in folders}
    if len(words) == 1 and all(map(occasion, folders)):
        raise InputError(
            f"the folders of {sheet.source} ({listed(folders, limit=3)}) name days or sessions, but would be "
            "the classes; save the files as <class>/<session>.csv, or give them a label column"
        )


def _refuse_header_of_numbers(sheet: Sheet, label_column: int, labels: Texts) -> None:
    """A header such as `2412,2417,pose` would pass for a class of one row."""
    if labels[0] not in labels[1:]:
        raise InputError(
            f"{sheet.source}, row {sheet.rows[0]} may be a header or data; "
            f"say --label {quoted(labels[0])} for a header, or --label {label_column + 1} for data"
        )


def _refuse_unnamed_sessions(sheet: Sheet, columns: list[int], features: NDArray[np.float64]) -> None:
    """Without a header, a column of session numbers would pass for a feature."""
    suspects = [c for c, values in zip(columns, features.T, strict=True) if looks_like_sessions(values)]
    if len(suspects) == 1 and len(columns) > 1:
        raise InputError(
            f"{sheet.source} has no header, and {sheet.title(suspects[0])} looks like session numbers; "
            f"say so with --session {suspects[0] + 1}, or add a header"
        )
