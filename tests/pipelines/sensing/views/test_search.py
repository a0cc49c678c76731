import numpy as np
import pandas as pd
import pytest

from rholink.pipelines.scores import ACCURACY
from rholink.pipelines.sensing.views.search import _gates, _slices, gate_front


def test_the_front_keeps_the_trials_that_none_beats_with_as_few_gates():
    trials = pd.DataFrame(
        {"two_qubit_gates": [9, 4, 4, 20, 30, None], "validation_accuracy": [0.8, 0.6, 0.7, 0.8, 0.9, 1.0]}
    )
    assert gate_front(trials).index.tolist() == [2, 0, 4]


def test_a_front_of_one_trial_is_marked():
    trials = pd.DataFrame({"two_qubit_gates": [4, 9], "validation_accuracy": [0.9, 0.8], "ansatz": "mps"})
    (front,) = _gates(trials, gate_front(trials), "fake_fez", ACCURACY).axes[0].lines
    assert front.get_xydata().tolist() == [[4, 90]] and front.get_marker() == "o"


@pytest.mark.parametrize(
    ("best", "scale"), [(0.5, "linear"), (0, "linear"), (0.09, "log"), (0.002, "log"), (1e-9, "log")]
)
def test_widely_spread_losses_get_a_logarithmic_axis_with_ticks(best, scale):
    trials = pd.DataFrame({"validation_loss": [best, 1, 1], "qubits": [2, 3, 4], "state": "complete"})
    (axes,) = _slices(trials, ["qubits"], "Loss").axes
    (low, high), ticks = axes.get_ylim(), axes.get_yticks()
    assert axes.get_yscale() == scale and low < best and high > 1
    assert 2 <= np.sum((low <= ticks) & (ticks <= high)) <= 7
