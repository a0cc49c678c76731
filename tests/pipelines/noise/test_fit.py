import numpy as np
import pytest
from scipy import stats

from rholink.pipelines.noise.fit import fit_counts, fit_expectations, pearson_test
from rholink.quantum import InputError

REPEATS = 500


def repeat_fits(outcomes, epsilon, *, circuits=4, shots=4096):
    generator = np.random.default_rng([outcomes, round(1000 * epsilon)])
    for _ in range(REPEATS):
        ideal = generator.dirichlet(np.ones(outcomes), circuits)  # The outcomes of random pure states.
        yield fit_counts(ideal, generator.multinomial(shots, (1 - epsilon) * ideal + epsilon / outcomes))


@pytest.mark.parametrize(("outcomes", "epsilon"), [(2, 0.3), (3, 0.9), (16, 0.02), (1024, 0.05), (1024, 0.6)])
def test_intervals_cover_and_true_noise_is_seldom_rejected(outcomes, epsilon):
    fits = list(repeat_fits(outcomes, epsilon))
    assert 0.92 <= np.mean([fit.interval[0] <= epsilon <= fit.interval[1] for fit in fits]) <= 0.98
    assert 0.02 <= np.mean([fit.rejected for fit in fits]) <= 0.08
    spread = np.sqrt(np.mean([(fit.epsilon - epsilon) ** 2 / fit.error**2 for fit in fits]))
    assert spread == pytest.approx(1, abs=0.12)


@pytest.mark.parametrize("epsilon", [0, 1])
def test_at_either_end_the_interval_can_miss_on_one_side_only(epsilon):
    fits = list(repeat_fits(8, epsilon))
    assert 0.95 <= np.mean([epsilon in fit.interval for fit in fits]) < 1
    assert np.mean([fit.rejected for fit in fits]) <= 0.08


def test_one_qubit_gives_the_binomial_estimate():
    fit = fit_counts([1, 0], [900, 100])
    assert fit.epsilon == pytest.approx(0.2)
    wilson = stats.binomtest(100, 1000).proportion_ci(method="wilson")
    assert fit.interval == pytest.approx(2 * np.array(wilson), abs=2e-3)
    assert fit.p_value is None
    assert not fit.rejected


def test_flawless_counts_still_leave_room_for_noise():
    fit = fit_counts([1, 0, 0, 0], [1000, 0, 0, 0])
    assert fit.epsilon == fit.interval[0] == 0
    assert 0.75 * fit.interval[1] == pytest.approx(1.92 / 1000, rel=0.01)


def test_outcomes_that_noise_would_not_change_say_nothing():
    assert fit_counts([0.5, 0.5], [480, 520]).interval == (0, 1)
    assert fit_expectations(np.zeros((3, 2)), np.ones((3, 2))).interval == (0, 1)


def test_a_shot_outside_the_subspace_rejects():
    ideal, mixed = [0.7, 0.2, 0.1, 0], [1 / 3, 1 / 3, 1 / 3, 0]
    assert not fit_counts(ideal, [590, 240, 170, 0], mixed).rejected
    assert fit_counts(ideal, [590, 240, 170, 1], mixed).rejected


def test_pearson_is_scipys_where_nothing_is_pooled():
    test = pearson_test([0.5, 0.3, 0.2], [520, 270, 210])
    assert (test.chi_squared, test.p_value) == pytest.approx(
        stats.chisquare([520, 270, 210], [500, 300, 200])
    )


def test_the_detectable_departure_is_exposed_four_times_in_five():
    assumed, generator = np.full((6, 4), 0.25), np.random.default_rng(0)
    departure = pearson_test(assumed, 4096 * assumed).detectable
    true = assumed * (1 + departure * np.array([1, -1, 1, -1]))
    tests = [pearson_test(assumed, generator.multinomial(4096, true)) for _ in range(REPEATS)]
    assert np.mean([test.p_value < 0.05 for test in tests]) == pytest.approx(0.8, abs=0.06)
    assert np.mean([test.departure for test in tests]) == pytest.approx(departure, rel=0.12)


@pytest.mark.parametrize("copies", [1, 5])
def test_expectation_intervals_cover_even_when_outputs_repeat_one_another(copies):
    generator, fits = np.random.default_rng(copies), []
    for _ in range(REPEATS):
        exact = generator.uniform(-1, 1, (30, 2))
        measured = 2 * generator.binomial(1024, (1 + 0.8 * exact) / 2) / 1024 - 1
        errors = np.sqrt((1 - measured**2) / 1023)
        fits.append(fit_expectations(*(each.repeat(copies, axis=1) for each in (exact, measured, errors))))
    assert 0.92 <= np.mean([fit.interval[0] <= 0.2 <= fit.interval[1] for fit in fits]) <= 0.98
    assert np.mean([fit.rejected for fit in fits]) <= 0.08


def test_expectations_shrink_towards_their_mixed_values_and_an_offset_rejects():
    exact, errors = np.random.default_rng(0).uniform(0, 1, (20, 2)), np.full((20, 2), 0.01)
    fit = fit_expectations(exact, 0.7 * exact + 0.3 * np.array([0.25, 0.5]), errors, [0.25, 0.5])
    assert (fit.epsilon, fit.rejected) == (pytest.approx(0.3), False)
    assert fit_expectations(exact, 0.7 * exact + 0.3, errors).rejected


@pytest.mark.parametrize(
    ("ideal", "counts"),
    [([1, 0], [1, 2, 3]), ([1, 0], [0.9, 0.1]), ([1, 1], [9, 1]), ([1, 0], [0, 0]), ([1, np.nan], [9, 1])],
)
def test_bad_input_is_refused(ideal, counts):
    with pytest.raises(InputError):
        fit_counts(ideal, counts)


@pytest.mark.parametrize(("departure", "rejected"), [(0, (0.005, 0.08)), (0.1, (0.9, 1))])
def test_histograms_of_few_shots_each_can_fail_the_law(departure, rejected):
    generator, fits = np.random.default_rng(0), []
    for _ in range(300):
        exact = 0.5 * generator.dirichlet(np.ones(8), 288) + 0.5 / 8
        chances = (0.85 * exact + 0.15 / 8) * (1 + departure * generator.normal(size=exact.shape))
        measured = generator.multinomial(128, chances / chances.sum(axis=1, keepdims=True)) / 128
        fits.append(fit_expectations(exact, measured, np.sqrt(measured * (1 - measured) / 127), 1 / 8))
    assert rejected[0] <= np.mean([fit.rejected for fit in fits]) <= rejected[1]
