"""What an ESP32 prints under Espressif's esp-csi or the ESP32-CSI-Tool: a line for each packet.

    CSI_DATA,0,02:00:5e:10:00:01,-45,11,…,128,0,"[0,0,3,-4,…]"

The array has the imaginary and the real part of each subcarrier in turn.
"""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rholink.pipelines.data.senders import choose_sender
from rholink.pipelines.data.tables.sheet import Sheet
from rholink.quantum.errors import InputError

_MARK = "CSI_DATA"
_TOP_BYTES = 2**16
_SIGNATURE = re.compile(rb"CSI_DATA\"?,[^\n\[]{0,400}\[")
_PACKET = re.compile(rb"([^\[\0]*)\[[-+e\d ,.]*\]([^\[\0]*)")
_HEADER = re.compile(rb',[ "]*(rssi|mac|len|data|CSI_DATA)[ "]*(,|$)', re.IGNORECASE)
_MAX_TORN_SHARE = 0.1
# Of the receiver and the packet, without their underscores.
_FIELDS = re.compile(
    r"type|role|id|seq|mac|rate|sigmode|mcs|bandwidth|cwb|smoothing|notsounding|aggregation|stbc|feccoding|sgi|"
    r"noisefloor|ampducnt|(secondary)?channel|(local|real)timestamp|ant|(sig)?len|rx(state|format)|"
    r"realtimeset|firstword(invalid)?|(fft|agc)gain"
)
_MIN_FIELDS = 8
_FIRST_WORD_WIDTHS = (15, 25)  # The columns of esp-csi's two layouts, which flag an invalid first word.


def is_esp32_log(path: Path) -> bool:
    with path.open("rb") as file:
        return _SIGNATURE.search(file.read(_TOP_BYTES)) is not None


def packet_lines(path: Path, source: str) -> tuple[bytes, list[str]]:
    """The log with only its header and its whole packets, each on its own line still, and notes.

    A serial port also carries the chip's messages, and tears a line now and then.
    """
    lines, mark = path.read_bytes().splitlines(), _MARK.encode()
    widths = [_cells_in_packet(line) if line.count(mark) == 1 else 0 for line in lines]
    usual = max(counts := Counter(filter(None, widths)), key=counts.__getitem__, default=-1)
    first = widths.index(usual) if counts else 0
    headers = [row for row in range(first) if b"\0" not in lines[row] and _HEADER.search(lines[row])]
    header = lines[headers[-1]] if headers else None
    kept = [
        line if width == usual or line == header else b"" for line, width in zip(lines, widths, strict=True)
    ]
    skipped = [row for row, line in enumerate(lines) if line.strip() and not kept[row]]
    torn = [row for row in skipped if mark in lines[row]]
    if not counts or len(torn) > max(2, _MAX_TORN_SHARE * counts[usual]):
        raise InputError(
            f"{source} is damaged: {len(torn):,} of its {len(torn) + counts[usual]:,} packets are torn, "
            f"first in row {torn[0] + 1}; record it again, at a higher baud rate"
        )
    counted = {"Torn packets": len(torn), "Lines that are no packets": len(skipped) - len(torn)}
    return b"\n".join(kept), [f"{kind} skipped in {source}: {n:,}." for kind, n in counted.items() if n]


def _cells_in_packet(line: bytes) -> int:
    """Zero for a torn one. A separator in quotation marks does not count."""
    if not (packet := _PACKET.fullmatch(line)):
        return 0
    parts = (packet[1] + packet[2]).split(b'"')
    return 1 + sum(part.count(b",") for part in parts[::2]) if len(parts) % 2 else 0


def from_esp32(sheet: Sheet) -> bool:
    marked = any(_MARK in str(column[0]) for column in sheet.columns[:8]) or "csi_data" in sheet.keys
    return marked or len(_fields(sheet)) >= _MIN_FIELDS


def with_fields_named(sheet: Sheet, array: int) -> Sheet:
    """The firmware's own fields are no features. Without a header, `rssi` is found by its place."""
    if sheet.names:
        return replace(sheet, ignored=sheet.ignored | _fields(sheet))
    names = [""] * len(sheet.columns)
    start = next((c for c, cells in enumerate(sheet.columns) if _MARK in str(cells[0])), array)
    if start + 3 < array and str(sheet.columns[start + 2][0]).count(":") == 5:
        names[start + 2 : start + 4] = "mac", "rssi"
    if array + 1 - start in _FIRST_WORD_WIDTHS:
        names[array - 1] = "first_word"
    names[array] = "data"
    return replace(
        sheet, names=tuple(names), ignored=frozenset(c for c, n in enumerate(names) if n != "rssi")
    )


def of_one_sender(sheet: Sheet, wanted: str | None) -> Sheet:
    """Senders that take turns are different links. One that follows another is only a new device."""
    if "mac" not in sheet.keys:
        if wanted is not None:
            raise InputError(f"{sheet.source} has no column 'mac' for --sender to choose by; drop it")
        return sheet
    addresses = pc.utf8_lower(sheet.columns[sheet.position("mac")].cast(pa.string()).fill_null(""))
    coded = addresses.combine_chunks().dictionary_encode()
    codes, names = coded.indices.to_numpy(), coded.dictionary.to_pylist()
    files = len(sheet.recordings.lengths) if sheet.recordings else 1
    if wanted is None and np.count_nonzero(np.diff(codes)) < max(files, len(names)):
        return sheet
    heard = Counter(dict(zip(names, np.bincount(codes).tolist(), strict=True)))
    chosen = names.index(choose_sender(heard, wanted, sheet.source, "packets"))
    note = f"The packets of {sheet.source} are those of one of {len(names)} senders."
    return sheet.keeping(codes == chosen, note, "of the chosen sender")


def amplitudes(parts: NDArray[np.float64], sheet: Sheet) -> NDArray[np.float64]:
    """Where the chip says that the first four bytes are invalid, those two subcarriers are missing."""
    values = np.hypot(parts[:, ::2], parts[:, 1::2])
    for column, key in enumerate(sheet.keys):
        if key.replace("_", "").startswith("firstword"):
            flags = sheet.columns[column].cast(pa.string()).fill_null("")
            values[pc.match_substring_regex(flags, r"^\s*(1|true)").to_numpy(), :2] = np.nan
    return values


def _fields(sheet: Sheet) -> frozenset[int]:
    return frozenset(c for c, key in enumerate(sheet.keys) if _FIELDS.fullmatch(key.replace("_", "")))
