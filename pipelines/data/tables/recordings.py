"""A folder of recordings, `<class>/<recording>.csv`, as one sheet."""

import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import groupby
from pathlib import Path

import numpy as np
import pyarrow as pa

from rholink.pipelines.data.files import check_bytes, check_shape
from rholink.pipelines.data.labels import class_names
from rholink.pipelines.data.names import (
    class_name,
    listed,
    lookalike_problem,
    lookalikes,
    natural_key,
    occasion,
)
from rholink.pipelines.data.npz import companions
from rholink.pipelines.data.tables.sheet import Recordings, Sheet
from rholink.pipelines.data.talon.folder import anonymous
from rholink.pipelines.files import public_name
from rholink.quantum.errors import InputError

MAX_RECORDINGS = 20_000
_SUFFIXES = (".csv", ".tsv", ".txt", ".log", ".dat", ".parquet", ".pq", ".xlsx", ".npy", ".npz", ".mat")
_ABOUT = re.compile(r"~\$|(read_?me|licen[cs]e|source|notes?)$", re.IGNORECASE)  # ~$ is Excel's lock file.


def find_recordings(folder: Path) -> list[Path]:
    """The files in the class folders, or else those in the folder itself."""

    def tables(place: Path) -> list[Path]:
        files = (file for file in place.glob("[!.]*") if file.suffix.lower() in _SUFFIXES and file.is_file())
        kept = {file for file in files if not _ABOUT.match(file.stem)}
        kept -= {other for file in kept if file.suffix == ".npy" for other in companions(file).values()}
        return sorted(kept, key=lambda file: natural_key(file.name))

    classes = sorted(set(folder.glob("[!.]*/")) - {folder / "__MACOSX"}, key=lambda c: natural_key(c.name))
    found = {place: tables(place) for place in classes or [folder]}
    if empty := [place for place, files in found.items() if not files]:
        raise InputError(
            f"{empty[0]} holds no {'recordings' if classes else 'class folders'}; a folder of data holds "
            "tables as <class>/<recording>.csv, or Talon logs as <label>/<session>.txt"
        )
    return [file for files in found.values() for file in files]


def read_recordings(
    folder: Path, files: Sequence[Path], read: Callable[[Path, str], Sheet], known_classes: Sequence[str]
) -> Sheet:
    """`read` takes a file and its name for messages."""
    source, in_classes = public_name(folder), files[0].parent != folder
    if len(files) > MAX_RECORDINGS:
        raise InputError(f"{source} holds {len(files):,} files, over the limit of {MAX_RECORDINGS:,}")
    check_bytes(sum(file.stat().st_size for file in files), source)
    titles = [f"{public_name(file.parent)}/" * in_classes + public_name(file) for file in files]
    sheets, rows = [], 0
    for file, title in zip(files, titles, strict=True):
        sheets.append(sheet := read(file, title))
        if not len(sheet.rows):
            raise InputError(f"{title} has no rows; remove it")
        check_shape(rows := rows + len(sheet.rows), len(sheet.columns), source)
    first = sheets[0]
    try:
        columns = tuple(map(_joined, zip(*(_columns_like(first, sheet) for sheet in sheets), strict=True)))
    except pa.ArrowException as error:
        raise InputError(
            f"the files of {source} hold different types in one column; save all alike"
        ) from error
    folders, stems = _texts([file.parent.name for file in files]), _texts([file.stem for file in files])
    if in_classes and anonymous(folders, ()) != folders:
        raise InputError(f"a class folder in {source} is named after a MAC address; rename it")
    classes = class_names(folders, known_classes) if in_classes else None
    if twins := lookalikes(classes or ()):
        raise InputError(f"the class folders {lookalike_problem(twins)}")
    stems = anonymous(stems, ())
    names = [f"{name}/" * in_classes + stem for name, stem in zip(folders, stems, strict=True)]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{source} holds the recording {listed(twice[:1])} in two files; keep one")
    sessions, rule = _sessions(folders, stems)
    notes = [note for sheet in sheets for note in sheet.notes]
    return Sheet(
        source,
        first.names,
        columns,
        np.concatenate([sheet.rows for sheet in sheets]),
        tuple(notes if len(notes) <= 4 else [*notes[:3], f"Like notes on other files: {len(notes) - 3:,}."]),
        first.label,
        first.session,
        first.targets,
        first.features_declared,
        Recordings(np.array([len(sheet.rows) for sheet in sheets]), titles, names, classes, sessions, rule),
    )


def _texts(names: list[str]) -> list[str]:
    """Bytes that are no text are spelled out, so that names which differ in them stay apart."""
    return [os.fsencode(name).decode(errors="backslashreplace") for name in names]


def _columns_like(first: Sheet, sheet: Sheet) -> Sequence[pa.ChunkedArray]:
    if sheet.keys == first.keys and len(sheet.columns) == len(first.columns):
        return sheet.columns
    if sheet.keys and sorted(sheet.keys) == sorted(first.keys):
        return [sheet.columns[sheet.position(key)] for key in first.keys]
    odd = sorted(set(sheet.keys) ^ set(first.keys))
    how = f"in {listed(odd)}" if odd else f"in number ({len(sheet.columns)} and {len(first.columns)})"
    raise InputError(
        f"the columns of {sheet.source} and {first.source} differ {how}; give all files the same"
    )


def _joined(parts: Sequence[pa.ChunkedArray]) -> pa.ChunkedArray:
    if len({part.type for part in parts}) > 1:
        parts = [part.cast(pa.string()) for part in parts]
    return pa.chunked_array([chunk for part in parts for chunk in part.chunks], parts[0].type)


def _sessions(folders: list[str], stems: list[str]) -> tuple[list[str], str]:
    """Each file's session, and the rule in words. `sit/run3` and `stand/stand_run3` are both session 3."""
    names = [
        re.sub(rf"(?i)^{re.escape(folder)}[\W_]+(?=.)|(?<=.)[\W_]+{re.escape(folder)}$", "", stem)
        for folder, stem in zip(folders, stems, strict=True)
    ]
    rule = "its name"
    if all(len(re.findall("[0-9]+", name)) == 1 for name in names):
        numbers = [str(int(re.sub("[^0-9]", "", name))) for name in names]
        if len(set(zip(folders, numbers, strict=True))) == len(names):
            names, rule = numbers, "the number in its name"
    elif len(days := [day for name in names if (day := occasion(name))]) == len(names) and len(set(days)) > 1:
        names, rule = days, "the day or session in its name"  # A day's repetitions must stay together.
    # Sessions of one class each would put whole classes on one side of a split.
    uses = Counter(name for _, name in set(zip(folders, names, strict=True)))
    if len(set(folders)) > 1 and 2 * len(
        {folder for folder, name in zip(folders, names, strict=True) if uses[name] > 1}
    ) <= len(set(folders)):
        places = [str(place) for _, files in groupby(folders) for place, _ in enumerate(files, start=1)]
        return places, "its place in its folder, as the classes share few file names"
    return list(map(class_name, names)), rule
