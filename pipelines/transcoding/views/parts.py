"""What the transcoder's reports share: scores as text, plots of scores, and grids of pictures."""

import base64
import io
from collections.abc import Mapping, Sequence
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from rholink.pipelines.report.figures import COLORS, new_figure, percent_bars, percent_limits
from rholink.pipelines.report.labels import Labels, labels_for
from rholink.pipelines.report.page import Picture

Data = Mapping[str, Any]
# A score's heading, the factor from its stored value, and the decimals to show.
SCORES = {"psnr": ("PSNR (dB)", 1, 1), "ssim": ("SSIM", 1, 3), "test_accuracy": ("Accuracy (%)", 100, 1)}
HEADINGS = ["ε", "Copies", "Capacity (bits)", *(heading for heading, *_ in SCORES.values())]
CAPACITY = (
    "Capacity is the most that the channel can carry in an image's copies. Exact values take infinitely many."
)
_NAME_WIDTH = 18
EPSILON_AXIS = "Channel strength ε"


def cells(row: Data) -> list[Any]:
    """One transmission, under `HEADINGS`."""
    bits = None if row["capacity_bits"] is None else f"{row['capacity_bits']:,.0f}"
    return [
        row["epsilon"],
        row["copies"] or "exact",
        bits if row["copies"] else "∞",
        *(with_error(row, name) for name in SCORES),
    ]


def with_error(row: Data, name: str) -> str | None:
    _, factor, decimals = SCORES[name]
    parts = [factor * value for value in (row[name], _error(row, name)) if value is not None]
    if len(parts) == 2 and 0 < parts[1] < 10**-decimals:
        decimals += 1
    return " ± ".join(f"{part:.{decimals}f}" for part in parts) or None


def score_plots(
    curves: Mapping[str, Sequence[Data]], key: str, label: str, *, max_psnr: float | None = None
) -> Figure:
    """A panel for each score, with each curve's rows against `row[key]`."""
    names = [name for name in SCORES if any(rows[0][name] is not None for rows in curves.values())]
    height = 3 + 0.25 * (len(curves) > 1) * -(-len(curves) // 3)
    figure, grid = new_figure(1, len(names), width=max(6.4, 3.2 * len(names)), height=height, squeeze=False)
    lines = {}
    for axes, name in zip(grid.flat, names, strict=True):
        heading, factor, _ = SCORES[name]
        for (curve, rows), color in zip(curves.items(), COLORS, strict=False):
            if rows[0][name] is not None:
                places, values, errors = np.array(
                    [(row[key], row[name], _error(row, name) or 0) for row in rows]
                ).T
                values, errors = factor * values, factor * errors
                bars = percent_bars(values, errors) if name == "test_accuracy" else errors
                lines[curve] = axes.errorbar(
                    places, values, bars, color=color, marker="o", markersize=4, capsize=2
                )
        axes.set(xlabel=label, ylabel=heading, xscale="linear" if key == "epsilon" else "log")
        if name == "test_accuracy":
            axes.set_ylim(percent_limits(axes.get_ylim()))
        if name == "psnr" and max_psnr and axes.get_ylim()[1] > max_psnr:
            axes.set_ylim(axes.dataLim.ymin - 1, max_psnr)
    if len(curves) > 1:
        figure.legend(lines.values(), lines, loc="outside lower center", ncols=3, frameon=False)
    return figure


def grid_picture(name: str, sent: Data, received: Mapping[str, Data], caption: str) -> Picture:
    """`picture_grid`, with the key to its classes in the caption if it numbers them."""
    key = _classes([sent, *received.values()])[1].key
    return Picture(name, picture_grid(sent, received), f"{caption}\n{key}".rstrip())


def picture_grid(sent: Data, received: Mapping[str, Data]) -> Figure:
    """A row for each strip of pictures. A model that only classifies shows its labels under blanks."""
    rows = {"Sent": sent, **received}
    classes, shown_as = _classes(list(rows.values()))
    strips = [
        row["png"] and np.asarray(Image.open(io.BytesIO(base64.b64decode(row["png"]))))
        for row in rows.values()
    ]
    size, count = len(strips[0]), strips[0].shape[1] // len(strips[0])
    width = 0.6 + 0.1 * min(_NAME_WIDTH, max(map(len, rows))) + 0.72 * count
    figure, grid = new_figure(len(rows), width=width, height=0.1 + 0.94 * len(rows))
    figure.set_layout_engine("compressed")  # The usual one misplaces labels beside axes of a fixed shape.
    for axes, (name, row), strip in zip(grid, rows.items(), strips, strict=True):
        shown = np.full_like(strips[0], 238) if strip is None else strip
        axes.imshow(shown, cmap="gray", vmin=0, vmax=255, interpolation="nearest")
        axes.vlines(size * np.arange(1, count) - 0.5, -0.5, size - 0.5, color="white", linewidth=2)
        axes.set_axis_off()
        axes.text(-size / 8, size / 2, fill(name, _NAME_WIDTH), ha="right", va="center")
        for place, label in enumerate(row["labels"] or []):
            color = COLORS[1] if sent["labels"] and label != sent["labels"][place] else "black"
            text = shown_as.texts[classes.index(label)]
            axes.text(size * (place + 0.5), size + 1, text, ha="center", va="top", size=8, color=color)
    return figure


def _classes(rows: Sequence[Data]) -> tuple[list[str], Labels]:
    classes = sorted({label for row in rows for label in row["labels"] or []})
    return classes, labels_for(classes, length=10)


def _error(row: Data, name: str) -> float | None:
    """The standard error over images, and the spread over seeds where there is one."""
    error = row[f"{name}_error"]
    return None if error is None else float(np.hypot(error, row.get(f"{name}_spread") or 0))
