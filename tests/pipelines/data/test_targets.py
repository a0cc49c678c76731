import numpy as np
import pandas as pd
import pytest

from rholink.pipelines.data.source import load_split
from rholink.pipelines.data.splits import sample_indices, session_folds, strata_of, validation_indices
from rholink.pipelines.data.tables import read_features, read_table
from rholink.quantum.errors import InputError

RNG = np.random.default_rng(0)
NAMES = ["ap1", "ap2", "ap3", "ap4"]
# A survey that walks along a corridor once.
SURVEY = pd.DataFrame(RNG.normal(-60, 9, (280, 4)), columns=NAMES).assign(
    x=np.arange(280.0), y=RNG.integers(98, 102, 280), label="hall"
)


@pytest.fixture
def saved(tmp_path):
    def save(frame):
        frame.to_csv(tmp_path / "survey.csv", index=False)
        return tmp_path / "survey.csv"

    return save


def test_targets_are_no_features_and_take_no_mark(saved):
    dataset = read_table(saved(SURVEY), target="Y, x", missing=100)
    assert (dataset.feature_names, dataset.target_names, dataset.labels) == ((*NAMES,), ("y", "x"), None)
    np.testing.assert_array_equal(dataset.take([5, 2]).targets, SURVEY[["y", "x"]].iloc[[5, 2]])
    assert read_table(saved(SURVEY), target="x,y", features="*", drop="label").feature_names == (*NAMES,)


def test_each_region_is_on_both_sides_of_a_split(saved):
    split = load_split(saved(SURVEY), target="x,y")
    np.testing.assert_array_equal(split.train.targets[:, 0], np.arange(280).reshape(8, 35)[:, :20].ravel())
    assert (split.facts.targets, split.facts.classes) == (["x", "y"], [])
    for rows in (*validation_indices(split.train), sample_indices(split.train, 8, seed=0)):
        assert len(set(strata_of(split.train)[rows])) == 8


def test_copies_are_left_out_whatever_their_targets(saved):
    days = SURVEY.assign(session=np.repeat([1, 2, 3, 4], 70))
    days.loc[250:, NAMES] = days.loc[:29, NAMES].to_numpy()
    assert load_split(saved(days), target="x,y").facts.left_out == 30
    folds = session_folds(read_table(saved(days), target="x"))
    assert [fold.facts.left_out for fold in folds] == [30, 0, 0, 30]


def test_rows_to_predict_need_no_targets(saved):
    for frame in (SURVEY[NAMES], SURVEY.assign(x=np.nan)):
        assert read_features(saved(frame), NAMES, usual_target="x,y").targets is None
        with pytest.raises(InputError, match=r"no column 'x'|row 2, column 'x': the target is missing"):
            read_features(saved(frame), NAMES, usual_target="x,y", labelled=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "z"}, "no column 'z' for --target"),
        ({"target": "x,X"}, "different columns"),
        ({"target": ""}, "one or more"),
        ({"target": "label"}, "'hall' is not a number"),
        ({"target": "x", "label": "y"}, "give one of them"),
        ({"target": "x,y", "session": "y"}, "both a target and the session"),
        ({"label": "ap1", "features": "ap*"}, "name it with --target"),
    ],
)
def test_mistakes(saved, options, message):
    with pytest.raises(InputError, match=message):
        read_table(saved(SURVEY), **options)
