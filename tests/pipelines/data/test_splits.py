import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rholink.pipelines.data.dataset import Dataset
from rholink.pipelines.data.splits import repeats_training_row, split, stratified_subset, validation_indices
from rholink.pipelines.records import to_data
from rholink.quantum.errors import InputError


def table(labels, sessions=None, features=None):
    """The only feature is the row's position, unless one is given."""
    features = np.arange(len(labels)) if features is None else features
    sessions = None if sessions is None else np.array([*map(str, sessions)])
    return Dataset(np.array(features, float)[:, None], np.array([*labels]), sessions, ("x",), "table")


def recorded(sessions):
    return table("ab" * len(sessions), np.repeat(sessions, 2))


@pytest.mark.parametrize(
    ("in_time_order", "train"),
    [
        ([1, 2], 1),
        (range(1, 8), 4),
        (range(1, 30), 17),
        (["run2", "Run9", "run10"], 2),
        (["2023-12-30", "2024-1-5", "2024-01-20"], 2),
        (["30.12.2023", "05.01.2024", "20.01.2024"], 2),
        (["12/30/23 9:00", "1/5/24 9:00", "1/5/24 14:30"], 2),
        (["30 Jan 2024", "5 Feb 2024", "2 Apr 2024"], 2),
    ],
)
def test_the_first_four_sevenths_of_the_sessions_train(in_time_order, train):
    names = [*map(str, in_time_order)]
    facts = split(recorded(names[::-1])).facts
    assert (facts["train_sessions"], facts["test_sessions"]) == (names[:train], names[train:])


def test_dates_with_two_readings_need_a_choice():
    dataset = recorded(["01/02/2024", "02/01/2024"])
    with pytest.raises(InputError, match="day-month or month-day"):
        split(dataset)
    assert split(dataset, "01/02/2024").test.features.ravel().tolist() == [0, 1]


@pytest.mark.parametrize("names", ["1, 3", [1, 3], ["3.0", "1"], ["1,3"]])
def test_named_sessions(names):
    assert split(recorded([1, 2, 3]), names).test.features.ravel().tolist() == [0, 1, 4, 5]


@pytest.mark.parametrize(
    ("dataset", "names", "message"),
    [
        (recorded([1, 2]), [3], "no session '3'; it has '1', '2'"),
        (recorded([1, 2]), [1, 2], "names every session"),
        (recorded([1, 2]), [], "names no session"),
        (table("abab"), [1], "has no sessions"),
        (table("aabb", [1, 1, 2, 2]), None, "holds only class 'a'"),
        (table("abc", [1, 2, 3]), None, "no test class"),
        (table("ab"), None, "too few rows"),
    ],
)
def test_useless_splits_are_refused(dataset, names, message):
    with pytest.raises(InputError, match=message):
        split(dataset, names)


@pytest.mark.parametrize("sessions", [None, [1] * 21])
def test_without_sessions_each_class_is_cut_into_blocks(sessions):
    assert split(table("a" * 7 + "b" * 14, sessions)).test.features.ravel().tolist() == [
        4,
        5,
        6,
        *range(15, 21),
    ]


def test_facts_state_missing_classes_and_repeats():
    dataset = table("abcabdd", [1, 1, 1, 2, 2, 2, 2], [0.0, np.nan, 2, -0.0, np.nan, 3, 3])
    facts = json.loads(json.dumps(to_data(split(dataset).facts)))
    assert (facts["classes_missing_from_train"], facts["classes_missing_from_test"]) == (["d"], ["c"])
    assert facts["repeated_test_rows"] == 2
    assert facts["description"] == "3 training rows from session 1; 4 test rows from session 2."
    assert len(facts["notes"]) == 3


def test_validation_holds_out_whole_sessions():
    dataset = recorded([10, 1, 2, 3])
    assert validation_indices(dataset)[1].tolist() == [0, 1]


def test_validation_takes_blocks_where_a_session_has_a_class_to_itself():
    dataset = table("aaaabbbb", [1] * 4 + [2] * 4)
    assert validation_indices(dataset)[1].tolist() == [3, 7]


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(1, 4)), min_size=4, max_size=30))
def test_validation_parts_the_rows_and_fits_every_class(rows):
    dataset = table(*zip(*rows, strict=True))
    fit, held = validation_indices(dataset)
    assert len(held) and sorted([*fit, *held]) == list(range(len(rows)))
    assert set(dataset.labels[fit]) == set(dataset.labels)


@pytest.mark.parametrize("seed", range(5))
def test_repeated_rows_are_those_that_a_set_finds(seed):
    rows = np.random.default_rng(seed).integers(-2, 3, (2, 500, 4)) / 4
    train, test = (Dataset(part, None, None, tuple("abcd"), "table") for part in rows)
    seen = set(map(tuple, rows[0]))
    assert repeats_training_row(train, test).tolist() == [tuple(row) in seen for row in rows[1]]


def test_subsets_are_proportional_nested_and_seeded():
    labels = np.repeat([0, 1, 2], [600, 399, 1])
    small, large = (stratified_subset(labels, count, seed=3) for count in (3, 101))
    assert np.bincount(labels[small]).tolist() == [1, 1, 1]
    assert np.bincount(labels[large]).tolist() == [60, 40, 1]
    assert set(small) < set(large)
    assert (
        large.tolist()
        == stratified_subset(labels, 101, 3).tolist()
        != stratified_subset(labels, 101, 4).tolist()
    )
    assert stratified_subset(labels, 5000, 0).tolist() == list(range(1000))
