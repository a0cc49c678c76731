"""Giving a sheet's columns their roles: label, session, feature, or left out."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from rholink.pipelines.data import counters
from rholink.pipelines.data.cells import holds_text, holds_times, holds_words, is_empty, to_names, to_numbers
from rholink.pipelines.data.dataset import Dataset
from rholink.pipelines.data.names import class_name, column_key, listed, quoted, session_name
from rholink.pipelines.data.sheet import Sheet
from rholink.quantum.errors import InputError


def training_rows(sheet: Sheet, *, label: str | None, session: str | None) -> Dataset:
    """Every column but the label, the session, and index and time columns is a feature."""
    label_column, session_column = _label_and_session(sheet, label, session)
    if label_column is None:
        raise _no_label(sheet)
    if repeated := [key for key, count in Counter(_keys(sheet)).items() if key and count > 1]:
        raise _repeated_name(sheet, repeated[0])
    columns, features, notes = _measurements(sheet, {label_column, session_column})
    if not columns:
        raise InputError(f"{sheet.source} has no feature columns; add measurements beside the label")
    if sheet.names is None and not sheet.features_declared:
        if label is None:
            _refuse_header_of_numbers(sheet, label_column)
        if session_column is None:
            _refuse_unnamed_sessions(sheet, columns, features)
        notes.insert(0, f"{sheet.source} has no header; {sheet.title(label_column)} is taken as the label.")
    names = [sheet.names[column] for column in columns] if sheet.names else _numbered_names(len(columns))
    return _dataset(sheet, features, names, label_column, session_column, notes)


def matching_rows(
    sheet: Sheet, feature_names: Sequence[str], *, label: str | None, session: str | None, labelled: bool
) -> Dataset:
    """The named features in their order. Where either side has no names, columns go by position."""
    label_column, session_column = _label_and_session(sheet, label, session)
    if labelled and label_column is None:
        raise _no_label(sheet)
    roles = {label_column, session_column}
    wanted, keys = [column_key(name) for name in feature_names], _keys(sheet)
    missing = [name for name, key in zip(feature_names, wanted, strict=True) if key not in keys]
    if not missing:
        columns = [_position(sheet, keys, key) for key in wanted]
        features = to_numbers(sheet, columns)
        used = {*columns, *roles}
        unused = [name for column, name in enumerate(sheet.names or ()) if name and column not in used]
        notes = (
            [f"Columns of {sheet.source} that the model does not use: {listed(unused)}."] if unused else []
        )
    elif sheet.names is None or list(feature_names) == _numbered_names(len(wanted)):
        columns = [column for column in range(len(sheet.columns)) if column not in roles]
        if sheet.names is None and len(columns) == len(wanted):
            features, notes = to_numbers(sheet, columns), []
        else:
            columns, features, notes = _measurements(sheet, roles)
        if len(columns) != len(wanted):
            raise InputError(
                f"{sheet.source} has {len(columns)} feature columns where {len(wanted)} are needed; "
                "give the same columns as in training, and name any others with --label or --session"
            )
        notes.append(f"The columns of {sheet.source} are matched by position, for want of names.")
    else:
        raise InputError(
            f"{sheet.source} lacks {len(missing)} of the {len(wanted)} feature columns: {listed(missing)}; "
            "name its columns as in the training data"
        )
    if labelled:
        return _dataset(sheet, features, feature_names, label_column, session_column, notes)
    try:
        return _dataset(sheet, features, feature_names, label_column, session_column, notes)
    except InputError:  # Rows to be predicted often have a label column that is yet to be filled in.
        notes.append(f"The labels and sessions of {sheet.source} are incomplete, and are not used.")
        return _dataset(sheet, features, feature_names, None, None, notes)


def _dataset(
    sheet: Sheet,
    features: NDArray[np.float64],
    names: Sequence[str],
    label: int | None,
    session: int | None,
    notes: Sequence[str],
) -> Dataset:
    return Dataset(
        features,
        None if label is None else to_names(sheet, label, "label", class_name),
        None if session is None else to_names(sheet, session, "session", session_name),
        tuple(names),
        sheet.source,
        notes=(*sheet.notes, *notes),
    )


def _numbered_names(count: int) -> list[str]:
    return [f"feature_{number}" for number in range(1, count + 1)]


def _keys(sheet: Sheet) -> list[str]:
    return [column_key(name) for name in sheet.names or ()]


def _position(sheet: Sheet, keys: list[str], key: str) -> int:
    if keys.count(key) > 1:
        raise _repeated_name(sheet, key)
    return keys.index(key)


def _repeated_name(sheet: Sheet, key: str) -> InputError:
    first, second, *_ = (column + 1 for column, other in enumerate(_keys(sheet)) if other == key)
    return InputError(
        f"{sheet.source}: columns {first} and {second} are both named {quoted(key)}; rename one"
    )


def _no_label(sheet: Sheet) -> InputError:
    if sheet.features_declared:
        return InputError(f"{sheet.source} has no array 'y' of labels; add it, or name another with --label")
    if sheet.names is None:
        return InputError(
            f"{sheet.source} has no header, so the label column is unknown; "
            f"add a header, or give the column's number (1 to {len(sheet.columns)}) with --label"
        )
    return InputError(
        f"{sheet.source} has no 'label' column among {listed(sheet.names)}; name it with --label"
    )


def _label_and_session(sheet: Sheet, label: str | None, session: str | None) -> tuple[int | None, int | None]:
    if not len(sheet.rows):
        raise InputError(f"{sheet.source} has no rows; give a table with one measurement a row")
    if sheet.features_declared:
        return sheet.label, sheet.session
    keys = _keys(sheet)

    def find(role: str, given: str | None) -> int | None:
        key = role if given is None else column_key(given)
        if key in keys:
            return _position(sheet, keys, key)
        if given is None:
            return None
        if key.isdecimal() and 1 <= int(key) <= len(sheet.columns):
            return int(key) - 1
        choices = listed(sheet.names) if sheet.names else f"the numbers 1 to {len(sheet.columns)}"
        raise InputError(f"{sheet.source} has no column {quoted(given)} for --{role}; choose among {choices}")

    label_column, session_column = find("label", label), find("session", session)
    if label_column is not None and label_column == session_column:
        if label is not None and session is not None:
            raise InputError(
                f"--label and --session both name {sheet.title(label_column)}; choose two columns"
            )
        return (label_column, None) if session is None else (None, session_column)
    if label_column is None and sheet.names is None:
        texts = [
            column
            for column, cells in enumerate(sheet.columns)
            if column != session_column and holds_text(cells) and not holds_times(cells)
        ]
        label_column = texts[0] if len(texts) == 1 else None
    return label_column, session_column


def _measurements(sheet: Sheet, roles: set[int | None]) -> tuple[list[int], NDArray[np.float64], list[str]]:
    """The columns that hold measurements, their values, and notes on the others."""
    notes, candidates = [], []

    def leave_out(column: int, reason: str) -> None:
        notes.append(f"In {sheet.source}, {sheet.title(column)} {reason} and is not a feature.")

    for column, cells in enumerate(sheet.columns):
        name = sheet.names[column] if sheet.names else None
        if column in roles or (not name and is_empty(cells)):
            continue
        if name and column_key(name) in ("label", "session"):
            leave_out(column, "describes the recording")
        elif name == "" and column > 0:
            raise InputError(
                f"{sheet.source}: {sheet.title(column)} has no name in the header; name or remove it"
            )
        elif holds_times(cells) or (name is not None and counters.named_like_counter(name)):
            leave_out(column, "is an index or a time")
        elif is_empty(cells):
            leave_out(column, "is empty")
        elif holds_words(cells):
            leave_out(column, "holds text")
        else:
            candidates.append(column)
    features = to_numbers(sheet, candidates)
    kept = []
    for place, (column, values) in enumerate(zip(candidates, features.T, strict=True)):
        name = sheet.names[column] if sheet.names else ""
        hinted = counters.hints_at_counter(name)
        if column_key(name).startswith("feature"):
            kept.append(place)
        elif counters.numbers_rows(values, min_rows=4 if column == 0 else 10):
            leave_out(column, "counts the rows")
        elif not counters.runs_one_way(values, hinted=hinted):
            kept.append(place)
        elif hinted:
            leave_out(column, "is an index or a time")
        else:
            header = "" if sheet.names else "give the columns names, and "
            raise InputError(
                f"{sheet.source}: {sheet.title(column)} keeps rising or falling, as an index or a time does; "
                f"{header}name it 'time' to leave it out, or start its name with 'feature' to keep it"
            )
    if len(kept) < len(candidates):
        features = features.T[kept].T
    return [candidates[place] for place in kept], features, notes


def _refuse_header_of_numbers(sheet: Sheet, label_column: int) -> None:
    """A header such as `2412,2417,pose` would pass for a class of one row."""
    first, *others = to_names(sheet, label_column, "label", class_name).tolist()
    if first not in others:
        raise InputError(
            f"{sheet.source}, row {sheet.rows[0]} may be a header or data; "
            f"say --label {quoted(first)} for a header, or --label {label_column + 1} for data"
        )


def _refuse_unnamed_sessions(sheet: Sheet, columns: list[int], features: NDArray[np.float64]) -> None:
    """Without a header, a column of session numbers would pass for a feature."""
    suspects = [
        c for c, values in zip(columns, features.T, strict=True) if counters.looks_like_sessions(values)
    ]
    if len(suspects) == 1 and len(columns) > 1:
        raise InputError(
            f"{sheet.source} has no header, and {sheet.title(suspects[0])} looks like session numbers; "
            f"say so with --session {suspects[0] + 1}, or add a header"
        )
