import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from qiskit_aer.noise import NoiseModel, depolarizing_error

from rholink.hardware import get_backend
from rholink.pipelines import QNNClassifier, QNNRegressor, load_model
from rholink.pipelines.cli import main
from rholink.pipelines.sensing.arrays import as_table
from rholink.pipelines.sensing.kind import SENSING
from rholink.pipelines.sensing.origin import leave_out_learned, read_whole, with_whole_origin
from rholink.pipelines.sensing.profile import Profile
from rholink.pipelines.sensing.trainer import Rows
from rholink.pipelines.settings import DataSource
from rholink.quantum.errors import InputError

QUICK = {"qubits": 4, "epochs": 12, "learning_rate": 0.1}
CENTRES, GAIN = 3 * np.eye(4, 6), np.array([4.0, -3, 0, 0, 1, 1])


def day(seed, shift=0.0, rows=60):
    labels = np.repeat(np.arange(4), rows)
    return CENTRES[labels] + shift + 0.7 * np.random.default_rng(seed).normal(size=(len(labels), 6)), labels


def save_day(path, features, labels, **columns):
    pd.DataFrame(features).add_prefix("x").assign(label=labels, **columns).to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def qnn():
    return QNNClassifier(**QUICK).fit(*day(0, rows=100))


def test_a_new_day_gives_a_new_model_and_leaves_the_old_one(qnn, tmp_path):
    later = day(2, GAIN)
    before = qnn.predict_proba(later[0])
    adapted = qnn.adapt(*day(1, GAIN, rows=15))
    assert qnn.score(*later) < 0.6 and adapted.score(*later) > 0.93
    assert np.array_equal(qnn.predict_proba(later[0]), before) and qnn.model_.adaptation is None
    adapted.model_.save(tmp_path / "new")
    loaded = load_model(tmp_path / "new")
    assert loaded.adaptation == adapted.model_.adaptation
    assert loaded.adapt(*day(3, -GAIN, rows=15)).score(*day(4, -GAIN)) > 0.9


def test_classes_without_new_rows_move_with_the_others(qnn):
    (features, labels), (later, truth) = day(1, GAIN, rows=20), day(2, GAIN)
    adapted = qnn.adapt(features[labels > 0], labels[labels > 0]).adapt(*day(5, GAIN, rows=1))
    assert adapted.score(later[truth == 0], truth[truth == 0]) > 0.9
    adapted = qnn.adapt(features[labels < 2], labels[labels < 2])
    assert adapted.model_.adaptation.absent_classes == ["2", "3"]
    assert adapted.score(later[truth > 1], truth[truth > 1]) > 0.85


def test_classes_that_have_changed_places_are_learned_anew(qnn):
    (features, labels), (later, truth) = day(1), day(2)
    assert qnn.adapt(features, 3 - labels).score(later, 3 - truth) > 0.9


@pytest.mark.parametrize("case", ["same day", "shuffled labels", "bursts", "mixed bursts", "one row"])
def test_rows_that_would_not_help_leave_the_weights_alone(qnn, case):
    rng, (features, labels) = np.random.default_rng(0), day(1, rows=1 if case == "one row" else 20)
    if case != "same day":
        labels = rng.permutation(labels)
    if "bursts" in case:  # Wrong labels, which each row's near copies confirm.
        copies = np.repeat(np.arange(0, 80, 10), 12)
        copies = rng.permutation(copies) if case == "mixed bursts" else copies
        features, labels = features[copies] + 0.02 * rng.normal(size=(96, 6)), (copies // 20 + 1) % 4
    adapted = qnn.adapt(features, labels)
    assert not adapted.model_.adaptation.adapted
    assert np.array_equal(adapted.predict_proba(features), qnn.predict_proba(features))


def test_rows_of_weight_zero_and_of_unknown_classes_are_left_out(qnn):
    features, labels = day(1, GAIN, rows=20)
    wrong = np.r_[labels, 3 - labels[:70], [9] * 10]
    weights = np.r_[np.ones(80), np.zeros(70), np.ones(10)]
    adapted = qnn.adapt(np.r_[features, day(3, GAIN, rows=20)[0]], wrong, sample_weight=weights)
    assert (
        adapted.model_.adaptation.rows == 80 and "adds no class ('9')" in adapted.model_.adaptation.notes[0]
    )
    assert adapted.score(*day(2, GAIN)) > 0.93


def test_bad_rows_are_refused(qnn):
    features, labels = day(1)
    for rows, cause in [
        (day(0, rows=100), "no rows that are new"),
        ((features, labels + 10), "only the classes"),
        ((features, labels[1:]), "one value for each"),
        ((features[:, 1:], labels), "6 features"),
        ((features + np.inf, labels), "infinite"),
        ((features,), "no labels"),
    ]:
        with pytest.raises(InputError, match=cause):
            qnn.model_.adapt(*rows)


def test_a_regression_adapts():
    def walk(seed, rows, shift):
        places = np.random.default_rng(seed).uniform(0, 10, (rows, 2))
        return np.linalg.norm(places[:, None] - [[0, 0], [0, 10], [10, 0], [10, 10]], axis=2) + shift, places

    old, shift = QNNRegressor(**QUICK).fit(*walk(0, 600, 0)), np.array([3, 0, 0, -2])
    later, truth = walk(2, 200, shift)
    new = old.adapt(*walk(1, 80, shift))
    before, after = (np.linalg.norm(each.predict(later) - truth, axis=1).mean() for each in (old, new))
    assert after < 0.5 * before
    assert not old.adapt(walk(1, 80, 0)[0], walk(3, 80, 0)[1]).model_.adaptation.adapted


def test_a_model_adapts_under_its_own_noise(tmp_path):
    noise = NoiseModel()
    noise.add_all_qubit_quantum_error(depolarizing_error(0.02, 2), ["cx", "cz"])
    named, unnamed = (
        QNNClassifier("mps", **QUICK, noise=each).fit(*day(0)).model_ for each in ("depolarizing:0.05", noise)
    )
    adapted = named.adapt(*day(1, GAIN, rows=15))
    assert adapted.noise == named.noise
    assert adapted.score(*day(2, GAIN), backend=get_backend("exact", noise="depolarizing:0.05")) > 0.9
    with pytest.raises(InputError, match="give that noise again"):
        unnamed.adapt(*day(1, GAIN))


def test_the_command_needs_no_old_table_and_no_score_counts_its_rows(rholink, tmp_path):
    old = save_day(tmp_path / "old.csv", *day(0, rows=100))
    trained, _ = rholink("train", "sensing", old, "--qubits", 4, "--epochs", 20, "--learning-rate", 0.1)
    old.unlink()
    features, labels = day(1, GAIN)
    first = np.arange(240) % 60 < 15
    adapted, result = rholink(
        "adapt", trained, save_day(tmp_path / "few.csv", features[first], labels[first])
    )
    assert result["adapted"] and result["rows"] == 60 and (adapted / "circuit-1.qasm").exists()
    _, scored = rholink("evaluate", adapted, save_day(tmp_path / "day.csv", features, labels))
    assert scored["left_out"] == 60 and scored["test_accuracy"] > 0.9
    out, _ = rholink("predict", adapted, tmp_path / "day.csv")
    assert np.array_equal(pd.read_csv(out / "predictions.csv")["learned"], first)
    _, kept = rholink("adapt", adapted, save_day(tmp_path / "one.csv", *day(2, rows=1)))
    assert not kept["adapted"] and kept["check"] is None


@pytest.mark.parametrize(
    ("names", "shift", "note"),
    [
        ([1, 0, 2, 3], 0, "take '0' for '1', '1' for '0'."),
        ([1, 2, 3, 4], 0, "take '1' for '0', '2' for '1', '3' for '2'."),
        ([0, 1, 2, 3], GAIN, None),
    ],
)
def test_labels_that_stand_for_other_classes_are_pointed_out(qnn, names, shift, note):
    features, labels = day(1, shift, rows=3)
    notes = qnn.adapt(features, np.array(names)[labels]).model_.adaptation.notes
    assert notes[0].endswith(note) if note else not notes


def test_a_refit_takes_the_rows_that_the_weights_learned_last(qnn, rholink, tmp_path):
    def refitting_rows(model):
        return SENSING.refitting.cases(model, later)[0].features

    monday, friday = day(0, rows=100), day(1, GAIN, rows=15)
    later = DataSource(data=save_day(tmp_path / "later.csv", *day(2, GAIN)))
    source = DataSource(data=save_day(tmp_path / "monday.csv", *monday))
    cross_validated = with_whole_origin(qnn.model_, source, read_whole(source))
    np.testing.assert_allclose(refitting_rows(cross_validated), monday[0])

    cross_validated.save(tmp_path / "model")
    both = save_day(tmp_path / "both.csv", *map(np.concatenate, zip(monday, friday, strict=True)))
    adapted = load_model(rholink("adapt", tmp_path / "model", both)[0])
    np.testing.assert_allclose(refitting_rows(adapted), friday[0])
    np.testing.assert_allclose(refitting_rows(adapted.adapt(*day(3, rows=1))), friday[0])

    save_day(both, *monday)
    with pytest.raises(InputError, match=r"adapted to.*both\.csv, has changed"):
        refitting_rows(adapted)
    with pytest.raises(InputError, match=r"adapted to.*does not record"):
        refitting_rows(cross_validated.adapt(*friday))


def test_a_folders_predictions_name_their_files(qnn, rholink, tmp_path):
    qnn.model_.save(tmp_path / "model")
    (tmp_path / "new").mkdir()
    for seed, name in enumerate(["ann", "bob"], start=1):
        save_day(tmp_path / f"new/{name}.csv", *day(seed, rows=1))
    rows = pd.read_csv(rholink("predict", tmp_path / "model", tmp_path / "new")[0] / "predictions.csv")
    assert rows["recording"].tolist() == ["ann"] * 4 + ["bob"] * 4 and "learned" not in rows


def test_a_model_without_a_profile_guesses_one(qnn):
    adapted = replace(qnn.model_, profile=None, learned=()).adapt(*day(1, GAIN, rows=20))
    assert "guessed" in adapted.adaptation.notes[0] and adapted.score(*day(2, GAIN)) > 0.9
    later = leave_out_learned(adapted, as_table(adapted.problem, *day(2, GAIN)))
    assert "does not know which rows" in later.facts.notes[0]


def test_a_model_of_format_1_adapts(rholink, tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "fixtures/sensing-format-1", tmp_path / "model")
    model, rng = load_model(folder), np.random.default_rng(0)
    numbers, scaler = np.repeat(np.arange(len(model.classes)), 30), model.problem.scaler
    standard = rng.normal(size=(len(model.classes), len(scaler.mean)))[numbers]
    frame = pd.DataFrame(scaler.mean + scaler.scale * (standard + 0.2 * rng.normal(size=standard.shape)))
    frame = frame.set_axis(model.feature_names, axis=1).assign(label=np.array(model.classes)[numbers])
    frame[::2].to_csv(tmp_path / "day.csv", index=False)
    adapted, _ = rholink("adapt", folder, tmp_path / "day.csv", "--label", "label")
    later = frame[1::2]
    assert load_model(adapted).score(later, later["label"]) > model.score(later, later["label"]) + 0.2
    frame.to_csv(tmp_path / "whole.csv", index=False)
    _, scored = rholink("evaluate", adapted, tmp_path / "whole.csv", "--label", "label")
    assert scored["left_out"] == len(frame) / 2


def test_a_transcoder_is_refused(table, tmp_path, capsys):
    assert main(["adapt", "digits", str(table), "--out", str(tmp_path)]) == 2
    assert "only a sensing model" in capsys.readouterr().err


def test_a_profile_has_the_moments_of_its_rows_and_none_of_them():
    rng = np.random.default_rng(0)
    features = np.float32(rng.normal(size=(404, 3)) @ rng.normal(size=(3, 20)) + rng.normal(size=(404, 20)))
    features[7] += 100
    profile = Profile.of(Rows(features, np.repeat([0, 1, 2], [200, 200, 4])))
    assert set(profile.strata) == {0, 1}
    assert np.linalg.norm(profile.means[:, None] - features, axis=2).min() > 1
    drawn = profile.take(profile.strata == 1).draw(20_000, rng)[0]
    np.testing.assert_allclose(np.cov(drawn.T), np.cov(features[200:400].T), atol=0.35)


def test_windows_are_cut_alike_by_estimators_models_and_commands(rholink, tmp_path):
    def motion(seed, level=0):  # The classes differ only in how much they move.
        labels = np.arange(480) // 40 % 2
        features = level + np.random.default_rng(seed).normal(size=(480, 2)) * (0.3 + labels[:, None])
        return features, labels, np.arange(480) // 40

    features, labels, groups = motion(0)
    qnn = QNNClassifier(**QUICK, window=8, missing=0).fit(features, labels, groups=groups)
    features, labels, groups = motion(1)
    features[5, 0] = 0
    assert qnn.score(features, labels, groups=groups) > 0.9
    qnn.model_.save(tmp_path / "model")
    loaded, expected = load_model(tmp_path / "model"), qnn.predict_proba(features, groups)
    assert np.array_equal(loaded.predict_proba(loaded.windows(features, groups)), expected)
    np.testing.assert_allclose(loaded.predict_proba(features[:40]), expected[:40], atol=1e-6)
    out, _ = rholink(
        "predict", tmp_path / "model", save_day(tmp_path / "t.csv", features, labels, session=groups)
    )
    np.testing.assert_allclose(pd.read_csv(out / "predictions.csv")["p(1)"], expected[:, 1], atol=1e-5)

    (features, labels, groups), (later, truth, _) = motion(2), motion(3)
    adapted = qnn.adapt(4 * features, labels, groups)
    assert adapted.score(4 * later, truth, groups=groups) > qnn.score(4 * later, truth, groups=groups) + 0.25
