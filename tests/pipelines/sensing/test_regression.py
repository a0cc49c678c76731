import numpy as np
import pandas as pd
import pytest

TARGETS = ("--target", "east,north")


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    """Signal strengths from four corners of a room, whose coordinates lie far from the origin."""
    rng = np.random.default_rng(0)
    places = rng.uniform(0, 20, (210, 2))
    distances = np.linalg.norm(places[:, None] - [[-5, -5], [-5, 25], [25, -5], [25, 25]], axis=2)
    frame = pd.DataFrame(-20 * np.log10(distances) + rng.normal(0, 0.1, (210, 4)), columns=list("abcd"))
    frame[["east", "north"]] = places + np.array([-7000, 4.8e6])
    frame["session"] = np.repeat(np.arange(1, 8), 30)
    frame.round(4).to_csv(path := tmp_path_factory.mktemp("scans") / "scans.csv", index=False)
    return path


@pytest.fixture(scope="module")
def trained(rholink, scans):
    return rholink("train", "sensing", scans, *TARGETS, "--qubits", 3, "--epochs", 60)


def test_the_test_error_is_the_mean_distance_of_the_predictions(rholink, trained, scans):
    out, result = trained
    rows, truth = pd.read_csv(rholink("predict", out, scans)[0] / "predictions.csv"), pd.read_csv(scans)
    errors = np.hypot(*(rows[f"prediction({name})"] - truth[name] for name in ("east", "north")))
    assert rows["error"].to_numpy() == pytest.approx(errors, abs=1e-6) and rows["session"].equals(
        truth["session"]
    )
    assert (
        result["test_error"] == pytest.approx(errors[120:].mean(), rel=1e-4) and "test_accuracy" not in result
    )
    assert result["test_error"] < 2 < 6 < result["constant_error"]
    assert [each["test_error"] for each in result["sessions"]] == pytest.approx(
        errors[120:].groupby(truth["session"]).mean().tolist(), rel=1e-4
    )
    assert {"sensing-errors.png", "sensing-map.png"} <= set(result["figures"])


def test_the_rival_with_the_least_validation_error_is_picked(trained):
    result = trained[1]
    picked, *others, dnn = result["controls"]
    assert all(picked["tuning"]["validation"] <= each["tuning"]["validation"] for each in others)
    assert result["leads"][result["rival"]]["mean"] == pytest.approx(
        picked["test_error"] - result["test_error"]
    )
    assert all(0.05 < each["test_error"] < 3 for each in (picked, *others, dnn))


def test_noise_makes_the_error_grow(rholink, trained):
    noisy = ("--backend", "aer", "--noise", "depolarizing:0.3", "--samples", 8)
    result = rholink("evaluate", trained[0], *noisy)[1]
    assert result["test_error"] > 1.5 * result["exact_error"]


def test_a_rehearsal_scores_a_regression(rholink, trained):
    device = ("--backend", "ibm", "--device", "fake_fez", "--samples", 4, "--shots", 500)
    out, result = rholink("evaluate", trained[0], *device)
    assert result["test_error"] == pytest.approx(result["exact_error"], abs=1.5)
    assert '"targets":[' in (out / "counts.jsonl").read_text()
