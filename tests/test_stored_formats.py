"""What each released format stored still opens, and gives what it gave when it was written."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from rholink.pipelines import load_model
from rholink.pipelines.cli import main

TESTS = Path(__file__).parent
MODELS, STUDIES = TESTS / "pipelines/fixtures", TESTS / "pipelines/sensing/search"
FIXTURES = {
    "Model": "pipelines/fixtures/*-format-{}/model.json",
    "Study": "pipelines/sensing/search/unfinished-format-{}/run/study.journal",
    "Job ledger": "hardware/ibm/ledger-format-{}/jobs.sqlite",
    "Fitted device": "hardware/fitting/fitted-format-{}/fitted-device.json",
    "Export": "pipelines/transcoding/export-format-{}/*/export.json",
    "Unfinished run": "pipelines/sensing/search/unfinished-format-{}/run/.unfinished",
}


def formats(kind):
    """From 1 to the one that the manual names."""
    manual = (TESTS.parent / "docs/formats.md").read_text("utf-8")
    return range(1, 1 + int(re.search(rf"^\| \[{kind}\].*?\| (\d+) \|", manual, re.MULTILINE)[1]))


@pytest.mark.parametrize("kind", FIXTURES)
def test_each_format_has_a_fixture(kind):
    assert [number for number in formats(kind) if not any(TESTS.glob(FIXTURES[kind].format(number)))] == []


@pytest.mark.parametrize("number", formats("Model"))
def test_models_answer_as_when_they_were_saved_and_after_saving_again(number, tmp_path):
    expected = json.loads((MODELS / f"expected-{number}.json").read_text())
    stored = [load_model(MODELS / f"{kind}-format-{number}") for kind in ("sensing", "transcoder")]
    for model, name in zip(stored, "ab", strict=True):
        model.save(tmp_path / name)
    for sensing, transcoder in (stored, [load_model(tmp_path / name) for name in "ab"]):
        prediction = sensing.classify(np.linspace(-2, 12, 72).reshape(2, 36))
        np.testing.assert_allclose(prediction.probabilities, expected["sensing"], atol=1e-4)
        reception = transcoder.transmit(np.linspace(0, 1, 256).reshape(1, 16, 16) ** 4, 0.5)
        np.testing.assert_allclose(reception.outcomes.values, expected["outcomes"], atol=1e-4)
        np.testing.assert_allclose(reception.pictures[0, 0, 8], expected["row"], atol=1e-4)
        assert reception.confidences[0] == pytest.approx(expected["confidence"], abs=1e-4)


@pytest.mark.parametrize("number", formats("Model")[2:])
@pytest.mark.parametrize("kind", ["windows", "fingerprints"])
def test_a_regression_keeps_its_window_its_mark_and_its_scalers(kind, number):
    rows = np.where(np.arange(72) % 3, 100, np.linspace(-70, -40, 72)).reshape(6, 12)
    expected = json.loads((MODELS / f"expected-{number}.json").read_text())[kind]
    np.testing.assert_allclose(
        load_model(MODELS / f"{kind}-format-{number}").predict(rows), expected, atol=1e-3
    )


@pytest.mark.parametrize("number", formats("Study")[1:])  # test_identity.py follows format 1 more closely.
def test_an_unfinished_search_resumes_with_all_its_trials(number, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STUDIES / f"unfinished-format-{number}", tmp_path / "work"))
    before = Path("run/study.journal").read_bytes()
    logs = [json.loads(line) for line in before.splitlines()]
    ended = {
        log["trial_id"]: log["user_attr"]["outcome"] for log in logs if "outcome" in log.get("user_attr", {})
    }
    options = "--qubits 2:3 --layers 1 --epochs 9 --trials 4 --members 1 --workers 1 --device fake_manila"
    assert main(f"search table.csv --out run {options} --shots 64".split()) == 0
    trials = json.loads(Path("run/results.json").read_text())["search"]["trials"]
    assert len(ended) == 3 and len(trials) == 4 and Path("run/study.journal").read_bytes().startswith(before)
    assert all(outcome.items() <= trials[trial].items() for trial, outcome in ended.items())
