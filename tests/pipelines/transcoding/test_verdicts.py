from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from rholink.pipelines.scores import Score
from rholink.pipelines.transcoding.claims import judge_claims, judge_copies
from rholink.pipelines.transcoding.differences import paired_difference
from rholink.pipelines.transcoding.results import ComparedMethod, ComparedPoint
from rholink.pipelines.transcoding.settings import SWEPT_EPSILONS

DIFFICULTY = np.random.default_rng(0).normal(scale=5, size=200)


def model(*seeds, copies=None, label=""):
    values = np.add.outer(seeds, DIFFICULTY)
    point = {"origin": "", "received": None, "psnr": Score(values.mean()), "by_image": {"psnr": values}}
    points = [ComparedPoint(**point, epsilon=epsilon, copies=copies) for epsilon in SWEPT_EPSILONS]
    return ComparedMethod(label=label, model=SimpleNamespace(trained_copies=copies), points=points)


def test_the_interval_is_that_of_a_paired_t_test():
    first, second = np.random.default_rng(1).normal(size=(2, 1, 30))
    found = paired_difference(first, second, "psnr")
    assert (found.low, found.high) == pytest.approx(
        stats.ttest_rel(first[0], second[0]).confidence_interval()
    )


def test_equal_methods_seldom_get_a_verdict_however_much_their_seeds_vary():
    generator = np.random.default_rng(2)
    scores = generator.normal(size=(400, 2, 3, 1)) + generator.normal(size=(400, 2, 3, 100))
    assert np.mean([paired_difference(*pair, "psnr").ahead is not None for pair in scores]) < 0.07


def test_a_few_right_answers_prove_nothing():
    assert paired_difference(np.ones((2, 5)), 0.9, "test_accuracy").ahead is None
    assert paired_difference(np.ones((2, 500)), 0.9, "test_accuracy").ahead


@pytest.mark.parametrize(
    ("series", "verdict"),
    [
        ([(10, 10), (10.1, 10.1)], True),  # Far less than the images vary, but the same on each.
        ([(10, 10), (20, 20), (19, 20.5)], True),
        ([(10, 10), (10.1, 11)], None),
        ([(10, 10), (20, 20), (15, 15)], False),
        ([(20, 20), (10, 10)], False),
    ],
)
def test_a_trend_needs_a_clear_rise_and_no_clear_fall(series, verdict):
    models = {seeds: model(*seeds) for seeds in series} | {
        "qpie-plain": model(0),
        "qpie-corrected": model(99),
    }
    assert judge_claims(models, {"dimension": series, "observables": series}, 5)[0]["reproduced"] is verdict


def test_the_best_rival_at_each_price_stands_for_the_papers_link():
    rivals = {
        "weak": model(10, 10, copies=64, label="Weak"),
        "best": model(19, 21.5, copies=64, label="Best"),
        "rich": model(25, 25, copies=512, label="Rich"),
    }
    same, richer = judge_copies(rivals | {"spread": model(20, 20, copies=64)}, list(rivals), 0.9, 64)
    assert same.startswith("Best, from 1×") and "cannot tell" in same
    assert richer.startswith("Rich, from 8×") and "ahead, +5.00 dB" in richer
