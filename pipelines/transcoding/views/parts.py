"""What the transcoder's reports share: rows of scores, plots of scores, and grids of pictures."""

import base64
import io
from collections.abc import Mapping, Sequence
from textwrap import fill

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from rholink.pipelines.report.figures import COLORS, new_figure, percent_bars, percent_limits
from rholink.pipelines.report.labels import labels_for
from rholink.pipelines.report.page import Picture
from rholink.pipelines.scores import ACCURACY, METRICS, PSNR
from rholink.pipelines.transcoding.results import ComparedPoint, Delivery, Price, Received, Strip

HEADINGS = ["ε", "Copies", "Capacity (bits)", *(metric.heading for metric in METRICS.values())]
CAPACITY = (
    "Capacity is the most that the channel can carry in an image's copies. Exact values take infinitely many."
)
_NAME_WIDTH = 18
_AXES = {"epsilon": ("Channel strength ε", "linear"), "copies": ("Copies an image", "log")}


def cells(price: Price, received: Received) -> list[object]:
    """One transmission, under `HEADINGS`."""
    bits, scores = None if price.capacity_bits is None else f"{price.capacity_bits:,.0f}", received.scores()
    texts = (scores[key].text(each, unit=False) if key in scores else None for key, each in METRICS.items())
    return [price.epsilon, price.copies or "exact", bits if price.copies else "∞", *texts]


def score_plots(
    curves: Mapping[str, Sequence[Delivery | ComparedPoint]],
    against: str = "epsilon",
    *,
    max_psnr: float | None = None,
) -> Figure:
    """A panel for each score, with each curve's rows `against` their ε or their copies."""
    metrics = [
        each for key, each in METRICS.items() if any(key in rows[0].scores() for rows in curves.values())
    ]
    height = 3 + 0.25 * (len(curves) > 1) * -(-len(curves) // 3)
    figure, grid = new_figure(
        1, len(metrics), width=max(6.4, 3.2 * len(metrics)), height=height, squeeze=False
    )
    lines = {}
    for axes, metric in zip(grid.flat, metrics, strict=True):
        for (curve, rows), color in zip(curves.items(), COLORS, strict=False):
            if metric.key in rows[0].scores():
                scores, places = (
                    [row.scores()[metric.key] for row in rows],
                    [getattr(row, against) for row in rows],
                )
                values, errors = metric.scale * np.array([(each.value, each.error or 0) for each in scores]).T
                bars = percent_bars(values, errors) if metric is ACCURACY else errors
                lines[curve] = axes.errorbar(
                    places, values, bars, color=color, marker="o", markersize=4, capsize=2
                )
        axes.set(xlabel=_AXES[against][0], ylabel=metric.heading, xscale=_AXES[against][1])
        if metric is ACCURACY:
            axes.set_ylim(percent_limits(axes.get_ylim()))
        if metric is PSNR and max_psnr and axes.get_ylim()[1] > max_psnr:
            axes.set_ylim(axes.dataLim.ymin - 1, max_psnr)
    if len(curves) > 1:
        figure.legend(lines.values(), lines, loc="outside lower center", ncols=3, frameon=False)
    return figure


def grid_picture(name: str, sent: Strip, received: Mapping[str, Strip], caption: str) -> Picture:
    """A row for each strip of pictures. A model that only classifies shows its labels under blanks."""
    rows = {"Sent": sent, **received}
    classes = sorted({label for row in rows.values() for label in row.labels or []})
    shown_as, first = labels_for(classes, length=10), _pixels(sent)
    size, count = len(first), first.shape[1] // len(first)
    width = 0.6 + 0.1 * min(_NAME_WIDTH, max(map(len, rows))) + 0.72 * count
    figure, grid = new_figure(len(rows), width=width, height=0.1 + 0.94 * len(rows))
    figure.set_layout_engine("compressed")  # The usual one misplaces labels beside axes of a fixed shape.
    for axes, (title, row) in zip(grid, rows.items(), strict=True):
        shown = _pixels(row) if row.png else np.full_like(first, 238)
        axes.imshow(shown, cmap="gray", vmin=0, vmax=255, interpolation="nearest")
        axes.vlines(size * np.arange(1, count) - 0.5, -0.5, size - 0.5, color="white", linewidth=2)
        axes.set_axis_off()
        axes.text(-size / 8, size / 2, fill(title, _NAME_WIDTH), ha="right", va="center")
        for place, label in enumerate(row.labels or []):
            color = COLORS[1] if sent.labels and label != sent.labels[place] else "black"
            text = shown_as.texts[classes.index(label)]
            axes.text(size * (place + 0.5), size + 1, text, ha="center", va="top", size=8, color=color)
    return Picture(name, figure, f"{caption}\n{shown_as.key}".rstrip())


def _pixels(strip: Strip) -> np.ndarray:
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(strip.png or ""))))
