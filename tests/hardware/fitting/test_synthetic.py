"""The fit, held against devices whose errors are known and that Aer alone simulates."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.synthetic_device import SyntheticDevice, fit_to, rates_beside_truth


@pytest.fixture(scope="module")
def steady():
    """Two jobs on each of six devices. On two of them, qubits are detuned and couple while they wait."""
    results, values, rates = [], [], []
    for seed in range(6):
        device = SyntheticDevice(seed, idles=seed >= 4)
        result, table = fit_to(device.job(40, 0) + device.job(40, 1), device.job(40, 2))
        results.append(result)
        values.append(table)
        rates.append(rates_beside_truth(result, device))
    return results, pd.concat(values), pd.concat(rates)


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


@pytest.mark.parametrize("held", ["holds_true", "holds_measured"])
def test_intervals_cover_as_often_as_they_say(steady, held):
    assert 0.90 <= steady[1][held].mean() <= 0.98


def test_predictions_are_closer_to_the_truth_than_a_measurement_or_any_rival(steady):
    values = steady[1]
    miss = rms(values["fit"] - values["true"])
    assert miss < rms(values["measured"] - values["true"]) / 1.5
    for rival in ("no_noise", "depolarizing", "calibration"):
        assert miss < rms(values[rival] - values["true"]) / 5


def test_rates_lie_within_their_errors(steady):
    assert (steady[2]["misses_by"] <= 1.96).mean() >= 0.9


@pytest.mark.parametrize(
    ("source", "term"),
    [("cx", "rotation"), ("sx", "rotation X"), ("measure", ""), ("wait", "rotation Z"), ("zz", "phase")],
)
def test_errors_that_circuits_show_are_recovered(steady, source, term):
    rates = steady[2]
    own = rates[rates["source"].str.startswith(source) & rates["term"].str.startswith(term)]
    assert own["misses_by"].max() < 4
    # Wide error bars would pass the line above.
    assert max(rms(own["error"]), rms(own["fit"] - own["true"])) < rms(own["true"]) / 4


def test_a_steady_device_shows_no_drift(steady):
    assert [result.drifted for result in steady[0]] == [False] * 6


def test_drift_is_reported_and_the_later_job_counts_for_more():
    device = SyntheticDevice(1)
    earlier = device.job(40, 0)
    device.drift(1)
    later, unseen = device.job(40, 1), device.job(40, 2)
    result, table = fit_to(earlier + later, unseen)
    _, misordered = fit_to([line | {"job": 2} for line in earlier] + later, unseen)
    assert result.drifted
    assert rms(table["fit"] - table["true"]) < rms(misordered["fit"] - misordered["true"])
