"""`rholink calibrate` against the stand-in, and what other commands do with its results."""

import gzip
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from qiskit.quantum_info import Pauli, Statevector

from rholink.hardware.device import Template
from rholink.hardware.fitting.results import read_results
from rholink.hardware.noise.fake_devices import fake_target
from rholink.hardware.noise.fitted.file import fitted_device_text, read_fitted_device
from rholink.hardware.transpile import drop_idle_qubits
from rholink.pipelines import load_model
from rholink.pipelines.backends import BackendSettings, Home
from rholink.pipelines.data.images import builtin_digits
from rholink.quantum.errors import InputError
from tests.hardware.fitting.chips import device_on

IBM = ("--backend", "ibm")
MODEL = Path(__file__).parents[1] / "fixtures/sensing-format-1"
PROBE = ("calibrate", *IBM, "--model", MODEL, "--probes", 12)


def circuits_of(run, device="fake_guadalupe"):
    return read_results(Path(run, "circuits.jsonl.gz"), fake_target(device))


def assert_ran_as_written(circuits):
    """The stand-in has no noise, so each line's counts must follow its own circuit."""
    misses = []
    for each in circuits:
        compact = drop_idle_qubits(Template(each.circuit, each.qubits, ()))
        state = Statevector(compact.circuit)
        exact = np.array([state.expectation_value(Pauli("Z"), [qubit]).real for qubit in compact.measured])
        misses += [*(each.z - exact) ** 2 * each.shots / (1 - exact**2 + 1 / each.shots)]
    assert np.mean(misses) < 1 + 5 * (2 / len(misses)) ** 0.5


def pairs_in(job):
    """The two-qubit gates that reached the stand-in, in order."""
    circuit = job.program.items[0].circuit
    steps = [step for step in circuit.data if len(step.qubits) == 2]
    return [tuple(circuit.find_bit(qubit).index for qubit in step.qubits) for step in steps]


def fit_at(folder, qubits, **options):
    device = device_on(fake_target("fake_guadalupe"), qubits, {f"measure {qubits[0]} decay": 0.1}, **options)
    Path(folder).mkdir()
    Path(folder, "fitted-device.json").write_text(fitted_device_text(device))
    return folder


def small_table():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)), columns=list("abc"))
    table.assign(label=np.where(table.a > 0, "up", "down")).to_csv("table.csv", index=False)
    return "table.csv"


def test_a_model_whose_table_is_gone_is_probed_around_other_rows(rholink):
    rholink("train", "sensing", small_table(), "--qubits", 2, "--epochs", 1, "--out", "mine")
    pd.read_csv("table.csv").drop(columns="label").to_csv("unlabelled.csv", index=False)
    Path("table.csv").unlink()
    probe = ("calibrate", *IBM, "--device", "fake_manila", "--model", "mine", "--probes", 12, "--dry-run")
    assert "no longer there. Probes are built around some cases, so name any with --data" in rholink(
        *probe, status=2
    )
    assert rholink(*probe, "--data", "unlabelled.csv")["plan"]["device_seconds"] > 0


def test_probes_are_planned_bought_once_and_measured_afresh_by_the_next_run(ibm, rholink, interrupt):
    planned = rholink(*PROBE, "--dry-run")["plan"]
    refusal = rholink(*PROBE[:-1], 400, "--max-qpu-seconds", 8, status=2)
    fewer = re.search(r"--probes (\d+)", refusal)[1]
    assert 4 < rholink(*PROBE[:-1], fewer, "--max-qpu-seconds", 8, "--dry-run")["plan"]["device_seconds"] <= 8
    assert not ibm.jobs and not Path("runs").exists()

    interrupt(*PROBE)
    first = pairs_in(ibm.jobs[0])
    ibm.broken = set(first[0])  # The best qubits are now others.
    result = rholink(*PROBE)
    (job,) = ibm.jobs
    assert job.executions == planned["executions"] and result["probes"]["job_ids"] == [job.id]
    assert (result["device"], result["simulated"]) == ("ibm_guadalupe", False)
    assert set(result["qubits"]) == {qubit for pair in first for qubit in pair}
    assert_ran_as_written(circuits := circuits_of("runs/calibrate-001"))
    assert [each.shots for each in circuits] == [250] * 12
    assert read_fitted_device("runs/calibrate-001").fitted_to == "12 probes of sensing-format-1"

    rholink(*PROBE, "--qubits-of", "runs/calibrate-001")
    rholink("evaluate", MODEL, *IBM, "--samples", 1, "--qubits-of", "runs/calibrate-001")
    assert [pairs_in(each) for each in ibm.jobs] == [first] * 3


def test_probes_of_a_transcoder_go_where_its_states_will(ibm, rholink):
    result = rholink("calibrate", *IBM, "--model", "digits", "--probes", 10, "--out", "fit")
    assert_ran_as_written(circuits_of("fit"))
    rholink("evaluate", "digits", *IBM, "--samples", 1, "--qubits-of", "fit")
    assert len(result["qubits"]) == 3 and pairs_in(ibm.jobs[0]) == pairs_in(ibm.jobs[1])


def test_probes_that_could_not_be_fitted_are_not_bought(ibm, rholink, monkeypatch):
    monkeypatch.setattr("rholink.hardware.fitting.forecast.MAX_LIVE_QUBITS", 1)
    assert "narrower or shallower" in rholink(*PROBE, status=2) and not ibm.jobs


def test_a_run_writes_the_circuits_that_ran_also_from_the_ledger(ibm, rholink, transcoder):
    images = builtin_digits(size=16).sample(2, 0)
    np.savez("images.npz", images=(255 * images.pixels[:, 0]).astype(np.uint8), labels=images.labels)
    command = ("evaluate", transcoder, "images.npz", *IBM, "--extrapolate")
    result = rholink(*command, "--out", "first")
    assert_ran_as_written(circuits := circuits_of("first"))
    assert len({each.qubits for each in circuits}) > 1 and not any(each.simulated for each in circuits)
    assert sum(each.shots for each in circuits) == result["plan"]["shots"] == 2 * 2 * result["copies"]
    assert "corrected" not in result["stages"] and np.isfinite(result["stages"]["extrapolated"]["psnr"])
    assert "Measured, extrapolated" in Path("first/report.html").read_text("utf-8")
    ibm.broken = set(circuits[0].qubits)
    rholink(*command, "--out", "again")
    texts = [gzip.decompress(Path(run, "circuits.jsonl.gz").read_bytes()) for run in ("first", "again")]
    assert len(ibm.jobs) == 1 and texts[0] == texts[1]


def test_a_rehearsed_noise_study_gives_results_that_stay_simulated(rholink):
    rholink("noise", *IBM, "--device", "fake_lima", "--qubits", 1, "--shots", 64, "--out", "study")
    assert all(each.simulated for each in circuits_of("study", "fake_lima"))
    result = rholink("calibrate", "study/circuits.jsonl.gz", "--device", "lima", "--out", "fit")
    assert result["simulated"] and result["device"] == "ibm_lima"
    assert "simulated circuits" in read_fitted_device("fit").fitted_to
    table = pd.read_csv("fit/predictions.csv")
    assert result["held_out"]["rms"]["fit"] == pytest.approx(
        ((table.fit - table.measured) ** 2).mean() ** 0.5
    )
    same = ("study/circuits.jsonl.gz", "--device", "lima")
    assert "one of the fitted results" in rholink("calibrate", *same, "--test", same[0], status=2)


def test_a_model_keeps_the_place_that_it_trained_for(ibm, rholink):
    fit = fit_at("fit", (0, 1, 2, 3, 5), avoid=((1, 2),), name="ibm_guadalupe")
    small = (small_table(), "--qubits", 3, "--layers", 1, "--epochs", 1, "--noise", fit)
    rholink("train", "sensing", *small, "--out", "trained")
    assert load_model("trained").noise.qubits == (0, 1, 2, 3, 5)
    assert rholink("evaluate", "trained", *IBM, "--samples", 2)["device"]["qubits"] == [2, 3, 5]
    wider = fit_at("wider", (0, 1, 2, 3, 4, 5, 7), name="ibm_guadalupe")
    rehearsed = rholink("evaluate", "trained", *IBM, "--device", wider, "--samples", 2)
    assert rehearsed["simulated"] and rehearsed["device"]["qubits"] == [2, 3, 5]
    free = rholink("evaluate", "trained", *IBM, "--qubits-of", "any", "--dry-run")
    assert free["plan"]["rows_per_shot"] > 1
    study = rholink("noise", "--noise", fit, "--qubits", 1, "--samples", 0, "--shots", 64)
    assert [each["name"] for each in study["noises"]] == ["fit"]


def test_a_search_under_a_fit_skips_what_has_no_room(rholink):
    fit, options = fit_at("fit", (0, 1, 2)), ("--layers", 1, "--epochs", 1, "--trials", 4, "--workers", 1)
    rholink("search", small_table(), "--noise", fit, "--qubits", "3:4", *options, "--out", "found")
    assert "of which 3 are connected" in Path("found/trials.csv").read_text("utf-8")
    assert load_model("found").noise.qubits == (0, 1, 2)


def test_a_home_holds_only_on_its_own_chip(ibm):
    home = Home("ibm_guadalupe", (0, 1))
    places = [BackendSettings(device=each).placed(home) for each in (None, "fake_guadalupe")]
    assert [(each.device, each.kept_qubits) for each in places] == [
        ("ibm_guadalupe", (0, 1)),
        ("fake_guadalupe", (0, 1)),
    ]
    for device, trained in (("ibm_lagos", home), (None, Home("fake_guadalupe", (0, 1)))):
        with pytest.raises(InputError, match="or add --qubits-of any"):
            BackendSettings(device=device).placed(trained)
        assert BackendSettings(device=device, qubits_of="any").placed(trained).kept_qubits is None
    with pytest.raises(InputError, match="a fit of fake_guadalupe"):
        BackendSettings(qubits_of=fit_at("fit", (0, 1), name="fake_guadalupe")).placed()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "Give either RESULTS"),
        ("few.jsonl", "Name the device"),
        ("few.jsonl --device ibm_nowhere", "no calibration of 'ibm_nowhere'"),
        ("few.jsonl --device ibm_lima --probes 20", "applies to probes"),
        ("few.jsonl --device ibm_lima", "at least 10 circuits"),
        ("--backend ibm --qubits-of nowhere", "not a fitted device"),
        ("--backend ibm --device runs/nowhere", "holds no fitted-device.json"),
    ],
)
def test_mistakes_get_one_line(ibm, rholink, words, cause):
    line = {"qasm": "OPENQASM 3; x $0;", "qubits": [0], "counts": {"1": 9}}
    Path("few.jsonl").write_text(json.dumps(line))
    assert cause in rholink("calibrate", *words.split(), status=2) and not ibm.jobs
