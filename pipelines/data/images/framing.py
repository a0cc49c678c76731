"""How a set of grey pictures frames its figures, and how another picture is brought to match."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from .pixels import Pixels, resampling

INVERTED = "Inverted to match the training images"
REFRAMED = "Cropped, centred and redrawn in the training images' shades"
# How far below and above the range of the training images each measure may lie.
_SLACK = {
    "background": (0.05, 0.05),
    "contrast": (0.1, 0.1),
    "extent": (0.17, 0.05),
    "stroke": (0.015, 0.06),
    "row": (0.03, 0.03),
    "column": (0.03, 0.03),
}
_MEASURED_IMAGES = 10_000
_AT_ONCE = 256
# In a framed set, nine images in ten have half of their border this near to the usual background.
_PLAIN = 0.03
_MIN_CONTRAST = 0.2
_MAX_STROKE = 0.25  # Of the extent. Figures that are thicker are solid, and keep their shades.
_DRAWING_SIDE = 120


@dataclass(frozen=True)
class Framing:
    """The frame of pictures that each show one figure on the same plain background.

    Attributes:
        polarity: 1 for a light figure on a dark background, and −1 for a dark one on a light background.
        measures: The lowest, usual and highest value of each: the `background`'s shade, the figure's
            `contrast` with it, and as shares of the side its `extent`, the width of its `stroke`, and the
            `row` and `column` of its centre of mass.
    """

    polarity: int
    measures: Mapping[str, Sequence[float]]

    @classmethod
    def of(cls, squares: Pixels) -> Self | None:
        """None for colour images, and for those without a plain background, such as photographs."""
        if squares.shape[1] > 1:
            return None
        squares = squares[:: -(-len(squares) // _MEASURED_IMAGES)]
        borders = _borders(squares[:, 0])
        background = np.median(borders)
        if np.quantile(np.median(abs(borders - background), axis=1), 0.9) > _PLAIN:
            return None
        polarity = 1 if squares.mean() > background else -1
        measures = {
            name: tuple(np.quantile(values, [0.001, 0.5, 0.999]).round(4).tolist())
            for name, values in _measure(squares, polarity).items()
        }
        return cls(polarity, measures) if measures["contrast"][1] > _MIN_CONTRAST else None

    def fits(self, squares: Pixels) -> NDArray[np.bool_]:
        """Which of the squares are framed in this way already."""
        fitting = np.ones(len(squares), bool)
        for name, values in _measure(squares, self.polarity).items():
            (lowest, _, highest), (below, above) = self.measures[name], _SLACK[name]
            fitting &= (lowest - below <= values) & (values <= highest + above)
        return fitting

    def match(self, squares: Pixels, whole: Pixels, changes: Counter[str]) -> list[int]:
        """Redraws those squares that do not fit, from the `whole` pictures, and returns their positions.

        A picture without a figure on a plain ground is left as it is.
        """
        odd = np.flatnonzero(~self.fits(squares))
        if not len(odd):
            return []
        changed = []
        for place, inverse_fits in zip(odd, self.fits(1 - squares[odd]), strict=True):
            square = 1 - squares[place] if inverse_fits else self._redrawn(whole[place, 0], squares.shape[-1])
            if square is not None:
                squares[place] = square
                changes[INVERTED if inverse_fits else REFRAMED] += 1
                changed.append(int(place))
        return changed

    def _redrawn(self, picture: Pixels, size: int) -> Pixels | None:
        from .ink import SOLID_WINDOWS, STROKE_WINDOWS, find_figure

        usual = {name: values[1] for name, values in self.measures.items()}
        stroke = usual["stroke"] / usual["extent"]
        ink = find_figure(picture, STROKE_WINDOWS if stroke < _MAX_STROKE else SOLID_WINDOWS)
        if ink is None:
            return None
        ink = _thickened(ink, stroke) if stroke < _MAX_STROKE else ink
        side = round(max(ink.shape) / usual["extent"])
        top, left = (
            round(side + centre.item() - side * usual[name])
            for centre, name in zip(_centres(ink[None]), ("row", "column"), strict=True)
        )
        canvas, shrink = np.pad(ink, side)[top : top + side, left : left + side], resampling(side, size)
        square = shrink.T @ canvas @ shrink
        square *= self.polarity * usual["contrast"] / max(square.max(), 1e-6)
        return (usual["background"] + square).clip(0, 1)


def _thickened(ink: Pixels, stroke: float) -> Pixels:
    """The figure in even ink, with strokes at least this share of its extent wide."""
    from scipy.ndimage import distance_transform_edt

    from .ink import bounds, resized

    drawn = resized(ink, max(1, _DRAWING_SIDE / max(ink.shape))) > 0.4 * ink.max()
    drawn = drawn[bounds(drawn)]
    width = _stroke_widths(np.pad(drawn, 1)[None].astype(np.float32))[0]
    growth = max(0, stroke * max(drawn.shape) - width) / (2 - 2 * stroke)
    return (distance_transform_edt(~np.pad(drawn, int(growth))) <= growth).astype(np.float32)


def _measure(squares: Pixels, polarity: int) -> dict[str, NDArray[np.floating]]:
    size, parts = squares.shape[-1], []
    for start in range(0, len(squares), _AT_ONCE):
        grey = squares[start : start + _AT_ONCE, 0]
        background = np.median(_borders(grey), axis=1)
        ink = (polarity * (grey - background[:, None, None])).clip(0)
        contrast = ink.max(axis=(1, 2))
        ink /= np.maximum(contrast, 1e-6)[:, None, None]
        inked = [ink.max(axis=axis) > 0.5 for axis in (1, 2)]
        extent = size - np.min([each.argmax(axis=1) + each[:, ::-1].argmax(axis=1) for each in inked], axis=0)
        lengths = (each / size for each in (extent, _stroke_widths(ink), *_centres(ink)))
        parts.append([background, contrast, *lengths])
    return dict(zip(_SLACK, np.hstack(parts), strict=True))


def _borders(grey: Pixels) -> Pixels:
    return np.hstack([grey[:, 0], grey[:, -1], grey[:, :, 0], grey[:, :, -1]])


def _centres(ink: Pixels) -> list[NDArray[np.floating]]:
    """The rows and the columns of the centres of mass."""
    profiles = ink.sum(axis=2), ink.sum(axis=1)
    return [each @ np.arange(0.5, each.shape[1]) / np.maximum(each.sum(axis=1), 1e-6) for each in profiles]


def _stroke_widths(ink: Pixels) -> NDArray[np.floating]:
    """Twice the area over the outline. Steps along the two axes overstate an outline by 4/π on average."""
    outline = np.pi / 4 * sum(abs(np.diff(ink, axis=axis)).sum(axis=(1, 2)) for axis in (1, 2))
    return 2 * ink.sum(axis=(1, 2)) / np.maximum(outline, 1e-6)
