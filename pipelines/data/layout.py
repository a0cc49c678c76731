"""From the top of a text table: its separator, its header, and where its data begin."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from rholink.pipelines.data.names import column_key, tidy
from rholink.quantum.errors import InputError

SPACES = " "  # As a separator: any run of spaces and tabs.
SEPARATORS = ("\t", ";", "|", ",", SPACES)  # Of two that do equally well, the earlier is taken.
COMMENT_MARKS = ("#", "%", "//")

_NUMBER = re.compile(r"[-+−]?(\d+([.,]\d+)*\.?|[.,]\d+)(e[-+]?\d+)?|[-+]?(nan|inf)", re.IGNORECASE)
_HEADER_PREFIX = re.compile(r"(columns?|fields?|header)\s*[:=]\s*", re.IGNORECASE)

Line = tuple[int, str]  # The file's own row number, and the text.


@dataclass(frozen=True)
class Layout:
    separator: str
    names: tuple[str, ...] | None
    width: int
    first_row: int
    title_rows: int


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell.strip()) is not None


def is_comment(line: str) -> bool:
    return line.lstrip(" ").startswith(COMMENT_MARKS)


def split_line(
    line: str, separator: str, following: Iterable[str] = (), *, strict: bool = False
) -> list[str]:
    """A line's cells without the empty ones at its end. A quoted cell may run on into `following` lines."""
    if separator == SPACES:
        line = " ".join(line.split())

    def lines() -> Iterable[str]:
        yield line
        yield from (more for more in following)  # Closing this generator must not close the file.

    cells = next(csv.reader(lines(), delimiter=separator, skipinitialspace=True, strict=strict), [])
    while cells and not cells[-1].strip():
        cells.pop()
    return cells


def find_layout(lines: Sequence[Line], expected: Collection[str], source: str) -> Layout:
    """`expected` holds the keys of column names that are likely to be in the header."""
    plain = [(row, line) for row, line in lines if not is_comment(line)]
    separator = _find_separator([line for _, line in plain[-20:]])
    records = {row: cells for row, line in plain if (cells := split_line(line, separator))}
    width = _usual_width(records.values())
    # A name that stands in several rows of numbers is a class there, not a sign of the header.
    numeric = {tuple(cells) for cells in records.values() if any(map(is_number, cells))}
    uses = Counter(column_key(cell) for cells in numeric for cell in set(cells) if not is_number(cell))
    telling = {key for key in expected if not is_number(key)}
    numbered = set(expected) - telling  # Columns may be named by number, such as a frequency.
    values = {key for key in telling if uses[key] > 1}

    def known(cells: Sequence[str]) -> int:
        keys = set(map(column_key, cells))
        hits = keys & telling - (values if any(map(is_number, cells)) else set())
        return len(hits) or (len(numbered) > 1 and (numbered <= keys or _are_among(cells, numbered)))

    def is_data(cells: Sequence[str]) -> bool:
        return any(map(is_number, cells)) and not known(cells) and not _are_positions(cells)

    data_rows = [row for row, cells in records.items() if is_data(cells)]
    usual_numbers = Counter(sum(map(is_number, records[row])) for row in data_rows).most_common(1)
    if not data_rows and len(records) < 2:
        raise InputError(f"{source} has no rows of numbers; give a table with one measurement a row")
    # Titles may hold a number too, but seldom are as wide as the table and as full of numbers.
    start = next(
        (
            row
            for row in data_rows
            if len(records[row]) == width and 2 * sum(map(is_number, records[row])) > usual_numbers[0][0]
        ),
        max(records),
    )
    above = {row: cells for row, cells in records.items() if row < start}
    comments = {
        row: _uncommented(line, separator, width) for row, line in lines if row < start and row not in above
    }
    candidates = above | {row: cells for row, (cells, _) in comments.items() if len(cells) >= width}
    header = max(
        (row for row, cells in candidates.items() if known(cells)),
        key=lambda row: (len(candidates[row]) == width, known(candidates[row]), row in above, -row),
        default=None,
    )
    if header is None:
        headers = [row for row, cells in above.items() if len(cells) >= width - 1 and not is_data(cells)]
        headers = [row for row in headers if len(above[row]) >= min(width, 2)]
        header = max(headers or [row for row, (_, sure) in comments.items() if sure], default=None)
    if header is None:
        # A row with a missing or spoilt cell is data all the same, and must be reported, not skipped.
        broken = [
            row
            for row, cells in above.items()
            if is_data(cells) and (len(cells) == width or 2 * sum(map(is_number, cells)) > max(len(cells), 2))
        ]
        first_row = min(broken, default=start)
        return Layout(separator, None, width, first_row, sum(row < first_row for row in above))
    names = tuple(map(tidy, candidates[header]))
    integers = all(cell.strip().isdecimal() for cells in records.values() for cell in cells)
    if integers and width < 5 and _are_positions(names) and not known(names):
        raise InputError(
            f"{source}, row {header} may be a header or data; give the columns names with letters"
        )
    if len(names) == width - 1 > 1 and _has_row_names(records, header, width):
        names = ("", *names)
    return Layout(separator, names, len(names), header + 1, sum(row < header for row in above))


def _usual_width(records: Iterable[Sequence[str]]) -> int:
    widths = Counter(len(cells) for cells in records if any(map(is_number, cells)))
    return max(widths, key=lambda width: (widths[width], width), default=1)


def _find_separator(lines: Sequence[str]) -> str:
    """The right separator leaves the greatest share of cells that are numbers."""
    splits = [{mark: split_line(line, mark) for mark in SEPARATORS} for line in lines]
    data = [ways for ways in splits if any(is_number(cell) for cells in ways.values() for cell in cells)]

    def share_of_numbers(mark: str) -> float:
        cells = [cell for ways in data for cell in ways[mark] if cell.strip()]
        return sum(map(is_number, cells)) / len(cells)

    splitting = [
        mark for mark in SEPARATORS if 2 * sum(len(ways[mark]) > 1 for ways in data) >= len(data) > 0
    ]
    return max(splitting, key=share_of_numbers, default=",")


def _are_among(cells: Sequence[str], names: set[str]) -> bool:
    """Whether the cells are some of these names, each once, as in a header that lacks a column."""
    return len(cells) > 2 and len(set(map(column_key, cells)) & names) == len(cells)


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
            return cells, bool(announced) or (single_words and sum(map(is_number, cells)) == 0)
    return [], False


def _has_row_names(records: dict[int, list[str]], header: int, width: int) -> bool:
    """R writes row numbers into a first column that the header leaves out."""
    firsts = [cells[0] for row, cells in records.items() if row > header and len(cells) == width]
    return len(firsts) > 1 and firsts == [str(number + 1) for number in range(len(firsts))]
