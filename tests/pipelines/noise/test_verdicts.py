import numpy as np
import pytest

from rholink.pipelines.noise.plots import cost_plot
from rholink.pipelines.noise.verdicts import loss_verdict, noise_verdict


def accuracy(mean, error):
    return {"test_accuracy": mean, "test_accuracy_error": error}


def verdict(*, detectable=0.01, miss=0.01):
    test = {"detectable": detectable}
    fit = {"epsilon": 0.1, "interval": (0.09, 0.11), "p_value": 0.5, "rejected": False, "test": test}
    cost = dict.fromkeys(("raw", "theory"), accuracy(0.7, 0.04)) | {
        "change": accuracy(-0.2, 0.04),
        "theory_miss": accuracy(0, miss),
        "rescaled": None,
        "readout_corrected": None,
    }
    entry = {"name": "noise", "fit": fit, "by_depth": [{"fit": fit}], "leak": None, "costs": [cost]}
    return noise_verdict(entry, [{"kind": "sensing", "cases": 100, "clean": accuracy(0.9, 0.03)}])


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
    assert words in loss_verdict({"epsilon": np.mean(interval), "interval": interval}, predicted)


def test_only_a_sharp_test_agrees_with_theory():
    assert "Consistent with" in verdict() and "as theory predicts" in verdict()
    assert "Too few shots to tell" in verdict(detectable=0.3)
    assert "too few cases to tell" in verdict(miss=0.08)


@pytest.mark.parametrize("mean", [0, 0.95, 1])
def test_accuracy_bars_stay_between_0_and_100(mean):
    task = {"kind": "sensing", "clean": accuracy(mean, 0.08)}
    (axes,) = cost_plot(task, ["noise"], [{"raw": accuracy(mean, 0.08)}]).axes
    ends = np.concatenate(axes.collections[0].get_segments())[:, 0]
    assert ends.tolist() == pytest.approx([max(100 * mean - 8, 0), min(100 * mean + 8, 100)])
