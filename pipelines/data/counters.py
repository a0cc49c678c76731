"""Telling index and time columns from measurements.

Classes are recorded one after another, so a clock predicts them perfectly and says nothing of the radio.
"""

import re

import numpy as np
from numpy.typing import NDArray

_COUNTER = r"index|idx|id|row|rownum|rowid|seq|counter|time|timestamp|tstamp|tmstmp|ts|date|datetime"
_COUNTED = r"sample|frame|packet|record|epoch|elapsed"
_NUMBER = r"no|nr|num|number"
_UNIT = r"s|secs?|seconds|ms|msec|millis|milliseconds|us|μs|ns|min|h|utc|unix|local|relative|stamp"
_PART = rf"({_COUNTER}|{_COUNTED}|{_NUMBER}|{_UNIT})"
# These match a name's words, joined by spaces.
_SURE = re.compile(
    rf"({_PART} )*({_COUNTER})( {_PART})*|({_COUNTED})( ({_NUMBER}|{_UNIT}))?|seconds|millis|nr"
    r"|.* (id|timestamp)|unnamed( \d+)*|level 0|index level \d+"
)
_HINT = re.compile(rf"\b({_PART}|t|n|i|step|tick|count|clock)\b")
_MIN_RISES = 19  # Independent measurements almost never rise this often while falling a tenth as often.


def named_like_counter(name: str) -> bool:
    """`index`, `Unnamed: 0`, `#`, `Time (ms)` and `user_id` are; `rise_time` and `beam_index` are not."""
    return name in ("", "#") or (bool(_words(name)) and _SURE.fullmatch(_words(name)) is not None)


def hints_at_counter(name: str) -> bool:
    return _HINT.search(_words(name)) is not None


def numbers_rows(values: NDArray[np.float64], *, min_rows: int) -> bool:
    """Whether the values count the rows from 0 or 1; a shuffled count needs ten rows to be believed."""
    if len(values) < min_rows or values.min() not in (0, 1) or np.ptp(values) != len(values) - 1:
        return False
    return bool((np.diff(np.sort(values) if len(values) >= 10 else values) == 1).all())


def runs_one_way(values: NDArray[np.float64], *, hinted: bool) -> bool:
    """Whether the values keep rising or falling, as a clock does even if each recording restarts it."""
    steps = np.diff(values)
    against, along = sorted((int((steps > 0).sum()), int((steps < 0).sum())))
    if hinted:
        return along >= 3 and against <= along / 4
    return along >= _MIN_RISES and against <= along / 10


def looks_like_sessions(values: NDArray[np.float64]) -> bool:
    """Whether the values are whole numbers that stay the same for runs of rows."""
    changes = np.count_nonzero(np.diff(values))
    return bool((values == np.round(values)).all() and 0 < changes < len(values) / 2)


def _words(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return " ".join(re.findall(r"[^\W\d_]+|\d+", spaced.casefold()))
