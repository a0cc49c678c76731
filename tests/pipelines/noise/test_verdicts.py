from types import SimpleNamespace as Part

import numpy as np
import pytest

from rholink.pipelines.noise.findings import Arrival
from rholink.pipelines.noise.fit import CountsFit, Fit, Pearson
from rholink.pipelines.noise.verdicts import is_clear, loss_verdict, noise_verdict
from rholink.pipelines.noise.views.plots import cost_plot
from rholink.pipelines.scores import PSNR, Score


def accuracy(mean, error):
    return {"test_accuracy": Score(mean, error)}


def task_scoring(clean):
    return Part(subject=Part(title="QNN"), cases=100, clean=clean)


def verdict(*, detectable=0.01, miss=0.01):
    fit = CountsFit(0.1, 0.005, (0.09, 0.11), 0.5, Pearson(10, 10, 0.5, 0, detectable))
    point, scores = Part(fit=fit, arrival=Arrival()), accuracy(0.7, 0.04)
    changes = {"change": accuracy(-0.2, 0.04), "theory_miss": accuracy(0, miss)}
    cost = Part(raw=scores, theory=scores, **changes, rescaled=None, readout_corrected=None)
    entry = Part(name="noise", findings=Part(plain=point, by_depth=[point]), costs=[cost])
    return noise_verdict(entry, [task_scoring(accuracy(0.9, 0.03))])


@pytest.mark.parametrize(
    ("interval", "predicted", "words"),
    [
        ((0.05, 0.246), 0.068, "too few shots to tell"),
        ((0.0, 1.0), 0.068, "too few shots to tell"),
        ((0.06, 0.08), 0.068, "in line with"),
        ((0.0, 0.004), 0.001, "in line with"),
        ((0.1, 0.5), 0.068, "more than"),
        ((0.01, 0.05), 0.068, "less than"),
    ],
)
def test_only_a_narrow_interval_is_in_line_with_the_calibration(interval, predicted, words):
    assert words in loss_verdict(Fit(np.mean(interval), 0, interval, None), predicted)


def test_only_a_sharp_test_agrees_with_theory():
    assert "Consistent with" in verdict() and "as theory predicts" in verdict()
    assert "Too few shots to tell" in verdict(detectable=0.3)
    assert "too few cases to tell" in verdict(miss=0.08)


def test_millionths_of_a_decibel_are_no_clear_change():
    assert not is_clear(Score(-4e-6, 1e-6), PSNR, 10) and is_clear(Score(-0.04, 0.01), PSNR, 10)


@pytest.mark.parametrize("mean", [0, 0.95, 1])
def test_accuracy_bars_stay_between_0_and_100(mean):
    scores = accuracy(mean, 0.08)
    (axes,) = cost_plot(task_scoring(scores), "test_accuracy", ["noise"], {"Raw": [scores]}).axes
    ends = np.concatenate(axes.collections[0].get_segments())[:, 0]
    assert ends.tolist() == pytest.approx([max(100 * mean - 8, 0), min(100 * mean + 8, 100)])
