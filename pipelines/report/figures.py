"""The plots that several reports share."""

from collections.abc import Mapping, Sequence
from textwrap import fill

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike, NDArray
from qiskit import QuantumCircuit
from qiskit.circuit import CircuitInstruction

from .labels import can_draw, labels_for, plain, unseen
from .page import Picture
from .style import COLORS as COLORS
from .style import COLUMN_INCHES, SMALL_POINTS, add_legend, text_inches
from .style import new_figure as new_figure

_MAX_NAMED_CLASSES = 20
_MAX_KEYED_CLASSES = 64
_CLASS_LETTERS = 14
_ROW_LETTERS = 24
_LINE_LETTERS = 52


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
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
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
    names = [fill(name, _ROW_LETTERS) for name in differences]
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
    figure.supxlabel(fill(label, _LINE_LETTERS))  # Beside long names, the panel is too narrow for it.
    return add_legend(figure)


def confusion_picture(name: str, counts: ArrayLike, classes: Sequence[str], caption: str) -> Picture:
    """`confusion_matrix`, with the key to its classes in the caption if it numbers them."""
    key = labels_for(classes, length=_CLASS_LETTERS).key if len(classes) <= _MAX_KEYED_CLASSES else ""
    return Picture(name, confusion_matrix(counts, classes), f"{caption}\n{key}".rstrip())


def confusion_matrix(counts: ArrayLike, classes: Sequence[str]) -> Figure:
    """Draws `counts[true class, predicted class]` as per cent of each true class."""
    counts = np.asarray(counts)
    totals = counts.sum(axis=1, keepdims=True)
    shares = 100 * counts / np.where(totals, totals, np.nan)
    names = labels_for(classes, length=_CLASS_LETTERS).texts
    figure, axes = new_figure(height=_matrix_height(names))
    image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=100, aspect="auto", interpolation="none")
    figure.colorbar(image, label="Share of the true class (%)", location="top", aspect=30, pad=0.02)
    axes.grid(visible=False)
    axes.spines[:].set_visible(True)
    axes.set(xlabel="Predicted class", ylabel="True class")
    # Every class has its name on the axes, for the plotted numbers, though only some are shown.
    step = -(-len(names) // _MAX_NAMED_CLASSES)
    shown = [name if place % step == 0 else unseen(name) for place, name in enumerate(names)]
    room = _matrix_inches(names) / len(names) * step
    upright = max(map(text_inches, names)) < 0.85 * room
    axes.set_xticks(range(len(names)), shown, rotation=0 if upright else 90)
    axes.set_yticks(range(len(names)), shown)
    axes.tick_params(length=0)
    if room / step > text_inches("100"):
        for row, column in np.argwhere(counts):
            share = shares[row, column]
            text, color = "<1" if share < 0.5 else f"{share:.0f}", "white" if share > 55 else "black"
            axes.text(column, row, text, ha="center", va="center", color=color, size=SMALL_POINTS)
    return figure


def _matrix_inches(names: Sequence[str]) -> float:
    """What the classes' names leave of the column."""
    return COLUMN_INCHES - 0.35 - max(map(text_inches, names))


def _matrix_height(names: Sequence[str]) -> float:
    return 0.9 + max(map(text_inches, names)) + min(_matrix_inches(names), 0.4 * len(names))


def circuit_diagram(circuit: QuantumCircuit, *, max_depth: int = 24) -> Figure:
    """Draws a circuit's first `max_depth` layers of gates, and says so if there are more."""
    shown = circuit.copy_empty_like()
    shown.global_phase = 0
    depths = dict.fromkeys(circuit.qubits, 0)
    for instruction in circuit.data:
        depth = 1 + max((depths[qubit] for qubit in instruction.qubits), default=0)
        depths.update(dict.fromkeys(instruction.qubits, depth))
        if depth <= max_depth:
            shown.append(_drawable(instruction))
    figure, axes = new_figure()
    # Qiskit scales its fonts to the axes that it is given, so the size must be known before it draws.
    shown.draw("mpl", ax=axes, fold=-1)
    columns, rows = (float(np.ptp(limits)) for limits in (axes.get_xlim(), axes.get_ylim()))
    inches_per_gate = min(0.55, 16 / columns)
    figure = Figure(figsize=(inches_per_gate * columns, inches_per_gate * rows + 0.3))
    axes = figure.add_axes((0, 0, 1, 1), anchor="S")
    shown.draw("mpl", ax=axes, fold=-1)
    if len(shown) < len(circuit):
        figure.suptitle(f"The first {len(shown)} of {len(circuit)} gates", y=1, size=10)
    return figure


def _drawable(instruction: CircuitInstruction) -> CircuitInstruction:
    """A user's own gate may be named in any script."""
    if can_draw(instruction.name):
        return instruction
    gate = instruction.operation.to_mutable()
    gate.label = plain(instruction.name)
    return instruction.replace(operation=gate)
