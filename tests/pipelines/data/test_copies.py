from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from rholink.pipelines.data.copies import copied_rows
from rholink.pipelines.data.dataset import Dataset
from rholink.pipelines.data.learned import Learned
from rholink.pipelines.data.source import load_split
from rholink.pipelines.data.splits import held_out_rows, split, validation_indices
from rholink.quantum.errors import InputError

AREM = Path(__file__).parents[4] / "shared/data/arem/postures.csv"
# Columns, the step of their values, and how often a row repeats the one before it.
KINDS = {
    "wide": (36, 0, 0),
    "narrow": (2, 0, 0),
    "quarter dB": (20, 0.25, 0),
    "coarse": (3, 1, 0),
    "very coarse": (2, 2, 0),
    "sticky": (4, 1, 0.8),
}


def recorded(kind, rng, sessions=range(1, 8), rows=80):
    columns, step, stickiness = KINDS[kind]
    classes = np.tile(np.repeat([0, 1, 2], rows), len(sessions))
    values = 40 + classes[:, None] + rng.normal(size=(len(classes), columns))
    fresh = rng.random(len(classes)) >= stickiness
    values = values[np.maximum.accumulate(np.where(fresh, np.arange(len(classes)), 0))]
    values = np.round(values / step) * step if step else values
    names = tuple(f"beam_{column}" for column in range(columns))
    return Dataset(values, classes.astype(str), np.repeat(sessions, 3 * rows).astype(str), names, "table")


def joined(first, second):
    parts = {
        name: np.concatenate([getattr(first, name), getattr(second, name)]) for name in ("features", "labels")
    }
    sessions = None if first.sessions is None else np.concatenate([first.sessions, second.sessions])
    return replace(first, **parts, sessions=sessions, places=None)


def changed(table, trained, kind, change, rng):
    """The table after a change, and which of its rows were trained on."""
    if change == "shuffled":
        order = rng.permutation(len(table))
        return table.take(order), trained[order]
    if change == "columns reversed":
        return replace(
            table, features=table.features[:, ::-1], feature_names=table.feature_names[::-1]
        ), trained
    if change == "extended":
        more = recorded(kind, rng, [8, 9])
        return joined(table, more), np.r_[trained, np.zeros(len(more), bool)]
    if change == "renamed":
        sessions = None if table.sessions is None else np.char.add("day ", table.sessions)
        return replace(table, sessions=sessions, labels=np.char.add("pose ", table.labels)), trained
    if change == "sessions lost":
        return replace(table, sessions=None), trained
    features = table.features.copy()
    if change == "edited":
        features[rng.choice(np.flatnonzero(trained)), 0] += 17
    else:
        features = features.astype(np.float32).astype(float) if change == "float32" else features.round(4)
    return replace(table, features=features), trained


CHANGES = [
    "shuffled",
    "columns reversed",
    "extended",
    "renamed",
    "sessions lost",
    "edited",
    "float32",
    "rounded",
]


@pytest.mark.parametrize("sessions", [True, False])
@pytest.mark.parametrize("kind", KINDS)
def test_however_a_table_changes_its_training_rows_are_found_and_no_others(kind, sessions):
    rng = np.random.default_rng(len(kind))
    table = recorded(kind, rng)
    table = table if sessions else replace(table, sessions=None)
    trained = ~held_out_rows(table, None)[1]
    learned = [Learned.of(table.take(trained), table.take(~trained))]
    for change in CHANGES:
        new, truth = changed(table, trained, kind, change, rng)
        found = copied_rows(learned, new)
        if change == "shuffled" and not sessions:  # Equal rows of one class are then interchangeable.
            rows = np.column_stack([new.features, new.labels.astype(float)])
            assert sorted(map(tuple, rows[found])) == sorted(map(tuple, rows[truth]))
        else:
            assert not (truth & ~found).any(), change
            assert (found & ~truth).sum() <= 0.01 * len(new), change


def tallies(table, rows):
    return Counter(map(tuple, np.column_stack([table.features, table.labels])[rows]))


@pytest.mark.parametrize("sessions", [True, False])
@pytest.mark.parametrize("kind", KINDS)
def test_after_several_changes_each_reading_is_left_out_as_often_as_it_was_learned(kind, sessions):
    rng = np.random.default_rng(len(kind))
    table = recorded(kind, rng)
    table = table if sessions else replace(table, sessions=None)
    trained = ~held_out_rows(table, None)[1]
    learned = [Learned.of(table.take(trained), table.take(~trained))]
    others = ["shuffled", "extended", "sessions lost", "columns reversed", "float32", "rounded"]
    drawn = [sorted(rng.choice(others, 3, replace=False), key=others.index) for _ in range(2)]
    for changes in (["extended", "shuffled"], ["shuffled", "sessions lost"], *drawn):
        new, truth = table, trained
        for change in sorted(changes, key=lambda change: change != "extended"):
            new, truth = changed(new, truth, kind, change, rng)
        found = copied_rows(learned, new)
        assert not tallies(new, truth) - tallies(new, found), changes
        assert found.sum() - truth.sum() <= 0.01 * len(new), changes


@pytest.mark.parametrize("sessions", [True, False])
@pytest.mark.parametrize("kind", ["wide", "narrow", "quarter dB", "sticky"])
def test_rows_are_found_after_coarse_rounding_and_with_a_column_changed(kind, sessions):
    table = recorded(kind, np.random.default_rng(0))
    table = table if sessions else replace(table, sessions=None)
    trained = ~held_out_rows(table, None)[1]
    learned = [Learned.of(table.take(trained), table.take(~trained))]
    values, names = table.features, table.feature_names
    for features, feature_names in [
        (values.round(1), names),
        (values.round(), names),
        (values + 0.5 * np.eye(len(names))[1], names),
        (values[:, 1:], names[1:]),
        (values, ("renamed", *names[1:])),
    ]:
        found = copied_rows(learned, replace(table, features=features, feature_names=feature_names))
        assert found[trained].all() and found[~trained].mean() <= 0.01


@pytest.mark.parametrize("kind", ["wide", "narrow"])
def test_shuffled_rows_are_found_after_coarse_rounding(kind):
    rng = np.random.default_rng(0)
    table = recorded(kind, rng)
    trained = ~held_out_rows(table, None)[1]
    learned = [Learned.of(table.take(trained), table.take(~trained))]
    new, truth = changed(table, trained, kind, "shuffled", rng)
    found = copied_rows(learned, replace(new, features=new.features.round(1 if kind == "wide" else 3)))
    assert found[truth].all() and found[~truth].mean() <= 0.01


@pytest.mark.parametrize(("columns", "noise"), [(6, 0.1), (12, 0.05), (12, 0)])
def test_rows_of_coarse_columns_that_move_together_stay_in(columns, noise):
    rng = np.random.default_rng(0)
    table = recorded("narrow", rng)
    values = 3 * table.features[:, :1] + np.arange(columns) + noise * rng.normal(size=(len(table), columns))
    table = replace(table, features=values.round(), feature_names=tuple("abcdefghijkl"[:columns]))
    assert split(table).facts["left_out"] == 0


@pytest.mark.parametrize(("places", "noise"), [(4, 0.1), (80, 0.2)])
def test_a_route_that_is_walked_again_is_no_copy(places, noise):
    rng = np.random.default_rng(0)
    table = recorded("wide", rng)
    route = np.resize(table.features[:places], table.features.shape)
    first, second = (replace(table, features=rng.normal(route, noise)) for _ in range(2))
    assert copied_rows([Learned.of(first)], second).mean() <= 0.001


@pytest.mark.parametrize("columns", [1, 2, 6, 8])
def test_the_sketches_of_a_narrow_table_say_next_to_nothing_of_its_values(columns):
    table = recorded("wide", np.random.default_rng(0))
    table = replace(table, features=table.features[:, :columns], feature_names=table.feature_names[:columns])
    assert LinearRegression().fit(*(pair := (Learned.of(table).sketches, table.features))).score(*pair) < 0.02


@pytest.mark.parametrize("kind", KINDS)
def test_rows_that_only_happen_to_be_equal_stay_in(kind):
    for seed, rows in enumerate([5, 30, 300]):
        rng = np.random.default_rng(seed)
        table, other = recorded(kind, rng, rows=rows), recorded(kind, rng, rows=rows)
        assert not copied_rows([Learned.of(table)], other).any()
        assert split(table).facts["left_out"] == split(replace(table, sessions=None)).facts["left_out"] == 0


@pytest.mark.parametrize("kind", ["wide", "narrow", "quarter dB"])
def test_any_few_fine_rows_are_found(kind):
    rng = np.random.default_rng(0)
    table = recorded(kind, rng)
    few = table.take(rng.permutation(len(table))[:20])
    rounded = replace(few, features=few.features.round(5), labels=None, sessions=None)
    assert copied_rows([Learned.of(table)], rounded).all()


@pytest.mark.parametrize("kind", KINDS)
def test_a_recording_that_was_saved_twice_neither_tests_nor_validates(kind):
    table = recorded(kind, np.random.default_rng(1), rows=200)
    for session in "47":
        table.features[(table.sessions == session) & (table.labels == "1")] = table.features[200:400]
    parts = split(table)
    assert (
        200 <= parts.facts["left_out"] <= 203
        and not ((parts.test.sessions == "7") & (parts.test.labels == "1")).any()
    )
    assert set(parts.train.labels[validation_indices(parts.train)[1]]) == {"0", "2"}


def test_a_session_that_was_saved_again_with_fewer_digits_does_not_test():
    table = recorded("narrow", np.random.default_rng(0)).take(range(10, 1680))
    again = table.take(table.sessions == "1")
    again = replace(again, features=again.features.round(), sessions=np.full(len(again), "8"))
    assert split(joined(table, again)).facts["left_out"] == len(again)


def test_a_receivers_floor_and_a_wild_value_take_no_rows_away():
    rng = np.random.default_rng(0)
    table = recorded("wide", rng)
    table.features[rng.random(len(table)) < 0.2] = np.nan
    table.features[3] = 1e30
    assert split(table).facts["left_out"] == 0


def test_a_split_with_nothing_but_copies_to_test_is_refused():
    table = recorded("wide", np.random.default_rng(0), [1])
    with pytest.raises(InputError, match="none can score it"):
        split(joined(table, replace(table, sessions=np.full(len(table), "2"))))


@pytest.mark.skipif(not AREM.exists(), reason="needs the arem data set")
def test_the_copied_recordings_of_arem_flatter_no_score():
    parts = load_split(AREM)
    svm = make_pipeline(StandardScaler(), SVC()).fit(parts.train.features, parts.train.labels)
    assert parts.facts["left_out"] == 7 * 80 and parts.facts["repeated_test_rows"] == 0
    assert svm.score(parts.test.features, parts.test.labels) == pytest.approx(0.669, abs=0.002)
