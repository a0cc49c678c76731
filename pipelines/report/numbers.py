"""The numbers that a figure plots, read from the figure itself so that the two cannot differ."""

import csv
import io
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.category import StrCategoryLocator
from matplotlib.collections import LineCollection, PathCollection, PolyCollection, QuadMesh
from matplotlib.colors import to_rgb
from matplotlib.container import BarContainer, ErrorbarContainer
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FixedLocator

from rholink.pipelines.runs import spreadsheet_text

from .labels import NamedTicks, full_name

Row = dict[str, Any]
_COLUMNS = (
    *("panel", "series", "curve", "x", "x_low", "x_high", "y", "y_low", "y_high"),
    *("value", "text", "x_axis", "y_axis", "value_axis"),
)


def plotted_csv(figure: Figure) -> bytes | None:
    """A row for each point, bar or cell. None for a figure without any, such as a circuit or photographs."""
    rows = plotted_rows(figure)
    if not rows:
        return None
    columns = [name for name in _COLUMNS if any(row.get(name, "") != "" for row in rows)]
    text = io.StringIO()
    csv.writer(text).writerows([columns, *([_cell(row.get(name, "")) for name in columns] for row in rows)])
    return text.getvalue().encode(errors="backslashreplace")


def plotted_rows(figure: Figure) -> list[Row]:
    """Error bars and bands give their ends, `_low` and `_high`. On an axis of names, a place is its name."""
    rows = []
    for axes in figure.axes:
        if not axes.axison or axes.get_label() == "<colorbar>":
            continue
        panel = {
            "panel": full_name(str(axes.get_label()) or axes.get_title() or axes.get_title("left")),
            "x_axis": _axis_name(axes, "x"),
            "y_axis": _axis_name(axes, "y"),
        }
        names = {key: _categories(getattr(axes, f"{key}axis")) for key in "xy"}
        for row in _marks(axes):
            rows.append(panel | row | {key: name(row[key]) for key, name in names.items() if key in row})
    return rows


def _marks(axes: Axes) -> Iterator[Row]:
    for container in axes.containers:
        if isinstance(container, ErrorbarContainer):
            yield from _named(container, _error_bars(container))
        elif isinstance(container, BarContainer):
            yield from _named(container, _bars(container))
    contained = {part for container in axes.containers for part in container.get_children()}
    bands = [each for each in axes.collections if isinstance(each, PolyCollection)]
    for line in axes.lines:
        if line not in contained:
            yield from _named(line, _line(line, axes, bands))
    for band in bands:
        ends = _band_ends(band).items()
        yield from _named(band, ({"x": x, "y_low": low, "y_high": high} for x, (low, high) in ends))
    for each in (*axes.collections, *axes.images):
        if each not in contained:
            yield from _named(each, _collection(each, axes))


def _named(artist: Any, rows: Iterator[Row]) -> Iterator[Row]:
    series = _series(artist)
    return ({"series": series, **row} for row in rows)


def _series(artist: Any) -> str:
    label = artist.get_label() or ""
    return "" if label.startswith(("_child", "_container", "_nolegend_")) else full_name(label)


def _points(points: Any) -> Iterator[Row]:
    return ({"x": x, "y": y} for x, y in np.ma.filled(points, np.nan).tolist())


def _error_bars(container: ErrorbarContainer) -> Iterator[Row]:
    line, _, bars = container.lines
    rows = list(_points(line.get_xydata())) if line else [{} for _ in bars[0].get_segments()]
    for key, each in zip("x" * container.has_xerr + "y" * container.has_yerr, bars, strict=True):
        along = "xy".index(key)
        for row, ends in zip(rows, each.get_segments(), strict=True):
            if len(ends) == 2:  # A bar of unknown length has no ends.
                row.setdefault("yx"[along], ends[0, 1 - along])
                row[f"{key}_low"], row[f"{key}_high"] = ends[:, along]
    return iter(rows)


def _bars(container: BarContainer) -> Iterator[Row]:
    for bar in container:
        x, y = bar.get_center()
        lying = container.orientation == "horizontal"
        yield {"x": bar.get_width(), "y": y} if lying else {"x": x, "y": bar.get_height()}


def _line(line: Line2D, axes: Axes, bands: list[PolyCollection]) -> Iterator[Row]:
    """Takes the band of the line's own colour out of `bands`. A rule across the panel counts if named."""
    points = np.asarray(line.get_xydata())
    if (transform := line.get_transform()) is not axes.transData:
        if _series(line) and transform is axes.get_xaxis_transform():
            yield {"x": points[0, 0]}
        if _series(line) and transform is axes.get_yaxis_transform():
            yield {"y": points[0, 1]}
        return
    color, ends = to_rgb(line.get_color()), {}
    for band in bands:
        faces = [tuple(face[:3]) for face in np.asarray(band.get_facecolor())]
        if color in faces and set(found := _band_ends(band)) <= set(points[:, 0]):
            ends = found
            bands.remove(band)
            break
    for row in _points(points):
        yield row | dict(zip(("y_low", "y_high"), ends.get(row["x"], ()), strict=False))


def _band_ends(band: PolyCollection) -> dict[float, tuple[float, float]]:
    ends: dict[float, tuple[float, float]] = {}
    for path in band.get_paths():
        for x, y in np.asarray(path.vertices).tolist():
            low, high = ends.get(x, (y, y))
            ends[x] = min(low, y), max(high, y)
    return ends


def _collection(artist: Any, axes: Axes) -> Iterator[Row]:
    if isinstance(artist, LineCollection):
        for number, curve in enumerate(artist.get_segments(), start=1):
            yield from ({"curve": number, **row} for row in _points(curve))
    elif isinstance(artist, PathCollection):
        values = np.empty(0) if artist.get_array() is None else _values(artist)
        for place, row in enumerate(_points(artist.get_offsets())):
            yield row | ({"value": values[place], "value_axis": _value_name(artist)} if len(values) else {})
    elif isinstance(artist, QuadMesh) or (artist in axes.images and artist.colorbar):
        texts, name = {text.get_position(): text.get_text() for text in axes.texts}, _value_name(artist)
        cells = np.column_stack([_cell_centres(artist).round(9), _values(artist)])
        for x, y, value in cells[~np.isnan(cells[:, 2])].tolist():
            yield {"x": x, "y": y, "value": value, "value_axis": name, "text": texts.get((x, y), "")}


def _values(artist: Any) -> np.ndarray:
    """What the colours stand for."""
    return np.ravel(np.ma.filled(artist.get_array().astype(float), np.nan))


def _value_name(artist: Any) -> str:
    bar = artist.colorbar
    return str(bar.ax.get_ylabel() or bar.ax.get_xlabel()) if bar else ""


def _cell_centres(matrix: Artist) -> np.ndarray:
    if isinstance(matrix, QuadMesh):
        corners = np.asarray(matrix.get_coordinates())
    else:
        image: Any = matrix
        (left, right, bottom, top), (rows, columns) = image.get_extent(), image.get_size()
        down = (top, bottom) if image.origin == "upper" else (bottom, top)
        corners = np.dstack(np.meshgrid(np.linspace(left, right, columns + 1), np.linspace(*down, rows + 1)))
    return np.reshape((corners[:-1, :-1] + corners[1:, 1:]) / 2, (-1, 2))


def _axis_name(axes: Axes, key: str) -> str:
    """The axis's own label, or that of a panel that shares it, or the figure's."""
    sharing = getattr(axes, f"get_shared_{key}_axes")().get_siblings(axes)
    labels = [getattr(each, f"get_{key}label")() for each in (axes, *sharing)]
    return " ".join(next(filter(None, labels), getattr(axes.figure, f"get_sup{key}label")()).split())


def _categories(axis: Any) -> Callable[[float], Any]:
    """From a place to its name, on an axis whose ticks are names. Points may be nudged off their tick."""
    if isinstance(formatter := axis.get_major_formatter(), NamedTicks):
        return lambda place: full_name(formatter(place))
    if isinstance(axis.get_major_locator(), FixedLocator | StrCategoryLocator):
        places = list(axis.get_majorticklocs())
        names = dict(zip(places, formatter.format_ticks(places), strict=True))
        in_a_row = bool(places) and set(places) == set(range(len(places)))
        if in_a_row and any(name != f"{place:g}" for place, name in names.items()):
            return lambda place: full_name(names.get(np.round(place), ""))
    return lambda place: place


def _cell(value: Any) -> object:
    if isinstance(value, str):
        return spreadsheet_text(value)
    return "" if np.isnan(value) else np.format_float_positional(value, 10, fractional=False, trim="-")
