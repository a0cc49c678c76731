"""Which of a sheet's columns hold measurements, and why the others do not."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from rholink.pipelines.data.dataset import Texts
from rholink.pipelines.data.names import column_key, is_session_name, listed, quoted
from rholink.pipelines.data.tables.cells import holds_times, holds_words, is_empty, to_numbers
from rholink.pipelines.data.tables.counters import (
    follows_from_class,
    hints_at_counter,
    identifies_class,
    named_like_counter,
    named_like_identifier,
    numbers_rows,
    runs_one_way,
)
from rholink.pipelines.data.tables.sheet import Sheet
from rholink.pipelines.files import MAC_ADDRESS
from rholink.quantum.errors import InputError

_NUMBERING = re.compile(rf"{MAC_ADDRESS.pattern}|-?\d+([.,]\d+)?", re.IGNORECASE)
_MIN_FAMILY = 3
_IDENTIFYING = ("stands apart", "is an identifier")
_CURE = "To choose the features yourself, give --features or --drop."


class Measurements:
    """Candidate columns, thinned out step by step. Each column that goes is named in `notes`."""

    def __init__(self, sheet: Sheet, columns: Sequence[int], mark: str | None) -> None:
        self.sheet, self.mark = sheet, mark
        self.columns = [c for c in columns if sheet.name(c) or not is_empty(sheet.columns[c])]
        self.notes: list[str] = []
        self.identifiers: list[int] = []
        self._family, self._beside = "", set[int]()

    def leave_out_bookkeeping(self) -> None:
        """Indices, times, text and empty columns."""
        self._leave_out({column: self._bookkeeping(column) for column in self.columns})

    def leave_out_by_name(self) -> None:
        """Identifiers, and columns beside a family of numbered ones such as WAP001, WAP002, …"""
        names = {column: self.sheet.name(column) for column in self.columns}
        self._leave_out({c: "is an identifier" for c in names if named_like_identifier(names[c])})
        stems = {column: _NUMBERING.sub("#", column_key(names[column])) for column in self.columns}
        sizes = Counter(stem for stem in stems.values() if "#" in stem)
        apart = [c for c, stem in stems.items() if sizes[stem] < _MIN_FAMILY and not self._declared(c)]
        if not apart or max(sizes.values(), default=0) < _MIN_FAMILY:
            return
        largest = max(stems, key=lambda column: sizes[stems[column]])
        family = f"the family {quoted(names[largest])}, …"
        if 2 * len(apart) < len(stems) and sizes[stems[largest]] > _MIN_FAMILY:
            self._leave_out(dict.fromkeys(apart, f"stands apart from {family}"))
        else:
            self._family, self._beside = family, set(apart)

    def read(self, labels: Texts | None) -> NDArray[np.float64]:
        """The values, without the columns whose values show them to be clocks or identifiers."""
        features = to_numbers(self.sheet, self.columns, self.mark)
        values = dict(zip(self.columns, features.T, strict=True))
        self._leave_out({c: self._clock(c, values[c], labels) for c in values if not self._declared(c)})
        if len(self.columns) < len(values):
            features = features.T[np.isin(list(values), self.columns)].T
        if beside := [self.sheet.name(column) for column in self.columns if column in self._beside]:
            others = listed(beside, limit=20)
            self.notes.append(f"In {self.sheet.source}, features beside {self._family} are {others}. {_CURE}")
        return features

    def _declared(self, column: int) -> bool:
        return column_key(self.sheet.name(column)).startswith("feature")

    def _bookkeeping(self, column: int) -> str | None:
        sheet = self.sheet
        name, cells = sheet.name(column), sheet.columns[column]
        if column_key(name) == "label" or is_session_name(name):
            return "describes the recording"
        if sheet.names and not name and column > 0:
            raise InputError(
                f"{sheet.source}: {sheet.title(column)} has no name in the header; name or remove it"
            )
        if holds_times(cells) or (sheet.names and named_like_counter(name)):
            return "is an index or a time"
        if is_empty(cells):
            return "is empty"
        return "holds text" if holds_words(cells) else None

    def _clock(self, column: int, values: NDArray[np.float64], labels: Texts | None) -> str | None:
        sheet = self.sheet
        name = sheet.name(column)
        hinted = hints_at_counter(name)
        if numbers_rows(values, min_rows=4 if column == 0 else 10):
            return "counts the rows"
        # A numbered column is one of several measurements, and a lone one has to be the measurement.
        suspect = name and not _NUMBERING.search(name) and len(self.columns) > 1
        if suspect and labels is not None and identifies_class(values, labels):
            return "is an identifier that gives the label away"
        if suspect and labels is not None and follows_from_class(values, labels):
            return "is an identifier with one value for each class"
        if not runs_one_way(values, hinted=hinted):
            return None
        if hinted:
            return "is an index or a time"
        header = "" if sheet.names else "give the columns names, and "
        raise InputError(
            f"{sheet.source}: {sheet.title(column)} keeps rising or falling, as an index or a time does; "
            f"{header}leave it out with --drop, or keep it with --features"
        )

    def _leave_out(self, reasons: dict[int, str | None]) -> None:
        sheet, titles = self.sheet, defaultdict(list)
        for column, reason in reasons.items():
            if reason:
                titles[reason].append(sheet.title(column).removeprefix("column "))
                self.identifiers += [column] * reason.startswith(_IDENTIFYING)
        self.columns = [column for column in self.columns if not reasons.get(column)]
        for reason, columns in titles.items():
            which = f"{'each of the columns' if len(columns) > 1 else 'column'} {', '.join(columns)}"
            cure = f" {_CURE}" if reason.startswith(_IDENTIFYING) else ""
            self.notes.append(f"In {sheet.source}, {which} {reason} and is not a feature.{cure}")
