import numpy as np
from sklearn.preprocessing import StandardScaler

from rholink.pipelines.sensing.scaler import Scaler


def test_agrees_with_scikit_learn():
    train, test = np.random.default_rng(0).normal(5, 3, size=(2, 50, 4))
    np.testing.assert_allclose(
        Scaler.fit(train)(test), StandardScaler().fit(train).transform(test), atol=1e-6
    )


def test_a_missing_value_is_the_lowest_heard_in_training():
    scaler = Scaler.fit(np.array([[3.0], [np.nan], [9.0]]))
    np.testing.assert_allclose(scaler(np.array([[np.nan], [3.0]])), -2 / np.std([3, 3, 9]), rtol=1e-6)


def test_columns_that_never_varied_stay_silent():
    scaler = Scaler.fit(np.array([[0.1, np.nan]] * 3))
    assert scaler(np.array([[50.0, 7.0]])).tolist() == [[0, 0]]


def test_rounding_errors_are_no_signal_but_fine_readings_are():
    steps = np.arange(20.0)
    columns = {
        (0.3, 0.1 + 0.2): False,
        (0.3, float(np.float32(0.3))): False,
        (0.0, 0.1 + 0.2 - 0.3): False,
        (1e8, 1e8 + 1): True,
        tuple(2.4e9 + steps / 7): True,
        tuple(1e-17 * steps): True,
    }
    features = np.column_stack([np.resize(values, 20) for values in [*columns, steps, steps]])
    assert np.isfinite(Scaler.fit(features).scale[:-2]).tolist() == list(columns.values())
