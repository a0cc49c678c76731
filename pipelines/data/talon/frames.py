"""The rows of a Talon log, in both firmware formats."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from rholink.pipelines.data.sectors import MAX_SECTORS
from rholink.quantum.errors import InputError

EMPTY_SLOT = "00:00:00:00:00:00"
RING_SLOTS = 256

# Forks add fields, so each is looked for by name, in any order.
_ROW = re.compile(
    r"\s*\[\s*(?:(?:ctr:\s*)?(?P<counter>\d+)\s)?"
    r"(?=.*?\bsrc:\s*(?P<sender>(?:[0-9a-fA-F]{2}:){5}[0-9a-fA-F]{2}))"
    r"(?=.*?\bsec:\s*(?P<sector>\d+))"
    r"(?=.*?\bsnr:\s*(?:(?P<quarters>-?\d+)\s*qdB|[^(]*\(0x(?P<sixteenths>[0-9a-fA-F]{1,8})\)))"
    r"(?=(?:.*?\bdir:\s*(?P<direction>\d+))?)"
    r"(?=(?:.*?\bcdown:\s*(?P<countdown>\d+))?)"
    r"[^\[\]]*\]"
)
_NO_SIGNAL = re.compile(r"\brssi:\s*0+\b")


class Frame(NamedTuple):
    text: str  # Two frames are the same one only if all their fields agree.
    counter: int | None
    sender: str
    direction: str | None
    countdown: int | None
    sector: int
    snr_db: float | None  # None if nothing was heard.


def read_blocks(lines: Iterable[str], source: str) -> Iterator[tuple[list[Frame], bool]]:
    """Each unbroken run of rows, and whether the lines round it show that it is a single dump."""
    block: list[Frame] = []
    marked = False
    parse = lru_cache(4 * RING_SLOTS)(_frame)  # Most rows were in the last dump too.
    for row, line in enumerate(lines, start=1):
        text = line.strip()
        if text.startswith("[") and "sec:" in text:
            frame = parse(text)
            if frame is None:
                if line.endswith("\n"):  # Otherwise the logging stopped in mid-line.
                    raise InputError(
                        f"{source}, row {row}: not a whole row of a sweep dump, with src, sec and snr; "
                        "remove the row"
                    )
            elif frame.sector >= MAX_SECTORS:
                raise InputError(
                    f"{source}, row {row}: sector {frame.sector} is outside 0 to {MAX_SECTORS - 1}; "
                    "remove the row"
                )
            else:
                block.append(frame)
        elif "}" in text or "{" in text or text.startswith("Counter"):
            if block:
                yield block, len(block) <= RING_SLOTS
            block, marked = [], True
    if block:
        yield block, marked and len(block) <= RING_SLOTS


def _frame(text: str) -> Frame | None:
    match = _ROW.fullmatch(text) if len(text) < 500 else None
    if match is None:
        return None
    counter, sender, sector, quarters, sixteenths, direction, countdown = match.groups()
    if quarters is not None:
        snr_db = int(quarters) / 4
    else:  # The decimal field is wrong for negative values.
        snr_db = ((int(sixteenths, 16) + 0x8000) % 0x10000 - 0x8000) / 16
    unheard = sender == EMPTY_SLOT or (snr_db == 0 and _NO_SIGNAL.search(text))
    return Frame(
        text=text,
        counter=None if counter is None else int(counter),
        sender=sender.lower(),
        direction=direction,
        countdown=None if countdown is None else int(countdown),
        sector=int(sector),
        snr_db=None if unheard else snr_db,
    )
