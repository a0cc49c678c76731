"""Shots keep their calibration and show their age, and `fresh` measures again."""

import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import torch
from qiskit.transpiler import InstructionProperties

from rholink.hardware.ibm.jobs import resume_jobs
from rholink.hardware.ibm.ledger import Ledger
from rholink.hardware.ibm.parts import PartFinder
from rholink.hardware.noise.calibration import calibration_from_bytes, calibration_to_bytes
from rholink.hardware.noise.fake_devices import fake_target
from rholink.hardware.noisy_engine import NoisyEngine
from rholink.quantum.errors import InputError
from tests.hardware.ibm.programs import backend, leave_waiting, measure, request

FIXTURE = Path(__file__).with_name("ledger-format-1")


def predicted(**options):
    sampler = backend(**options)
    sampler.run([request()])
    (result,) = NoisyEngine(sampler.device.noise()).run([request()])
    return result


def test_stored_shots_are_held_against_their_own_calibration(ibm):
    today = NoisyEngine(backend().device.noise()).run([request()])[0]
    measure()
    ibm.broken, ibm.calibration = set(range(16)), {"last_update_date": "2026-12-24T00:00:00Z"}
    asked, again = len(ibm.requests), predicted()
    torch.testing.assert_close(again.values, today.values)
    assert again.origin == today.origin and len(ibm.requests) == asked
    assert "2026-12-24" in predicted(fresh=True).origin


def test_shots_of_format_1_are_not_held_against_a_later_calibration(ibm, tmp_path):
    folder = shutil.copytree(FIXTURE, tmp_path / "old")
    assert "ibm_guadalupe" in predicted(ledger=folder).origin
    ibm.calibration = {"last_update_date": "2100-01-01T00:00:00Z"}
    with pytest.raises(InputError, match="has the calibration of job"):
        predicted(ledger=folder)


def test_the_age_of_stored_shots_is_shown(ibm):
    measure()
    (job,), lines = Ledger().jobs(), []
    job.created = (datetime.now(UTC) - timedelta(days=40)).isoformat()
    Ledger().update(job)
    sampler = backend(progress=lines.append)
    sampler.run([request()])
    assert "40 days old" in lines[0]
    assert sampler.device.record()["age_seconds"] == pytest.approx(40 * 86_400, rel=1e-3)


def test_fresh_measures_again_and_collects_what_an_interrupted_fresh_run_bought(ibm):
    old = measure()
    leave_waiting(ibm, fresh=True)
    new, newer = measure(fresh=True), measure(fresh=True)
    assert len(ibm.jobs) == 3 and len({str(each.tolist()) for each in (old, new, newer)}) == 3
    assert torch.equal(measure(), newer)


@pytest.mark.parametrize("other", ["tuesday", True])
def test_a_named_measurement_keeps_its_interrupted_job(ibm, other):
    leave_waiting(ibm, fresh="monday")
    resume_jobs()
    assert not torch.equal(measure(fresh=other), measure(fresh="monday")) and len(ibm.jobs) == 2


def test_an_old_interrupted_job_is_not_fresh(ibm, monkeypatch):
    leave_waiting(ibm, fresh=True)
    resume_jobs()
    monkeypatch.setattr("rholink.hardware.ibm.job.RECENT_DAYS", 0)
    measure(fresh=True)
    assert len(ibm.jobs) == 2


def test_two_fresh_runs_at_once_share_no_job(ibm):
    meanwhile = []

    def overtake(line):
        if "queued" in line and not meanwhile:
            ibm.hold = False
            meanwhile.append(measure(fresh=True))

    ibm.hold = True
    assert not torch.equal(measure(fresh=True, progress=overtake), meanwhile[0]) and len(ibm.jobs) == 2


@pytest.mark.parametrize("missing", [["readout_error"], ["T1", "T2"]])
def test_qubits_without_calibration_are_avoided(ibm, missing):
    used = []
    for seed in range(2):
        sampler = backend(seed=seed, pack=False)
        sampler.run([request()])
        used.append(set(sampler.device.record(counts=False)["qubits"]))
        ibm.uncalibrated = dict.fromkeys(used[0], missing)
    assert used[0].isdisjoint(used[1])


@pytest.mark.parametrize("gate", ["sx", "cx"])
@pytest.mark.parametrize("entry", [None, InstructionProperties(), InstructionProperties(error=0.0)])
def test_gates_without_calibration_are_avoided(gate, entry):
    target = calibration_from_bytes(calibration_to_bytes(fake_target("fake_guadalupe")))
    (best,) = PartFinder(target).find(2, ((0, 1),), 1, several=False)
    for on in [best, best[::-1]] if gate == "cx" else [best[:1]]:
        target.update_instruction_properties(gate, on, entry)
    assert set(best) not in map(set, PartFinder(target).find(2, ((0, 1),), 1, several=True))
