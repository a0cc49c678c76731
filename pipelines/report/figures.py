"""The house style, and the plots that several reports share. Nothing here touches pyplot's state."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike, NDArray
from qiskit import QuantumCircuit
from qiskit.circuit import CircuitInstruction

from .labels import can_draw, labels_for, plain
from .page import Picture

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")
_MAX_ANNOTATED_CLASSES = 20
_MAX_NAMED_CLASSES = 64


def percent_bars(values: ArrayLike, errors: ArrayLike) -> NDArray[np.float64]:
    """The lengths `(2, points)` of error bars below and above percentages, cut off at 0 and 100."""
    return np.minimum(errors, [np.asarray(values), np.subtract(100, values)]).clip(min=0)


def percent_limits(limits: tuple[float, float]) -> tuple[float, float]:
    """An axis's limits, kept from 0 to 100 but for the room that a marker at either end needs."""
    low, high = limits
    room = 0.02 * (min(high, 100) - max(low, 0))
    return max(low, -room), min(high, 100 + room)


def new_figure(
    rows: int = 1, columns: int = 1, *, width: float = 6.4, height: float = 3.8, **options: Any
) -> tuple[Figure, Any]:
    """Returns a figure, sized in inches, and the axes of `figure.subplots(rows, columns, **options)`."""
    figure = Figure(figsize=(width, height), layout="constrained")
    grid = figure.subplots(rows, columns, **options)
    for axes in figure.axes:
        axes.set_prop_cycle(color=COLORS)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="#e6e9ee", linewidth=0.8)
        axes.set_axisbelow(True)
    return figure, grid


def learning_curves(panels: Mapping[str, Mapping[str, Sequence[float]]]) -> Figure:
    """One panel per quantity, from `{axis label: {curve's name: value after each epoch}}`."""
    figure, grid = new_figure(
        1, len(panels), width=min(9.6, 1.6 + 4 * len(panels)), height=3.4, squeeze=False
    )
    for axes, (quantity, curves) in zip(grid.flat, panels.items(), strict=True):
        for name, values in curves.items():
            axes.plot(range(1, len(values) + 1), values, marker="." if len(values) < 30 else "", label=name)
        axes.set(xlabel="Epoch", ylabel=quantity)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.legend(frameon=False)
    return figure


def confusion_picture(name: str, counts: ArrayLike, classes: Sequence[str], caption: str) -> Picture:
    """`confusion_matrix`, with the key to its classes in the caption if it numbers them."""
    key = labels_for(classes).key if len(classes) <= _MAX_NAMED_CLASSES else ""
    return Picture(name, confusion_matrix(counts, classes), f"{caption}\n{key}".rstrip())


def confusion_matrix(counts: ArrayLike, classes: Sequence[str]) -> Figure:
    """Draws `counts[true class, predicted class]`, coloured by each cell's share of its true class."""
    counts = np.asarray(counts)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    side = float(np.clip(2.4 + 0.3 * len(classes), 4, 9))
    figure, axes = new_figure(width=side + 1.2, height=side)
    image = axes.imshow(100 * shares, cmap="Blues", vmin=0, vmax=100)
    figure.colorbar(image, label="Share of the true class (%)", shrink=0.8)
    axes.grid(visible=False)
    axes.set(xlabel="Predicted class", ylabel="True class")
    if len(classes) <= _MAX_NAMED_CLASSES:
        names = labels_for(classes).texts
        size = 10 if len(classes) <= _MAX_ANNOTATED_CLASSES else 6
        slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if max(map(len, names)) > 2 else {}
        axes.set_xticks(range(len(names)), names, fontsize=size, **slant)
        axes.set_yticks(range(len(names)), names, fontsize=size)
    if len(classes) <= _MAX_ANNOTATED_CLASSES:
        for row, column in np.argwhere(counts):
            color = "white" if shares[row, column] > 0.55 else "black"
            axes.text(column, row, int(counts[row, column]), ha="center", va="center", color=color, size=8)
    return figure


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
    figure = Figure(layout="constrained")
    axes = figure.subplots()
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
