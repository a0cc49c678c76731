"""What a report is made of, and its two renderings: one HTML page, and a table for the terminal."""

import base64
import io
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from typing import TYPE_CHECKING, Any

from .text import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TEXT_WIDTH = 100
_DOTS_PER_INCH = 160
_CSS_PIXELS_PER_INCH = 96


@dataclass(frozen=True)
class Table:
    """Floats are shown to four significant digits and None as a dash; format anything else as text."""

    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]
    caption: str = ""

    @property
    def cells(self) -> list[list[str]]:
        return [[_cell(value) for value in row] for row in self.rows]

    def as_text(self, *, rule: bool = True) -> str:
        lines = [[printable(cell) for cell in line] for line in (self.columns, *self.cells)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        lines[1:1] = [["-" * width for width in widths]] * rule
        grid = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
        remarks = [textwrap.fill(printable(line), _TEXT_WIDTH) for line in self.caption.split("\n")]
        return "\n".join([*grid, "", *remarks]).rstrip()


@dataclass(frozen=True)
class Picture:
    """A figure, which is also saved beside the page as `<name>.png`."""

    name: str
    figure: "Figure"
    caption: str


@dataclass(frozen=True)
class Section:
    """Blank lines in `text` separate paragraphs."""

    title: str
    text: str
    items: Sequence[Table | Picture] = field(default_factory=list)


def render_report(title: str, sections: Sequence[Section], facts: Mapping[str, str]) -> dict[str, bytes]:
    """Returns `report.html`, which needs no other file, and each picture as a PNG, by file name."""
    from jinja2 import Environment, StrictUndefined  # A table for the terminal need not wait for it.

    pictures: dict[str, bytes] = {}

    def embed(picture: Picture) -> str:
        name = f"{picture.name}.png"
        if name in pictures:
            raise ValueError(f"Two pictures are named {picture.name!r}.")
        buffer = io.BytesIO()
        picture.figure.savefig(buffer, format="png", dpi=_DOTS_PER_INCH, facecolor="white")
        pictures[name] = buffer.getvalue()
        return "data:image/png;base64," + base64.b64encode(pictures[name]).decode()

    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.tests["picture"] = lambda item: isinstance(item, Picture)
    template = environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
    page = template.render(
        title=title, sections=sections, facts=facts, embed=embed, pixels_per_inch=_CSS_PIXELS_PER_INCH
    )
    return {**pictures, "report.html": page.encode(errors="backslashreplace")}


def _cell(value: object) -> str:
    if value is None:
        return "–"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return f"{value:,}" if type(value) is int else str(value)
