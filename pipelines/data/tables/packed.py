"""Columns with a whole array in each cell, `[3, -4, 5]`, become a column for each element."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rholink.pipelines.data.files import check_shape
from rholink.pipelines.data.missing import USUAL_MARKS
from rholink.pipelines.data.names import column_key
from rholink.pipelines.data.request import ReadRequest
from rholink.pipelines.data.tables import esp32
from rholink.pipelines.data.tables.cells import complex_notes, holds_arrays, to_numbers
from rholink.pipelines.data.tables.sheet import Sheet
from rholink.quantum.errors import InputError

_SUBCARRIER = "subcarrier"
_CSI_NAME = re.compile(r"(raw_)?(data|csi(_?(data|raw))?)")
_MIN_CSI_LENGTH = 100
_ABSENT = pa.array([*USUAL_MARKS, "nan"])


def unpacked(sheet: Sheet, columns: Sequence[int], request: ReadRequest) -> Sheet:
    """The new columns go after all others, so that every column keeps its number."""
    packed = [] if sheet.features_declared else [c for c in columns if holds_arrays(sheet.columns[c])]
    logged = len(packed) == 1 and esp32.from_esp32(sheet)
    if logged:
        sheet = esp32.of_one_sender(esp32.with_fields_named(sheet, packed[0]), request.sender)
    elif request.sender is not None:
        raise InputError(
            f"--sender chooses within Talon and ESP32 logs, and {sheet.source} is a table; drop it"
        )
    for column in packed:
        name = sheet.name(column)
        length = int(np.median(_lengths(_elements(sheet.columns[column][:9]))))
        stems = (name, _SUBCARRIER) if logged or _CSI_NAME.fullmatch(column_key(name)) else (name,)
        elements = [f"{stem}_{place}" for stem in stems for place in range(min(max(length, 1), 1000))]
        if sheet.names is None or request.may_use(name, elements):
            check_shape(len(sheet.rows), length, sheet.source)
            sheet = _with_elements(sheet, column, request, logged=logged)
    return sheet


def _with_elements(sheet: Sheet, column: int, request: ReadRequest, *, logged: bool) -> Sheet:
    arrays, name = _elements(sheet.columns[column]), sheet.name(column)
    lengths = _lengths(arrays)
    length = int(np.bincount(lengths, lengths > 0).argmax())
    if not length:
        return replace(sheet, ignored=sheet.ignored | {column})
    check_shape(len(sheet.rows), len(sheet.columns) + length, sheet.source)
    usual = lengths == length
    if logged and not usual.all():  # Each kind of packet has its own subcarriers.
        note = f"Packets of {sheet.source} left out for another length than {length}: {(~usual).sum():,}."
        sheet = sheet.keeping(usual, note, f"of the usual length, {length}")
        arrays, usual = arrays.filter(usual), usual[usual]
    elif len(odd := np.flatnonzero(~usual & (lengths > 0))):
        problem = f"{lengths[odd[0]]} values where most rows have {length}; even them out, or use --drop"
        raise sheet.fault(column, odd[0], problem)
    flat, present = pc.list_flatten(arrays), np.flatnonzero(usual)
    elements = _Elements(
        sheet.source, None, (flat,), np.broadcast_to(0, len(flat)), of=(sheet, column, present)
    )
    values, notes = (
        to_numbers(elements, [0], request.missing).reshape(-1, length),
        complex_notes(elements, [0]),
    )
    del arrays, flat, elements
    pa.default_memory_pool().release_unused()
    if not usual.all():  # An empty cell is a row of missing readings.
        values = np.insert(values, np.searchsorted(present, np.flatnonzero(~usual)), np.nan, axis=0)
    if _are_pairs(values, name, request, logged=logged):
        values, name = esp32.amplitudes(values, sheet), _SUBCARRIER
        notes.append(
            f"In {sheet.source}, {sheet.title(column)} holds imaginary and real parts in turn, as an ESP32 "
            f"prints them, and gives the amplitudes of {values.shape[1]} subcarriers."
        )
    places = range(len(sheet.columns), len(sheet.columns) + values.shape[1])
    return replace(
        sheet,
        names=sheet.names and (*sheet.names, *(f"{name}_{place}" for place in range(len(places)))),
        columns=(*sheet.columns, *(pa.chunked_array([each]) for each in np.ascontiguousarray(values.T))),
        notes=(*sheet.notes, *notes),
        ignored=sheet.ignored | {column},
        elements={**sheet.elements, column: places},
    )


def _are_pairs(values: NDArray[np.float64], name: str, request: ReadRequest, *, logged: bool) -> bool:
    """An ESP32 may print amplitudes instead. Outside its logs, only signed bytes named like CSI are pairs."""
    if values.shape[1] % 2 or not (logged or _CSI_NAME.fullmatch(column_key(name))):
        return False
    if request.feature_names and not request.unnamed:
        return any(each.startswith(f"{_SUBCARRIER}_") for each in request.feature_names)
    if (values[:1000] % 1 > 0).any():
        return False
    low, high = np.nanmin(values, initial=0), np.nanmax(values, initial=0)
    return logged or bool(values.shape[1] >= _MIN_CSI_LENGTH and -128 <= low < 0 < high < 128)


def _elements(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_nested(cells.type):
        return cells
    texts = pc.ascii_trim(pc.replace_substring(pc.replace_substring(cells, ",", " "), ";", " "), "[] \t")
    return pc.ascii_split_whitespace(pc.if_else(pc.is_in(pc.ascii_lower(texts), _ABSENT), None, texts))


def _lengths(arrays: pa.ChunkedArray) -> NDArray[np.intp]:
    return pc.list_value_length(arrays).fill_null(0).to_numpy().astype(np.intp)


@dataclass(frozen=True, eq=False, kw_only=True)
class _Elements(Sheet):
    """All elements of a column's arrays as one column, whose faults are those of the cells they are in."""

    of: tuple[Sheet, int, NDArray[np.intp]]

    def fault(self, column: int, position: int, problem: str) -> InputError:
        sheet, packed, rows = self.of
        return sheet.fault(packed, rows[position * len(rows) // len(self.rows)], problem)
