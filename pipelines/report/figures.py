"""The plots that several reports share."""

from collections.abc import Mapping, Sequence
from textwrap import fill

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike, NDArray

from rholink.pipelines.scores import Metric

from .labels import NamedTicks, labels_for, shown_as
from .page import Picture, Table
from .style import COLORS, COLUMN_INCHES, SMALL_POINTS, add_footnote, add_legend, new_figure, text_inches

_MAX_NAMED_CLASSES = 20
_MAX_KEYED_CLASSES = 64
_SHORT_NAME_INCHES = 0.5
_ROW_LETTERS = 24
_LINE_LETTERS = 52


def mark_simulated_data(items: Sequence[Table | Picture], *, simulated: bool) -> None:
    """In the figures themselves, since one may be copied into a paper without its report."""
    for item in items:
        if simulated and isinstance(item, Picture):
            add_footnote(item.figure, "(The radio data are simulated)")


def percent_bars(values: ArrayLike, errors: ArrayLike) -> NDArray[np.float64]:
    """The lengths `(2, points)` of error bars below and above percentages, cut off at 0 and 100."""
    return np.minimum(errors, [np.asarray(values), np.subtract(100, values)]).clip(min=0)


def percent_limits(limits: tuple[float, float]) -> tuple[float, float]:
    """An axis's limits, kept from 0 to 100 but for the room that a marker at either end needs."""
    low, high = limits
    room = 0.02 * (min(high, 100) - max(low, 0))
    return max(low, -room), min(high, 100 + room)


def learning_curves(panels: Mapping[str, Mapping[str, Sequence[float] | Mapping[int, float]]]) -> Figure:
    """Stacks a panel for each quantity, from `{axis label: {curve's name: value after each epoch}}`.

    A curve may be `{epoch: value}`. One named "Validation" is dashed; so is "QNN, validation", which takes
    the colour of "QNN" or "QNN, training".
    """
    figure, grid = new_figure(len(panels), sharex=True, squeeze=False)
    colors: dict[str, str] = {}
    for axes, (quantity, curves) in zip(grid.flat, panels.items(), strict=True):
        for name, values in curves.items():
            points = values if isinstance(values, Mapping) else dict(enumerate(values, start=1))
            model = name.removesuffix(", validation").removesuffix(", training")
            axes.plot(
                list(points),
                list(points.values()),
                "--" if name.lower().endswith("validation") else "-",
                color=colors.setdefault(model, COLORS[len(colors) % len(COLORS)]),
                marker="." if len(points) < 30 else "",
                label=name,
            )
        axes.set_ylabel(quantity)
        if quantity.endswith("(%)"):
            axes.set_ylim(percent_limits(axes.get_ylim()))
    axes.set_xlabel("Epoch")
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
    figure.align_ylabels()
    return add_legend(figure)


def paired_differences(
    differences: Mapping[str, tuple[float, float, float]],
    label: str,
    *,
    pairs: Mapping[str, Sequence[float]] = {},
    pair_name: str = "One session",
    interval: str = "Mean and 95% interval",
) -> Figure:
    """A row for each comparison, from its `(mean, low, high)`, against a line at zero.

    Args:
        label: Says what was taken from what, and in which unit.
        pairs: The single differences behind a row's mean, such as each session's.
    """
    names = [fill(name, _ROW_LETTERS) if len(name) > _ROW_LETTERS else name for name in differences]
    lines = max(name.count("\n") + 1 for name in names)
    figure, axes = new_figure(height=0.6 + len(names) * (0.1 + 0.12 * lines))
    axes.axvline(0, color="black", linewidth=0.7)
    mean, low, high = np.array(list(differences.values()), float).T
    if dots := [(each, row) for row, name in enumerate(differences) for each in pairs.get(name, ())]:
        values, rows = np.transpose(dots)
        axes.plot(values, rows + 0.25, "|", color="#666666", markersize=4, label=pair_name)
    bars = np.clip([mean - low, high - mean], 0, None)
    axes.errorbar(mean, range(len(names)), xerr=bars, fmt="o", color=COLORS[0], capsize=2, label=interval)
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.4, -0.5)
    axes.yaxis.grid(visible=False)
    axes.locator_params("x", nbins=4)
    figure.supxlabel(fill(label, _LINE_LETTERS))  # Beside long names, the panel is too narrow for it.
    return add_legend(figure)


def interval_of(metric: Metric, mean: float, reach: float) -> tuple[float, float, float]:
    """A row of `paired_differences`, in the metric's units."""
    return metric.scale * mean, metric.scale * (mean - reach), metric.scale * (mean + reach)


def difference_label(metric: Metric, what: str) -> str:
    """As in "Accuracy, measured − exact (points)"."""
    unit = metric.difference_unit.strip()
    return f"{metric.name[0].upper()}{metric.name[1:]}, {what}" + (unit and f" ({unit})")


def confusion_picture(name: str, counts: ArrayLike, classes: Sequence[str], caption: str) -> Picture:
    """`confusion_matrix`, with the key to its classes in the caption if it numbers them."""
    key = labels_for(classes).key if len(classes) <= _MAX_KEYED_CLASSES else ""
    return Picture(name, confusion_matrix(counts, classes), f"{caption}\n{key}".rstrip())


def confusion_matrix(counts: ArrayLike, classes: Sequence[str]) -> Figure:
    """Draws `counts[true class, predicted class]` as per cent of each true class."""
    counts = np.asarray(counts)
    totals = counts.sum(axis=1, keepdims=True)
    shares = 100 * counts / np.where(totals, totals, np.nan)
    if len(classes) > _MAX_KEYED_CLASSES:  # Nearly all cells are empty, and would swell the plotted numbers.
        shares[counts == 0] = np.nan
    across = down = labels_for(classes).texts
    if max(map(text_inches, down)) > _SHORT_NAME_INCHES:  # Upright, such names would take half the figure.
        across = [shown_as(str(number), name) for number, name in enumerate(down, start=1)]
        down = [shown_as(f"{name} ({number})", name) for number, name in enumerate(down, start=1)]
    side = COLUMN_INCHES - 0.35 - max(map(text_inches, down))
    cell, step = side / len(down), -(-len(down) // min(_MAX_NAMED_CLASSES, int(side / 0.11)))
    turned = max(map(text_inches, across)) > 0.85 * cell * step
    height = 0.95 + min(side, 0.4 * len(down)) + turned * max(map(text_inches, across))
    figure, axes = new_figure(height=height)
    image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=100, aspect="auto", interpolation="none")
    figure.colorbar(image, label="Share of the true class (%)", location="top", aspect=30, pad=0.02)
    axes.grid(visible=False)
    axes.spines[:].set_visible(True)
    axes.set(xlabel="Predicted class", ylabel="True class")
    for axis, names in ((axes.xaxis, across), (axes.yaxis, down)):
        axis.set_ticks(range(0, len(names), step))
        axis.set_major_formatter(NamedTicks(names))
    axes.tick_params("x", labelrotation=90 * turned)
    axes.tick_params(length=0)
    if cell > text_inches("100"):
        for row, column in np.argwhere(counts):
            share = shares[row, column]
            text, color = "<1" if share < 0.5 else f"{share:.0f}", "white" if share > 55 else "black"
            axes.text(column, row, text, ha="center", va="center", color=color, size=SMALL_POINTS)
    return figure
