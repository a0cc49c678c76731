"""Finds the one figure on a plain ground, such as a digit in a photograph of paper."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from .ruling import Plane, ruling

Mask = NDArray[np.bool_]
_SIDES = (96, 720)  # The search works within these sizes.
# The ground is what remains when all that is narrower than a window is filled in. As shares of the side:
STROKE_WINDOWS = (1 / 30, 1 / 10, 1 / 3)
SOLID_WINDOWS = (1 / 3, 1)
_FAINTEST = 0.03
_SMALLEST = 0.03
_INK = 0.4  # Of the figure's full depth.
_MAX_CLUTTER = 0.15  # The sharpness around a figure, as a share of its own.
_MAX_STAIN = 0.12  # The same for the depth of what else is on the page.
_MAX_PIECES = 4


@dataclass(frozen=True)
class _Figure:
    """Marks that may be the figure.

    Attributes:
        sharpness: The sum of the squared steps at their edges, which is large for ink and small for a shadow.
        alone: Whether they are a few pieces with plain ground around them.
    """

    ink: Plane
    sharpness: float
    alone: bool


def find_figure(picture: Plane, windows: Sequence[float]) -> Plane | None:
    """The figure alone, cropped, from 0 (ground) to 1 (ink), whether it was the darker or the lighter.

    None if nothing stands out, or if its surroundings are no plain ground.
    """
    side = max(picture.shape)
    picture = ndimage.gaussian_filter(resized(picture, np.clip(side, *_SIDES) / side), 0.7)
    found = [_best(each, windows) for each in (picture, 1 - picture)]
    figure = max(
        filter(None, found), key=lambda each: each.sharpness * (1 if each.alone else 0.4), default=None
    )
    return figure.ink if figure and figure.alone else None


def resized(picture: Plane, scale: float) -> Plane:
    height, width = (max(2, round(scale * side)) for side in picture.shape)
    way = Image.Resampling.BOX if scale < 1 else Image.Resampling.BICUBIC
    return np.asarray(Image.fromarray(picture).resize((width, height), way))


def bounds(mask: Mask) -> tuple[slice, slice]:
    return ndimage.find_objects(mask.view(np.uint8))[0]


def _best(picture: Plane, windows: Sequence[float]) -> _Figure | None:
    """The dark figure in the narrowest window that holds nearly all of it. Wider ones let in shadows."""
    figures = list(_figures(_without_ruling(picture), windows))
    sharpest = max((each.sharpness for each in figures), default=0)
    return next((each for each in figures if each.sharpness >= 0.85 * sharpest), None)


def _without_ruling(picture: Plane) -> Plane:
    depth = _ground(picture, STROKE_WINDOWS[0]) - picture
    usual, noise = _usual(depth)
    depth = (depth - usual).clip(0)
    # Where ink crosses a line, it is darker than the line, and stays.
    return picture + depth * (depth < ruling(depth, max(_FAINTEST / 2, 2.5 * noise)))


def _figures(picture: Plane, windows: Sequence[float]) -> Iterator[_Figure]:
    steps = _squared_steps(picture)
    steps = (steps - 3 * np.median(steps[::3, ::3])).clip(0)
    for window in windows:
        ground = _ground(picture, window)
        bright = max(float(np.quantile(ground[::4, ::4], 0.95)), _FAINTEST)
        depth = (ground - picture) / np.maximum(ground, bright / 2)  # Ink darkens by a factor, in any light.
        usual, noise = _usual(depth)
        depth -= usual
        # The page's own edge is a step of the ground, and what lies on a dark desk counts for little.
        on_page = (ground / (0.3 * bright) - 1).clip(0.1, 1)
        weights = np.minimum(steps, _squared_steps(ground - picture)) * on_page**2
        marks = depth > max(_FAINTEST, 4 * noise)
        if not marks.any():
            continue
        for _ in range(2):  # The first round finds how dark the ink is, and the second what is that dark.
            chosen, sharpness = _main_marks(marks, weights)
            full = float(
                np.quantile(depth[chosen], 0.9, weights=weights[chosen] + 1e-9, method="inverted_cdf")
            )
            marks = depth > max(_FAINTEST, 3 * noise, _INK * full)
        if figure := _isolated(picture, ground, steps, depth / full, chosen, sharpness):
            yield figure


def _squared_steps(picture: Plane) -> Plane:
    down, across = np.gradient(picture)
    return np.asarray(down * down + across * across)


def _ground(picture: Plane, window: float) -> Plane:
    half = max(2, round(window * max(picture.shape) / 2))
    for axis in (0, 1):  # The padding keeps a strip of desk along the edge from being filled in.
        margins = [(half, half) if each == axis else (0, 0) for each in (0, 1)]
        picture = ndimage.maximum_filter1d(np.pad(picture, margins, "edge"), 2 * half + 1, axis)
    return ndimage.minimum_filter(picture, 2 * half + 1)[half:-half, half:-half]


def _usual(depth: Plane) -> tuple[float, float]:
    """The level and the standard deviation of the bare ground, which is at least half of the picture."""
    low, middle = np.quantile(depth[::3, ::3], [0.16, 0.5])
    return float(middle), float(middle - low)


def _main_marks(marks: Mask, weights: Plane) -> tuple[Mask, float]:
    """The sharpest group of marks, with the strokes near it. One that leaves the picture counts for less."""
    gap = max(1, max(marks.shape) // 240)
    groups, count = ndimage.label(ndimage.maximum_filter(marks, 2 * gap + 1))
    sharpness = np.bincount(groups.ravel(), weights.ravel(), count + 1)[1:]
    boxes = np.array([[(side.start, side.stop) for side in box] for box in ndimage.find_objects(groups)])
    starts, stops = boxes[..., 0], boxes[..., 1]
    sharpness[((starts == 0) | (stops == marks.shape)).any(axis=1)] *= 0.2
    main = sharpness.argmax()
    chosen = np.arange(count) == main
    for _ in range(4):
        start, stop = starts[chosen].min(axis=0), stops[chosen].max(axis=0)
        apart = np.maximum(starts - stop, start - stops).max(axis=1) / (stop - start).max()
        share = sharpness / max(sharpness[main], 1e-9)
        chosen |= ((apart < 0.15) & (share > 0.04)) | ((apart < 1) & (share > 0.3))
    return marks & np.append(False, chosen)[groups], float(sharpness[chosen].sum())


def _isolated(
    picture: Plane, ground: Plane, steps: Plane, ink: Plane, chosen: Mask, sharpness: float
) -> _Figure | None:
    box = bounds(chosen)
    extent = max(side.stop - side.start for side in box)
    if extent < _SMALLEST * max(picture.shape):
        return None
    around = tuple(slice(max(0, side.start - extent // 4), side.stop + extent // 4) for side in box)
    picture, ground, steps, ink = (each[around] for each in (picture, ground, steps, ink))
    chosen = chosen[around]
    away = ndimage.distance_transform_edt(~chosen)
    blur = max(2, extent / 25)
    outside, inside = away > blur, away <= 1.5
    rim = picture[outside & (away <= 2 * blur)] - np.median(picture[chosen])
    if not len(rim):
        return None
    # A corner of the page or a gap between two strokes has its own shade on one side, as no stroke does.
    surrounded = float(np.mean(rim > np.quantile(rim, 0.75) / 3))
    page = ndimage.minimum_filter(ground, 9) > 0.6 * np.quantile(ground[chosen], 0.1)
    stains = ndimage.uniform_filter(ink * (outside & page), round(blur))[outside]
    # The edge of the page or of a shadow is sharp, but leaves no stain.
    alone = (
        surrounded > 0.5
        and (
            steps[outside].sum() < _MAX_CLUTTER * steps[~outside].sum()
            or np.quantile(stains, 0.98) < _MAX_STAIN
        )
        and ndimage.label(away <= 0.6 * blur)[1] <= _MAX_PIECES
    )
    return _Figure((ink * inside).clip(0, 1)[bounds(inside)], sharpness * surrounded**4, alone)
