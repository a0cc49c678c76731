"""From one Talon log to its sweeps: parsing both firmware formats, and undoing the ring buffer."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from rholink.pipelines.data.sectors import MAX_SECTORS
from rholink.quantum.errors import InputError

# Forks add fields, so each is looked for by name, in any order.
_ROW = re.compile(
    r"\s*\[\s*(?:(?P<counter>\d+)\s)?"
    r"(?=.*?\bsrc:\s*(?P<sender>(?:[0-9a-fA-F]{2}:){5}[0-9a-fA-F]{2}))"
    r"(?=.*?\bsec:\s*(?P<sector>\d+))"
    r"(?=.*?\bsnr:\s*(?:(?P<quarters>-?\d+)\s*qdB|[^(]*\(0x(?P<sixteenths>[0-9a-fA-F]{1,8})\)))"
    r"(?=(?:.*?\bdir:\s*(?P<direction>\d+))?)"
    r"(?=(?:.*?\bcdown:\s*(?P<countdown>\d+))?)"
    r"[^\[\]]*\]"
)
_EMPTY_SLOT = "00:00:00:00:00:00"
_RING_SLOTS = 256
_MIN_UNCHANGED = 8  # A few slots may be overwritten with the same readings by chance.


class Frame(NamedTuple):
    counter: int | None
    sender: str
    direction: str | None
    countdown: int | None
    sector: int
    snr_db: float
    text: str  # Two frames are the same one only if all their fields agree.


class Sweep(NamedTuple):
    sender: str
    snr_db: dict[int, float]
    at_edge: bool  # Whether the log may lack its start or its end.


def read_sweeps(lines: Iterable[str], source: str) -> list[Sweep]:
    """Every sweep once, however many dumps hold it, in order of time for each sender."""
    counted, uncounted = _CountedFrames(), _UncountedFrames()
    for dump in _dumps(lines, source):
        (uncounted if dump[0].counter is None else counted).add(dump)
    return [*counted.sweeps(), *uncounted.sweeps()]


def _dumps(lines: Iterable[str], source: str) -> Iterator[list[Frame]]:
    dump: list[Frame] = []
    previous: dict[str, Frame] = {}  # Most rows were in the last dump too.
    for row, line in enumerate(lines, start=1):
        text = line.strip()
        if text.startswith("[") and "sec:" in text:
            frame = previous.get(text) or _frame(text, f"{source}, row {row}", last=not line.endswith("\n"))
            if frame is not None and frame.sender != _EMPTY_SLOT:
                dump.append(frame)
        elif dump and ("}" in text or "{" in text or text.startswith("Counter")):
            yield dump
            previous, dump = {frame.text: frame for frame in dump}, []
    if dump:
        yield dump


def _frame(text: str, place: str, *, last: bool) -> Frame | None:
    match = _ROW.fullmatch(text) if len(text) < 500 else None
    if match is None:
        if last:  # The logging stopped in mid-line.
            return None
        raise InputError(f"{place}: not a whole row of a sweep dump, with src, sec and snr; remove the row")
    counter, sender, sector, quarters, sixteenths, direction, countdown = match.groups()
    if quarters is not None:
        snr_db = int(quarters) / 4
    else:  # The decimal field is wrong for negative values.
        snr_db = ((int(sixteenths, 16) + 0x8000) % 0x10000 - 0x8000) / 16
    if int(sector) >= MAX_SECTORS:
        raise InputError(f"{place}: sector {sector} is outside 0 to {MAX_SECTORS - 1}; remove the row")
    return Frame(
        counter=None if counter is None else int(counter),
        sender=sender.lower(),
        direction=direction,
        countdown=None if countdown is None else int(countdown),
        sector=int(sector),
        snr_db=snr_db,
        text=text,
    )


def _until_sector_repeats(frames: Iterable[Frame]) -> list[dict[int, float]]:
    sweeps: list[dict[int, float]] = [{}]
    for frame in frames:
        if frame.sector in sweeps[-1]:
            sweeps.append({})
        sweeps[-1][frame.sector] = frame.snr_db
    return sweeps


class _CountedFrames:
    """The newer firmware numbers its sweeps, so a frame is known wherever it stands in a dump."""

    def __init__(self) -> None:
        self._frames: dict[tuple[int, int], dict[str, Frame]] = {}  # By restart and counter.
        self._start_seen: set[tuple[int, int]] = set()
        self._end_seen: set[tuple[int, int]] = set()
        self._restarts = 0
        self._newest = -1

    def add(self, dump: list[Frame]) -> None:
        counters = [frame.counter or 0 for frame in dump]
        oldest, newest = min(counters), max(counters)
        # After a restart the counter has gone back, and its numbers stand for other frames.
        known = [frame.text in self._frames.get((self._restarts, frame.counter or 0), ()) for frame in dump]
        if all(known):
            return
        if newest < self._newest or (oldest < self._newest and not any(known)):
            self._restarts += 1
        self._newest = newest
        start = next((i + 1 for i, (a, b) in enumerate(pairwise(counters)) if b < a), 0)
        for frame in dump[start:] + dump[:start]:
            self._frames.setdefault((self._restarts, frame.counter or 0), {})[frame.text] = frame
        self._start_seen.update((self._restarts, counter) for counter in set(counters) - {oldest})
        self._end_seen.update((self._restarts, counter) for counter in set(counters) - {newest})

    def sweeps(self) -> Iterator[Sweep]:
        first_countdown: dict[str, int] = {}
        for frames in self._frames.values():
            for frame in frames.values():
                first_countdown[frame.sender] = max(
                    first_countdown.get(frame.sender, 0), frame.countdown or 0
                )
        for key, frames in sorted(self._frames.items()):
            for sender, direction in dict.fromkeys((f.sender, f.direction) for f in frames.values()):
                own = [f for f in frames.values() if (f.sender, f.direction) == (sender, direction)]
                countdowns = {frame.countdown for frame in own}
                has_start = key in self._start_seen or first_countdown[sender] in countdowns
                has_end = key in self._end_seen or 0 in countdowns
                for snr_db in _until_sector_repeats(own):
                    yield Sweep(sender, snr_db, at_edge=not (has_start and has_end))


class _UncountedFrames:
    """The older firmware does not, so dumps are joined where they overlap, into unbroken stretches."""

    def __init__(self) -> None:
        self._stretches: list[list[Frame]] = []
        self._last: list[Frame] = []

    def add(self, dump: list[Frame]) -> None:
        last, self._last = self._last, dump
        # A dump is printed either oldest row first, or slot by slot with new rows written over old ones.
        shifted = _overlap(last, dump)
        end, in_place = _longest_unchanged_run(last, dump)
        if len(dump) != _RING_SLOTS or in_place < _MIN_UNCHANGED:
            in_place = 0
        if max(shifted, in_place) < min(2, len(dump)):
            self._stretches.append(list(dump))
        elif shifted >= in_place:
            self._stretches[-1] += dump[shifted:]
        else:
            if self._stretches[-1] == last:  # Only now is it known which of its rows was the oldest.
                self._stretches[-1] = last[end:] + last[:end]
            self._stretches[-1] += (dump[end:] + dump[:end])[: len(dump) - in_place]

    def sweeps(self) -> Iterator[Sweep]:
        for stretch in self._stretches:
            for sender in dict.fromkeys(frame.sender for frame in stretch):
                found = _until_sector_repeats(frame for frame in stretch if frame.sender == sender)
                yield from (Sweep(sender, snr_db, i in (0, len(found) - 1)) for i, snr_db in enumerate(found))


def _overlap(last: list[Frame], dump: list[Frame]) -> int:
    """How many rows end one dump and start the next."""
    for length in range(min(len(last), len(dump)), 0, -1):
        if last[-length] == dump[0] and last[-length:] == dump[:length]:
            return length
    return 0


def _longest_unchanged_run(last: list[Frame], dump: list[Frame]) -> tuple[int, int]:
    """The slot after the longest run, round the ring, of slots that both dumps agree on; and its length."""
    changed = [slot for slot, frame in enumerate(dump) if slot >= len(last) or last[slot] != frame]
    if not changed:
        return 0, len(dump)
    runs = [
        (after % len(dump), after - before - 1)
        for before, after in pairwise([*changed, changed[0] + len(dump)])
    ]
    return max(runs, key=lambda run: run[1])
