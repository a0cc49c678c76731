"""A saved model reads every later table as its training read the first."""

import numpy as np
import pandas as pd
import pytest

from rholink.pipelines import QNNRegressor, load_model
from rholink.pipelines.sensing.model import SensingModel
from rholink.pipelines.sensing.network import QNN
from rholink.pipelines.sensing.origin import read_rows, read_split, recorded_split, unseen_rows, with_origin
from rholink.pipelines.sensing.problem import Problem
from rholink.pipelines.sensing.settings import QNNArchitecture
from rholink.pipelines.settings import DataSource
from rholink.quantum.errors import InputError

RNG = np.random.default_rng(0)
NAMES = ["ap1", "ap2", "ap3", "ap4"]
LEVELS = np.where(RNG.random((120, 4)) < 0.3, np.nan, RNG.normal(-60, 9, (120, 4)).round(2))
SURVEY = pd.DataFrame(LEVELS, columns=NAMES).assign(
    x=RNG.normal(size=120), y=RNG.normal(size=120), session=np.repeat([1, 2, 3], 40)
)


def saved_model(folder, frame, target="x,y", **options):
    frame.to_csv(folder / "survey.csv", index=False)
    split = read_split(DataSource(data=folder / "survey.csv", target=target, **options))
    problem = Problem.of(split.train, fingerprints=True)
    model = SensingModel(problem, [QNN(QNNArchitecture(qubits=2, layers=1), *problem.shape)])
    with_origin(model, split).save(folder / "model")
    return load_model(folder / "model"), split


def table(folder, frame, **options):
    frame.to_csv(folder / "new.csv", index=False)
    return DataSource(data=folder / "new.csv", **options)


@pytest.mark.parametrize("options", [{}, {"missing": "100"}, {"window": 3}])
def test_a_model_remembers_its_targets_mark_and_window(tmp_path, options):
    raw = SURVEY.fillna(100)
    model, split = saved_model(tmp_path, raw, **options)
    for test in (recorded_split(model).test, unseen_rows(model, table(tmp_path, raw.iloc[:, ::-1]))):
        np.testing.assert_array_equal(test.features, split.test.features)
        np.testing.assert_array_equal(test.targets, split.test.targets)
    expected = model.predict(split.test.features)
    np.testing.assert_allclose(model.predict(raw[80:]), expected, atol=1e-5)
    for source in ({"frame": raw[80:]}, {"frame": SURVEY[80:].fillna(-110), "missing": "-110"}):
        rows = read_rows(model, table(tmp_path, **source | {"frame": source["frame"][NAMES]}), labelled=False)
        np.testing.assert_array_equal(rows.features, split.test.features)


def test_a_mark_that_training_never_saw_is_not_read_as_a_level(tmp_path):
    model, _ = saved_model(tmp_path, SURVEY)
    with pytest.raises(InputError, match="which it did not in training; say --missing 100"):
        read_rows(model, table(tmp_path, SURVEY.fillna(100)))
    assert read_rows(model, table(tmp_path, SURVEY.fillna(100), missing="none")).features.max() == 100
    model, _ = saved_model(tmp_path, SURVEY.fillna(100), missing="none")
    assert read_rows(model, table(tmp_path, SURVEY.fillna(100))).features.max() == 100


def test_an_estimator_takes_an_evident_mark_as_a_reader_does():
    raw, targets = SURVEY[NAMES].fillna(100), SURVEY[["x", "y"]]
    marked, clean = (QNNRegressor(qubits=2, epochs=1).fit(X, targets) for X in (raw, SURVEY[NAMES]))
    np.testing.assert_allclose(marked.predict(raw), clean.predict(SURVEY[NAMES]), atol=1e-5)


def test_a_new_mark_is_refused_on_fingerprints_too(tmp_path):
    sparse = SURVEY.assign(**{f"ap{number}": SURVEY["ap1"][number::9] for number in range(5, 14)})
    model, _ = saved_model(tmp_path, sparse)
    assert model.problem.scaler.faint
    with pytest.raises(InputError, match="say --missing 100"):
        read_rows(model, table(tmp_path, sparse.fillna(100)))


def test_targets_that_were_chosen_by_number_are_later_found_by_name(tmp_path):
    model, _ = saved_model(tmp_path, SURVEY[["x", "y", *NAMES, "session"]], target="1,2")
    np.testing.assert_allclose(read_rows(model, table(tmp_path, SURVEY)).targets, SURVEY[["x", "y"]])
    assert read_rows(model, table(tmp_path, SURVEY[NAMES]), labelled=False).targets is None
