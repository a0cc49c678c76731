import json
from pathlib import Path

import pytest

from rholink.pipelines.cli import main
from rholink.pipelines.models import restore
from rholink.pipelines.noise import saved, verdicts
from rholink.pipelines.noise.fit import Fit
from rholink.pipelines.records import from_data
from rholink.pipelines.storage import read_model
from rholink.pipelines.transcoding.settings import BUILTIN_DIGITS

FIXTURES = Path(__file__).parents[1] / "fixtures"
SENSING, TRANSCODER = (str(FIXTURES / f"{kind}-format-1") for kind in ("sensing", "transcoder"))
REHEARSAL = ["--backend", "ibm", "--device", "fake_manila", "--qubits", "1"]


def epsilon_text(fits):
    return verdicts.epsilon_text(from_data(list[Fit], fits))


@pytest.fixture
def noise(tmp_path, capsys):
    def run(*words):
        assert main(["noise", *words, "--out", str(tmp_path / "run")]) == 0
        return json.loads((tmp_path / "run/results.json").read_text()), " ".join(
            capsys.readouterr().out.split()
        )

    return run


def test_the_report_gives_a_verdict_and_a_cost_for_each_noise(noise, tmp_path):
    result, shown = noise(SENSING, "--noise", "global:0.8", "--noise", "readout:0.5", "--dimension", "3")
    assert [entry["name"] for entry in result["noises"]] == ["global:0.8", "readout:0.5"]
    assert "The QNN's accuracy changes by -" in shown
    assert result["noises"][1]["costs"][0]["readout_corrected"] is None
    assert "Leak" in (tmp_path / "run/report.html").read_text()
    assert len(result["figures"]) == 10


def test_without_a_model_the_built_in_ones_are_scored(noise, monkeypatch):
    files = {"digits": read_model(TRANSCODER), "poses": read_model(SENSING)}
    files["digits"].settings["data"] = BUILTIN_DIGITS
    small = {"digits": restore(files["digits"])}
    monkeypatch.setattr(saved, "read_model", files.get)
    result, shown = noise("--noise", "readout:0.1", "--samples", "1", "--qubits", "1", "--shots", "64")
    assert [(task["kind"], task["cases"]) for task in result["tasks"]] == [("transcoder", 1), ("sensing", 1)]
    assert "nan" not in shown
    (entry,) = result["noises"]
    link, qnn = (epsilon_text(cost["fits"]) for cost in entry["costs"])
    assert f"Probes, n = 2 {epsilon_text([entry['fit']])}" in shown
    assert f"Transcoder, n = {small['digits'].dimension} {link}" in shown and f"qubits {qnn}" in shown


def test_a_dry_run_prices_the_defaults_within_the_budget_and_sends_nothing(tmp_path, capsys):
    words = [
        "--backend",
        "ibm",
        "--device",
        "fake_fez",
        "--dry-run",
        "--json",
        "--out",
        str(tmp_path / "run"),
    ]
    assert main(["noise", *words]) == 0
    result = json.loads(capsys.readouterr().out)
    assert 0 < result["plan"]["device_seconds"] < 30
    assert 0 < result["predicted_epsilons"]["probes"][0] < result["predicted_epsilons"]["probes"][-1]
    assert not (tmp_path / "run").exists()


def test_a_rehearsal_takes_two_jobs_and_says_that_it_is_simulated(noise, tmp_path):
    result, shown = noise(SENSING, *REHEARSAL, "--samples", "20")
    (entry,) = result["noises"]
    assert len(result["device"]["jobs"]) == 2
    assert entry["fit"]["epsilon"] == pytest.approx(entry["predicted_epsilon"], abs=0.04)
    values = entry["costs"][0]["values"]
    assert values["mitigated"]["rms_miss"] < values["raw"]["rms_miss"]
    assert "simulated rehearsal" in shown
    assert result["simulated"] and (tmp_path / "run/SIMULATED.txt").exists()


@pytest.mark.parametrize(
    ("words", "cure"),
    [
        (["--noise", "amplitude-dampng:0.1"], "Did you mean amplitude-damping"),
        (["--dimension", "33"], "2 to 32 levels"),
        (["--dimension", "4", "--qubits", "2"], "not allowed with"),
        (["--shots", "5"], "64 to"),
        (["--samples", "-1"], "at least 0"),
        (["--dry-run"], "--backend ibm"),
        (["--label", "pose"], "sensing model's table"),
        ([SENSING, "--epsilon", "0"], "does not apply"),
        ([TRANSCODER, "--epsilon", "2"], "between 0 and 1"),
        ([*REHEARSAL, "--noise", "fake_fez"], "has its own"),
        ([*REHEARSAL, "--samples", "5"], "needs a MODEL"),
        ([SENSING, *REHEARSAL, "--max-qpu-seconds", "40"], "it was not sent. Use fewer --shots"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_no_folder(words, cure, tmp_path, capsys):
    assert main(["noise", *words, "--out", str(tmp_path / "run")]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cure in line
    assert not (tmp_path / "run").exists()
