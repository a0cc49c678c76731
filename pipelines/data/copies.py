"""Telling copies of learned rows from rows that only happen to equal them.

Equality alone proves nothing in a narrow table of coarse values. So a row is a copy only where chance
cannot explain the match: of the row itself, of its recording or table in any order, of a stretch of rows,
or of its recording's ups and downs.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import scipy  # Its parts load when they are first used, which saves most commands some time.
from numpy.typing import NDArray

from rholink.pipelines.data.dataset import Dataset, Indices, whole_rows
from rholink.pipelines.data.learned import Learned, names_of
from rholink.pipelines.data.names import public_column
from rholink.pipelines.data.traces import retraced_rows

Mask = NDArray[np.bool_]

_SURE_BITS = 10  # Each test mistakes chance for a copy at most once in a thousand times.
_LEAST_RADIUS = 0.05  # Of a column's typical deviation.
_COMMONPLACE = 5  # A row this many times as frequent as its class's others, such as a receiver's floor.
_MISMATCH_BITS = 4
_MAX_SHARING_GROUPS = 64
_STRETCHES = 2 ** np.arange(1, 11)
_MIXER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class _Rows:
    """Each row's reading, class and session as numbers that both tables share. -1 is a new reading."""

    readings: Indices
    classes: Indices
    sessions: Indices

    def keys(self) -> Indices:
        """Equal for rows with the same reading and class."""
        return np.where(self.readings < 0, -1, self.readings + (self.classes << 32))


def copied_rows(learned: Sequence[Learned], dataset: Dataset) -> Mask:
    """For each row, whether it is one that was trained on: itself, or saved or recorded a second time."""
    dataset = dataset.as_read
    copied = np.zeros(len(dataset), dtype=bool)
    for table in learned if len(dataset) else ():
        columns = _columns(table.feature_names, [*map(public_column, dataset.feature_names)])
        classes = _numbers(table.class_names, names_of(dataset.labels, len(dataset)))
        sessions = _numbers(table.session_names, names_of(dataset.sessions, len(dataset)))
        found = retraced_rows(table, dataset.features, columns, classes, sessions)
        if columns.min() >= 0:
            same = np.array_equal(columns, np.arange(len(dataset.feature_names)))
            features = dataset.features if same else dataset.features[:, columns]
            found = _copied(table, features, classes, sessions, found)
        copied |= found
    return copied


def _columns(old: Sequence[str], new: Sequence[str]) -> Indices:
    """Where each old column is now, or -1. If as many have come as have gone, they were renamed."""
    places = {name: place for place, name in enumerate(new)}
    columns = np.array([places.get(name, -1) for name in old])
    if len(others := np.setdiff1d(np.arange(len(new)), columns)) == (columns < 0).sum():
        columns[columns < 0] = others
    return columns


def _copied(
    learned: Learned, features: NDArray[np.float64], classes: Indices, sessions: Indices, copied: Mask
) -> Mask:
    old_readings, new_readings, chance = _match(learned, features)
    if not np.isin(new_readings, old_readings[learned.trained]).any():
        return copied
    old = _Rows(old_readings, learned.classes.astype(np.intp), learned.sessions.astype(np.intp))
    new = _Rows(new_readings, classes, sessions)
    copied = copied | _rare_rows(learned, old, new, chance)
    if new.classes.min() >= len(learned.class_names):  # The same rows may have been labelled anew.
        old, new = (replace(each, classes=0 * each.classes) for each in (old, new))
    equal = list(_equal_groups(old, new))
    copied |= _in_copied_stretches(old, new, learned.trained)
    copied = _with_recordings(old, new, learned.trained, copied, [*equal, *_rounded_groups(old, new, chance)])
    if not (equal and np.ptp(old.sessions) and np.ptp(new.sessions)):  # Then sessions do not tell the rows.
        copied = _with_all_training_rows(old, new, learned.trained, copied)
    return copied


def _numbers(known: Sequence[str], names: NDArray[np.str_]) -> Indices:
    return pd.factorize(np.concatenate([known, names]))[0][len(known) :]


def _match(learned: Learned, features: NDArray[np.float64]) -> tuple[Indices, Indices, NDArray[np.float64]]:
    """Numbers the distinct old readings, and finds the one that each new row equals but for rounding.

    The third array has the chance that an unrelated row would have come as near to some old one.
    """
    _, first, old = np.unique(whole_rows(learned.sketches), return_index=True, return_inverse=True)
    tree = scipy.spatial.KDTree(learned.sketches[first], balanced_tree=False, boxsize=learned.period)
    gaps = np.diff(np.sort(features[:: 1 + len(features) // 256], axis=0), axis=0) / learned.scale
    steps = np.nan_to_num(gaps.min(axis=0, where=gaps > 0, initial=np.inf), posinf=0)
    # Rounding errs by a step / √12. This is over twice as far as it moves a typical sketch.
    radius = max(_LEAST_RADIUS, 0.7 * float(np.linalg.norm(steps[:, None] * learned.directions)))
    distance, new = tree.query(learned.sketch(features), distance_upper_bound=radius)
    new[np.isinf(distance)] = -1
    chance = np.zeros(len(new))
    rounded = np.flatnonzero((distance > 0) & (new >= 0))
    if len(rounded) and tree.n > 2:
        gaps = tree.query(tree.data[:: 1 + tree.n // 256], k=[2, 3])[0]
        # The two nearest neighbours' distances tell in how many dimensions the rows really vary.
        dimensions = 1 / max(np.log(gaps[:, 1] / gaps[:, 0]).mean(), 1 / min(learned.directions.shape))
        nearness = distance[rounded] / tree.query(tree.data[new[rounded]], k=[2])[0][:, 0]
        chance[rounded] = nearness**dimensions
        new[rounded[nearness > 0.25]] = -1
    return old, new, chance


def _rare_rows(learned: Learned, old: _Rows, new: _Rows, nearness_chance: NDArray[np.float64]) -> Mask:
    rows = pd.DataFrame({"reading": old.readings, "class": old.classes})[learned.trained]
    counts = rows.value_counts(sort=False)
    classes = counts.index.get_level_values("class")
    rare = counts <= _COMMONPLACE * counts.groupby(classes).transform("median")
    by_class = np.bincount(rows["class"], minlength=len(learned.class_bits)) * 2.0**-learned.class_bits
    by_reading = np.ones(old.readings.max() + 2)  # The last stands for a new reading.
    by_reading[counts.index.get_level_values("reading")[rare]] = by_class[classes[rare]]
    chance = np.maximum(by_reading[new.readings], nearness_chance)
    # Benjamini and Hochberg's rule: the more rows match, the less each needs to prove.
    ordered = np.sort(chance)
    proven = ordered[ordered <= 2.0**-_SURE_BITS * np.arange(1, len(chance) + 1) / len(chance)]
    return chance <= proven.max(initial=-1)


def _with_recordings(
    old: _Rows, new: _Rows, trained: Mask, copied: Mask, equal: Sequence[tuple[Indices, Indices]]
) -> Mask:
    singled_out, copied = copied, copied.copy()
    old_keys, new_keys = old.keys(), new.keys()
    for original, session in equal:
        if not len(wanted := old_keys[original[trained[original]]]):
            continue
        rows = session[np.isin(new.classes[session], old.classes[original])]
        turn = pd.Series(rows).groupby(new_keys[rows]).cumcount().to_numpy()
        learned, known = (
            turn < pd.Series(keys).value_counts().reindex(new_keys[rows], fill_value=0).to_numpy()
            for keys in (wanted, old_keys[original])
        )
        copied[rows] |= learned
        # Rows that stand in for missing training rows are those rows, edited.
        missing = np.isin(old_keys[original], wanted).sum() - np.isin(new_keys[rows[known]], wanted).sum()
        if missing and len(rows) <= len(original) and singled_out[rows].sum() < len(wanted):
            copied[rows] |= ~known
    return copied


def _with_all_training_rows(old: _Rows, new: _Rows, trained: Mask, copied: Mask) -> Mask:
    """If the new table holds the old one among other rows, each reading goes as often as it was learned."""
    keys = pd.Series(new.keys())
    if not any(_holds(keys, pd.Series(part)) for part in (old.keys(), old.keys()[trained])):
        return copied
    turn = keys.iloc[np.argsort(~copied, kind="stable")].pipe(lambda each: each.groupby(each).cumcount())
    learned = pd.Series(old.keys()[trained]).value_counts().reindex(keys, fill_value=0)
    return copied | (turn.sort_index().to_numpy() < learned.to_numpy())


def _holds(new: pd.Series, old: pd.Series) -> bool:
    """Whether the old keys and some fresh draws explain the new counts far better than fresh draws alone."""
    counts = old.value_counts()
    had, has = counts.to_numpy(), new.value_counts().reindex(counts.index, fill_value=0).to_numpy()

    def bits(drawn: Indices, ratio: float) -> NDArray[np.float64]:
        """Negative binomial: a key's count in `ratio` times as many draws as showed it `had` times."""
        ways = (
            scipy.special.gammaln(drawn + had) - scipy.special.gammaln(drawn + 1) - scipy.special.gammaln(had)
        )
        return (ways + scipy.special.xlogy(drawn, ratio) - (drawn + had) * np.log1p(ratio)) / np.log(2)

    ratio = len(new) / len(old)
    evidence = bits((has - had).clip(0), max(ratio - 1, 0)) - bits(has, ratio)
    return np.where(has < had, -_MISMATCH_BITS, evidence.clip(-_MISMATCH_BITS)).sum() > _SURE_BITS


def _rounded_groups(old: _Rows, new: _Rows, chance: NDArray[np.float64]) -> Iterator[tuple[Indices, Indices]]:
    """Sessions, or tables, of one name and size, where rounding has left some rows surely the same."""
    sure = (chance > 0) & (chance < 2.0**-_SURE_BITS) & (new.readings >= 0)
    if sure.sum() < _SURE_BITS:
        return
    originals, sessions = (pd.Series(each.sessions).groupby(each.sessions).indices for each in (old, new))
    pairs = [(originals[name], sessions[name]) for name in originals.keys() & sessions.keys()]
    for original, rows in pairs or [(np.arange(len(old.classes)), np.arange(len(new.classes)))]:
        found = np.isin(np.unique(new.keys()[rows[sure[rows]]]), old.keys()[original]).sum()
        if len(original) == len(rows) and found > 3 + 4 * len(rows) * 2.0**-_SURE_BITS:
            yield original, rows


def _equal_groups(old: _Rows, new: _Rows) -> Iterator[tuple[Indices, Indices]]:
    """Each old recording or session, with a new session that has nearly all its readings equally often."""
    recordings = pd.factorize(old.sessions + (old.classes << 32))[0]
    wanted = _tallies(new.sessions, new.keys())
    sessions = pd.Series(new.sessions).groupby(new.sessions).indices
    for groups in (recordings, old.sessions):
        tallies, originals = _tallies(groups, old.keys()), pd.Series(groups).groupby(groups).indices
        cell, cells = pd.factorize(tallies["cell"])
        sharing = np.bincount(cell)[cell]
        matching = wanted.assign(cell=cells.get_indexer(wanted["cell"])).query("cell >= 0")
        shape = (len(cells), new.sessions.max() + 1)
        held = scipy.sparse.csr_array((np.ones(len(matching)), (matching["cell"], matching["group"])), shape)
        # A Poisson count hits its mean, c, once in √(2πc) times.
        bits = np.log2(2 * np.pi * tallies["count"].to_numpy()) / 2
        own_session = np.zeros(groups.max() + 1, dtype=np.intp)
        own_session[groups] = old.sessions
        # Under another name, what all sessions have in common proves nothing.
        in_all = (sharing > 1) & (sharing == len(np.unique(old.sessions)))
        for same_name in (True, False):
            used = (sharing <= _MAX_SHARING_GROUPS) & (same_name | ~in_all)
            group, size = tallies["group"].to_numpy()[used], len(own_session)
            weights = scipy.sparse.csr_array(
                (bits[used] + _MISMATCH_BITS, (group, cell[used])), (size, len(cells))
            )
            pairs = (weights @ held).tocoo()
            evidence = pairs.data - _MISMATCH_BITS * np.bincount(group, minlength=size)[pairs.row]
            if same_name:
                sure = (own_session[pairs.row] == pairs.col) & (evidence > _SURE_BITS + np.log2(size))
            else:
                sure = evidence > _SURE_BITS + np.log2(size * len(sessions))
            for original, session in zip(pairs.row[sure], pairs.col[sure], strict=True):
                yield originals[original], sessions[session]


def _tallies(groups: Indices, keys: Indices) -> pd.DataFrame:
    """How often each group has each key. A cell is a key together with that count."""
    counts = pd.DataFrame({"group": groups, "key": keys})[keys >= 0].value_counts(sort=False).reset_index()
    return counts.assign(
        cell=counts["key"].to_numpy(np.uint64) * _MIXER + counts["count"].to_numpy(np.uint64)
    )


def _in_copied_stretches(old: _Rows, new: _Rows, trained: Mask) -> Mask:
    """Neighbours in a class that follow one another as training rows did, and change often enough."""
    order = np.argsort(new.classes, kind="stable")
    keys = new.keys()[order]
    learned = old.keys()[trained][np.argsort(old.classes[trained], kind="stable")]
    changes = np.r_[0, np.cumsum(keys[1:] != keys[:-1])]
    needed = _SURE_BITS + np.log2(len(keys) * len(learned))
    hashes, edges = [each.astype(np.uint64) for each in (learned, keys)], np.zeros(len(keys) + 1, dtype=int)
    for length in _STRETCHES[min(len(keys), len(learned)) >= _STRETCHES]:
        half = length // 2
        hashes = [pd.util.hash_array(each[:-half]) * _MIXER + each[half:] for each in hashes]
        if length <= needed:
            continue
        # However few values there are, the places of the changes carry this much.
        share = np.minimum((changes[length - 1 :] - changes[: len(keys) - length + 1]) / length, 0.5)
        bits = length * (scipy.special.entr(share) + scipy.special.entr(1 - share)) / np.log(2)
        # A stretch that training repeats again and again is a pattern, and no recording.
        repeats = pd.Series(hashes[0]).value_counts(sort=False).reindex(hashes[1], fill_value=0).to_numpy()
        if not repeats.any():
            break
        starts = np.flatnonzero((repeats > 0) & (repeats <= 2) & (bits > needed))
        edges[starts] += 1
        edges[starts + length] -= 1
    copied = np.zeros(len(keys), dtype=bool)
    copied[order] = edges.cumsum()[:-1] > 0
    return copied
