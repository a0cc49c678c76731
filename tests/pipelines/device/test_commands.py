"""The command line, with IBM's own client, against the stand-in. Every other connection is blocked."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rholink.pipelines import load_model
from rholink.pipelines.data.images import builtin_digits
from rholink.pipelines.device import stages
from rholink.pipelines.sensing.origin import recorded_split
from tests.ibm_stand_in import FREE, KEY, PAID

IBM = ("--backend", "ibm")


def lines_of(file):
    return [json.loads(line) for line in Path(file).read_text().splitlines()]


def test_both_built_in_models_share_one_job_and_one_report(ibm, rholink):
    ibm.misread = lambda qubit: (0.02, 0.08)
    result = rholink("evaluate", *IBM, "--samples", 8, "--out", "run")
    (job,) = ibm.jobs
    assert job.instance == FREE and job.executions == result["plan"]["executions"]
    assert not result["simulated"] and not Path("run/SIMULATED.txt").exists()
    device = result["device"]
    assert (device["device"], device["job_ids"], device["seconds"]) == (
        "ibm_guadalupe",
        [job.id],
        job.seconds,
    )

    poses, digits = result["sensing"], result["transcoder"]
    assert poses["test_accuracy"] == poses["stages"]["exact"]["test_accuracy"] > 0.8
    assert digits["psnr"] == pytest.approx(digits["stages"]["exact"]["psnr"], abs=1)
    # The stand-in has no gate noise, so the correction leaves none.
    for model in (poses, digits):
        raw, corrected = (model["stages"][name]["fit"] for name in ("raw", "corrected"))
        assert raw["interval"][0] > 0.05 > corrected["epsilon"]

    counts = lines_of("run/counts.jsonl")
    rows = [line for line in counts if line["model"] == "poses"]
    assert [sum(line["counts"].values()) for line in rows] == [1024] * 8
    assert [sum(line["counts"].values()) for line in counts[8:]] == [128] * 8 * 32
    # Each line has the counts of the row that it names.
    model = load_model("poses")
    features = recorded_split(model).test.features[[line["row"] - 1 for line in rows]]
    for line, exact in zip(rows, model.measure(features)[0].values.numpy(), strict=True):
        signs = np.array([[1 - 2 * int(bit) for bit in outcome[::-1]] for outcome in line["counts"]])
        means = list(line["counts"].values()) @ signs / 1024
        np.testing.assert_allclose(means, 0.9 * exact + 0.06, atol=0.15)
    page = Path("run/report.html").read_text("utf-8")
    assert job.id in page and device["calibrated"] in page and page.count("<img") == 6

    again = rholink("evaluate", *IBM, "--samples", 8)
    assert len(ibm.jobs) == 1 and again["transcoder"]["psnr"] == digits["psnr"]


def test_a_transcoder_that_reads_in_several_bases_gets_its_outcomes_right(ibm, rholink, transcoder):
    images = builtin_digits(size=16).sample(6, 0)
    np.savez("images.npz", images=(255 * images.pixels[:, 0]).astype(np.uint8), labels=images.labels)
    result = rholink("evaluate", transcoder, "images.npz", *IBM, "--twirling", "--decoupling")
    assert result["copies"] == 4 * 1024
    assert result["fit"]["epsilon"] < 0.1 and result["fit"]["p_value"] > 1e-3
    assert result.keys() >= {"psnr", "ssim", "test_accuracy"}

    result = rholink("predict", transcoder, "images.npz", *IBM, "--samples", 2, "--copies", 400, "--out", "p")
    assert len(list(Path("p/received").iterdir())) == 2 and len(ibm.jobs) == 2
    assert ibm.jobs[1].executions == result["plan"]["executions"]
    assert sum(sum(line["counts"].values()) for line in lines_of("p/counts.jsonl")) == 800


def test_predict_labels_every_row_or_refuses(ibm, rholink, sensing):
    model = load_model(sensing)
    rows = recorded_split(model).test.features[::4]
    pd.DataFrame(rows, columns=model.feature_names).to_csv("rows.csv", index=False)
    assert "--samples" in rholink("predict", sensing, "rows.csv", *IBM, "--no-pack", status=2)
    assert not ibm.jobs
    result = rholink("predict", sensing, "rows.csv", *IBM, "--shots", 400)
    assert np.mean(result["labels"] == model.predict(rows)) > 0.85
    assert ibm.jobs[0].executions == result["plan"]["executions"]


def test_a_refitted_head_undoes_the_noise_and_is_saved(ibm, rholink, sensing):
    ibm.misread = lambda qubit: (0.0, 0.35)
    words = ("--samples", 80, "--refit", 80, "--shots", 512, "--no-correct-readout", "--out", "run")
    result = rholink("evaluate", sensing, *IBM, *words)
    assert len(ibm.jobs) == 1 and list(result["stages"]) == ["exact", "predicted_raw", "raw", "refitted"]
    assert result["stages"]["refitted"]["test_accuracy"] > result["test_accuracy"] + 0.1
    assert load_model("run").refitted_on.startswith("measured on ibm_guadalupe")
    assert [line["set"] for line in lines_of("run/counts.jsonl")] == ["test"] * 80 + ["training"] * 80


def test_an_interrupted_command_resumes_its_own_subset_and_a_finished_one_buys_nothing(
    ibm, rholink, interrupt, sensing
):
    command = ("evaluate", sensing, *IBM, "--max-qpu-seconds", 8)
    line = interrupt(*command)
    assert "go on at IBM" in line and "same command collects them" in line
    assert ibm.statuses == ["Queued"]

    ibm.broken, ibm.devices["ibm_lagos"], ibm.quota_seconds = {1, 7, 12}, 0, 8
    first = rholink(*command)
    assert ibm.statuses == ["Completed"] and first["device"]["device"] == "ibm_guadalupe"
    assert 10 < first["test_rows"] < 200 and first["plan"]["stored_shots"] == 1024 * first["test_rows"]

    again = rholink(*command)
    assert len(ibm.jobs) == 1 and again["device"]["jobs"][0]["from_ledger"]
    assert again["stages"]["corrected"] == first["stages"]["corrected"]

    # Format 1 had another name, and the number once. A smaller size was some other command's.
    (file,) = Path("ledger").glob("subset-*")
    choice = file.read_bytes()
    file.rename(file.with_name("subset-" + "a" * 32)).write_bytes(choice.split()[0])
    file.with_name("subset-" + "b" * 32).write_bytes(b"5")
    ibm.broken, ibm.devices["ibm_lagos"], ibm.quota_seconds = set(), 9, 600
    assert rholink(*command[:-1], 100, "--dry-run")["plan"]["shots"] > 0
    assert rholink(*command)["test_rows"] == first["test_rows"]
    assert len(ibm.jobs) == 1 and file.read_bytes() == choice

    file.write_bytes(file.read_bytes()[:-1] + b"x")
    assert "is damaged" in rholink(*command, status=2)


def test_fresh_measures_the_same_subset_once_however_late_it_is_stopped(ibm, rholink, sensing, monkeypatch):
    def press(*_, **__):
        raise KeyboardInterrupt

    command = ("evaluate", sensing, *IBM, "--samples", 3)
    rholink(*command, "--out", "old")
    with monkeypatch.context() as patch:
        patch.setattr("rholink.pipelines.device.run.compare_stages", press)
        rholink(*command, "--fresh", "--out", "new", status=130)
    assert rholink(*command, "--fresh", "--out", "new")["device"]["job_ids"] == ["job-1"]
    old, new = (lines_of(f"{folder}/counts.jsonl") for folder in ("old", "new"))
    assert [line["row"] for line in old] == [line["row"] for line in new] and old != new
    assert len(ibm.jobs) == 2 and "minutes old; --fresh" in Path("new/report.html").read_text("utf-8")


def test_a_dry_run_sends_nothing_and_leaves_its_folder_to_the_real_run(ibm, rholink, sensing):
    command = ("evaluate", sensing, *IBM, "--samples", 4, "--out", "run")
    plan = rholink(*command, "--dry-run")["plan"]
    assert not ibm.jobs and not Path("run").exists()
    assert rholink(*command)["plan"] == plan
    assert rholink.output.index("The plan for ibm_guadalupe") < rholink.output.index("job-0")


@pytest.mark.parametrize("quota", [600, 30])
def test_a_refusal_names_settings_that_fit(ibm, rholink, sensing, quota):
    ibm.quota_seconds = quota
    command = ("evaluate", sensing, *IBM, "--samples", 900, "--refit", 20, "--shots", 2000)
    line = rholink(*command, status=2)
    cures = re.findall(r"(--[a-z-]+) (\d+)", line)
    assert [name for name, _ in cures] == ["--samples", "--shots", *["--max-qpu-seconds"] * (quota == 600)]
    for cure in cures:
        plan = rholink(*command, *cure, "--dry-run")["plan"]
        assert 0.7 < plan["device_seconds"] / min(plan["max_qpu_seconds"], quota) < 0.85
    assert not ibm.jobs and not Path("runs").exists()


def test_circuits_too_large_to_predict_still_get_their_report(rholink, sensing, monkeypatch):
    monkeypatch.setattr(stages, "_MAX_PREDICTION_SECONDS", -1)
    result = rholink("evaluate", sensing, *IBM, "--samples", 1, "--out", "run")
    assert list(result["stages"]) == ["exact", "raw", "corrected"]
    assert "There is no prediction" in Path("run/report.html").read_text("utf-8")


def test_no_file_or_output_holds_the_token_or_the_crn(ibm, rholink, sensing):
    command = ("evaluate", sensing, *IBM, "--samples", 2, "--instance")
    ibm.faults = ["400", "fail"]
    assert "did not take the job" in rholink(*command, PAID, status=2)
    assert "lost their lock" in rholink(*command, PAID, status=2)
    assert "no instances called" in rholink(*command, PAID.replace("paid", "other"), status=2)
    assert "Unknown arguments" in rholink("evaluate", sensing, *IBM, f"--instanse={PAID}", status=2)
    rholink(*command, PAID)
    rholink("jobs")
    assert {job.instance for job in ibm.jobs} == {PAID}
    files = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    for secret in (KEY, *ibm.tokens):
        assert secret not in rholink.output and not any(secret.encode() in data for data in files.values())
    # Only the ledger, which must know whom to ask for a job, has the CRN.
    assert "crn:" not in rholink.output
    assert [path.name for path, data in files.items() if b"crn:v1" in data] == ["jobs.sqlite"]


def test_without_credentials_nothing_starts(ibm, monkeypatch):
    monkeypatch.delenv("QISKIT_IBM_TOKEN")
    script = """
import sys
from rholink.pipelines.cli import main
for command in (["evaluate"], ["evaluate", "poses"], ["predict", "digits", "."], ["noise"]):
    assert main([*command, "--backend", "ibm"]) == 2
assert main(["jobs"]) == 0
assert not {"numpy", "torch", "qiskit", "matplotlib"} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    (line,) = set(done.stderr.splitlines())
    assert "QISKIT_IBM_TOKEN" in line and "make run-ibm DEVICE=fake_fez" in line
    assert not ibm.requests and not Path("runs").exists()
    makefile = (Path(__file__).parents[3] / "Makefile").read_text("utf-8")
    assert line.removeprefix("rholink: ") in re.sub(r'" \\\s+"', " ", makefile)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("evaluate", "Name the MODEL"),
        ("evaluate poses --device fake_fez", "--device applies on IBM only"),
        ("evaluate poses --backend aer --max-qpu-seconds 0", "--max-qpu-seconds applies on IBM only"),
        ("evaluate poses --backend aer --refit 5", "--refit applies on IBM only"),
        ("predict poses . --no-pack", "--no-pack applies on IBM only"),
        ("evaluate --backend ibm --noise fake_fez", "has its own"),
        ("evaluate --backend ibm --device fake_fes", "Unknown device"),
        ("evaluate --backend ibm --device=", "the name is empty"),
        ("evaluate --backend ibm --device fake_fez --instance mine", "does not apply to a rehearsal"),
        ("evaluate --backend ibm --max-qpu-seconds nan", "a number of seconds"),
        ("evaluate digits --backend ibm --refit 5", "--refit does not apply to a transcoder"),
        ("evaluate digits --backend ibm --shots 5 --copies 99", "Give one of them"),
        ("evaluate digits --backend ibm --copies exact", "no exact values"),
        ("evaluate poses --backend ibm --copies 99", "--copies does not apply to a sensing model"),
        ("jobs cancel", "--all"),
        ("jobs resume nothing", "has no job 'nothing'"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_asked(ibm, rholink, words, cause):
    assert cause in rholink(*words.split(), status=2)
    assert not ibm.requests and not Path("runs").exists()
