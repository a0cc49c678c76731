"""The printed lines of ruled or squared paper, which are no part of what is drawn on it."""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import label, maximum_filter1d

Plane = NDArray[np.float32]  # (height, width)
_MAX_SLOPE = 0.45
_SAMPLES = 32
_FEWEST_LINES = 3
# A line is a little darker in places than its median.
_MARGIN = 1.5


def ruling(depth: Plane, faintest: float) -> Plane:
    """How much of `depth`, the darkness of thin marks, is due to straight lines across the picture."""
    return np.maximum(_lines_across(depth, faintest), _lines_across(depth.T, faintest).T)


def _lines_across(depth: Plane, faintest: float) -> Plane:
    """Each line has a slope of its own, since perspective makes them converge."""
    height, width = depth.shape
    reach = int(_MAX_SLOPE * width / 2) + 3
    padded = np.pad(maximum_filter1d(depth, 3, axis=0), ((reach, reach), (0, 0)))
    across = np.arange(width) - width / 2
    slopes = np.arange(-_MAX_SLOPE, _MAX_SLOPE, 4 / width)
    rises = reach + np.rint(slopes[:, None] * across).astype(int)
    sampled = np.linspace(0, width - 1, _SAMPLES).astype(int)
    shifted = np.lib.stride_tricks.sliding_window_view(np.ascontiguousarray(padded.T[sampled]), height, 1)
    # For each slope and row: the darkness that nine tenths of the line reach, and that most of it does.
    along = np.sort(shifted[np.arange(_SAMPLES), rises[:, sampled]].transpose(0, 2, 1), axis=2)
    throughout, mostly = along[..., _SAMPLES // 10], along[..., _SAMPLES * 2 // 5]
    best, rows = mostly.argmax(axis=0), np.arange(height)
    found = mostly[best, rows] > faintest
    if label(found)[1] < _FEWEST_LINES:  # A lone line may be a stroke, unless it runs from edge to edge.
        found &= throughout[best, rows] > faintest
    lines = np.zeros_like(padded)
    for row in rows[found]:
        line = row + rises[best[row]], np.arange(width)
        lines[line] = np.maximum(lines[line], _MARGIN * along[best[row], row, _SAMPLES * 3 // 4])
    return maximum_filter1d(lines, 3, axis=0)[reach:-reach]
