"""Telling index, time and identifier columns from measurements.

Classes are recorded one after another, so a clock predicts them perfectly and says nothing of the radio.
"""

import re

import numpy as np
from numpy.typing import NDArray

from rholink.pipelines.data.dataset import Texts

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
_IDENTIFIED = (
    r"recording|rec|capture|trial|run|take|repetition|rep|round|experiment|exp|visit|scan|"
    r"sequence|segment|clip|file|batch|fold|split|group|day|weekday|week|month|year|hour|"
    r"subject|subj|user|participant|person|volunteer|patient|actor|"
    r"phone|device|building|floor|room|space|site|environment"
)
_CODED = r"class|label|target|activity|pose|gesture|location|loc|place|point|node|sensor|tag|ap|tx|rx"
# This matches a name's letters, since USERID shows no boundary between its words.
_IDENTIFIER = re.compile(
    rf"(id)?({_IDENTIFIED})(id|idx|index|code|name|{_NUMBER})?|({_CODED}|{_COUNTED}|measurement)(id|code|{_NUMBER})|uu?id|pid"
)
_RECORDING = re.compile(rf"(recording|capture|trial|run|take|clip|file)(id|idx|index|name|{_NUMBER})?")
_HINT = re.compile(rf"\b({_PART}|t|n|i|step|tick|count|clock)\b")
_MIN_RISES = 19  # Independent measurements almost never rise this often while falling a tenth as often.


def named_like_counter(name: str) -> bool:
    """`index`, `Unnamed: 0`, `#`, `Time (ms)` and `user_id` are; `rise_time` and `beam_index` are not."""
    return name in ("", "#") or (bool(_words(name)) and _SURE.fullmatch(_words(name)) is not None)


def named_like_identifier(name: str) -> bool:
    """`day`, `Subject No.` and `BUILDINGID` are; `day_1`, `humid` and `room_temperature` are not."""
    words = _words(name)
    return _IDENTIFIER.fullmatch(words.replace(" ", "")) is not None


def named_like_recording(name: str) -> bool:
    return _RECORDING.fullmatch(_words(name).replace(" ", "")) is not None


def identifies_class(values: NDArray[np.float64], labels: Texts) -> bool:
    """Whether whole numbers from 0 up stand for the classes, or for recordings of one class each."""
    if len(values) < 20 or values.min() < 0 or (values != np.round(values)).any():
        return False
    distinct, firsts, codes = np.unique(values, return_index=True, return_inverse=True)
    if not 1 < len(distinct) <= len(values) / 4 or (labels[firsts][codes] != labels).any():
        return False
    return len(distinct) in (len(set(labels[firsts])), np.count_nonzero(np.diff(values)) + 1)


def follows_from_class(values: NDArray[np.float64], labels: Texts) -> bool:
    """Whether each class has one value throughout, as a surveyed point has its coordinates."""
    classes, firsts, codes = np.unique(labels, return_index=True, return_inverse=True)
    enough = len(values) >= max(20, 4 * len(classes))
    return bool(enough and np.ptp(values) > 0 and (values[firsts][codes] == values).all())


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
