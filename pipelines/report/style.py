"""The house style: each figure is one column of a journal wide, and is printed at the size it is drawn."""

from textwrap import fill
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.rcsetup import cycler
from matplotlib.textpath import text_to_path

COLUMN_INCHES = 3.4
PAGE_INCHES = 9.0
TEXT_POINTS = 8
SMALL_POINTS = 7
# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")
_MARKERS = "osD^vPX"
_LEGEND_LETTERS = 52
_LINE_INCHES = 0.135
_STYLE: dict[Any, Any] = {
    "font.size": TEXT_POINTS,
    "axes.titlesize": TEXT_POINTS,
    "axes.titlepad": 4,
    "axes.labelpad": 3,
    "axes.linewidth": 0.6,
    "axes.prop_cycle": cycler(color=COLORS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.grid": True,
    "grid.color": "#e6e9ee",
    "grid.linewidth": 0.5,
    "figure.titlesize": TEXT_POINTS,
    "figure.labelsize": TEXT_POINTS,
    "figure.dpi": 300,
    "lines.linewidth": 1.0,
    "lines.markersize": 3,
    "lines.markeredgewidth": 0.7,
    "legend.fontsize": SMALL_POINTS,
    "legend.title_fontsize": SMALL_POINTS,
    "legend.frameon": False,
    "legend.borderpad": 0.1,
    "legend.borderaxespad": 0.3,
    "legend.labelspacing": 0.3,
    "legend.handlelength": 1.8,
    "legend.handletextpad": 0.5,
    "legend.columnspacing": 1.2,
    **{f"{axis}tick.labelsize": SMALL_POINTS for axis in "xy"},
    **{f"{axis}tick.major.{key}": size for axis in "xy" for key, size in [("size", 2.5), ("width", 0.6)]},
    **{f"{axis}tick.minor.{key}": size for axis in "xy" for key, size in [("size", 1.5), ("width", 0.4)]},
    **{f"{axis}tick.major.pad": 2 for axis in "xy"},
    "pdf.fonttype": 42,  # TrueType. Publishers refuse Matplotlib's usual Type 3.
}


def new_figure(
    rows: int = 1, columns: int = 1, *, height: float | None = None, **options: Any
) -> tuple[Figure, Any]:
    """Returns a figure, `height` inches high, and the axes of `figure.subplots(rows, columns, **options)`."""
    # Matplotlib reads its settings until a figure is saved, so they stay set. Only commands draw.
    mpl.rcdefaults()
    mpl.rcParams.update(_STYLE)
    height = height or min(PAGE_INCHES - 1, 1 + 1.4 * rows)
    figure = Figure(figsize=(COLUMN_INCHES, height), layout="constrained")
    grid = figure.subplots(rows, columns, **options)
    for axes in figure.axes:  # Ticks that follow a panel's size could change after the layout made room.
        axes.locator_params("x", nbins=6 if columns == 1 else 3)
        axes.locator_params("y", nbins=5)
    return figure, grid


def series_style(number: int) -> dict[str, Any]:
    """A colour and a marker, so that series stay apart in grey print, and when the colours run out."""
    return {"color": COLORS[number % len(COLORS)], "marker": _MARKERS[number % len(_MARKERS)]}


def add_legend(figure: Figure) -> Figure:
    """Names each labelled series once, above the panels, in as many columns as fit. The figure grows."""
    handles: dict[str, Any] = {}
    for axes in figure.axes:
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True):
            handles.setdefault(fill(label, _LEGEND_LETTERS), handle)
    if not handles:
        return figure
    labels = list(handles)
    widths = [max(map(text_inches, label.split("\n"))) + 3.5 * SMALL_POINTS / 72 for label in labels]
    for rows in range(1, len(labels) + 1):
        count = -(-len(labels) // rows)
        columns = _split(len(labels), count)
        if sum(max(widths[column]) for column in columns) <= figure.get_figwidth():
            break
    lines = max(sum(label.count("\n") + 1 for label in labels[column]) for column in columns)
    figure.legend(handles.values(), labels, loc="outside upper center", ncols=count)
    figure.set_figheight(figure.get_figheight() + _LINE_INCHES * lines)
    return figure


def add_footnote(figure: Figure, text: str) -> None:
    """At the foot, since legends take the top. The figure grows."""
    lines, before = fill(text, _LEGEND_LETTERS), figure.get_figheight()
    label = figure.supxlabel(f"{figure.get_supxlabel()}\n{lines}".strip())
    figure.set_figheight(before + _LINE_INCHES * (lines.count("\n") + 1))
    if not figure.get_constrained_layout():  # Panels that were placed by hand keep their size, and move up.
        kept = before / figure.get_figheight()
        label.set_y(0)  # The usual gap below it grows with the figure, and would push it into the panels.
        for axes in figure.axes:
            left, bottom, width, height = axes.get_position(original=True).bounds
            axes.set_position((left, 1 - kept * (1 - bottom), width, kept * height))


def text_inches(text: str, points: float = SMALL_POINTS) -> float:
    """The width of one line."""
    return text_to_path.get_text_width_height_descent(text, FontProperties(size=points), False)[0] / 72


def _split(count: int, parts: int) -> list[slice]:
    """As a legend deals its entries into columns: the first ones take what is left over."""
    size, more = divmod(count, parts)
    ends = [part * size + min(part, more) for part in range(parts + 1)]
    return list(map(slice, ends, ends[1:]))
