"""Talon AD7200 sweep logs as a dataset: a row for each sweep, a column for each sector.

MAC addresses identify people's devices. They choose a sender here and go no further.
"""

import re
from collections import Counter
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
from rholink.quantum.errors import InputError

_LOG_SUFFIXES = (".txt", ".log")
_SIGNATURE = re.compile(r"Sweep Dump: \{|^\s*\[.*\bsec:.*\bsnr:", re.MULTILINE)
_ADDRESS = re.compile(r"(?<![0-9a-f])[0-9a-f]{2}([:_-])(?:[0-9a-f]{2}\1){4}[0-9a-f]{2}(?![0-9a-f])", re.I)
_SECTORS = {sector_name(sector): sector for sector in range(MAX_SECTORS)}

Snrs = NDArray[np.float64]  # (sweeps, MAX_SECTORS)


def is_talon(text: TextIO) -> bool:
    """Whether the file starts like a log of sweep dumps."""
    start = text.read(4096)
    text.seek(0)
    return _SIGNATURE.search(start) is not None


def read_talon(path: Path, request: ReadRequest) -> Dataset:
    """A folder `<label>/<session>.txt`, or one log without labels. A sector that was not heard is NaN."""
    folder = path.is_dir()
    if request.label is not None or request.session is not None:
        raise InputError("Talon logs take labels and sessions from their paths; drop --label and --session")
    if request.labelled and not folder:
        raise InputError(f"{path.name} is one Talon log, without labels; give a folder <label>/<session>.txt")
    logs = _find_logs(path) if folder else [path]
    check_bytes(sum(log.stat().st_size for log in logs), path.name)
    titles = [f"{log.parent.name}/{log.name}" if folder else log.name for log in logs]
    heard = [_read_log(log, title) for log, title in zip(logs, titles, strict=True)]
    totals: Counter[str] = Counter()
    for senders in heard:
        totals.update({address: len(snrs) for address, (snrs, _) in senders.items()})
    chosen = _choose_sender(totals, request.sender, path.name)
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
    excluded = request.excluded(present, path.name)
    present = [name for name in present if name not in excluded]
    names = list(request.feature_names or present)
    if not set(names) <= set(_SECTORS) or not set(names) & set(present):
        raise InputError(
            f"{path.name} holds Talon sectors ({listed(present, limit=2)}) where the features are "
            f"{listed(names, limit=2)}; give data of the kind used in training"
        )
    if unused := [name for name in present if name not in names]:
        notes.append(f"Sectors that the model does not use: {listed(unused)}.")
    features = np.take(snrs, [_SECTORS[name] for name in names], axis=1)
    if missing := np.isnan(features).mean():
        notes.append(f"Sector readings missing because they were not heard: {missing:.2%}.")
    address = re.compile("[:_.-]?".join(chosen.split(":")), re.IGNORECASE)

    def anonymous(name: str) -> str:
        # A time such as 24-03-01-10-30-00 has an address's shape, but no letters and no colons.
        name = address.sub("device", name)
        return _ADDRESS.sub(lambda match: "device" if re.search("(?i)[a-f:]", match[0]) else match[0], name)

    labels = sessions = None
    if folder:
        if any(anonymous(log.parent.name) != log.parent.name for log in logs):
            raise InputError(f"a class folder in {path.name} is named after a MAC address; rename it")
        classes = class_names([log.parent.name for log in logs], request.classes)
        if twins := lookalikes(classes):
            raise InputError(f"the class folders {lookalike_problem(twins)}")
        labels = np.repeat(classes, lengths)
        sessions = np.repeat([session_name(anonymous(log.stem)) for log in logs], lengths)
    return Dataset(
        features, labels, sessions, tuple(names), anonymous(path.resolve().name), notes=tuple(notes)
    )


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
        snrs = np.full((len(whole), MAX_SECTORS), np.nan)
        for row, snr_db in zip(snrs, whole, strict=True):
            row[list(snr_db)] = list(snr_db.values())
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
