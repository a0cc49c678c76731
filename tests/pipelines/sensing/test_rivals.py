import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.svm import SVC, SVR

from rholink.pipelines.data.dataset import Dataset
from rholink.pipelines.sensing import learners, rivals
from rholink.pipelines.sensing.learners import Examples, Linear, Neighbours, SupportVectors
from rholink.pipelines.sensing.rivals import rival_predictions, tune_rivals

RNG = np.random.default_rng(0)
X, NEW = (RNG.normal(size=(rows, 4)).astype(np.float32) for rows in (120, 200))
CLASSES = (X[:, :3] + RNG.normal(size=(120, 3))).argmax(axis=1)
TARGETS = np.sin(X[:, :2], dtype=float)
GAMMA = 1 / X.var(axis=0, dtype=float).sum()


@pytest.fixture(autouse=True)
def few_trees(monkeypatch):
    monkeypatch.setattr(learners, "TREES", 20)


def table(features, labels, sessions=None):
    return Dataset(
        features.astype(float), labels.astype(str), sessions, tuple("abcd")[: features.shape[1]], "t"
    )


@pytest.mark.parametrize(
    ("learner", "settings", "targets", "peer"),
    [
        (Linear(), {"shrinkage": 0.3}, CLASSES, LinearDiscriminantAnalysis("lsqr", shrinkage=0.3)),
        (SupportVectors(), {"C": 10, "gamma": 1}, CLASSES, SVC(C=10, gamma=GAMMA)),
        (SupportVectors(), {"C": 10, "gamma": 1}, TARGETS[:, :1], SVR(C=10, gamma=GAMMA, epsilon=0.01)),
        (Neighbours(), {"k": 5, "metric": "cosine"}, CLASSES, None),
        (Neighbours(), {"k": 3, "metric": "euclidean"}, TARGETS, KNeighborsRegressor(3, weights="distance")),
    ],
)
def test_what_is_written_out_agrees_with_scikit_learn(learner, settings, targets, peer):
    given = learner.predict(settings, Examples(X, targets, np.ones(120)), NEW, 0)
    if peer is None:
        unit = [each / np.linalg.norm(each, axis=1, keepdims=True) for each in (X, NEW)]
        wanted = KNeighborsClassifier(weights="distance").fit(unit[0], targets).predict(unit[1])
    else:
        wanted = peer.fit(X, targets.squeeze()).predict(NEW)
    assert given.squeeze() == pytest.approx(wanted, abs=1e-4)


def test_every_rival_follows_the_sample_weights():
    """Each row stands twice, with either label, so only the weights say which is meant."""
    sides = X[:, 0] > 0
    rows = table(np.repeat(X, 2, axis=0), np.column_stack([sides, ~sides]).ravel())
    weights = np.tile([1, 0.01], 120)
    tunings = tune_rivals(rows, sample_weight=weights)
    assert len(tunings) == 5
    for tuning in tunings:
        for flipped in (False, True):
            given = rival_predictions(tuning, rows, NEW, sample_weight=np.roll(weights, flipped))
            assert (given == ((NEW[:, 0] > 0) ^ flipped).astype(str)).mean() > 0.75, tuning


def test_tuning_finds_what_the_usual_settings_miss_on_the_last_session(monkeypatch):
    monkeypatch.setattr(rivals, "LEARNERS", (Linear(), SupportVectors()))
    points = np.random.default_rng(1).uniform(0, 4, (800, 2))
    labels, sessions = np.floor(points).sum(axis=1) % 2, np.repeat(list("1234"), 200)
    best, worst = tune_rivals(table(points, labels, sessions))
    assert (best.name, worst.name) == ("Tuned SVM", "Tuned LDA")
    assert best.validation > 0.85 > SVC().fit(points[:600], labels[:600]).score(points[600:], labels[600:])
    given = rival_predictions(best, table(points[:600], labels[:600]), points[600:])
    assert (given == labels[600:].astype(str)).mean() == best.validation


def test_a_table_too_small_to_validate_on_gets_the_usual_settings():
    rows = table(X[:3], np.arange(3))
    tunings = tune_rivals(rows)
    assert tunings[0].settings == {"C": 1, "gamma": 1} and {each.validation for each in tunings} == {None}
    assert rival_predictions(tunings[0], rows, X[:3]).tolist() == ["0", "1", "2"]
