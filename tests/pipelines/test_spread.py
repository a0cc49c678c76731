import numpy as np
import pytest
from scipy import stats

from benchmarks import coverage as simulation
from benchmarks.coverage import coverage
from rholink.pipelines.scores import ACCURACY, MEAN_ERROR, Score
from rholink.pipelines.spread import Groups, session_interval


@pytest.mark.parametrize("folded", [False, True])
@pytest.mark.parametrize(
    ("sessions", "drift", "noise"), [(2, 1.5, 1), (3, 0.8, 1), (5, 0.8, 0.3), (5, 1, 0.1)]
)
def test_the_interval_covers_the_accuracy_on_new_sessions(sessions, drift, noise, folded):
    assert coverage(sessions, drift, noise, folded=folded, repeats=150) >= 0.9


def test_two_folds_that_both_fail_do_not_rule_out_a_good_model(monkeypatch):
    monkeypatch.setattr(simulation, "CENTRES", np.array([[1.73, 0], [-1.73, 0]]))
    assert coverage(2, 1, 0.1, folded=True, repeats=150) >= 0.9


@pytest.mark.parametrize("sessions", [2, 3, 5, 12])
def test_the_interval_covers_the_error_of_a_position_on_new_sessions(sessions):
    """A session's shift and a row's own are Gaussian, so the distance has Rayleigh's distribution."""
    rng, truth = np.random.default_rng(0), stats.rayleigh.mean(scale=np.hypot(2, 1))
    groups, covered = Groups.of(np.repeat(np.arange(sessions), 50), 50 * sessions), 0
    for _ in range(300):
        errors = rng.normal(0, 2, (sessions, 1, 2)) + rng.normal(size=(sessions, 50, 2))
        low, high = session_interval(np.linalg.norm(errors, axis=2).ravel(), groups, MEAN_ERROR)
        covered += low <= truth <= high
    assert covered >= 0.9 * 300


def test_with_many_sessions_the_interval_is_students():
    errors = np.random.default_rng(0).gamma(4, size=(40, 1)) + np.zeros(25)
    groups = Groups.of(np.repeat(np.arange(40), 25), errors.size)
    wanted = stats.ttest_1samp(errors[:, 0], 0).confidence_interval()
    assert session_interval(errors.ravel(), groups, MEAN_ERROR) == pytest.approx(list(wanted))


@pytest.mark.parametrize("sessions", [None, np.full(100, "monday")])
def test_one_session_gives_no_interval(sessions):
    assert session_interval(np.arange(100) % 2.0, Groups.of(sessions, 100), ACCURACY) is None


def test_a_distance_is_written_to_three_digits_in_any_unit():
    scores = [Score(12.345, 0.61), Score(0.000123456), Score(4321.9, 120.0), Score(0.0)]
    assert [each.text(MEAN_ERROR) for each in scores] == ["12.3 ± 0.6", "0.000123", "4322 ± 120", "0"]
