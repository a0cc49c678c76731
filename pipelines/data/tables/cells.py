"""A sheet's columns as numbers or as names, with the first bad cell pointed out."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from math import hypot
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rholink.pipelines.data.dataset import Texts
from rholink.pipelines.data.missing import USUAL_MARKS, is_marked, mark_value
from rholink.pipelines.data.names import lookalike_problem, lookalikes, quoted
from rholink.pipelines.data.tables.layout import ARRAY, SPREADSHEET_ERRORS, is_number
from rholink.pipelines.data.tables.sheet import Sheet
from rholink.quantum.errors import InputError

MAX_NAME_LENGTH = 100
MAX_MAGNITUDE = float(np.finfo(np.float32).max)  # Models compute in float32.

_CELLS_AT_ONCE = 2**16
_POINT = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf|infinity)$"
_COMMA = r"(?i)^[-+]?\d*,\d+(e[-+]?\d+)?$"
_COMMA_OR_THOUSANDS = r"^[-+]?[1-9]\d{0,2},\d{3}$"
_POINT_OR_THOUSANDS = r"^[-+]?[1-9]\d{0,2}\.\d{3}$"
_GROUPED_BY_POINTS = r"^[-+]?[1-9]\d{0,2}(\.\d{3})+,\d+$"
_GROUPED_BY_COMMAS = r"^[-+]?[1-9]\d{0,2}(,\d{3})+\.\d+$"
_SPACE = r"\p{Zs}"
_GROUPED_BY_SPACES = rf"^[-+]?[1-9]\d{{0,2}}({_SPACE}\d{{3}})+([.,]\d+)?$"
_DATE_OR_TIME = r"^(\d{1,4}[-/.]\w{1,9}[-/.]\d{1,4}|\d{1,3}:\d\d)"


def holds_text(column: pa.ChunkedArray) -> bool:
    """Whether the column has words and (among its first cells) no number."""
    if not _is_text(column):
        return False
    cells = [cell for cell in column[:1000].to_pylist() if cell and cell.strip()]
    return bool(cells) and not any(map(is_number, cells))


def holds_words(column: pa.ChunkedArray) -> bool:
    """Whether no cell at all so much as starts like a number, as `12 dB` does."""
    return holds_text(column) and not _matches(_trimmed(column), r"^[^\pL\pN]*\pN").any()


def holds_times(column: pa.ChunkedArray) -> bool:
    if not _is_text(column):
        return pa.types.is_temporal(column.type)
    cells = _trimmed(column[:1000])
    return holds_text(cells) and bool(_matches(cells, _DATE_OR_TIME).mean() > 0.5)


def holds_arrays(column: pa.ChunkedArray) -> bool:
    if not _is_text(column):
        return (
            pa.types.is_list(column.type)
            or pa.types.is_large_list(column.type)
            or pa.types.is_fixed_size_list(column.type)
        )
    return any(cell and ARRAY.fullmatch(cell.strip()) for cell in column[:20].to_pylist())


def magnitudes_note(source: str) -> str:
    return f"The complex values of {source} are read as their magnitudes."


def complex_notes(sheet: Sheet, columns: Sequence[int]) -> list[str]:
    tops = [
        part
        for c in columns
        if _is_text(sheet.columns[c])
        for part in sheet.columns[c][:100].cast(pa.string()).chunks
    ]
    return [magnitudes_note(sheet.source)] if tops and _holds_complex(pa.chunked_array(tops)) else []


def is_empty(column: pa.ChunkedArray) -> bool:
    if not _is_text(column):
        return column.null_count == len(column)
    return not any(_matches(_trimmed(part), ".").any() for part in (column[:1], column))


def to_numbers(sheet: Sheet, columns: Sequence[int], mark: str | None = None) -> NDArray[np.float64]:
    """(rows, len(columns)) finite numbers, with NaN where a reading is missing or is the `mark`.

    Decimal commas are taken where the file leaves no doubt.
    """
    numbers = np.empty((len(columns), len(sheet.rows)))
    untidy = {}
    for place, column in enumerate(columns):
        cells = sheet.columns[column]
        if pa.types.is_nested(cells.type) or pa.types.is_temporal(cells.type):
            raise _wrong_type(sheet, column)
        if (values := _cast(cells)) is None and _is_text(cells):
            values = _cast(_without_marks(cells, mark))
            if values is None and _holds_complex(cells):
                values = _magnitudes(sheet, column, mark)
        if values is None:
            untidy[place] = column
        else:
            numbers[place] = values
    if untidy:
        decimal_comma = any(_proves_decimal_comma(_number_texts(sheet, c)) for c in untidy.values())
        if decimal_comma:  # Then 1.234 may be a thousand and more, also in a column that has no comma.
            untidy = {place: c for place, c in enumerate(columns) if _is_text(sheet.columns[c])}
        for place, column in untidy.items():
            numbers[place] = _parse(sheet, column, mark, decimal_comma=decimal_comma)
    for values, column in zip(numbers, columns, strict=True):
        if mark is not None:
            values[is_marked(values, mark)] = np.nan
        if (position := _first(np.abs(values) > MAX_MAGNITUDE)) is not None:
            cure = "give a number, or name it with --missing"
            raise sheet.fault(column, position, f"{values[position]} is infinite or too large; {cure}")
    return numbers.T  # Each column stays contiguous, for the checks that follow.


def to_names(
    sheet: Sheet, column: int | None, role: str, spell: Callable[[list[str]], list[str]]
) -> Texts | None:
    """A column of labels or sessions, each under the spelling that `spell` gives it."""
    if column is None:
        return None
    cells = sheet.columns[column]
    try:
        texts = pc.cast(cells, pa.string()).fill_null("").combine_chunks().dictionary_encode()
    except pa.ArrowException as error:
        raise _wrong_type(sheet, column, f"give each {role} as text or a number") from error
    codes, names = texts.indices.to_numpy(), spell(texts.dictionary.to_pylist())
    all_numbers = all(map(is_number, names))
    twins = lookalikes(names)
    for code, name in enumerate(names):
        if not name or name in SPREADSHEET_ERRORS or (all_numbers and name.casefold() == "nan"):
            problem = f"the {role} is missing; fill it in or remove the row"
        elif len(name) > MAX_NAME_LENGTH:
            problem = f"the {role} is longer than {MAX_NAME_LENGTH} characters; shorten it"
        elif twins and name == twins[0]:
            problem = lookalike_problem(twins)
        else:
            continue
        raise sheet.fault(column, int(np.argmax(codes == code)), problem)
    return np.array(names)[codes]


def _is_text(column: pa.ChunkedArray) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def _cast(cells: pa.ChunkedArray) -> NDArray[np.float64] | None:
    try:
        pc.cast(cells[:10], pa.float64(), safe=False)  # A cast that fails is slow, so it should fail early.
        return pc.cast(cells, pa.float64(), safe=False).to_numpy()
    except pa.ArrowException:
        return None


def _without_marks(cells: pa.ChunkedArray, mark: str | None = None) -> pa.ChunkedArray:
    """The texts, with `nan` for each that stands for a missing reading."""
    texts, marks = _trimmed(cells), pa.array([*USUAL_MARKS, (mark or "").lower()])
    return pc.if_else(pc.is_in(pc.utf8_lower(texts), marks), "nan", texts)


def _holds_complex(cells: pa.ChunkedArray) -> bool:
    return bool(pc.any(pc.match_substring_regex(cells, r"\d\.?[ij]\)?\s*$")).as_py())


def _magnitudes(sheet: Sheet, column: int, mark: str | None) -> NDArray[np.float64]:
    """Of cells such as `3+4j`, `(3-4j)` and `3 + 4i`, as Python, NumPy and MATLAB write them."""
    written = _without_marks(sheet.columns[column], mark)
    texts = pc.replace_substring(pc.ascii_trim(written, "()"), " ", "")
    texts = pc.replace_substring(pc.replace_substring(texts, "+-", "-"), "−", "-")
    values, marked = np.empty(len(texts)), mark_value(mark)
    for start in range(0, len(texts), _CELLS_AT_ONCE):
        part = pc.replace_substring(texts[start : start + _CELLS_AT_ONCE], "i", "j").to_pylist()
        for position, text in enumerate(part, start):
            try:
                number = complex(text)
            except ValueError:
                raise _not_a_number(sheet, column, position, written) from None
            values[position] = np.nan if number == marked else hypot(number.real, number.imag)
    return values


def _not_a_number(sheet: Sheet, column: int, position: int, written: pa.ChunkedArray) -> InputError:
    cure = "correct it, remove the column, or name it with --missing"
    return sheet.fault(column, position, f"{quoted(written[position].as_py())} is not a number; {cure}")


def _trimmed(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.utf8_trim_whitespace(column).fill_null("")


def _matches(texts: pa.ChunkedArray, pattern: str) -> NDArray[np.bool_]:
    return pc.match_substring_regex(texts, pattern).to_numpy()


def _first(mask: NDArray[Any]) -> int | None:
    return int(mask.argmax()) if mask.any() else None


def _wrong_type(sheet: Sheet, column: int, cure: str = "give each feature a column of numbers") -> InputError:
    return sheet.fault(column, 0, f"it holds {sheet.columns[column].type}; {cure}")


def _number_texts(sheet: Sheet, column: int) -> pa.ChunkedArray:
    cells = sheet.columns[column]
    if not _is_text(cells):
        raise _wrong_type(sheet, column)
    texts = _trimmed(cells)
    if pc.any(pc.match_substring_regex(texts, f"−|{_SPACE}")).as_py():
        texts = pc.replace_substring(texts, "−", "-")
        texts = pc.if_else(
            _matches(texts, _GROUPED_BY_SPACES), pc.replace_substring_regex(texts, _SPACE, ""), texts
        )
    return texts


def _proves_decimal_comma(texts: pa.ChunkedArray) -> bool:
    sure = _matches(texts, _COMMA) & ~_matches(texts, _COMMA_OR_THOUSANDS)
    return bool(sure.any() or _matches(texts, _GROUPED_BY_POINTS).any())


def _parse(sheet: Sheet, column: int, missing: str | None, *, decimal_comma: bool) -> NDArray[np.float64]:
    cells = sheet.columns[column]
    if decimal_comma and _is_text(cells) and not pc.any(pc.match_substring(cells, ".")).as_py():
        with suppress(pa.ArrowInvalid):  # Mostly, the commas are all that is untidy.
            return pc.cast(pc.replace_substring(cells, ",", "."), pa.float64()).to_numpy()
    written = _without_marks(_number_texts(sheet, column), missing)
    grouped, mark = (_GROUPED_BY_POINTS, ".") if decimal_comma else (_GROUPED_BY_COMMAS, ",")
    doubtful = _POINT_OR_THOUSANDS if decimal_comma else _COMMA_OR_THOUSANDS
    texts = written
    if pc.any(pc.match_substring(written, mark)).as_py():
        texts = pc.if_else(_matches(written, grouped), pc.replace_substring(written, mark, ""), written)
        if (position := _first(_matches(written, doubtful))) is not None:
            raise sheet.fault(
                column,
                position,
                f"the {mark!r} in {quoted(written[position].as_py())} may mark decimals or thousands; "
                "save the file with decimal points and no thousands marks",
            )
    if decimal_comma:
        texts = pc.replace_substring(texts, ",", ".")
    try:
        return pc.cast(texts, pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        raise _not_a_number(sheet, column, _first(~_matches(texts, _POINT)) or 0, written) from None
