"""What is bought once, what is bought afresh, and the functions behind `rholink jobs`."""

import copy
import json
import pickle
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import torch

from rholink.hardware.ibm.jobs import cancel_jobs, list_jobs, resume_jobs
from rholink.hardware.ibm.ledger import Ledger
from rholink.quantum.errors import InputError
from tests.hardware.ibm.programs import assert_right, backend, leave_waiting, measure, request

FIXTURE = Path(__file__).with_name("ledger-format-1")


def twice():
    sampler = backend()
    return torch.stack([sampler.run([request()])[0].values for _ in range(2)])


def test_a_program_gets_fresh_shots_each_time_it_asks_and_the_same_when_run_again(ibm):
    first = twice()
    assert not torch.equal(*first) and len(ibm.jobs) == 2
    asked = len(ibm.requests)
    assert torch.equal(twice(), first)
    assert len(ibm.requests) == asked


@pytest.mark.parametrize(
    "change", [{"seed": 1}, {"device": "ibm_lagos"}, {"pack": False}, {"decoupling": True}]
)
def test_another_measurement_is_bought(ibm, change):
    assert not torch.equal(measure(), measure(**change))
    assert len(ibm.jobs) == 2


def test_rounding_order_and_mitigation_do_not_make_another_measurement(ibm):
    asked = request(40)
    first = measure(asked, correct_readout=False)
    asked.inputs = asked.inputs.flip(0) + 2e-5
    sampler = backend(max_qpu_seconds=0)
    assert torch.equal(sampler.run([asked])[0].raw.values, first.flip(0))
    assert sampler.device.spent_seconds == 0
    assert [job["from_ledger"] for job in sampler.device.record()["jobs"]] == [True]


def test_more_rows_buy_only_the_new_ones(ibm):
    first = measure(request(4), correct_readout=False)
    plan = backend().plan([request(6)])
    assert (plan.shots, plan.stored_shots) == (2000, 4000)
    assert torch.equal(measure(request(6), correct_readout=False)[:4], first)


def test_copies_of_a_backend_get_fresh_shots(ibm):
    sampler = backend()
    values = [copy.deepcopy(sampler).run([request()])[0].values for _ in range(2)]
    values.append(pickle.loads(pickle.dumps(sampler)).run([request()])[0].values)
    assert len({str(each.tolist()) for each in values}) == 3
    assert sampler.device.spent_seconds == pytest.approx(ibm.charged_seconds)


def test_resume_collects_without_the_program(ibm):
    leave_waiting(ibm)
    ibm.hold = True
    assert [job["state"] for job in resume_jobs(wait=False)] == ["queued"]
    ibm.hold = False
    (job,) = resume_jobs(progress=False)
    assert (job["state"], job["seconds"]) == ("done", ibm.charged_seconds)
    assert resume_jobs() == []
    ibm.outage = 10**6
    assert_right(measure(), request())


def test_cancel(ibm):
    for seed in range(3):
        leave_waiting(ibm, seed=seed)
    ibm.hold = True
    with pytest.raises(InputError, match="no job 'job-9'"):
        cancel_jobs(["job-1", "job-9"])
    assert [job["state"] for job in cancel_jobs(["job-1"])] == ["cancelled"]
    assert ibm.statuses == ["Queued", "Cancelled", "Queued"]
    assert [job["job_id"] for job in cancel_jobs()] == ["job-0", "job-2"]
    ibm.hold = False
    assert_right(measure(), request())
    assert ibm.statuses == ["Cancelled"] * 3 + ["Completed"]


def test_a_ledger_of_format_1_still_gives_its_shots(ibm, tmp_path):
    folder = shutil.copytree(FIXTURE, tmp_path / "old")
    assert_right(measure(ledger=folder), request())
    assert not ibm.requests
    assert [job["state"] for job in list_jobs(ledger=folder)] == ["failed", "done"]


def test_a_ledger_of_format_2_still_gives_its_shots(ibm, tmp_path):
    folder = shutil.copytree(FIXTURE.with_name("ledger-format-2"), tmp_path / "old")
    np.testing.assert_allclose(
        measure(ledger=folder), json.loads((folder / "values.json").read_text()), atol=1e-7
    )
    assert not ibm.requests


def test_listing_and_the_check_for_credentials_load_nothing_heavy(ibm, tmp_path, monkeypatch):
    monkeypatch.delenv("QISKIT_IBM_TOKEN")
    monkeypatch.setenv("RHOLINK_LEDGER", str(shutil.copytree(FIXTURE, tmp_path / "old")))
    program = (
        "import sys; from rholink.hardware.ibm import account, jobs; account.check_access('fake_fez');"
        "print(len(jobs.list_jobs()), {'torch', 'qiskit', 'numpy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "2 set()\n"


def test_a_newer_or_damaged_ledger_stops_the_run(ibm, tmp_path):
    ledger = Ledger(shutil.copytree(FIXTURE, tmp_path / "old"))
    with closing(sqlite3.connect(ledger.file)) as database:
        database.execute("PRAGMA user_version = 3")
    with pytest.raises(InputError, match="format 3"):
        measure(ledger=ledger.folder)
    ledger.file.write_text("no database" * 100)
    with pytest.raises(InputError, match="cannot be used"):
        measure(ledger=ledger.folder)
    assert not ibm.jobs


def test_the_default_ledger_is_the_users(ibm, tmp_path, monkeypatch):
    monkeypatch.delenv("RHOLINK_LEDGER")
    assert Ledger().folder == tmp_path / ".rholink" / "ledger"
    assert list_jobs() == []
