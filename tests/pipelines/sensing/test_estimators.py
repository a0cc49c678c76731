import numpy as np
import pandas as pd
import pytest
import sklearn
import torch
from qiskit.circuit.library import real_amplitudes
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from rholink.hardware import get_backend
from rholink.pipelines import (
    AutoAnsatzClassifier,
    AutoAnsatzRegressor,
    QNNClassifier,
    QNNRegressor,
    load_model,
)
from rholink.quantum.errors import InputError

SPACE = {"ansatzes": ("mps", "s2d"), "embeddings": ("angle",), "qubits": (3, 4), "layers": (1, 1)}
QUICK = {"learning_rate": (0.08, 0.1), "epochs": 12, **SPACE}


def order_matters(estimator):
    reason = "It shuffles the rows, and a search validates on the last ones."
    return {"check_sample_weight_equivalence_on_dense_data": reason} if hasattr(estimator, "trials") else {}


@parametrize_with_checks(
    [kind(qubits=4, epochs=15, learning_rate=0.1) for kind in (QNNClassifier, QNNRegressor)]
    + [AutoAnsatzClassifier(2, **QUICK)],
    expected_failed_checks=order_matters,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_a_users_circuit_in_a_pipeline(split):
    pipeline = make_pipeline(PCA(3), QNNClassifier(real_amplitudes(3, reps=1), epochs=30, learning_rate=0.1))
    data = split.train
    assert (
        cross_val_score(pipeline, data.features, data.labels, groups=data.sessions, cv=GroupKFold(2)).min()
        > 0.9
    )


def test_groups_reach_the_search_and_hold_out_whole_sessions(split, monkeypatch):
    from rholink.pipelines.sensing import estimators

    studies, run_study, data = [], estimators.run_study, split.train
    monkeypatch.setattr(
        estimators, "run_study", lambda *args, **more: studies.append(run_study(*args, **more)) or studies[-1]
    )
    with sklearn.config_context(enable_metadata_routing=True):
        search = AutoAnsatzClassifier(3, **QUICK).set_fit_request(groups=True)
        scores = cross_validate(
            search, data.features, data.labels, params={"groups": data.sessions}, cv=GroupKFold(2)
        )
    assert scores["test_score"].min() > 0.8
    assert [len(study.data.validation_sessions) for study in studies] == [1, 1]


def test_the_model_of_a_grid_search_saves(split, tmp_path):
    grid = GridSearchCV(QNNClassifier(epochs=2), {"qubits": np.arange(2, 4)}, cv=2)
    best = grid.fit(split.train.features, split.train.labels).best_estimator_
    best.model_.save(tmp_path / "model")
    assert np.array_equal(
        load_model(tmp_path / "model").predict(split.test.features), best.predict(split.test.features)
    )


@pytest.mark.parametrize("labels", [[2, 10, 1], [-1.0, 1.0, 30.0]])
def test_probabilities_follow_the_order_of_classes(split, labels):
    targets = np.tile(labels, 40)
    fitted = QNNClassifier(qubits=3, epochs=30, learning_rate=0.1).fit(split.train.features, targets)
    assert (fitted.classes_[fitted.predict_proba(split.train.features).argmax(1)] == targets).mean() > 0.9


@pytest.mark.parametrize("labels", [[10, 3, 2], [1.0, 2.0, -1.0], [True, False, False], ["10", "3", "b"]])
def test_a_saved_model_answers_as_its_estimator_does(split, tmp_path, labels):
    frame = pd.DataFrame(split.train.features, columns=["a", "Beam 2", "c", "d"])
    y = np.array(labels)[pd.factorize(split.train.labels)[0]]
    estimator = QNNClassifier(qubits=3, epochs=25, learning_rate=0.1).fit(frame, y)
    estimator.model_.save(tmp_path / "model")
    loaded = load_model(tmp_path / "model")
    shuffled = frame[frame.columns[::-1]].rename(columns={"Beam 2": "beam_2"}).assign(note="text")
    assert loaded.predict(shuffled).tolist() == estimator.predict(frame).tolist()
    assert loaded.classes_.dtype == estimator.classes_.dtype
    assert np.array_equal(loaded.predict_proba(shuffled), estimator.predict_proba(frame))
    assert loaded.score(shuffled, y) == estimator.score(frame, y) > 0.8
    with pytest.raises(InputError, match="lacks the model's columns 'c'"):
        loaded.predict(frame.rename(columns={"c": "e"}))


def test_a_target_of_real_numbers_is_refused_with_its_cause(split):
    with pytest.raises(ValueError, match=r"continuous|real numbers"):
        QNNClassifier().fit(split.train.features, split.train.features[:, 0])


def test_the_default_dtype_changes_no_model(split):
    def probabilities():
        estimator = QNNClassifier(qubits=3, epochs=2, shots=100, head="dnn")
        return estimator.fit(split.train.features, split.train.labels).predict_proba(split.test.features)

    usual = probabilities()
    torch.set_default_dtype(torch.float64)
    try:
        np.testing.assert_allclose(probabilities(), usual, atol=1e-5)
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize(
    "estimator", [QNNClassifier(qubits=3, epochs=15, learning_rate=0.1), AutoAnsatzClassifier(2, **QUICK)]
)
def test_weights_decide_between_rows_that_disagree(estimator):
    features = np.random.default_rng(0).normal(size=(200, 2))
    truth, trusted = features[:, 0] > 0, np.arange(200) % 3 == 0
    fitted = estimator.fit(features, truth == trusted, sample_weight=np.where(trusted, 1, 0.01))
    assert fitted.score(features, truth) > 0.85


def test_a_regressor_keeps_its_targets_names_and_runs_on_shots(split, tmp_path):
    frame = pd.DataFrame(split.train.features, columns=list("abcd"))
    places = pd.DataFrame({"east": 100 + frame["a"] - frame["b"], "north": frame["c"]})
    fitted = QNNRegressor(qubits=3, epochs=40, learning_rate=0.1).fit(frame, places)
    fitted.model_.save(tmp_path / "model")
    loaded, exact = load_model(tmp_path / "model"), fitted.predict(frame[:5])
    assert loaded.target_names == ("east", "north") and np.array_equal(loaded.predict(frame[:5]), exact)
    assert fitted.score(frame, places) > 0.9
    sampled = fitted.set_params(backend=get_backend("aer", shots=4000)).predict(frame[:5])
    assert 0 < abs(sampled - exact).max() < 0.5


def test_a_search_finds_a_regressor(split):
    train, test = split.train.features, split.test.features
    search = AutoAnsatzRegressor(2, **QUICK).fit(train, train[:, 0] - train[:, 1], split.train.sessions)
    assert search.predict(test).shape == (len(test),) and search.score(test, test[:, 0] - test[:, 1]) > 0.8
