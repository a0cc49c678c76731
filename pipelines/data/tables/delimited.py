"""Text tables as sheets. Python sorts the lines and keeps their row numbers; Arrow splits the cells."""

import csv
import re
from array import array
from collections.abc import Collection, Iterator
from itertools import dropwhile
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.csv

from rholink.pipelines.data.files import check_shape, not_text
from rholink.pipelines.data.names import quoted, tidy
from rholink.pipelines.data.tables.layout import (
    ARRAY,
    ARRAY_CONTENTS,
    SPACES,
    TextLayout,
    find_layout,
    is_comment,
    is_number,
    split_line,
)
from rholink.pipelines.data.tables.sheet import Sheet
from rholink.quantum.errors import InputError

_TOP_LINES = 200  # The header and some data must be among this many lines, not counting comments.
_TOP_CHARACTERS = 2**20
_BATCH_CHARACTERS = 2**23
_JOINT = "\x1f"  # ASCII's unit separator stands between cells once quotes are resolved.
_BARE_ARRAY = re.compile(rf"(?<![^\s,;|]){ARRAY.pattern}(?![^\s,;|])")
_OPEN_ARRAY = re.compile(rf'"\[{ARRAY_CONTENTS}$')
_ONLY_NUMBERS = re.compile(ARRAY_CONTENTS)


def read_delimited(
    text: TextIO, source: str, *, expected: Collection[str], separator: str | None = None
) -> Sheet:
    """`expected` holds the keys of column names that are likely to be in the header."""
    try:
        layout = find_layout(list(_top_lines(text, source)), expected, source, separator)
    except csv.Error as error:
        raise InputError(f"{source} has a cell of over 128 KiB; give a table of numbers") from error
    check_shape(1, layout.width, source)
    text.seek(0)
    rows, tables, batch, size, comments = array("q"), [], [], 0, 0
    for row, record in _records(text, layout, source):
        if record is None:
            comments += 1
            continue
        rows.append(row)
        batch.append(record)
        size += len(record)
        if size > _BATCH_CHARACTERS:
            check_shape(len(rows), layout.width, source)
            tables.append(_split_cells(batch, layout.width))
            batch, size = [], 0
    if not rows:
        raise InputError(f"{source} has no rows under its header; give a table with one measurement a row")
    check_shape(len(rows), layout.width, source)
    table = pa.concat_tables([*tables, _split_cells(batch, layout.width)] if batch else tables)
    skipped = {"Title rows": layout.title_rows, "Comment rows among the data": comments}
    notes = [f"{kind} skipped in {source}: {count:,}." for kind, count in skipped.items() if count]
    if layout.units:
        notes.append(f"In {source}, row {layout.first_row - 1} holds units, and is skipped.")
    if text.encoding == "cp1252":  # Other code pages pass for it, and differ in the letters of names.
        notes.append(f"{source} is read as Windows-1252; if names look wrong, save it as UTF-8.")
    return Sheet(source, layout.names, tuple(table.columns), np.array(rows, dtype=np.intp), tuple(notes))


def _lines(text: TextIO) -> Iterator[tuple[int, str]]:
    """Numbered lines, in which each array `[1, 2]` is one quoted cell. NumPy wraps long ones over lines."""
    lines = enumerate(text, start=1)
    for row, line in lines:
        if "[" in line:
            parts = [line]
            while _OPEN_ARRAY.search(parts[-1]) or (len(parts) > 1 and _ONLY_NUMBERS.fullmatch(parts[-1])):
                if not (following := next(lines, None)):
                    break
                parts.append(following[1])
            pieces = " ".join(part.rstrip("\n") for part in parts).split('"')
            pieces[::2] = [_BARE_ARRAY.sub(r'"\g<0>"', piece) for piece in pieces[::2]]
            line = '"'.join(pieces) + "\n"
        yield row, line


def _top_lines(text: TextIO, source: str) -> Iterator[tuple[int, str]]:
    count = size = 0
    for row, line in _lines(text):
        if "\0" in line:
            raise not_text(f"{source}, row {row} holds a NUL character, so it")
        if len(line) > _TOP_CHARACTERS:
            raise InputError(f"{source}, row {row} is over 1 MiB long; give one measurement a row")
        if line.strip(" \t\n,;|"):
            yield row, line
            count += not is_comment(line)
            size += len(line)
        if count >= _TOP_LINES or (count > 3 and size > _TOP_CHARACTERS):
            return


def _records(text: TextIO, layout: TextLayout, source: str) -> Iterator[tuple[int, str | None]]:
    """Each data row's number and its cells, joined; None for a comment."""
    lines = dropwhile(lambda each: each[0] < layout.first_row, _lines(text))
    separator, last_name = layout.separator, layout.names[-1] if layout.names else None
    # Most quotation marks stand round a plain cell, and can simply go.
    mark = re.escape(separator)
    plainly_quoted = re.compile(rf'(?:[^"]*+(?<![^{mark}])"[^"{mark}]*+"(?![^{mark}\n]))*+[^"]*+')
    for row, line in lines:
        if is_comment(line):
            _check_comment(line, row, layout, source)
            yield row, None
            continue
        if '"' in line and separator != SPACES and plainly_quoted.fullmatch(line):
            line = line.replace('"', "")
        if '"' in line:
            record = _unquoted(line, (more for _, more in lines), layout, f"{source}, row {row}")
        else:
            record = _JOINT.join(line.split()) if separator == SPACES else line.replace(separator, _JOINT)
        record = record.rstrip()  # Python counts the joint as white space.
        if layout.units and record.endswith(layout.units[-1]) and _cells_of(record) == layout.units:
            continue
        if record and record.count(_JOINT) + 1 != layout.width:
            record = _padded(record, line, layout, f"{source}, row {row}")
        if record and not (last_name and record.endswith(last_name) and _cells_of(record) == layout.names):
            yield row, record


def _padded(record: str, line: str, layout: TextLayout, place: str) -> str:
    """Empty cells at the end count as cells; whether they may be empty is for later."""
    count, width = record.count(_JOINT) + 1, layout.width
    if count > width or layout.separator == SPACES or line.count(layout.separator) < width - 1:
        wanted = "the header has" if layout.names else "other rows have"
        raise InputError(
            f"{place}: {count} columns where {wanted} {width}; "
            "fill in what is missing, and quote any cell that holds the separator"
        )
    return record + _JOINT * (width - count)


def _unquoted(line: str, following: Iterator[str], layout: TextLayout, place: str) -> str:
    fault = InputError(f"{place}: a quoted cell does not end where it should; check its quotation marks")
    try:
        cells = split_line(line.rstrip(" \n") + "\n", layout.separator, following, strict=True)
    except csv.Error as error:
        raise fault from error
    record = _JOINT.join(cells)
    # A remark may run over several lines, but two stray marks must not swallow the rows between them.
    if "\n" in record and any("\n" in c and c.count(layout.separator) >= layout.width - 1 for c in cells):
        raise fault
    return record.replace("\n", " ")


def _cells_of(record: str) -> tuple[str, ...]:
    """To tell a header or its units, which files that were joined end to end repeat."""
    return tuple(map(tidy, record.lstrip("\ufeff").split(_JOINT)))


def _check_comment(line: str, row: int, layout: TextLayout, source: str) -> None:
    """A row may start with a class such as #1, which must not vanish."""
    cells = line.strip(" \n").split(None if layout.separator == SPACES else layout.separator)
    first = cells[0].lstrip("#%/")
    if len(cells) >= max(layout.width, 2) and any(map(is_number, cells[1:])) and first[:1].strip():
        raise InputError(
            f"{source}, row {row}: {quoted(cells[0])} may start a comment or a row of data; "
            "put a space after the mark for a comment, or the cell in quotation marks for data"
        )


def _split_cells(records: list[str], width: int) -> pa.Table:
    names = [str(column) for column in range(width)]
    data = "\n".join([*records, ""]).encode()
    return pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(column_names=names, block_size=len(data) + 1, use_threads=False),
        pyarrow.csv.ParseOptions(delimiter=_JOINT, quote_char=False, ignore_empty_lines=False),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
