"""Telling index and time columns from measurements.

Classes are recorded one after another, so a clock predicts them perfectly and says nothing of the radio.
"""

import re

import numpy as np
from numpy.typing import NDArray

_SURE_WORDS = frozenset(
    ["index", "idx", "id", "row", "rownum", "rowid", "unnamed", "time", "timestamp", "tstamp", "tmstmp", "ts", "date", "datetime", "seq", "counter"]
)
_SURE_NAMES = frozenset({"", "#", "sample", "frame", "packet", "epoch", "elapsed", "seconds", "millis", "nr"})
_QUALIFIERS = frozenset(
    ["s", "sec", "secs", "seconds", "ms", "msec", "millis", "milliseconds", "us", "µs", "ns", "min", "h", "utc", "unix", "local", "epoch", "elapsed", "relative", "stamp", "level", "sample", "frame", "packet", "record", "no", "nr", "num", "number"]
)
_DOUBTFUL_WORDS = _SURE_WORDS | _SURE_NAMES | _QUALIFIERS | {"t", "n", "i", "step", "tick", "count", "clock"}
_MIN_RISES = 19  # Independent measurements almost never rise this often while falling a tenth as often.


def named_like_counter(name: str) -> bool:
    """`index`, `Unnamed: 0`, `Time (ms)` and `user_id` are; `rise_time`, `time_3` and `beam_index` are not."""
    words = _words(name)
    if name.casefold() in _SURE_NAMES or name == "level_0" or words[-1:] in (["id"], ["timestamp"]):
        return True
    if name.casefold().startswith(("unnamed:", "__index_level_")):
        return True
    if len(words) == 2 and words[0] in _SURE_NAMES and words[1] in ("no", "nr", "num", "number"):
        return True
    return bool(_SURE_WORDS.intersection(words)) and set(words) <= _SURE_WORDS | _QUALIFIERS


def hints_at_counter(name: str) -> bool:
    return bool(_DOUBTFUL_WORDS.intersection(_words(name)))


def numbers_rows(values: NDArray[np.float64], *, min_rows: int) -> bool:
    """Whether the values count the rows from 0 or 1; a shuffled count needs ten rows to be believed."""
    if len(values) < min_rows or values.min() not in (0, 1) or np.ptp(values) != len(values) - 1:
        return False
    return bool((np.diff(np.sort(values) if len(values) >= 10 else values) == 1).all())


def runs_one_way(values: NDArray[np.float64], *, hinted: bool) -> bool:
    """Whether the values keep rising (or falling), as a clock does even if it restarts with each recording."""
    steps = np.diff(values)
    against, along = sorted((int((steps > 0).sum()), int((steps < 0).sum())))
    if hinted:
        return along >= 3 and against <= along / 4
    return along >= _MIN_RISES and against <= along / 10


def looks_like_sessions(values: NDArray[np.float64]) -> bool:
    """Whether the values are whole numbers that stay the same for runs of rows."""
    changes = np.count_nonzero(np.diff(values))
    return bool((values == np.round(values)).all() and 0 < changes < len(values) / 2)


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
