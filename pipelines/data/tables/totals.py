"""Rows such as `Total` at the foot of a spreadsheet, which sum up the measurements and are none."""

import re
from collections.abc import Collection

import numpy as np
import pyarrow.compute as pc

from rholink.pipelines.data.names import listed
from rholink.pipelines.data.tables.sheet import Sheet

_SUMMARY = re.compile(r"((grand )?totals?|sum|mean|average|avg):?", re.IGNORECASE)


def without_totals(sheet: Sheet, classes: Collection[str]) -> Sheet:
    """For a sheet of texts. One of a model's `classes`, or a word that its column repeats, marks no total."""
    words: list[str] = []
    while len(words) < len(sheet.rows) - 2 and (word := _word(sheet, -1 - len(words))):
        if word in classes:
            break
        words.append(word)
    if not words:
        return sheet
    kept = np.arange(len(sheet.rows)) < len(sheet.rows) - len(words)
    note = f"Rows at the foot of {sheet.source} that are skipped as totals: {listed(words[::-1])}."
    return sheet.keeping(kept, note, "measurements")


def _word(sheet: Sheet, row: int) -> str | None:
    for column in sheet.columns:
        cell = column[row].as_py() or ""
        if _SUMMARY.fullmatch(cell.strip()) and pc.sum(pc.equal(column, cell)).as_py() == 1:
            return cell.strip()
    return None
