"""Weights and targets, from a table's rows to a saved model."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import softmax
from sklearn.metrics import log_loss, r2_score
from sklearn.utils.class_weight import compute_sample_weight

from rholink.hardware import get_backend
from rholink.pipelines import QNNRegressor, load_model
from rholink.pipelines.data.dataset import Dataset
from rholink.pipelines.sensing.candidate import Candidate
from rholink.pipelines.sensing.noise import TrainingNoise
from rholink.pipelines.sensing.origin import read_rows
from rholink.pipelines.sensing.problem import Problem
from rholink.pipelines.sensing.refit import refit_head
from rholink.pipelines.sensing.search.autoansatz import retrain_best
from rholink.pipelines.sensing.search.settings import SearchSettings, Space
from rholink.pipelines.sensing.search.study import run_study
from rholink.pipelines.sensing.settings import QNNArchitecture, QNNRecipe
from rholink.pipelines.sensing.train import fit
from rholink.pipelines.sensing.trainer import Rows, loss_and_accuracy
from rholink.pipelines.sensing.workers import Workers
from rholink.pipelines.settings import DataSource
from rholink.quantum.errors import InputError

SMALL = Candidate(QNNArchitecture(qubits=3), QNNRecipe(epochs=30, batch_size=50, input_noise=0.0))


def labelled(sizes):
    labels = np.repeat(list("abc"), sizes)
    return Dataset(np.random.default_rng(0).normal(size=(len(labels), 2)), labels, None, ("u", "v"), "rows")


@pytest.fixture(scope="module")
def places():
    """Signal strengths from three beacons, in a hall of 40 m × 10 m that lies far from the origin."""
    at = np.random.default_rng(0).uniform([0, 0], [40, 10], size=(200, 2))
    heard = -np.linalg.norm(at[:, None] - [[0, -9], [20, 30], [45, -5]], axis=2)
    return Dataset(heard, None, None, tuple("abc"), "hall", targets=at + 4e6, target_names=("x", "y"))


def error(model, rows, **options):
    return np.linalg.norm(model.predict(rows.features, **options) - rows.targets, axis=1).mean()


def test_uneven_classes_are_weighted_as_scikit_learn_balances_them():
    rows = labelled([50, 10, 20])
    assert np.allclose(Problem.of(rows).rows(rows).weights, compute_sample_weight("balanced", rows.labels))
    assert Problem.of(rows, balanced=False).rows(rows).weights is None
    assert Problem.of(labelled([30, 10, 20])).class_weights is None


def test_the_weighted_loss_is_scikit_learns():
    rng = np.random.default_rng(0)
    rows = Rows(rng.normal(size=(20, 3)).astype("f"), np.arange(20) % 3, rng.random(20).astype("f"))
    wanted = log_loss(rows.targets, softmax(rows.features, axis=1), sample_weight=rows.weights)
    assert loss_and_accuracy(torch.nn.Identity(), rows)[0] == pytest.approx(wanted, rel=1e-5)


def test_the_heavier_of_two_contradicting_labels_wins():
    rows = Dataset(np.tile([[0.0], [1.0]], (50, 1)), np.repeat(["a", "b"], 50), None, ("u",), "rows")
    for heavy in "ab":
        model, _ = fit(rows, SMALL, sample_weight=np.where(rows.labels == heavy, 9, 1))
        assert set(model.predict(rows.features)) == {heavy}


@pytest.mark.parametrize("weights", [[1] * 5, [0] * 6, [1] * 5 + [-1], [1] * 5 + [np.nan], ["a"] * 6])
def test_bad_weights_are_refused(weights):
    with pytest.raises(InputError, match="sample_weight"):
        fit(labelled([2, 2, 2]), SMALL, sample_weight=weights)


def test_a_regression_is_learned_saved_and_refitted(places, tmp_path):
    model, _ = fit(places, SMALL)
    model.save(tmp_path / "model")
    loaded = load_model(tmp_path / "model")
    assert error(model, places) < 2.5 and loaded.target_names == ("x", "y")  # The centre is 10 m off.
    assert np.array_equal(loaded.predict(places.features), model.predict(places.features))
    with pytest.raises(InputError, match="no classes"):
        model.predict_proba(places.features)
    noisy = get_backend("exact", noise="depolarizing:0.1")
    refitted = refit_head(model, places, noisy)
    assert error(refitted, places, backend=noisy) < 0.7 * error(model, places, backend=noisy)
    hardened, _ = fit(places, replace(SMALL, noise=TrainingNoise("depolarizing:0.1", 4000)))
    assert error(hardened, places, backend=noisy) < error(model, places, backend=noisy)


def test_a_search_of_targets_gives_its_validation_error_in_their_units(places):
    settings = SearchSettings(space=Space(qubits=(3, 3)), recipe=SMALL.recipe, trials=4, members=1)
    study = run_study(places, settings, Workers())
    best = study.ranking()[0].facts
    assert best.validation_accuracy is None
    assert error(retrain_best(places, study, Workers()).model, places) < 2 * best.validation_error < 8


def test_targets_go_by_name_in_whatever_order_they_are_given(places, tmp_path):
    features = pd.DataFrame(places.features, columns=places.feature_names)
    targets = pd.DataFrame(places.targets, columns=places.target_names)
    qnn = QNNRegressor(qubits=3, epochs=10).fit(features, targets)
    expected, swapped = r2_score(targets, qnn.predict(features)), targets[["y", "x"]]
    assert qnn.score(features, swapped) == qnn.model_.score(features, swapped) == pytest.approx(expected)
    features.join(targets).assign(north=targets["y"], east=targets["x"]).to_csv(tmp_path / "hall.csv")
    for names in ("y,x", "Y,X", "east,north"):
        rows = read_rows(qnn.model_, DataSource(data=tmp_path / "hall.csv", target=names))
        np.testing.assert_allclose(rows.targets, places.targets, rtol=1e-12)
