"""Excel workbooks as sheets. Their cells pass through the text reader, so that one set of rules holds."""

import csv
import io
import warnings
import zipfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from rholink.pipelines.data.files import check_bytes, check_shape, damage_named
from rholink.pipelines.data.names import listed, quoted
from rholink.pipelines.data.tables.delimited import read_delimited
from rholink.pipelines.data.tables.sheet import Sheet
from rholink.quantum.errors import InputError

MAX_UNPACKED_BYTES = 2**28  # About six million cells, which take a minute.
_MAX_PACKING = 100  # Each cell has its own address, so real sheets shrink only about tenfold.
_MAX_ROWS = 2**20  # Excel's own limit.

_Row = tuple[Any, ...]


def read_excel(path: Path, source: str, *, expected: Collection[str]) -> Sheet:
    """The visible worksheet with the most numbers. A formula counts as the value that was saved with it."""
    from openpyxl import load_workbook  # Only this format needs it.

    with path.open("rb") as file, damage_named(source, "an Excel workbook"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # They are of styles and charts that it does not read.
        _check_unpacked(zipfile.ZipFile(file), path.stat().st_size, source)
        with closing(load_workbook(file, read_only=True, data_only=True, keep_links=False)) as book:
            visible = [each for each in book.worksheets if each.sheet_state == "visible"]
            pages = {each.title: rows for each in visible if any(rows := list(_rows(each, source)))}
    if not pages:
        raise InputError(f"{source} has no rows; give a table with one measurement a row")
    title = max(pages, key=lambda each: sum(isinstance(c, int | float) for row in pages[each] for c in row))
    others = [other for other in pages if other != title]
    if alike := [other for other in others if _top(pages[other]) == _top(pages[title])]:
        raise InputError(
            f"{source}: the sheets {listed([title, *alike])} begin alike; join them into one, "
            "or save each as a file <class>/<recording>.xlsx"
        )
    sheet = read_delimited(_as_text(pages.pop(title), source), source, expected=expected, separator="\t")
    notes = [f"Of {source}, the sheet {quoted(title)} is read, and not {listed(others)}."] if others else []
    return replace(sheet, notes=(*notes, *sheet.notes))


def _check_unpacked(archive: zipfile.ZipFile, packed: int, source: str) -> None:
    size = sum(member.file_size for member in archive.infolist())
    if size > (limit := min(MAX_UNPACKED_BYTES, 2**20 + _MAX_PACKING * packed)):
        raise InputError(f"{source} unpacks to {size:,} bytes, over the limit of {limit:,}; save it as CSV")


def _rows(page: Any, source: str) -> Iterator[_Row]:
    """Without the empty cells at their ends, which may only be formatted."""
    page.reset_dimensions()  # Many programs declare a wrong size.
    width = 0
    for number, row in enumerate(page.iter_rows(values_only=True), start=1):
        if number > _MAX_ROWS:
            raise InputError(f"{source} has over {_MAX_ROWS:,} rows, which no workbook can; save it again")
        if row:
            check_shape(number, width := max(width, len(row)), source)
        end = len(row) if row.count(None) < len(row) else 0
        while end and row[end - 1] is None:
            end -= 1
        yield tuple(row[:end])


def _top(rows: Iterable[_Row]) -> _Row:
    return next(filter(None, rows))


def _as_text(rows: list[_Row], source: str) -> io.TextIOWrapper:
    """A line for each row, so that messages count rows as Excel does."""
    margin = min(next(c for c, cell in enumerate(row) if cell is not None) for row in rows if row)
    width = max(map(len, rows))
    check_bytes(
        sum(len(cell) for row in rows for cell in row if isinstance(cell, str)), f"{source}, as text,"
    )
    text = io.TextIOWrapper(io.BytesIO(), encoding="utf-8", errors="replace")
    writer = csv.writer(text, delimiter="\t", quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    for row in rows:
        cells = [" ".join(cell.split()) if isinstance(cell, str) else cell for cell in row[margin:]]
        writer.writerow(cells + [None] * (width - len(row)) if cells else ())
    text.seek(0)
    return text
