"""What the transcoder's reports share: rows of scores, plots of scores, and grids of pictures."""

import base64
import io
from collections.abc import Collection, Mapping, Sequence
from textwrap import wrap

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from rholink.pipelines.report.figures import percent_bars, percent_limits
from rholink.pipelines.report.labels import labels_for, plain
from rholink.pipelines.report.page import Picture
from rholink.pipelines.report.style import (
    COLORS,
    COLUMN_INCHES,
    PAGE_INCHES,
    SMALL_POINTS,
    add_footnote,
    add_legend,
    new_figure,
    series_style,
)
from rholink.pipelines.scores import ACCURACY, PSNR, SSIM
from rholink.pipelines.transcoding.results import ComparedPoint, Delivery, Price, Received, Strip

CAPACITY_HEADING = "Capacity (bits)"
HEADINGS = ["ε", "Copies", CAPACITY_HEADING, PSNR.heading, "Pooled (dB)", SSIM.heading, ACCURACY.heading]
POOLED = (
    "PSNR is the mean over images, and the pooled one is that of their mean squared error, as in the paper."
)
CAPACITY = "Capacity is the most that the channel can carry in an image's copies."
BY_FORMULA = "simulated by the channel's formula"
_AXES = {"epsilon": ("Channel strength ε", "linear"), "copies": ("Copies an image", "log")}
_TITLE_LETTERS, _CLASS_LETTERS, _FOOTNOTE_LETTERS = 58, 5, 200
_LINE_INCHES, _LARGEST_INCHES = 0.14, 0.68


def cells(price: Price, received: Received) -> list[object]:
    """One transmission, under `HEADINGS`."""
    bits = "not known" if price.capacity_bits is None else f"{price.capacity_bits:,.0f}"
    return [
        price.epsilon,
        price.copies or "exact",
        bits if price.copies else "∞",
        received.psnr and received.psnr.text(PSNR, unit=False),
        received.pooled_psnr and received.pooled_psnr.text(PSNR, unit=False, error=False),
        received.ssim and received.ssim.text(SSIM),
        received.test_accuracy and received.test_accuracy.text(ACCURACY, unit=False),
    ]


def in_words(received: Received) -> str:
    """Such as "a PSNR of 20.3 ± 0.1 dB and an accuracy of 98.5 ± 0.4%", or nothing."""
    psnr, accuracy = received.psnr, received.test_accuracy
    parts = [f"a PSNR of {psnr.text(PSNR)}"] if psnr else []
    return " and ".join(parts + ([f"an accuracy of {accuracy.text(ACCURACY)}"] if accuracy else []))


def footnoted(picture: Picture, *facts: str) -> Picture:
    """A figure may be copied without its caption, so it says itself where its numbers came from."""
    text = plain("; ".join(filter(None, facts)), length=_FOOTNOTE_LETTERS)
    add_footnote(picture.figure, f"({text[0].upper()}{text[1:]})")
    return picture


def cost(delivery: Delivery) -> str:
    """Such as "1,024 copies and 3,072 Bell pairs an image"."""
    if not delivery.copies:
        return "exact values"
    code, pairs = delivery.digital, ""
    if code and code.pairs:
        pairs = f" and {code.pairs:,} {'dephased' if code.dephased_pairs else 'Bell'} pairs"
    return f"{delivery.copies:,} copies{pairs} an image"


def score_plots(
    curves: Mapping[str, Sequence[Delivery | ComparedPoint]],
    against: str = "epsilon",
    *,
    max_psnr: float | None = None,
    dashed: Collection[str] = (),
) -> Figure:
    """A panel for PSNR and one for accuracy, with each curve's rows `against` their ε or their copies."""
    metrics = [
        each for each in (PSNR, ACCURACY) if any(each.key in rows[0].scores() for rows in curves.values())
    ]
    figure, grid = new_figure(len(metrics), sharex=True, squeeze=False)
    for axes, metric in zip(grid.flat, metrics, strict=True):
        for number, (name, rows) in enumerate(curves.items()):
            if metric.key in rows[0].scores():
                scores = [row.scores()[metric.key] for row in rows]
                values, errors = metric.scale * np.array([(each.value, each.error or 0) for each in scores]).T
                bars = percent_bars(values, errors) if metric is ACCURACY else errors
                places = [getattr(row, against) for row in rows]
                style = series_style(number) | {"linestyle": "--" if name in dashed else "-"}
                axes.errorbar(places, values, bars, capsize=1.5, label=name, **style)
        axes.set(ylabel=metric.heading, xscale=_AXES[against][1])
        if metric is ACCURACY:
            axes.set_ylim(percent_limits(axes.get_ylim()))
        if metric is PSNR and max_psnr and axes.get_ylim()[1] > max_psnr:
            axes.set_ylim(axes.dataLim.ymin - 1, max_psnr)
    axes.set_xlabel(_AXES[against][0])
    figure.align_ylabels()
    return add_legend(figure) if len(curves) > 1 else figure


def grid_picture(name: str, sent: Strip, received: Mapping[str, Strip], caption: str) -> Picture:
    """A row for each strip of pictures. A model that only classifies shows its labels under blanks."""
    rows = {"Sent": sent, **received}
    classes = sorted({label for row in rows.values() for label in row.labels or []})
    shown_as, first = labels_for(classes, length=_CLASS_LETTERS), _pixels(sent)
    count = first.shape[1] // len(first)
    side = min(_LARGEST_INCHES, (COLUMN_INCHES - 0.04) / count, PAGE_INCHES / len(rows) - 3 * _LINE_INCHES)
    # The one panel is measured in inches, from the top left.
    figure, axes = new_figure()
    left, top = (COLUMN_INCHES - count * side) / 2, 0.03
    for title, row in rows.items():
        for line in wrap(title, _TITLE_LETTERS):
            axes.text(left, top, line, va="top", size=SMALL_POINTS)
            top += _LINE_INCHES
        shown, edges = (
            _pixels(row) if row.png else np.full_like(first, 238),
            left + side * np.arange(count + 1),
        )
        extent = (edges[0], edges[-1], top + side, top)
        axes.imshow(shown, cmap="gray", vmin=0, vmax=255, interpolation="none", extent=extent)
        axes.vlines(edges[1:-1], top, top + side, color="white", linewidth=1)
        top += side + 0.03
        for place in range(count):
            label = row.labels[place] if row.labels else None
            text = "" if label is None else shown_as.texts[classes.index(label)]
            text += "?" if any(each.marked and each.marked[place] for each in (sent, row)) else ""
            color = COLORS[1] if sent.labels and label not in (None, sent.labels[place]) else "black"
            axes.text(
                edges[place] + side / 2, top, text, ha="center", va="top", size=SMALL_POINTS, color=color
            )
        top += _LINE_INCHES * bool(row.labels or row.marked or sent.marked) + 0.02
    figure.set_layout_engine("none")
    figure.set_figheight(top)
    axes.set(position=(0, 0, 1, 1), xlim=(0, COLUMN_INCHES), ylim=(top, 0))
    axes.set_axis_off()
    marks = [
        " A column of question marks shows a picture that is unlike the training images." * bool(sent.marked),
        " A question mark under a received picture says that its block was not decoded with confidence."
        * any(row.marked for row in received.values()),
    ]
    return Picture(name, figure, f"{caption}{''.join(marks)}\n{shown_as.key}".rstrip())


def _pixels(strip: Strip) -> np.ndarray:
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(strip.png or ""))))
