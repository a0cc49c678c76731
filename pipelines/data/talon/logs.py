"""Talon AD7200 sweep logs as a dataset: a row for each sweep, a column for each sector.

MAC addresses identify people's devices. They choose a sender here and go no further.
"""

import os
import re
from collections import Counter
from pathlib import Path
from statistics import median_high
from typing import TextIO

import numpy as np
from numpy.typing import NDArray

from rholink.pipelines.data.dataset import Dataset
from rholink.pipelines.data.files import check_bytes, open_text
from rholink.pipelines.data.missing import readings
from rholink.pipelines.data.names import listed
from rholink.pipelines.data.request import ReadRequest
from rholink.pipelines.data.sectors import MAX_SECTORS, sector_name
from rholink.pipelines.data.senders import choose_sender
from rholink.pipelines.data.talon.folder import anonymous, classes_and_sessions, find_logs
from rholink.pipelines.data.talon.sweeps import read_sweeps
from rholink.pipelines.files import public_name
from rholink.quantum.errors import InputError

_SIGNATURE = re.compile(r"Sweep Dump: \{|^\s*\[.*\bsec:.*\bsnr:", re.MULTILINE)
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
    if request.target is not None or (request.regression and request.labelled):
        raise InputError("Talon logs hold no targets for a regression; give a table that has them")
    if request.labelled and not folder:
        raise InputError(f"{source} is one Talon log, without labels; give a folder <label>/<session>.txt")
    logs = find_logs(path) if folder else [path]
    check_bytes(sum(log.stat().st_size for log in logs), source)
    titles = [f"{public_name(log.parent)}/{public_name(log)}" if folder else source for log in logs]
    heard = [_read_log(log, title) for log, title in zip(logs, titles, strict=True)]
    totals: Counter[str] = Counter()
    for senders in heard:
        totals.update({address: len(snrs) for address, (snrs, _) in senders.items()})
    chosen = choose_sender(totals, request.sender, source, "sweeps")
    if without := [title for title, senders in zip(titles, heard, strict=True) if chosen not in senders]:
        raise InputError(
            f"{without[0]} has no sweeps of the chosen sender; remove the log, or change --sender"
        )
    parts, cut = zip(*(senders[chosen] for senders in heard), strict=True)
    notes = [f"Sweeps left out because a dump holds only part of them: {sum(cut):,}."] if any(cut) else []
    if len(totals) > 1:
        notes.append(f"The sweeps are those of one of {len(totals)} senders.")
    features, names, sector_notes = _choose_sectors(
        readings(np.concatenate(parts), request.missing), request, source
    )
    labels = sessions = recordings = None
    if folder:
        named = classes_and_sessions(logs, totals, request.classes, source)
        paths = list(map("/".join, zip(*named, strict=True)))
        labels, sessions, recordings = (np.repeat(each, list(map(len, parts))) for each in (*named, paths))
    source = public_name(anonymous([Path(os.path.abspath(path)).name or source], totals)[0])  # noqa: PTH100
    return Dataset(
        features,
        labels,
        sessions,
        tuple(names),
        source,
        notes=(*notes, *sector_notes),
        recordings=recordings,
        in_files=recordings is not None,
        missing=request.missing,
    )


def _choose_sectors(snrs: Snrs, request: ReadRequest, source: str) -> tuple[Snrs, list[str], list[str]]:
    """The features, their names, and notes."""
    present = [name for name, sector in _SECTORS.items() if not np.isnan(snrs[:, sector]).all()]
    if not present:
        raise InputError(f"{source} holds no sector that was heard; record it again")
    if not (present := sorted(set(present) - request.excluded(present, source))):
        raise InputError(f"--features and --drop leave no sector of {source}; keep some")
    names = list(request.feature_names or present)
    sectors = present if request.unnamed and len(names) == len(present) else names
    if not set(sectors) <= set(_SECTORS) or not set(sectors) & set(present):
        raise InputError(
            f"{source} holds Talon sectors ({listed(present, limit=2)}) where the features are "
            f"{listed(names, limit=2)}; give data of the kind used in training"
        )
    unused = [name for name in present if name not in sectors]
    notes = [f"Sectors that the model does not use: {listed(unused)}."] if unused else []
    features = np.take(snrs, [_SECTORS[name] for name in sectors], axis=1)
    if missing := np.isnan(features).mean():
        notes.append(f"Sector readings missing because they were not heard: {missing:.2%}.")
    return features, names, notes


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
