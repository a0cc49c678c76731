import numpy as np
import pandas as pd
import pytest

from rholink.pipelines.data.missing import evident_mark, readings
from rholink.pipelines.data.source import load_split
from rholink.pipelines.data.tables import read_features, read_table
from rholink.quantum.errors import InputError

RNG = np.random.default_rng(0)
LEVELS = np.where(RNG.random((40, 4)) < 0.4, np.nan, RNG.integers(-190, -60, (40, 4)) / 2)
NAMES = ["ap1", "ap2", "ap3", "ap4"]
FRAME = pd.DataFrame(LEVELS, columns=NAMES).assign(label=["a", "b"] * 20)


@pytest.mark.parametrize("style", [{}, {"sep": ";", "decimal": ","}])
@pytest.mark.parametrize(
    ("written", "option"),
    [
        *((mark, None) for mark in ["", "NaN", "NA", " n/a", "NULL", "100", "0", "-999"]),
        *[("100.0", 100), ("-110", "-110"), ("?", "?"), ("-inf", "-inf")],
    ],
)
def test_every_mark_gives_the_same_rows_and_is_counted(tmp_path, written, option, style):
    FRAME.to_csv(
        path := tmp_path / "a.csv",
        index=False,
        na_rep=written.replace(".", style.get("decimal", ".")),
        **style,
    )
    dataset = read_table(path, missing=option)
    np.testing.assert_array_equal(dataset.features, LEVELS)
    assert f"{np.isnan(LEVELS).sum()} of 160" in dataset.notes[-1]
    np.testing.assert_array_equal(read_features(path, NAMES, missing=dataset.missing).features, LEVELS)
    if not style:
        raw = pd.read_csv(path)[NAMES]
        np.testing.assert_array_equal(readings(raw, dataset.missing), LEVELS)


def test_a_mark_is_guessed_only_from_the_training_file(tmp_path):
    FRAME[:20].fillna(100).to_csv(train := tmp_path / "a.csv", index=False)
    FRAME[20:].fillna(100).to_csv(test := tmp_path / "b.csv", index=False)
    np.testing.assert_array_equal(load_split(train, test=test).test.features, LEVELS[20:])
    assert load_split(train, test=test, missing="none").test.features.max() == 100
    assert read_features(test, NAMES).features.max() == 100
    FRAME[:20].to_csv(train, index=False)
    with pytest.raises(InputError, match="which it did not in training; say --missing 100"):
        load_split(train, test=test)


@pytest.mark.parametrize(
    "values",
    [
        RNG.integers(0, 101, (200, 4)),  # Percentages.
        np.minimum(RNG.normal(-20, 15, (200, 4)).round(), 0),  # Decibels below the best beam.
        RNG.normal(0, 300, (200, 4)).round().clip(-512, 511),  # A converter that saturates.
        np.c_[RNG.integers(-90, -40, (200, 3)), RNG.integers(0, 2, 200)],  # A flag beside levels.
    ],
)
def test_readings_are_not_taken_for_marks(values):
    assert evident_mark(values.astype(float), "a.csv") is None


def test_a_mark_that_is_also_a_reading_is_left_to_the_user(tmp_path):
    FRAME.fillna(100).assign(ap5=RNG.integers(98, 102, 40)).to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(InputError, match="say --missing 100 or --missing none"):
        read_table(tmp_path / "a.csv")


def test_a_first_row_that_heard_nothing_is_no_header(tmp_path):
    (tmp_path / "a.csv").write_text("near,far\nNA,NA\n#N/A,\n-50,-60\n-51,-62\n")
    features = read_features(tmp_path / "a.csv", ["x0", "x1"]).features
    np.testing.assert_array_equal(features, [[np.nan] * 2, [np.nan] * 2, [-50, -60], [-51, -62]])


def test_a_mark_is_known_in_single_precision(tmp_path):
    np.savez(tmp_path / "a.npz", X=np.nan_to_num(LEVELS, nan=-99.9).astype("f4"), y=FRAME.label.to_numpy(str))
    np.testing.assert_array_equal(read_table(tmp_path / "a.npz", missing=-99.9).features, LEVELS)
