"""Counts that were measured elsewhere, held against the circuits that were exported for them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rholink.hardware.fitting.results import checked_counts, parse_line, read_lines
from rholink.pipelines.data.names import listed
from rholink.pipelines.files import public_name
from rholink.quantum.errors import InputError

from .settings import BIT_ORDERS

GivenCounts = str | Path | Mapping[str, Mapping[str, int]]

# In standard errors: how clearly the other order of bits must fit better.
_WRONG_ORDER = 5
_FAINT_SIGNAL = 0.2
# NumPy draws a subset of no more.
_MAX_SHOTS = 10**9 - 1


@dataclass(frozen=True)
class OutsideCounts:
    """`counts` is `(circuits, outcomes)`, with no more shots than were asked for."""

    counts: NDArray[np.int64]
    origin: str
    notes: tuple[str, ...]


def read_counts(
    given: GivenCounts,
    ids: Sequence[str],
    shots: NDArray[np.int64],
    ideal: NDArray[np.floating],
    bit_order: str,
) -> OutsideCounts:
    """Takes the circuits' ids and shots, and their outcome probabilities without noise."""
    if bit_order not in BIT_ORDERS:
        raise InputError(f"The bit order must be one of {', '.join(BIT_ORDERS)}; got {bit_order!r}.")
    rows, width = {name: row for row, name in enumerate(ids)}, ideal.shape[1].bit_length() - 1
    counts, simulated = np.zeros(ideal.shape, np.int64), False
    for place, fields in _entries(given):
        try:
            row = _row_of(fields, rows, counts)
            tally = checked_counts(_plain(fields["counts"]), width, [])
            if sum(tally.counts.tolist()) > _MAX_SHOTS:
                raise InputError(f"A circuit may have up to {_MAX_SHOTS:,} shots.")
        except InputError as error:
            raise InputError(f"{place}: {error}") from error
        bits = tally.bits if bit_order == BIT_ORDERS[0] else tally.bits[:, ::-1]
        np.add.at(counts[row], bits @ (1 << np.arange(width)), tally.counts)
        simulated |= fields.get("simulated") is True
    if missing := [ids[row] for row in np.flatnonzero(~counts.any(axis=1)).tolist()]:
        raise InputError(
            f"{len(missing):,} of the {len(ids):,} circuits have no counts: {listed(missing)}. Run those too."
        )
    _check_order(counts, ideal, bit_order)
    source = "that were handed in" if isinstance(given, Mapping) else f"read from {public_name(given)}"
    maker = "marked as simulated" if simulated else "from a device or simulator that rholink did not see"
    notes = tuple(_notes(counts, shots, ideal))
    return OutsideCounts(_at_most(counts, shots), f"counts {source}, {maker}", notes)


def _entries(given: GivenCounts) -> Iterator[tuple[str, Mapping[str, Any]]]:
    if isinstance(given, Mapping):
        yield from ((f"The counts of {name!r}", {"id": name, "counts": each}) for name, each in given.items())
        return
    if not isinstance(given, str | Path):
        raise InputError(
            "Give the counts as a file, or as a dictionary from each circuit's id to its counts."
        )
    for number, line in enumerate(read_lines(Path(given)), 1):
        place = f"Line {number} of {Path(given).name}"
        try:
            fields = parse_line(line) if line.strip() else None
        except InputError as error:
            raise InputError(f"{place}: {error}") from error
        if fields is not None:
            yield place, fields


def _row_of(fields: Mapping[str, Any], rows: Mapping[str, int], counts: NDArray[np.int64]) -> int:
    for key in ("id", "counts"):
        if fields.get(key) is None:
            raise InputError(
                f"It has no {key!r}. Give each circuit's id, as it was exported, and its counts."
            )
    name, own = str(fields["id"])[:60], next(iter(rows)).partition("-")[0]
    if name.partition("-")[0] != own:
        raise InputError(
            f"The circuit {name!r} is from another export, whose model, images or settings differ. This "
            f"one's ids start with {own}. Decode with the folder that the circuits came from."
        )
    if name not in rows:
        raise InputError(f"The export has no circuit {name!r}, since its last is number {len(rows):,}.")
    if counts[rows[name]].any():
        raise InputError(f"The circuit {name!r} comes twice. If it ran in two jobs, add up their counts.")
    return rows[name]


def _plain(tally: object) -> object:
    """As JSON would have it, whatever kind of numbers a program counted in."""
    if not isinstance(tally, Mapping):
        return tally
    if not all(isinstance(outcome, str) for outcome in tally):
        raise InputError("Each outcome must be a string of bits, such as '011'.")
    return {key: count.item() if isinstance(count, np.generic) else count for key, count in tally.items()}


def _check_order(counts: NDArray[np.int64], ideal: NDArray[np.floating], bit_order: str) -> None:
    width = ideal.shape[1].bit_length() - 1
    mirrored = [int(f"{outcome:0{width}b}"[::-1], 2) for outcome in range(2**width)]
    gains = ideal[:, mirrored].astype(float) - ideal
    better = (counts * gains).sum() > _WRONG_ORDER * np.sqrt((counts * gains**2).sum())
    if better and _resemble(counts, ideal[:, mirrored]):
        other = next(order for order in BIT_ORDERS if order != bit_order)
        raise InputError(
            "These counts fit their circuits far better with the bits of each outcome in reverse order. "
            f"Decode them with the bit order {other!r} (--bit-order {other})."
        )


def _notes(counts: NDArray[np.int64], shots: NDArray[np.int64], ideal: NDArray[np.floating]) -> Iterator[str]:
    taken = counts.sum(axis=1)
    if (short := taken < shots).any():
        lacking = f"{(shots - taken)[short].sum():,} of the {shots.sum():,} shots are missing"
        yield f"{short.sum():,} circuits had fewer shots than asked: {lacking}, so fewer copies arrived."
    if (spare := taken > shots).any():
        yield f"{spare.sum():,} circuits had more shots than asked. A random subset of them was used."
    if not _resemble(counts, ideal):
        yield (
            "The counts hardly resemble what their circuits should give. Either the device is very noisy, or "
            "they were matched to the wrong circuits."
        )


def _resemble(counts: NDArray[np.int64], ideal: NDArray[np.floating]) -> bool:
    """Whether the counts keep a fair share of what sets their circuits' outcomes apart from uniform ones."""
    contrast = ideal.astype(float) - 1 / ideal.shape[1]
    return bool((counts * contrast).sum() >= _FAINT_SIGNAL * counts.sum(axis=1) @ (contrast**2).sum(axis=1))


def _at_most(counts: NDArray[np.int64], shots: NDArray[np.int64]) -> NDArray[np.int64]:
    random, kept = np.random.default_rng(0), counts.copy()
    for row in np.flatnonzero(counts.sum(axis=1) > shots):
        kept[row] = random.multivariate_hypergeometric(counts[row], shots[row])
    return kept
