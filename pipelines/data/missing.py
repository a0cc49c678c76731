"""Readings that were not taken. Whatever marks them in a file, they are NaN in a dataset."""

from math import prod

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rholink.quantum.errors import InputError

NO_MARK = "none"
# What R, Excel, SQL and Python write for a missing value, in lower case.
USUAL_MARKS = ("", "na", "n/a", "#n/a", "<na>", "null", NO_MARK)

_WEAKEST_DBM, _STRONG_DBM = -150, -20
_GAP_DB = 15
_LOW_MARKS = -200  # And below, as -999.
_MIN_MARKS = 3


def mark_text(mark: float | str | None) -> str | None:
    return None if mark is None else str(mark).strip()


def mark_value(mark: str | None) -> float:
    """NaN, which equals no reading, unless the mark is a number."""
    try:
        return float((mark or "").replace(",", "."))
    except ValueError:
        return np.nan


def is_marked(values: NDArray[np.float64], mark: str | None) -> NDArray[np.bool_]:
    """A file of float32 holds -99.9 as the nearest number that it has."""
    value = mark_value(mark)
    with np.errstate(over="ignore"):
        return (values == value) | (values == float(np.float32(value)))


def readings(features: ArrayLike, mark: str | None) -> NDArray[np.float64]:
    """An array or a data frame as a reader gives it: NaN for the mark, magnitudes if complex."""
    values = np.asarray(features)
    if values.ndim > 2:  # An array of windows.
        values = values.reshape(len(values), prod(values.shape[1:]))
    if values.dtype.kind in "OU":
        absent = [*USUAL_MARKS, (mark or "").lower()]
        texts = np.strings.lower(np.strings.strip(values.astype(str)))
        values = np.where(np.isin(texts, absent), np.nan, values.astype(object))
        values = values.astype(complex if any(map(np.iscomplexobj, values.flat)) else float)
    values = np.asarray(abs(values.astype(complex)) if values.dtype.kind == "c" else values, dtype=np.float64)
    return values if mark is None else np.where(is_marked(values, mark), np.nan, values)


def unannounced_mark(mark: str, source: str) -> InputError:
    """For a table whose evident mark the training rows did not have."""
    return InputError(
        f"in {source}, {mark} seems to mean 'not heard', which it did not in training; "
        f"say --missing {mark}, or --missing {NO_MARK} if it is a reading"
    )


def evident_mark(features: NDArray[np.float64], source: str) -> str | None:
    """A whole number that cannot be a reading: 100 or 0 far above levels in dBm, or -999 far below all."""
    low = np.fmin.reduce(features, axis=0)
    if (bottom := np.fmin.reduce(low)) <= _LOW_MARKS and bottom % 1 == 0:
        marked = features == bottom
        if marked.sum() >= _MIN_MARKS and not (~marked & (features < _WEAKEST_DBM)).any():
            return f"{bottom:.0f}"
    levels = (low <= _STRONG_DBM) & (low >= _WEAKEST_DBM)
    if not levels.any():
        return None
    top = np.fmax.reduce(features, axis=0)[levels].max()
    if top < 0 or top % 1:
        return None
    marked = features == top
    others = np.fmax.reduce(features, axis=0, where=~marked, initial=-np.inf)
    if marked[:, levels].sum() < _MIN_MARKS or others[levels].max() > min(0, top - _GAP_DB):
        return None
    if (marked.any(axis=0) & (others > min(0, top - _GAP_DB))).any():
        raise InputError(
            f"in {source}, {top:.0f} seems to mean 'not heard' in the columns of dBm, and to be a reading in "
            f"others; say --missing {top:.0f} or --missing {NO_MARK}, or choose columns with --features"
        )
    return f"{top:.0f}"
