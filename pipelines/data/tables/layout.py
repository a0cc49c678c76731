"""From the top of a text table: its separator, its header, and where its data begin."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest
from statistics import mode

from rholink.pipelines.data.missing import USUAL_MARKS
from rholink.pipelines.data.names import column_key, tidy
from rholink.quantum.errors import InputError

SPACES = " "  # As a separator: any run of spaces and tabs.
SEPARATORS = ("\t", ";", "|", ",", SPACES)  # Of two that do equally well, the earlier is taken.
COMMENT_MARKS = ("#", "%", "//")
SPREADSHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!")

_NUMBER = re.compile(r"[-+−]?(\d+([.,]\d+)*\.?|[.,]\d+)(e[-+]?\d+)?|[-+]?(nan|inf)", re.IGNORECASE)
_PART = r"(?:\d++\.?\d*+|\.\d++)(?:e[-+]?\d++)?"
_COMPLEX = re.compile(rf"\(?[-+−]?{_PART} ?(?:\+-|[-+−]) ?{_PART}[ij]\)?", re.IGNORECASE)
ARRAY_CONTENTS = r"[-+\d\s.,;()eEijnaN]*+"
ARRAY = re.compile(rf"\[(?=[^\[\]\d]*+\d){ARRAY_CONTENTS}\]")
_SI_UNIT = r"[nuµμmckMG]?(?:s|Hz|m|W|V|A|g|T|Pa|rad)"
_UNIT = re.compile(
    rf"[\[(].*[\])]|{_SI_UNIT}(?:/{_SI_UNIT})?(?:\^?2|²)?|%|°[CF]?|"
    r"(?i:dB\S{0,4}|a\.? ?u\.?|arb.*|deg\w*|lin(?:ear)?|"
    r"m?secs?|(?:milli)?seconds?|min|met(?:er|re)s?|radians?|counts?|unitless)"
)
_HEADER_PREFIX = re.compile(r"(columns?|fields?|header)\s*[:=]\s*", re.IGNORECASE)

Line = tuple[int, str]  # The file's own row number, and the text.


@dataclass(frozen=True)
class TextLayout:
    separator: str
    names: tuple[str, ...] | None
    width: int
    first_row: int
    title_rows: int
    units: tuple[str, ...] | None = None


def is_number(cell: str) -> bool:
    """A complex one too, or a whole array."""
    cell = cell.strip()
    return bool(_NUMBER.fullmatch(cell) or _COMPLEX.fullmatch(cell) or ARRAY.fullmatch(cell))


def is_comment(line: str) -> bool:
    text = line.lstrip(" ")
    return text.startswith(COMMENT_MARKS) and not text.startswith(SPREADSHEET_ERRORS)


def split_line(
    line: str, separator: str, following: Iterable[str] = (), *, strict: bool = False
) -> list[str]:
    """A line's cells without the empty ones at its end. A quoted cell may run on into `following` lines."""
    if separator == SPACES:
        line = " ".join(line.split())
    cells = next(
        csv.reader(chain([line], following), delimiter=separator, skipinitialspace=True, strict=strict), []
    )
    while cells and not cells[-1].strip():
        cells.pop()
    return cells


def find_layout(
    lines: Sequence[Line], expected: Collection[str], source: str, separator: str | None = None
) -> TextLayout:
    """`expected` holds the keys of column names that are likely to be in the header."""
    top = _TopRows(lines, expected, source, separator)
    start = top.first_full_row()
    header = top.header_above(start)
    if header is None:
        first_row = top.first_broken_row(start)
        return TextLayout(
            top.separator, None, top.width, first_row, sum(row < first_row for row in top.records)
        )
    names = top.column_names(*header)
    titles, below = sum(row < header[0] for row in top.records), top.row_after(header[0])
    if below < start and top.are_units(below):
        return TextLayout(
            top.separator, names, len(names), below + 1, titles, (*map(tidy, top.records[below]),)
        )
    return TextLayout(top.separator, names, len(names), header[0] + 1, titles)


class _TopRows:
    """The first lines of a file, split into cells, and the questions that settle its layout."""

    def __init__(
        self, lines: Sequence[Line], expected: Collection[str], source: str, separator: str | None
    ) -> None:
        self.source = source
        self.comments = {row: line for row, line in lines if is_comment(line)}
        plain = [(row, line) for row, line in lines if row not in self.comments]
        self.separator = separator or _find_separator([ARRAY.sub("0", line) for _, line in plain[-20:]])
        self.records = {row: cells for row, line in plain if (cells := split_line(line, self.separator))}
        widths = Counter(len(cells) for cells in self.records.values() if any(map(is_number, cells)))
        self.width = max(widths, key=lambda width: (widths[width], width), default=1)
        self._numbered = set(filter(is_number, expected))  # Columns may be named by a frequency.
        self._telling = set(expected) - self._numbered
        # A name that stands in several rows of numbers is a class there, not a sign of the header.
        numeric = {tuple(cells) for cells in self.records.values() if any(map(is_number, cells))}
        uses = Counter(column_key(cell) for cells in numeric for cell in set(cells) if not is_number(cell))
        self._classes = {key for key in self._telling if uses[key] > 1}

    def first_full_row(self) -> int:
        """Titles may hold a number too, but seldom are as wide as the table and as full of numbers."""
        numbers = {row: _numbers(cells) for row, cells in self.records.items() if self._is_data(cells)}
        if not numbers and len(self.records) < 2:
            raise InputError(f"{self.source} has no rows of numbers; give a table with one measurement a row")
        usual = mode(numbers.values()) if numbers else 0
        full = (row for row in numbers if len(self.records[row]) == self.width and 2 * numbers[row] > usual)
        return next(full, max(self.records))

    def header_above(self, start: int) -> tuple[int, list[str]] | None:
        """The row with most expected names; else the last row of words; else a comment that lists names."""
        width = self.width
        above = {row: cells for row, cells in self.records.items() if row < start}
        comments = {
            row: _uncommented(line, self.separator, width)
            for row, line in self.comments.items()
            if row < start
        }
        candidates = above | {row: cells for row, (cells, _) in comments.items() if len(cells) >= width}
        if known := {row: count for row, cells in candidates.items() if (count := self._known_names(cells))}:
            row = max(known, key=lambda row: (len(candidates[row]) == width, known[row], row in above, -row))
            return row, candidates[row]
        least = max(width - 1, min(width, 2))
        words = [row for row, cells in above.items() if len(cells) >= least and not self._is_data(cells)]
        if len(words) > 1 and self.row_after(words[-2]) == words[-1] and self.are_units(words[-1]):
            words.pop()
        rows = words or [row for row, (_, sure) in comments.items() if sure]
        return (rows[-1], candidates[rows[-1]]) if rows else None

    def row_after(self, row: int) -> int:
        return next((other for other in self.records if other > row), max(self.records) + 1)

    def are_units(self, row: int) -> bool:
        """Whether the row has no number, and units such as dBm or [ms] above most columns of numbers."""
        cells, below = self.records[row], self.records.get(self.row_after(row), [])
        pairs = (
            zip_longest(cells, below, fillvalue="") if self.separator != SPACES else ((c, "0") for c in cells)
        )
        filled = [
            cell.strip() for cell, value in pairs if (is_number(value) or not value) and cell.strip(" -–")
        ]
        if not "".join(cells).strip(" -–"):  # A dash is the unit of a plain number.
            return True
        units = sum(_UNIT.fullmatch(cell) is not None for cell in filled)
        return not _numbers(cells) and 2 * units >= len(filled) > 0

    def first_broken_row(self, start: int) -> int:
        """A row with a missing or spoilt cell is data all the same, and must be reported, not skipped."""
        for row, cells in self.records.items():
            if self._is_data(cells) and (
                len(cells) == self.width or 2 * _numbers(cells) > max(len(cells), 2)
            ):
                return min(row, start)
        return start

    def column_names(self, header: int, cells: Sequence[str]) -> tuple[str, ...]:
        names = tuple(map(tidy, cells))
        integers = all(cell.strip().isdecimal() for record in self.records.values() for cell in record)
        if integers and self.width < 5 and _are_positions(names) and not self._known_names(names):
            raise InputError(
                f"{self.source}, row {header} may be a header or data; give the columns names with letters"
            )
        # R writes row numbers into a first column that the header leaves out.
        firsts = [
            record[0] for row, record in self.records.items() if row > header and len(record) == self.width
        ]
        numbered = len(firsts) > 1 and firsts == [str(number + 1) for number in range(len(firsts))]
        return ("", *names) if numbered and len(names) == self.width - 1 > 1 else names

    def _known_names(self, cells: Sequence[str]) -> int:
        keys, numbered = set(map(column_key, cells)), self._numbered
        hits = keys & self._telling - (self._classes if any(map(is_number, cells)) else set())
        # A header of numbers has all the expected ones, or nothing else.
        return len(hits) or (
            len(numbered) > 1 and (numbered <= keys or len(keys & numbered) == len(cells) > 2)
        )

    def _is_data(self, cells: Sequence[str]) -> bool:
        unheard = len(cells) > 1 and {cell.strip().lower() for cell in cells} <= set(USUAL_MARKS)
        return (
            (unheard or any(map(is_number, cells)))
            and not self._known_names(cells)
            and not _are_positions(cells)
        )


def _numbers(cells: Iterable[str]) -> int:
    return sum(map(is_number, cells))


def _find_separator(lines: Sequence[str]) -> str:
    """The right separator leaves the greatest share of cells that are numbers."""
    splits = [{mark: split_line(line, mark) for mark in SEPARATORS} for line in lines]
    data = [ways for ways in splits if any(is_number(cell) for cells in ways.values() for cell in cells)]

    def share_of_numbers(mark: str) -> float:
        cells = [cell for ways in data for cell in ways[mark] if cell.strip()]
        return _numbers(cells) / len(cells)

    splitting = [
        mark for mark in SEPARATORS if 2 * sum(len(ways[mark]) > 1 for ways in data) >= len(data) > 0
    ]
    return max(splitting, key=share_of_numbers, default=",")


def _are_positions(cells: Sequence[str]) -> bool:
    """Whether these are the column names 0, 1, 2, … that pandas writes for an array."""
    numbers = [cell.strip() for cell in cells if cell.strip()]
    return len(numbers) > 2 and numbers == [str(position) for position in range(len(numbers))]


def _uncommented(line: str, separator: str, width: int) -> tuple[list[str], bool]:
    """A comment's cells, and whether they are a header whatever names they hold."""
    text = line.strip(" \n").lstrip("#%/").lstrip(" ")
    announced = _HEADER_PREFIX.match(text)
    text = text[announced.end() :] if announced else text
    for mark in (separator, *(SEPARATORS if announced else ",")):
        cells = split_line(text, mark)
        # Columns that are empty throughout do not count towards the width.
        fits = len(cells) >= width if announced and mark != SPACES else len(cells) == width
        if fits and not is_number(cells[-1]):
            single_words = mark != SPACES and width > 1 and all(len(cell.split()) <= 1 for cell in cells)
            return cells, bool(announced) or (single_words and not _numbers(cells))
    return [], False
