"""What a report is made of, and its two renderings: one HTML page, and a table for the terminal."""

import base64
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from typing import TYPE_CHECKING, Any

from .text import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TEXT_WIDTH = 100
_CSS_PIXELS_PER_INCH = 144  # Half as large again as in print.


@dataclass(frozen=True)
class Table:
    """Floats are shown to four significant digits and None as a dash; format anything else as text.

    Attributes:
        caption: How to read the table.
        remarks: Follow the caption in the terminal alone. A report says them in its text.
    """

    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]
    caption: str = ""
    remarks: str = ""

    @property
    def cells(self) -> list[list[str]]:
        return [[_cell(value) for value in row] for row in self.rows]

    def as_text(self, *, rule: bool = True) -> str:
        lines = [[printable(cell) for cell in line] for line in (self.columns, *self.cells)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        lines[1:1] = [["-" * width for width in widths]] * rule
        grid = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
        below = "\n".join(filter(None, [self.caption, self.remarks]))
        remarks = [textwrap.fill(printable(line), _TEXT_WIDTH) for line in below.split("\n")]
        return "\n".join([*grid, "", *remarks]).rstrip()


@dataclass(frozen=True)
class Picture:
    """A figure, also saved beside the page as `<name>.png` and `.pdf`, with its numbers in `.csv`."""

    name: str
    figure: "Figure"
    caption: str


@dataclass(frozen=True)
class Section:
    """Blank lines in `text` separate paragraphs. The first section's text is the report's answer.

    Attributes:
        details: Paragraphs, tables and pictures that are folded away below the items.
        folded: Whether only the title shows until the reader opens it.
    """

    title: str
    text: str
    items: Sequence[Table | Picture] = field(default_factory=list)
    details: Sequence[str | Table | Picture] = field(default_factory=list)
    folded: bool = False

    @property
    def pictures(self) -> list[Picture]:
        return [each for each in (*self.items, *self.details) if isinstance(each, Picture)]


def render_report(title: str, sections: Sequence[Section], facts: Mapping[str, str]) -> dict[str, bytes]:
    """Returns `report.html`, which needs no other file, and each picture's files, by name."""
    from jinja2 import Environment, StrictUndefined  # A table for the terminal need not wait for it.

    pictures: dict[str, bytes] = {}

    def embed(picture: Picture) -> str:
        from .saving import figure_files  # Nor need a report without pictures wait for Matplotlib.

        name = f"{picture.name}.png"
        if name in pictures:
            raise ValueError(f"Two pictures are named {picture.name!r}.")
        pictures.update({picture.name + end: data for end, data in figure_files(picture.figure).items()})
        return "data:image/png;base64," + base64.b64encode(pictures[name]).decode()

    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.tests["picture"] = lambda item: isinstance(item, Picture)
    template = environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
    page = template.render(
        title=title,
        sections=sections,
        facts=facts,
        embed=embed,
        saved=pictures,
        pixels_per_inch=_CSS_PIXELS_PER_INCH,
    )
    return {**pictures, "report.html": page.encode(errors="backslashreplace")}


def _cell(value: object) -> str:
    if value is None:
        return "–"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return f"{value:,}" if type(value) is int else str(value)
