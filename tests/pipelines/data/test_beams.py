import numpy as np
import pytest
from scipy.special import fresnel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from rholink.pipelines.data import beams
from rholink.pipelines.data.source import load_split
from rholink.pipelines.data.splits import stratified_subset


@pytest.fixture(scope="module")
def poses():
    return load_split(None)


def svm(dataset, count, seed=0):
    rows = dataset.take(stratified_subset(dataset.labels, count, seed))
    return make_pipeline(StandardScaler(), SVC()).fit(rows.features, rows.labels)


def test_the_papers_sizes(poses):
    facts = poses.facts
    assert (poses.train.features.shape, poses.test.features.shape) == ((42_915, 36), (1_040, 36))
    assert (facts["train_sessions"], facts["test_sessions"]) == ([*"1234"], [*"567"])
    assert len(set(poses.test.labels)) == len(facts["classes"]) == 8
    assert facts["simulated"] and "simulated" in facts["source"] and facts["repeated_test_rows"] == 0
    assert (poses.train.features % 0.25 == 0).all()


def test_the_seed_decides(poses):
    np.testing.assert_array_equal(beams.simulate_poses(0).features[-1040:], poses.test.features)
    assert (beams.simulate_poses(1).features[-1040:] != poses.test.features).mean() > 0.5


def test_an_svm_improves_with_samples_as_in_the_paper(poses):
    def accuracy(count, seed=0):
        return svm(poses.train, count, seed).score(poses.test.features, poses.test.labels)

    few, some, plenty = np.mean([accuracy(129, seed) for seed in range(4)]), accuracy(600), accuracy(4000)
    assert 0.75 < few < 0.85 < some < plenty
    assert 0.9 < plenty < 0.95


def test_an_svm_loses_accuracy_across_sessions(poses):
    rows = np.arange(len(poses.train))
    model, within = svm(poses.train.take(rows[::40]), 1000), poses.train.take(rows[20::40])
    across = model.score(poses.test.features, poses.test.labels)
    assert model.score(within.features, within.labels) > across + 0.03


def test_sectors_have_an_arrays_gain():
    patterns = beams.sector_patterns()
    # Parseval: the mean over one period of directions is the power fed in. The peak is at most 32.
    np.testing.assert_allclose(patterns[:-1, :-1].mean(axis=(0, 1)), 1)
    peaks = patterns.max(axis=(0, 1))
    assert (peaks > 24).all() and (peaks <= 32 + 1e-9).all()
    assert len(set(patterns.reshape(-1, 36).argmax(axis=0))) == 36


def test_a_shadow_follows_the_fresnel_integral():
    v = np.linspace(-0.7, 2, 10)
    body = np.full((len(v), len(beams.RADII), 3), (1.0, 9.0, 1.2))
    body[:, 1, 1] = beams.RADII[1] - v * np.sqrt(beams.WAVELENGTH) / 2  # One metre from each station.
    sine, cosine = fresnel(v)
    expected = -10 * np.log10(((0.5 - cosine) ** 2 + (0.5 - sine) ** 2) / 2)
    np.testing.assert_allclose(beams.shadow_db(body, beams.SENDER, beams.RECEIVER), expected, atol=0.15)
