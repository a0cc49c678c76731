"""Training, validation and test rows. Neighbouring rows are near copies, so no split here is random."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rholink.pipelines.data.copies import Mask, copied_rows
from rholink.pipelines.data.dataset import Dataset, Indices, RowFacts, Texts, whole_rows
from rholink.pipelines.data.learned import Learned
from rholink.pipelines.data.names import class_name, listed, natural_order, session_orders, tidy
from rholink.pipelines.data.windows import straddling, window_notes, windows
from rholink.pipelines.records import optional
from rholink.pipelines.settings import DataSource
from rholink.quantum.errors import InputError

TRAIN_SHARE = 4 / 7  # The paper trains on four of its seven sessions.
_HALVINGS = 3  # A regression's targets fall into up to eight regions,
_REGION_ROWS = 14  # of at least so many rows.


class _OnlyCopiesError(InputError):
    """No row is left to score."""


class SplitFacts(RowFacts):
    method: str
    test_source: str
    features: int
    classes: list[str]
    train_rows: int
    classes_missing_from_train: list[str]
    classes_missing_from_test: list[str]
    repeated_test_rows: int
    targets: list[str] | None = optional()
    window: int | None = optional()


@dataclass(frozen=True)
class Split:
    """Both parts, and facts about them. `test` is `held_out` less the copies of learned rows.

    Attributes:
        source: What a model that trains on it records, to read it again.
        inherited: What that model's search learned from besides `train`.
    """

    train: Dataset
    test: Dataset
    held_out: Dataset
    facts: SplitFacts
    source: DataSource | None = None
    inherited: tuple[Learned, ...] = ()


def split(
    dataset: Dataset, test_sessions: Sequence[str | int] | str | None = None, learned: Sequence[Learned] = ()
) -> Split:
    method, held_out = held_out_rows(dataset, test_sessions)
    return describe_split(dataset.take(~held_out), dataset.take(held_out), method=method, learned=learned)


@dataclass(frozen=True, eq=False)
class SessionFold:
    """A checked split that keeps no training rows, so that ten folds do not hold ten copies of the table."""

    table: Dataset
    held: Mask
    test: Dataset
    facts: SplitFacts

    def split(self) -> Split:
        return Split(windows(self.table.take(~self.held)), self.test, self.table.take(self.held), self.facts)


def session_folds(dataset: Dataset, max_folds: int = 10) -> list[SessionFold]:
    """Each session held out in turn, or runs of neighbouring sessions if there are over `max_folds`.

    A fold whose rows are all copies of other sessions has nothing to score, and is left out.
    """
    sessions = sessions_in_order(dataset)
    if dataset.sessions is None or min(len(sessions), max_folds) < 2:
        raise InputError(
            f"cross-validation holds out each session in turn, and {dataset.source} has fewer than two; "
            "name their column with --session"
        )
    folds = []
    for names in np.array_split(np.array(sessions), min(len(sessions), max_folds)):
        held = np.isin(dataset.sessions, names)
        with suppress(_OnlyCopiesError):
            parts = describe_split(dataset.take(~held), dataset.take(held), method="fold")
            folds.append(SessionFold(dataset, held, parts.test, parts.facts))
    if len(folds) < 2:
        raise InputError(f"the sessions of {dataset.source} are copies of one another; give different ones")
    return folds


def held_out_rows(dataset: Dataset, test_sessions: Sequence[str | int] | str | None) -> tuple[str, Mask]:
    """The named sessions, else the last three sevenths of them, else of each class's rows."""
    if test_sessions is not None:
        if (held_out := in_named_sessions(dataset, test_sessions)).all():
            raise InputError("--test-sessions names every session; leave at least one to train on")
        return "named sessions", held_out
    if dataset.sessions is not None and (dataset.sessions != dataset.sessions[:1]).any():
        return "sessions", _in_late_sessions(dataset.sessions, dataset.source)
    return "blocks", _in_class_tails(strata_of(dataset), 1 - TRAIN_SHARE)


def describe_split(
    train: Dataset, held_out: Dataset, *, method: str, learned: Sequence[Learned] = ()
) -> Split:
    """Check that the parts can train and score a model, and state what a report should say of them.

    Args:
        learned: What a model has learned from besides `train`, such as the rows of its search.
    """
    test = _unseen(held_out, copied_rows([Learned.of(train), *learned], held_out))
    train = windows(train)
    regression = train.targets is not None
    train_classes, test_classes = (
        set(() if regression else labels_of(part).tolist()) for part in (train, test)
    )
    if not len(test):
        raise InputError(f"{train.source} has too few rows to keep any for testing; give each class several")
    cure = "choose other rows with --test-sessions or --test"
    if not regression and len(train_classes) < 2:
        raise InputError(
            f"the training part of {train.source} holds only class {listed([*train_classes])}; {cure}"
        )
    if not regression and not train_classes & test_classes:
        raise InputError(
            f"no test class ({listed(natural_order(test_classes))}) is among the training classes "
            f"({listed(natural_order(train_classes))}); {cure}"
        )
    unlearned, unscored = map(natural_order, (test_classes - train_classes, train_classes - test_classes))
    repeated = int(repeats_training_row(train.as_read, test.as_read).sum())
    cautions = [
        *window_notes(train),
        unlearned and f"Classes with no training rows, which no model can get right: {listed(unlearned)}.",
        unscored and f"Classes with no test rows, which the score says nothing of: {listed(unscored)}.",
        repeated and f"Test rows that equal a training row, as chance allows, and so stay in: {repeated:,}.",
    ]
    train_sessions, test_sessions = sessions_in_order(train), sessions_in_order(test)
    first, second = {
        "blocks": (
            f"the first four sevenths of each {'region of the targets' if regression else 'class'}",
            "the rest",
        ),
        "file": (train.source, test.source),
    }.get(method) or (_named(train_sessions), _named(test_sessions))
    facts = SplitFacts(
        method=method,
        source=train.source,
        test_source=test.source,
        simulated=train.simulated or test.simulated,
        features=len(train.feature_names),
        classes=natural_order(train_classes | test_classes),
        train_rows=len(train),
        test_rows=len(test),
        left_out=len(held_out) - len(test),
        train_sessions=train_sessions,
        test_sessions=test_sessions,
        classes_missing_from_train=unlearned,
        classes_missing_from_test=unscored,
        repeated_test_rows=repeated,
        window=train.window if train.window > 1 else None,
        targets=list(train.target_names) if regression else None,
        description=f"{len(train):,} training rows from {first}; {len(test):,} test rows from {second}.",
        notes=[*dict.fromkeys(train.notes + test.notes), *(str(each) for each in cautions if each)],
    )
    return Split(train, replace(test, facts=facts), held_out, facts)


def describe_scored(table: Dataset, seen: Mask, learned: Sequence[Learned]) -> Dataset:
    """The rows of a table that may score a saved model, and what a report should say of them."""
    test = _unseen(table, seen)
    sessions, notes = sessions_in_order(test), list(test.notes)
    if not learned:
        notes.append("This model does not know which rows it learned from, so some may be among these.")
    trained = {each.session_names[number] for each in learned for number in set(each.sessions[each.trained])}
    rows = f"{len(test):,} of the {len(table):,}" if seen.any() else f"All {len(test):,}"
    facts = RowFacts(
        source=test.source,
        simulated=test.simulated,
        test_rows=len(test),
        left_out=int(seen.sum()),
        train_sessions=session_orders(trained - {""})[0],
        test_sessions=sessions,
        description=f"{rows} rows of {test.source}{f', from {_named(sessions)}' if sessions else ''}.",
        notes=notes,
    )
    return replace(test, facts=facts)


def _unseen(rows: Dataset, seen: Mask) -> Dataset:
    """The other rows. Windows are cut again, so that none holds a frame from outside them."""
    if not seen.any():
        return windows(rows)
    if seen.all():
        raise _OnlyCopiesError(
            f"all {len(rows):,} test rows of {rows.source} are the model's training rows or copies of them, "
            "so none can score it; give other rows, with --test-sessions or --test"
        )
    note = f"Rows left out of the score, since the model learned from them or from copies: {seen.sum():,}."
    return windows(replace(rows.take(~seen), notes=(*rows.notes, note)))


def repeats_training_row(train: Dataset, test: Dataset) -> NDArray[np.bool_]:
    """For each test row, whether some training row has the very same features."""
    weights = np.random.default_rng(0).integers(2**63, size=train.features.shape[1], dtype=np.uint64) * 2 + 1

    def bits(features: NDArray[np.float64]) -> NDArray[np.uint64]:
        same = np.where(np.isnan(features), np.inf, np.add(features, 0, dtype=float))  # One NaN, one zero.
        return same.view(np.uint64).byteswap()  # Round numbers differ only in their high bits.

    def hashes(dataset: Dataset) -> NDArray[np.uint64]:
        return np.concatenate([bits(rows) @ weights for rows in np.array_split(dataset.features, 256)])

    # The hashes only pick the few rows that are worth comparing.
    train_hashes, test_hashes = hashes(train), hashes(test)
    repeats = np.isin(test_hashes, train_hashes)
    seen = bits(train.features[np.isin(train_hashes, test_hashes[repeats])])
    repeats[repeats] = np.isin(whole_rows(bits(test.features[repeats])), whole_rows(seen))
    return repeats


def validation_indices(dataset: Dataset, *, fraction: float = 0.25) -> tuple[Indices, Indices]:
    """Rows to fit and rows to validate on: the last sessions, or else the end of each class.

    Sessions are used unless holding them out would leave a class with nothing to fit. Copies of the
    rows to fit are in neither part.
    """
    if not 0 < fraction < 1:
        raise InputError(f"the validation fraction must lie between 0 and 1, not {fraction}")
    sessions, labels = sessions_in_order(dataset), strata_of(dataset)
    if dataset.sessions is not None and len(sessions) > 1:
        count = min(max(round(fraction * len(sessions)), 1), len(sessions) - 1)
        held_out = np.isin(dataset.sessions, sessions[-count:])
        fit, validation = _others_and_unseen(dataset, held_out)
        validated = set(labels[validation].tolist())
        if len(validated) > 1 and (dataset.targets is not None or validated <= set(labels[fit].tolist())):
            return fit, validation
    fit, validation = _others_and_unseen(dataset, _in_class_tails(labels, fraction))
    if not len(validation):
        cure = "give each class several" if dataset.window == 1 else "use a shorter window"
        raise InputError(f"{dataset.source} has too few training rows to validate on; {cure}")
    return fit, validation


def stratified_subset(labels: ArrayLike, count: int, seed: int) -> Indices:
    """Sorted positions of `count` random rows (or of all), with every class once and then in proportion.

    With one seed, a smaller subset lies inside a larger one.
    """
    if count < 1:
        raise InputError(f"the number of samples must be at least 1, not {count}")
    labels = np.asarray(labels)
    shuffled = np.random.default_rng(seed).permutation(len(labels))
    rank, size = _rank_in_class(labels[shuffled])
    turn = np.where(rank == 0, 0, (rank + 0.5) / size)  # Sainte-Laguë's apportionment.
    return np.sort(shuffled[np.argsort(turn, kind="stable")[:count]])


def sample_indices(dataset: Dataset, count: int | None, seed: int) -> Indices:
    """A seeded subset of at most `count` rows, in order, and stratified where there are labels."""
    if count is None:
        return np.arange(len(dataset))
    unknown = dataset.labels is None and dataset.targets is None
    return stratified_subset(np.zeros(len(dataset)) if unknown else strata_of(dataset), count, seed)


def strata_of(dataset: Dataset) -> Texts:
    """What a split keeps on both sides: each class, or for a regression each region of the targets.

    A region is halved at the median of its widest target, so the regions hold about as many rows each.
    """
    if dataset.targets is None:
        return labels_of(dataset)
    regions = np.zeros(len(dataset), dtype=int)
    for _ in range(_HALVINGS):
        halves = 2 * regions
        for region in np.unique(regions):
            rows = np.flatnonzero(regions == region)
            values = dataset.targets[rows, dataset.targets[rows].std(axis=0).argmax()]
            middle = np.median(values)
            upper = min(values > middle, values >= middle, key=lambda side: abs(side.mean() - 0.5))
            if min(upper.sum(), (~upper).sum()) >= _REGION_ROWS:
                halves[rows[upper]] += 1
        regions = halves
    return regions.astype("U1")


def labels_of(dataset: Dataset) -> Texts:
    if dataset.labels is None:
        raise InputError(f"{dataset.source} has no labels; add a 'label' column, or name one with --label")
    return dataset.labels


def sessions_in_order(dataset: Dataset) -> list[str]:
    return [] if dataset.sessions is None else session_orders(dataset.sessions.tolist())[0]


def _others_and_unseen(dataset: Dataset, held_out: Mask) -> tuple[Indices, Indices]:
    copied = np.zeros(len(dataset), dtype=bool)
    copied[held_out] = copied_rows([Learned.of(dataset.take(~held_out))], dataset.take(held_out))
    usable = ~copied & ~straddling(dataset, held_out & ~copied)
    return np.flatnonzero(~held_out & usable), np.flatnonzero(held_out & usable)


def _rank_in_class(labels: NDArray[Any]) -> tuple[Indices, Indices]:
    """For each row: how many rows of its class come before it, and how many the class has."""
    _, codes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    rank = np.empty(len(labels), dtype=np.intp)
    rank[np.argsort(codes, kind="stable")] = np.arange(len(labels))
    return rank - (sizes.cumsum() - sizes)[codes], sizes[codes]


def _in_class_tails(labels: Texts, fraction: float) -> NDArray[np.bool_]:
    rank, size = _rank_in_class(labels)
    return rank >= np.maximum(size - np.maximum(np.round(fraction * size), 1), 1)


def _in_late_sessions(sessions: Texts, source: str) -> NDArray[np.bool_]:
    orders = session_orders(sessions.tolist())
    late = [order[round(TRAIN_SHARE * len(order)) :] for order in orders]
    if any(set(other) != set(late[0]) for other in late):
        raise InputError(
            f"the sessions of {source} ({listed(orders[0], limit=3)}) may be day-month or month-day dates; "
            "write them as 2024-12-31, or choose with --test-sessions"
        )
    return np.isin(sessions, late[0])


def in_named_sessions(dataset: Dataset, names: Sequence[str | int] | str) -> NDArray[np.bool_]:
    if dataset.sessions is None:
        raise InputError(
            f"{dataset.source} has no sessions for --test-sessions; name their column with --session"
        )
    known = sessions_in_order(dataset)
    given = [tidy(str(name)) for name in ([names] if isinstance(names, str) else names)]
    wanted = {class_name(part) for name in given for part in ([name] if name in known else name.split(","))}
    if not wanted:
        raise InputError(f"--test-sessions names no session; choose among {listed(known)}")
    if unknown := natural_order(wanted - set(known)):
        raise InputError(
            f"{dataset.source} has no session {listed(unknown)}; it has {listed(known, limit=12)}"
        )
    return np.isin(dataset.sessions, [*wanted])


def _named(sessions: Sequence[str]) -> str:
    shown = ", ".join(sessions) if len(sessions) <= 6 else f"{sessions[0]}, {sessions[1]}, …, {sessions[-1]}"
    return f"session {shown}" if len(sessions) == 1 else f"{len(sessions)} sessions ({shown})"
