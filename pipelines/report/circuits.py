"""A circuit diagram that fits a column. At this size of text, Qiskit's own shows five gates across."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PatchCollection
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Patch, Rectangle
from qiskit import QuantumCircuit
from qiskit.circuit import ControlledGate, Operation, Parameter, ParameterExpression
from qiskit.circuit.tools import pi_check

from .labels import plain
from .style import COLUMN_INCHES, PAGE_INCHES, SMALL_POINTS, add_footnote, new_figure, text_inches

# All in inches, which are also the axes' units.
_WIRE_GAP, _BOX_HEIGHT, _GATE_GAP, _DOT, _NAMES_WIDTH = 0.27, 0.23, 0.045, 0.025, 0.24
_MOST_WIRES = int((PAGE_INCHES - 1) / _WIRE_GAP)
_NAME_LETTERS = 12
_SHORT_NAMES = {"measure": "M", "reset": "|0⟩", "sdg": "S†", "tdg": "T†", "unitary": "U"}


@dataclass(frozen=True)
class _Symbol:
    """A gate as it is drawn. `controls` says of each controlling wire whether it acts on 1."""

    controls: dict[int, bool]
    targets: list[int]
    label: str
    angles: str

    @property
    def span(self) -> range:
        wires = [*self.controls, *self.targets]
        return range(min(wires), max(wires) + 1)

    @property
    def boxed(self) -> bool:
        return not (self.controls and self.label in ("X", "Z"))

    @property
    def width(self) -> float:
        return max(0.14, text_inches(self.label), text_inches(self.angles)) + 0.04 if self.boxed else 0.11


def circuit_diagram(circuit: QuantumCircuit, *, max_rows: int = 3) -> Figure:
    """Draws as much of a circuit's start as fits in `max_rows` rows, and says so if there is more."""
    wires = min(circuit.num_qubits, _MOST_WIRES)
    symbols = list(_symbols(circuit))
    row_height = _WIRE_GAP * (wires + 0.5)
    most_rows = max(1, min(max_rows, int((PAGE_INCHES - 1) / row_height)))
    placed, row, x = [], 0, _NAMES_WIDTH
    for layer in _layers([each for each in symbols if each.span.stop <= wires], wires):
        width = max(each.width for each in layer) + _GATE_GAP
        if x + width > COLUMN_INCHES - 0.1:
            if row + 1 == most_rows:
                break
            row, x = row + 1, _NAMES_WIDTH
        placed += [(each, x + width / 2, row * row_height) for each in layer]
        x += width

    height, width = (row + 1) * row_height - _WIRE_GAP / 2, COLUMN_INCHES - 0.09
    figure, axes = new_figure(height=height + 0.09)
    left = 0 if row else (x - width) / 2
    axes.set(xlim=(left, left + width), ylim=(height - _WIRE_GAP / 2, -_WIRE_GAP / 2))
    axes.set_axis_off()
    lines, shapes = [], []
    for each in range(row + 1):
        for wire in range(wires):
            y = each * row_height + wire * _WIRE_GAP
            _write(axes, _NAMES_WIDTH / 2 - 0.02, y, f"q{wire}")
            lines.append([(_NAMES_WIDTH - 0.02, y), (x + 0.02 if each == row else width, y)])
    for symbol, middle, top in placed:
        lines.append([(middle, top + _WIRE_GAP * wire) for wire in (symbol.span[0], symbol.span[-1])])
        shapes += _draw(axes, symbol, middle, top)
    axes.add_collection(LineCollection(lines, colors="black", linewidths=0.5, zorder=1))
    axes.add_collection(PatchCollection(shapes, match_original=True, zorder=2))
    if len(placed) < len(symbols):
        add_footnote(figure, f"The first {len(placed):,} of {len(symbols):,} gates")
    return figure


def _symbols(circuit: QuantumCircuit) -> Iterator[_Symbol]:
    for step in circuit.data:
        if step.is_directive() or not step.qubits:
            continue
        gate, wires, controls = step.operation, [circuit.find_bit(each).index for each in step.qubits], {}
        angles = _angles(gate)
        if isinstance(gate, ControlledGate):
            count = gate.num_ctrl_qubits
            controls = {wire: bool(gate.ctrl_state >> place & 1) for place, wire in enumerate(wires[:count])}
            gate, wires = gate.base_gate, wires[count:]
        name = gate.name.upper() if step.is_standard_gate() else gate.name
        yield _Symbol(controls, wires, plain(_SHORT_NAMES.get(gate.name, name), length=_NAME_LETTERS), angles)


def _angles(gate: Operation) -> str:
    """As in `w3` or `π/2`. An expression shows only what it is made of, as in `f(x0)`."""
    texts = []
    for value in getattr(gate, "params", ()):
        if isinstance(value, ParameterExpression) and value.parameters:
            names = ",".join(sorted(re.sub(r"[][]", "", each.name) for each in value.parameters))
            texts.append(names if isinstance(value, Parameter) else f"f({names})")
        elif isinstance(value, int | float):
            texts.append(pi_check(value, ndigits=2))
    return plain(",".join(texts), length=_NAME_LETTERS)


def _layers(symbols: Sequence[_Symbol], wires: int) -> list[list[_Symbol]]:
    """Each gate as far left as it can stand without crossing an earlier one."""
    layers: list[list[_Symbol]] = []
    free = [0] * wires
    for symbol in symbols:
        place = max(free[wire] for wire in symbol.span)
        if place == len(layers):
            layers.append([])
        layers[place].append(symbol)
        for wire in symbol.span:
            free[wire] = place + 1
    return layers


def _draw(axes: Axes, symbol: _Symbol, x: float, top: float) -> list[Patch]:
    """Writes the gate's text, and returns its shapes. Targets that are not in a row get a box each."""
    dots, targets, shapes = dict(symbol.controls), symbol.targets, list[Patch]()
    if symbol.boxed:
        in_a_row = targets == list(range(targets[0], targets[-1] + 1))
        for first, last in [(targets[0], targets[-1])] if in_a_row else zip(targets, targets, strict=True):
            y, height = top + _WIRE_GAP * (first + last) / 2, _BOX_HEIGHT + _WIRE_GAP * (last - first)
            corner = x - symbol.width / 2, y - height / 2
            shapes.append(Rectangle(corner, symbol.width, height, fc="#e3f0f9", ec="black", lw=0.5))
            _write(axes, x, y, "\n".join(filter(None, [symbol.label, symbol.angles])))
    elif symbol.label == "X":
        y, radius = top + _WIRE_GAP * targets[0], symbol.width / 2
        shapes.append(Circle((x, y), radius, fc="none", ec="black", lw=0.5))
        shapes.append(Rectangle((x, y - radius), 0, 2 * radius, ec="black", lw=0.5))
    else:
        dots[targets[0]] = True
    for wire, on_one in dots.items():
        face = "black" if on_one else "white"
        shapes.append(Circle((x, top + _WIRE_GAP * wire), _DOT, fc=face, ec="black", lw=0.5))
    return shapes


def _write(axes: Axes, x: float, y: float, text: str) -> None:
    axes.text(x, y, text, ha="center", va="center", size=SMALL_POINTS, linespacing=1, in_layout=False)
