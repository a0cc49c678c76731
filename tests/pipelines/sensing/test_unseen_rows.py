import os
from dataclasses import replace

import pandas as pd
import pytest

from rholink.pipelines import QNNClassifier, load_model
from rholink.pipelines.cli import main
from rholink.pipelines.data.splits import describe_split
from rholink.pipelines.sensing.candidate import Candidate
from rholink.pipelines.sensing.origin import unseen_rows
from rholink.pipelines.sensing.refit import refit_head
from rholink.pipelines.sensing.settings import QNNArchitecture, QNNRecipe
from rholink.pipelines.sensing.train import fit
from rholink.pipelines.settings import DataSource, EvaluationSettings
from rholink.quantum import Engine
from rholink.quantum.errors import InputError

TINY = ("--qubits", 2, "--epochs", 1)


def rows_to_score(model, path, options):
    rows = unseen_rows(model, DataSource(data=path, **options))
    return rows, rows.facts


@pytest.fixture(scope="module")
def trained(rholink, table):
    return rholink("train", "sensing", table, *TINY)[0]


@pytest.fixture(scope="module", params=["today", "format 1", "format 1, table gone"])
def model(request, trained):
    model = load_model(trained)
    if request.param == "today":
        return model
    path = trained / "gone" if "gone" in request.param else model.data.path
    return replace(model, learned=(), data=replace(model.data, sketched=False, path=path))


def test_training_sessions_are_never_scored(model, table):
    with pytest.raises(InputError, match="none can score it"):
        rows_to_score(model, table, {"test_sessions": "1"})
    test, facts = rows_to_score(model, table, {"test_sessions": "1,5"})
    assert (set(test.sessions), facts["left_out"], facts["train_sessions"]) == ({"5"}, 30, list("1234"))


@pytest.mark.parametrize("change", ["moved", "shuffled", "extended", "edited", "rounded"])
def test_a_changed_table_is_scored_on_its_unseen_rows(model, table, tmp_path, change):
    frame = pd.read_csv(table)
    if change == "shuffled":
        frame = frame.sample(frac=1, random_state=0)[frame.columns[::-1]]
    if change == "extended":
        more = frame.tail(90).assign(session=lambda rows: rows["session"] + 3, a=lambda rows: rows["a"] + 0.3)
        frame = pd.concat([frame, more])
    if change == "edited":
        frame.loc[7, "b"] = 9.5
    (frame.round(3) if change == "rounded" else frame).to_csv(tmp_path / "again.csv", index=False)
    test, facts = rows_to_score(model, tmp_path / "again.csv", {})
    assert (facts["left_out"], len(test)) == (120, len(frame) - 120) and not set(test.sessions) & set("1234")


def test_a_project_moves_whole_and_its_files_name_no_folder(table, tmp_path, capsys):
    project, frame = tmp_path / "alice", pd.read_csv(table)
    data = project / "02:00:5e:10:00:01"
    data.mkdir(parents=True)
    frame[:120].to_csv(data / "train.csv", index=False)
    frame[120:].to_csv(data / "test.csv", index=False)
    words = [
        "train",
        "sensing",
        data / "train.csv",
        "--test",
        data / "test.csv",
        *TINY,
        "--out",
        project / "run",
    ]
    assert main([*map(str, words)]) == 0
    for file in filter(os.path.isfile, (project / "run").rglob("*")):
        assert not any(word.encode() in file.read_bytes() for word in ("alice", "5e:10", tmp_path.name))
    moved = project.rename(tmp_path / "moved")
    model, train = load_model(moved / "run"), moved / data.name / "train.csv"
    for path in (None, train):
        test, _ = rows_to_score(model, path, {})
        assert (test.source, len(test)) == ("test.csv", 90)
    (train.parent / "test.csv").unlink()
    with pytest.raises(InputError, match="none can score it"):
        rows_to_score(load_model(moved / "run"), train, {})


@pytest.fixture(scope="module")
def search(rholink, table):
    return rholink("search", table, "--qubits", 2, "--epochs", 1, "--trials", 2, "--workers", 1)[0]


def test_what_a_search_saw_does_not_score_its_trial(rholink, table, search):
    out, result = rholink("train", "sensing", table, "--search", search, "--test-sessions", "1,7")
    assert (result["test_rows"], result["left_out"]) == (30, 30) and result["features"] == list("abcd")
    assert set(rows_to_score(load_model(out), table, {})[0].sessions) == {"7"}


@pytest.mark.parametrize("change", ["dropped", "renamed"])
def test_what_a_search_saw_stays_out_when_a_column_changes(rholink, table, search, tmp_path, change):
    frame = pd.read_csv(table)
    frame = frame.drop(columns="d") if change == "dropped" else frame.rename(columns={"d": "e"})
    frame.to_csv(path := tmp_path / "again.csv", index=False)
    result = rholink("train", "sensing", path, "--search", search, "--test-sessions", "1,7")[1]
    assert (result["test_rows"], result["left_out"]) == (30, 30)


def test_columns_named_by_address_are_matched_and_never_written(rholink, table, tmp_path):
    frame = pd.read_csv(table).rename(columns={name: f"a4:2b:b0:11:22:3{name}" for name in "abcd"})
    frame.to_csv(path := tmp_path / "scan.csv", index=False)
    out, trained = rholink(
        "train", "sensing", path, "--features", "a4:2b:*", "--drop", frame.columns[0], *TINY
    )
    frame[frame.columns[::-1]].rename(columns=str.upper).to_csv(path, index=False)
    again, scored = rholink("evaluate", out, path)
    assert (scored["left_out"], scored["confusion"]) == (120, trained["confusion"])
    assert len(set(scored["features"])) == 3
    assert load_model(out).score(frame[120:], frame["label"][120:]) == pytest.approx(trained["test_accuracy"])
    for file in filter(os.path.isfile, [*out.rglob("*"), *again.rglob("*")]):
        assert b"b0:11:22" not in file.read_bytes().lower(), file


def test_a_refitted_or_an_estimators_model_knows_its_rows(trained, table, split, tmp_path):
    refit_head(load_model(trained), split.test.take(range(30)), Engine()).save(tmp_path / "refitted")
    for path in (None, table):
        assert set(rows_to_score(load_model(tmp_path / "refitted"), path, {})[0].sessions) == {"6", "7"}
    rows = split.train.take(range(0, 120, 2))
    QNNClassifier(qubits=2, epochs=1).fit(rows.features, rows.labels).model_.save(tmp_path / "fitted")
    assert rows_to_score(load_model(tmp_path / "fitted"), table, {})[1]["left_out"] == 60


def test_a_headerless_table_with_a_name_that_is_no_text_trains_and_predicts(rholink, table, tmp_path):
    path = tmp_path / os.fsdecode(b"caf\xe9.csv")
    frame = pd.read_csv(table)[["a", "b", "label", "c", "d"]]
    frame.assign(label=pd.factorize(frame["label"])[0]).to_csv(path, index=False, header=False)
    out, result = rholink("train", "sensing", path, "--label", 3, *TINY)
    assert rholink("predict", out, path)[1]["rows"] == 210
    assert rholink("evaluate", out)[1]["confusion"] == result["confusion"]


def test_columns_are_chosen_by_pattern(rholink, table):
    result = rholink("train", "sensing", table, "--features", "[a-c]", "--drop", "b", *TINY)[1]
    assert result["features"] == ["a", "c"]


def test_a_devices_report_is_given_the_cautions_of_the_split(split):
    train = split.train.take(split.train.labels != "sit")
    model = fit(train, Candidate(QNNArchitecture(qubits=2), QNNRecipe(epochs=1)))[0]
    rows = describe_split(train, split.test, method="sessions").test
    assert "no training rows" in " ".join(model.evaluation(rows, EvaluationSettings()).subject.notes)
