"""Undoing the ring buffer: finding the dumps in a log that does not mark them, and joining dumps."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import pairwise

from rholink.pipelines.data.talon.frames import EMPTY_SLOT, RING_SLOTS, Frame

_MIN_UNCHANGED = 8  # A few slots may be overwritten with the same readings by chance.

Frames = list[Frame]


def filled(dumps: Iterable[Frames]) -> Iterator[Frames]:
    """The dumps without their empty slots."""
    return filter(None, ([frame for frame in dump if frame.sender != EMPTY_SLOT] for dump in dumps))


def find_dumps(rows: Frames) -> list[Frames]:
    """Rows that hold dump after dump, cut where the frames start to repeat or the ring is full."""
    dumps = list(_cut(rows, RING_SLOTS))
    length = _joined_length(dumps)
    if len(rows) % RING_SLOTS and length == sum(map(len, filled(dumps))):
        return [rows]  # Nothing repeats, so nothing shows that these are dumps at all.
    # Dumps that do not overlap show no seam, but those that do overlap tell the size of a smaller ring.
    for slots, count in Counter(map(len, dumps)).most_common(3):
        if slots < RING_SLOTS and (2 * count > len(dumps) or len(rows) % slots == 0):
            smaller = list(_cut(rows, slots))
            if _joined_length(smaller) <= length:
                return smaller
    return dumps


def join_dumps(dumps: Iterable[Frames]) -> list[Frames]:
    """Unbroken stretches of frames in order of time, from dumps that are joined where they overlap."""
    stretches: list[Frames] = []
    last: Frames = []
    for dump in dumps:
        # A dump is printed either oldest row first, or slot by slot with new rows written over old ones.
        shifted = _overlap(last, dump)
        end, in_place = _longest_unchanged_run(last, dump)
        if shifted < min(2, len(dump)) and len(dump) < len(last) and _is_torn_copy(dump, last, in_place):
            continue
        if len(dump) != RING_SLOTS or in_place < _MIN_UNCHANGED:
            in_place = 0
        if max(shifted, in_place) < min(2, len(dump)):
            stretches.append(list(dump))
        elif shifted >= in_place:
            stretches[-1] += dump[shifted:]
        else:
            if stretches[-1] == last:  # Only now is it known which of its rows was the oldest.
                stretches[-1] = last[end:] + last[:end]
            stretches[-1] += (dump[end:] + dump[:end])[: len(dump) - in_place]
        last = dump
    return stretches


def _joined_length(dumps: Iterable[Frames]) -> int:
    return sum(map(len, join_dumps(filled(dumps))))


def _cut(rows: Frames, slots: int) -> Iterator[Frames]:
    start, full = 0, False
    while start < len(rows):
        ahead = rows[start : start + 2 * slots + _MIN_UNCHANGED]
        length = (
            _first_repeat(ahead, slots, full=full)
            or (0 if full else _first_overwritten(ahead, slots))
            or slots
        )
        yield ahead[:length]
        start, full = start + length, full or length == slots


def _first_repeat(rows: Frames, slots: int, *, full: bool) -> int | None:
    """Where, within a ring's length, the rows first go back to print their last few again."""
    seen: dict[str, list[int]] = {}
    for place, frame in enumerate(rows):
        if frame.snr_db is None:  # Such rows are alike in every sweep.
            continue
        for earlier in reversed(seen.setdefault(frame.text, [])):
            lag, seam = place - earlier, place
            while seam > lag and rows[seam - 1] == rows[seam - 1 - lag]:
                seam -= 1
            # Rows just before the seam may agree by chance, and then a full ring is the likelier.
            for end in (slots, seam) if 0 < slots - seam < _MIN_UNCHANGED else (seam,):
                again = rows[end : end + lag]
                enough = len(again) >= (_MIN_UNCHANGED if full and end < slots else min(lag, _MIN_UNCHANGED))
                if end <= slots and enough and again == rows[end - lag : end][: len(again)]:
                    return end
        if place >= slots:
            break
        seen[frame.text].append(place)
    return None


def _first_overwritten(rows: Frames, slots: int) -> int | None:
    """The length of a dump that did not fill the ring, if the next has wrapped and is printed by slot."""
    for end in range(_MIN_UNCHANGED, slots):
        tail = rows[end - _MIN_UNCHANGED : end]
        if tail == rows[2 * end - _MIN_UNCHANGED : 2 * end] and any(f.snr_db is not None for f in tail):
            return end
    return None


def _is_torn_copy(dump: Frames, last: Frames, in_place: int) -> bool:
    """Whether the logging stopped in a dump before it got past the rows that the last one had."""
    starts = (start for start, frame in enumerate(last) if frame == dump[0])
    return in_place >= _MIN_UNCHANGED or any(last[start : start + len(dump)] == dump for start in starts)


def _overlap(last: Frames, dump: Frames) -> int:
    """How many rows end one dump and start the next."""
    for length in range(min(len(last), len(dump)), 0, -1):
        if last[-length] == dump[0] and last[-length:] == dump[:length]:
            return length
    return 0


def _longest_unchanged_run(last: Frames, dump: Frames) -> tuple[int, int]:
    """The slot after the longest run, round the ring, of slots that both dumps agree on; and its length."""
    changed = [slot for slot, frame in enumerate(dump) if slot >= len(last) or last[slot] != frame]
    if not changed:
        return 0, len(dump)
    runs = [
        (after % len(dump), after - before - 1)
        for before, after in pairwise([*changed, changed[0] + len(dump)])
    ]
    return max(runs, key=lambda run: run[1])
