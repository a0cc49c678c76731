"""The parts that a default search adds to the paper's QNN."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.metrics.pairwise import rbf_kernel

from rholink.classical.row_layers import KernelHead
from rholink.hardware import get_backend
from rholink.pipelines import load_model
from rholink.pipelines.data.dataset import Dataset
from rholink.pipelines.sensing.candidate import PAPER_CANDIDATE, Candidate
from rholink.pipelines.sensing.problem import Problem
from rholink.pipelines.sensing.refit import refit_head
from rholink.pipelines.sensing.scaler import FingerprintScaler, Scaler
from rholink.pipelines.sensing.search.settings import SearchSettings
from rholink.pipelines.sensing.settings import QNNArchitecture, QNNRecipe
from rholink.pipelines.sensing.train import fit, qnn_trainer
from rholink.pipelines.sensing.trainer import Rows, RowTrainer

FULL = Candidate(
    QNNArchitecture(qubits=3, head="kernel", waves=2), QNNRecipe(epochs=30, batch_size=50, scatter_noise=0.5)
)


@pytest.fixture(scope="module")
def scans():
    """A corridor of 60 m with an access point every 2 m, each heard within 8 m."""
    rng = np.random.default_rng(0)
    at = rng.uniform(0, 60, size=(200, 1))
    away = abs(at - np.arange(0, 60, 2))
    levels = np.where(away < 8, -40 - 6 * away + rng.normal(size=away.shape), np.nan)
    names = tuple(f"ap{number}" for number in range(30))
    return Dataset(levels, None, None, names, "scans", targets=at, target_names=("x",))


def test_the_kernel_head_starts_as_nadaraya_watson_regression():
    head, values = KernelHead(5, 2, torch.Generator().manual_seed(0)), torch.linspace(-1, 1, 20).view(4, 5)
    with torch.no_grad():
        kernel = rbf_kernel(values, head.first.weight / 2, gamma=1)
        wanted = kernel @ (head.last.weight.T + head.last.bias).numpy() / kernel.sum(1, keepdims=True)
        assert np.allclose(head(values), wanted, atol=1e-5)


def test_only_mostly_unheard_levels_in_dbm_are_fingerprints(scans):
    def scaler(features, recipe=FULL.recipe):
        return type(Problem.for_recipe(replace(scans, features=features), recipe).scaler)

    levels = scans.features
    assert scaler(levels) is scaler(np.nan_to_num(levels, nan=-110)) is FingerprintScaler
    assert scaler(levels, PAPER_CANDIDATE.recipe) is scaler(-levels) is scaler(np.nan * levels) is Scaler
    assert scaler(np.random.default_rng(0).uniform(-90, -30, levels.shape)) is Scaler


def test_a_fingerprint_scaler_blows_up_no_rare_column_and_ignores_unknown_ones(scans):
    rare = np.pad(scans.features, ((0, 0), (0, 2)), constant_values=np.nan)
    rare[0, -2] = -85
    scaler = FingerprintScaler.fit(rare)
    assert (
        abs(scaler(rare)[:, -2]).max() < 0.5 < 10 < abs(Scaler.fit(np.nan_to_num(rare, nan=-90))(rare)).max()
    )
    assert np.allclose(scaler(rare).mean(axis=0), 0, atol=1e-5)
    louder = rare.copy()
    louder[:, -1] = -30
    assert np.array_equal(scaler(louder), scaler(rare)) and np.isfinite(scaler(np.nan * rare)).all()


def test_scatter_noise_has_the_covariance_within_classes():
    rng, targets, seen = np.random.default_rng(0), np.arange(8000) % 2, []
    within = np.array([[1, 0.8], [0.8, 1]])
    features = (rng.multivariate_normal([0, 0], within, 8000) + targets[:, None] * [4, -4]).astype("f")
    network = torch.nn.Linear(2, 2)
    network.register_forward_pre_hook(lambda _, given: seen.append(given[0].numpy()))
    recipe = QNNRecipe(batch_size=8000, input_noise=0, scatter_noise=0.7)
    RowTrainer(network, recipe, Rows(features, targets), seed=0).train_until(1)
    assert np.allclose(np.cov(seen[0].T) - np.cov(features.T), 0.7**2 * within, atol=0.1)


def test_a_pause_changes_nothing(scans):
    rows = Problem.of(scans).rows(scans)
    straight, first = qnn_trainer(FULL, rows, 1), qnn_trainer(FULL, rows, 1)
    straight.train_until(3)
    first.train_until(1)
    second = qnn_trainer(FULL, rows, 1, first.progress)
    second.train_until(3)
    assert np.array_equal(straight.progress.vectors, second.progress.vectors)


def test_a_model_with_every_part_is_saved_and_refitted(scans, tmp_path):
    def error(model, backend=None):
        return abs(model.predict(scans.features, backend=backend) - scans.targets).mean()

    model, _ = fit(scans, FULL)
    model.save(tmp_path / "model")
    assert error(load_model(tmp_path / "model")) == error(model) < 3
    noisy = get_backend("exact", noise="depolarizing:0.1")
    assert error(refit_head(model, scans, noisy), noisy) < 0.7 * error(model, noisy)


def test_a_head_that_was_asked_for_stays():
    assert SearchSettings().candidate({"head": "kernel"}, 0).architecture.head == "kernel"
    asked = SearchSettings(architecture=QNNArchitecture(head="dnn"))
    assert asked.candidate({"head": "kernel"}, 0).architecture.head == "dnn"
