"""Talon AD7200 sweep logs as a dataset: a row for each sweep, a column for each sector.

MAC addresses identify people's devices. They choose a sender here and go no further.
"""

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import median_high
from typing import TextIO

import numpy as np
from numpy.typing import NDArray

from rholink.pipelines.data.dataset import Dataset
from rholink.pipelines.data.files import check_bytes, open_text
from rholink.pipelines.data.labels import class_names
from rholink.pipelines.data.names import (
    listed,
    lookalike_problem,
    lookalikes,
    natural_order,
    session_name,
)
from rholink.pipelines.data.request import ReadRequest
from rholink.pipelines.data.sectors import MAX_SECTORS, sector_name
from rholink.pipelines.data.sweeps import read_sweeps
from rholink.pipelines.files import MAC_ADDRESS, public_name
from rholink.quantum.errors import InputError

_LOG_SUFFIXES = (".txt", ".log")
_SIGNATURE = re.compile(r"Sweep Dump: \{|^\s*\[.*\bsec:.*\bsnr:", re.MULTILINE)
_TIME = r"(?:(?!00)\d\d[^:]){3}[0-2]\d[^:][0-5]\d[^:][0-5]\d"  # 24-03-01-10-30-00 has an address's shape.
_SECTORS = {sector_name(sector): sector for sector in range(MAX_SECTORS)}

Snrs = NDArray[np.float64]  # (sweeps, MAX_SECTORS)


def is_talon(text: TextIO) -> bool:
    """Whether the file starts like a log of sweep dumps."""
    start = text.read(4096)
    text.seek(0)
    return _SIGNATURE.search(start) is not None


def read_talon(path: Path, request: ReadRequest) -> Dataset:
    """A folder `<label>/<session>.txt`, or one log without labels. A sector that was not heard is NaN."""
    folder, source = path.is_dir(), public_name(path)
    if request.label is not None or request.session is not None:
        raise InputError("Talon logs take labels and sessions from their paths; drop --label and --session")
    if request.labelled and not folder:
        raise InputError(f"{source} is one Talon log, without labels; give a folder <label>/<session>.txt")
    logs = _find_logs(path) if folder else [path]
    check_bytes(sum(log.stat().st_size for log in logs), source)
    titles = [f"{public_name(log.parent)}/{public_name(log)}" if folder else source for log in logs]
    heard = [_read_log(log, title) for log, title in zip(logs, titles, strict=True)]
    totals: Counter[str] = Counter()
    for senders in heard:
        totals.update({address: len(snrs) for address, (snrs, _) in senders.items()})
    chosen = _choose_sender(totals, request.sender, source)
    for title, senders in zip(titles, heard, strict=True):
        if chosen not in senders:
            raise InputError(
                f"{title} has no sweeps of the chosen sender; remove the log, or change --sender"
            )
    parts, cut = zip(*(senders[chosen] for senders in heard), strict=True)
    snrs, lengths = np.concatenate(parts), [len(part) for part in parts]
    notes = [f"Sweeps left out because a dump holds only part of them: {sum(cut):,}."] if any(cut) else []
    if len(totals) > 1:
        notes.append(f"The sweeps are those of one of {len(totals)} senders.")
    present = [name for name, sector in _SECTORS.items() if not np.isnan(snrs[:, sector]).all()]
    if not present:
        raise InputError(f"{source} holds no sector that was heard; record it again")
    excluded = request.excluded(present, source)
    present = [name for name in present if name not in excluded]
    if not present:
        raise InputError(f"--features and --drop leave no sector of {source}; keep some")
    names = sectors = list(request.feature_names or present)
    if request.unnamed and len(names) == len(present):
        sectors = present
    if not set(sectors) <= set(_SECTORS) or not set(sectors) & set(present):
        raise InputError(
            f"{source} holds Talon sectors ({listed(present, limit=2)}) where the features are "
            f"{listed(names, limit=2)}; give data of the kind used in training"
        )
    if unused := [name for name in present if name not in sectors]:
        notes.append(f"Sectors that the model does not use: {listed(unused)}.")
    features = np.take(snrs, [_SECTORS[name] for name in sectors], axis=1)
    if missing := np.isnan(features).mean():
        notes.append(f"Sector readings missing because they were not heard: {missing:.2%}.")
    labels = sessions = None
    if folder:
        classes, stems = _classes_and_sessions(logs, totals, request.classes, source)
        labels, sessions = np.repeat(classes, lengths), np.repeat(stems, lengths)
    source = public_name(_anonymous([Path(os.path.abspath(path)).name or source], totals)[0])  # noqa: PTH100
    return Dataset(features, labels, sessions, tuple(names), source, notes=tuple(notes))


def _classes_and_sessions(
    logs: list[Path], senders: Iterable[str], known: Sequence[str], source: str
) -> tuple[list[str], list[str]]:
    # Bytes that are no text are spelled out, so that names which differ in them stay apart.
    folders, stems = (
        [os.fsencode(name).decode(errors="backslashreplace") for name in names]
        for names in ([log.parent.name for log in logs], [log.stem for log in logs])
    )
    if _anonymous(folders, senders) != folders:  # A stand-in could mean another device in the next folder.
        raise InputError(f"a class folder in {source} is named after a MAC address; rename it")
    classes = class_names(folders, known)
    if twins := lookalikes(classes):
        raise InputError(f"the class folders {lookalike_problem(twins)}")
    return classes, list(map(session_name, _anonymous(stems, senders)))


def _anonymous(names: list[str], senders: Iterable[str]) -> list[str]:
    """The names with `device` for a MAC address, numbered if there are several."""
    heard = "|".join("[:_. -]?".join(sender.split(":")) for sender in senders)
    address = re.compile(f"(?!{_TIME})(?:{MAC_ADDRESS.pattern})|{heard}", re.IGNORECASE)

    def digits(match: re.Match[str]) -> str:
        return re.sub(r"[\W_]", "", match[0]).lower()

    found = sorted({digits(match) for name in names for match in address.finditer(name)})
    masks = {each: f"device {number}" if len(found) > 1 else "device" for number, each in enumerate(found, 1)}
    return [address.sub(lambda match: masks[digits(match)], name) for name in names]


def _find_logs(folder: Path) -> list[Path]:
    def visible(parent: Path) -> list[Path]:
        names = natural_order(entry.name for entry in parent.iterdir())
        return [parent / name for name in names if not name.startswith((".", "__MACOSX"))]

    logs = []
    for label in filter(Path.is_dir, visible(folder)):
        found = [log for log in visible(label) if log.suffix.lower() in _LOG_SUFFIXES and log.is_file()]
        if not found:
            raise InputError(
                f"{label} holds no .txt logs; a folder of data holds Talon logs as <label>/<session>.txt, "
                "and a table is given by its file"
            )
        logs += found
    if not logs:
        raise InputError(
            f"{folder} holds no class folders; give Talon logs as <label>/<session>.txt, or one file"
        )
    return logs


def _read_log(path: Path, title: str) -> dict[str, tuple[Snrs, int]]:
    """For each sender: its whole sweeps, and how many others the ring buffer cut short."""
    with open_text(path, title) as lines:
        sweeps = read_sweeps(lines, title)
    if not sweeps:
        raise InputError(f"{title} holds no rows of a Talon sweep dump; remove it, or record it again")
    senders = {}
    for sender in {sweep.sender for sweep in sweeps}:
        own = [sweep for sweep in sweeps if sweep.sender == sender]
        # A sector missing from a cut sweep was not recorded, which is not the same as not heard.
        inner = [len(sweep.snr_db) for sweep in own if not sweep.at_edge]
        usual = median_high(inner) if inner else max(len(sweep.snr_db) for sweep in own)
        whole = [sweep.snr_db for sweep in own if not sweep.at_edge or len(sweep.snr_db) >= usual]
        heard = [snr_db for snr_db in whole if any(value is not None for value in snr_db.values())]
        snrs = np.full((len(heard), MAX_SECTORS), np.nan)
        for row, snr_db in zip(snrs, heard, strict=True):
            row[list(snr_db)] = [np.nan if value is None else value for value in snr_db.values()]
        senders[sender] = snrs, len(own) - len(whole)
    return senders


def _choose_sender(sweeps: Counter[str], wanted: str | None, source: str) -> str:
    digits = re.sub(r"[:.\s-]", "", wanted or "").lower()
    matches = [address for address in sweeps if address.replace(":", "").endswith(digits)]
    if len(matches) == 1:
        return matches[0]
    choices = ", ".join(f"{address} ({count:,} sweeps)" for address, count in sweeps.most_common(6))
    cause = "holds several senders" if matches else "has no such sender"
    raise InputError(f"{source} {cause}; choose with --sender among {choices}")
