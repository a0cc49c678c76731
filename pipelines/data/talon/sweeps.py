"""From one Talon log to its sweeps."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from rholink.pipelines.data.talon.frames import RING_SLOTS, Frame, read_blocks
from rholink.pipelines.data.talon.ring import Frames, filled, find_dumps, join_dumps

Readings = dict[int, float | None]  # The SNR in dB by sector; None if it was not heard.


class Sweep(NamedTuple):
    sender: str
    snr_db: Readings
    at_edge: bool  # Whether the log may lack its start or its end.


def read_sweeps(lines: Iterable[str], source: str) -> list[Sweep]:
    """Every sweep once, however many dumps hold it, in order of time for each sender."""
    counted, uncounted = _CountedFrames(), []
    for block, is_one_dump in read_blocks(lines, source):
        for dump in filled([block] if is_one_dump else find_dumps(block)):
            if dump[0].counter is None:
                uncounted.append(dump)
            else:
                for part in _between_jumps(dump) if len(dump) > RING_SLOTS else [dump]:
                    counted.add(part)
    return [*counted.sweeps(), *_uncounted_sweeps(uncounted)]


def _between_jumps(frames: Frames) -> list[Frames]:
    """Where the counter jumps, one dump has ended and another begun."""
    counters = [frame.counter or 0 for frame in frames]
    jumps = [place + 1 for place, (a, b) in enumerate(pairwise(counters)) if b - a not in (0, 1)]
    return [frames[start:end] for start, end in pairwise([0, *jumps, len(frames)])]


def _split_sweeps(frames: Iterable[Frame], ranks: dict[int, int]) -> list[Readings]:
    """A sweep ends where a sector repeats, or where the sectors go most of the way back in their order."""
    sweeps: list[Readings] = [{}]
    previous = 0
    for frame in frames:
        rank = ranks.get(frame.sector, previous)
        if frame.sector in sweeps[-1] or 2 * (previous - rank) > len(ranks):
            sweeps.append({})
        sweeps[-1][frame.sector], previous = frame.snr_db, rank
    return sweeps


class _CountedFrames:
    """The newer firmware numbers its sweeps, so a frame is known wherever it stands in a dump."""

    def __init__(self) -> None:
        self._frames: dict[tuple[int, int], dict[str, Frame]] = {}  # By restart and counter.
        self._start_seen: set[tuple[int, int]] = set()
        self._end_seen: set[tuple[int, int]] = set()
        self._holed: set[tuple[int, int]] = set()  # Frames were lost between two polls.
        self._restarts = 0
        self._newest = -1

    def add(self, dump: Frames) -> None:
        counters = [frame.counter or 0 for frame in dump]
        oldest, newest = min(counters), max(counters)
        # After a restart the counter has gone back, and its numbers stand for other frames.
        known = [frame.text in self._frames.get((self._restarts, frame.counter or 0), ()) for frame in dump]
        if all(known):
            return
        if newest < self._newest or (oldest < self._newest and not any(known)):
            self._restarts += 1
        elif oldest == self._newest and not any(known):
            self._holed.add((self._restarts, oldest))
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
                for snr_db in _split_sweeps(own, {}):
                    yield Sweep(sender, snr_db, at_edge=key in self._holed or not (has_start and has_end))


def _uncounted_sweeps(dumps: list[Frames]) -> Iterator[Sweep]:
    """The older firmware has no counter, so the order of the sectors must show where a sweep begins."""
    joined = join_dumps(dumps)
    unmarked = any(len(dump) > RING_SLOTS for dump in dumps)
    for sender in dict.fromkeys(frame.sender for stretch in joined for frame in stretch):
        stretches = [[frame for frame in stretch if frame.sender == sender] for stretch in joined]
        ranks = _sector_ranks(stretches, {dump[-1] for dump in dumps if dump[-1].sender == sender})
        for stretch, own in zip(joined, stretches, strict=True):
            # A full ring does not show its oldest row either, unless another dump overlaps it.
            hidden_seams = unmarked or len(stretch) == RING_SLOTS
            found = _split_sweeps(own, ranks) if own else []
            for place, snr_db in enumerate(found):
                held = [ranks[sector] for sector in snr_db if sector in ranks]
                before, after = (min(held), len(ranks) - 1 - max(held)) if held else (1, 1)
                cut = (place == 0 and before > 0) or (place == len(found) - 1 and after > 0)
                yield Sweep(sender, snr_db, cut or (hidden_seams and max(before, after) > 2))


def _sector_ranks(stretches: list[Frames], dump_ends: set[Frame]) -> dict[int, int]:
    """Each sector's place in a sweep; nothing if the sweeps keep no order."""
    longest = max((sweep for frames in stretches for sweep in _split_sweeps(frames, {})), key=len)
    order = list(longest)
    rising = sum(a > b for a, b in pairwise([*order, order[0]])) <= 1
    if rising:
        order = sorted({frame.sector for frames in stretches for frame in frames})
    ranks = {sector: rank for rank, sector in enumerate(order)}
    known = ([ranks[frame.sector] for frame in frames if frame.sector in ranks] for frames in stretches)
    forward = [2 * ((b - a) % len(order)) <= len(order) for places in known for a, b in pairwise(places)]
    if sum(forward) < 0.9 * len(forward):
        return {}
    # A log may start anywhere, but a sweep is over so quickly that most polls fall between two.
    first = next(ranks[frame.sector] for frames in stretches for frame in frames if frame.sector in ranks)
    votes = Counter([first, *((ranks[f.sector] + 1) % len(order) for f in dump_ends if f.sector in ranks)])
    voted = next((rank for rank, count in votes.items() if 2 * count > votes.total()), None)
    if not rising:
        start = first if voted is None else voted
    else:  # Sectors that rise start at the lowest, except that stock firmware sends 63 ahead of 1.
        top = len(order) - 1
        start = top if voted == top or (first == top and (order[0], order[top]) == (1, 63)) else 0
    return {sector: (rank - start) % len(order) for sector, rank in ranks.items()}
