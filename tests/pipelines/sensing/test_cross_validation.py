import json

import numpy as np
import pandas as pd
import pytest

from rholink.hardware import get_backend
from rholink.pipelines import AutoAnsatzClassifier, QNNClassifier, QNNRegressor, cross_validate
from rholink.pipelines.cli import main
from rholink.pipelines.sensing import cross_validation

QUICK = ("--qubits", 3, "--epochs", 20)


@pytest.fixture(scope="module")
def days(table, tmp_path_factory):
    """Three sessions. The last has its labels turned round, so only a leak could score well on it."""
    frame = pd.read_csv(table).head(90)
    frame.loc[60:, "label"] = np.roll(frame["label"][60:], 1)
    frame = pd.concat([frame, pd.read_csv(table).tail(60).assign(session=[1, 2] * 30)], ignore_index=True)
    frame.to_csv(path := tmp_path_factory.mktemp("days") / "days.csv", index=False)
    return path


def test_each_session_is_scored_by_a_model_that_never_saw_it_and_a_run_resumes(
    days, tmp_path, monkeypatch, capsys
):
    train, calls = cross_validation.train_sensing, []

    def interrupted(split, *args, **options):
        calls.append(split.facts.test_sessions)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return train(split, *args, **options)

    monkeypatch.setattr(cross_validation, "train_sensing", interrupted)
    out = tmp_path / "run"
    command = ["train", "sensing", str(days), *map(str, QUICK), "--cross-validate", "--out", str(out)]
    assert (main(command), main(command)) == (130, 0) and calls == [["1"], ["2"], ["3"], ["3"]]
    result, rows = json.loads((out / "results.json").read_text()), pd.read_csv(out / "predictions.csv")
    assert rows["row"].tolist() == list(range(1, 151)) and rows["session"].equals(
        pd.read_csv(days)["session"]
    )
    right = rows["prediction"] == rows["label"]
    assert result["test_accuracy"] == pytest.approx(right.mean())
    assert [each["test_accuracy"] for each in result["sessions"]] == right.groupby(
        rows["session"]
    ).mean().tolist()
    assert result["sessions"][0]["test_accuracy"] > 0.7 and result["sessions"][2]["test_accuracy"] < 0.1
    assert all(control["by_session"][2] < 0.1 for control in result["controls"])
    assert "on every session" in " ".join(capsys.readouterr().out.split())

    for data, cause in [([], "cross-validated"), ([str(days)], "training rows")]:
        assert main(["evaluate", str(out), *data, "--out", str(tmp_path / "again")]) == 2
        assert cause in capsys.readouterr().err


def test_a_search_runs_inside_each_fold(table, tmp_path, monkeypatch):
    from rholink.pipelines.sensing.search import autoansatz

    seen, study = [], autoansatz.run_study
    monkeypatch.setattr(
        autoansatz,
        "run_study",
        lambda train, *args, **more: seen.append(set(train.sessions)) or study(train, *args, **more),
    )
    pd.read_csv(table).head(60).to_csv(path := tmp_path / "two.csv", index=False)
    found = cross_validate(AutoAnsatzClassifier(2, qubits=(2, 3), epochs=2, members=1), path)
    assert seen == [{"2"}, {"1"}] and len(found.result["folds"]) == 2 and len(found.predictions) == 60
    assert found.model.learned[0].trained.sum() == 60 and len(found.result["search"]["trials"]) == 2


def test_a_table_without_sessions_is_refused(table, tmp_path):
    pd.read_csv(table).drop(columns="session").to_csv(path := tmp_path / "one.csv", index=False)
    with pytest.raises(ValueError, match="fewer than two"):
        cross_validate(AutoAnsatzClassifier(), path)


def test_a_regression_on_windows_names_the_sessions_that_only_repeat_others(table, tmp_path):
    frame = pd.read_csv(table).head(90)
    pd.concat([frame, frame.head(30).assign(session=4)]).to_csv(path := tmp_path / "twice.csv", index=False)
    found = cross_validate(QNNRegressor(qubits=2, epochs=1, window=3), path, target="a")
    assert "not scored: '1', '4'" in " ".join(found.result.split.notes)
    assert found.predictions["true(a)"].tolist() == frame["a"][30:].tolist()
    assert found.result["test_error"] == pytest.approx(found.predictions["error"].mean())


@pytest.mark.parametrize(
    ("estimator", "options", "cause"),
    [
        (QNNRegressor(), {}, "regressor with a target"),
        (QNNClassifier(), {"target": "a"}, "classifier without one"),
        (QNNClassifier(backend=get_backend("exact")), {}, "drop its backend"),
    ],
)
def test_no_setting_of_an_estimator_is_ignored(table, estimator, options, cause):
    with pytest.raises(ValueError, match=cause):
        cross_validate(estimator, table, **options)
