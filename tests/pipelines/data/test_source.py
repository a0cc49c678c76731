import pytest

from rholink.pipelines.data.source import load_split
from rholink.quantum.errors import InputError


@pytest.fixture
def train(tmp_path):
    path = tmp_path / "train.csv"
    path.write_text("a,b,pose\n1.5,2.5,sit\n0.5,3.5,stand\n2.5,1.5,sit\n0.25,0.75,stand\n")
    return path


def test_a_test_file_is_matched_by_name_and_may_hold_one_class(train, tmp_path):
    (tmp_path / "test.csv").write_text("Pose;B;A\nsit;2,5;1,5\nsit;8;9\n")
    data = load_split(train, label="pose", test=tmp_path / "test.csv")
    assert data.test.features.tolist() == [[1.5, 2.5], [9, 8]]
    assert data.facts["description"] == "4 training rows from train.csv; 2 test rows from test.csv."
    assert data.facts["repeated_test_rows"] == 1


def test_a_models_features_are_taken_in_its_order(train):
    assert load_split(train, label="pose", feature_names=["b", "a"]).test.features[0].tolist() == [1.5, 2.5]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"test": "test.csv", "test_sessions": [1]}, "give one of them"),
        ({"label": "pose"}, "give its path too"),
        ({"feature_names": ["a"]}, "not trained on the simulated poses"),
    ],
)
def test_options_that_cannot_apply_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        load_split(None, **options)
