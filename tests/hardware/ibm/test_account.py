"""Credentials, instances, devices and the budget."""

import json
import os
import pickle
import re
from unittest.mock import Mock

import pytest

from rholink.hardware.ibm.account import account_file, check_access
from rholink.hardware.ibm.errors import BudgetError
from rholink.hardware.ibm.tracker import Tracker
from rholink.quantum.errors import InputError
from tests.hardware.ibm.programs import assert_right, backend, measure, request
from tests.ibm_stand_in import FREE, KEY, PAID


@pytest.fixture
def save_account(ibm, monkeypatch):
    def save(**fields):
        account = {"channel": "ibm_quantum_platform", "token": KEY, "url": os.environ["QISKIT_IBM_URL"]}
        account_file().parent.mkdir(exist_ok=True)
        account_file().write_text(json.dumps({"mine": account | fields}))

    monkeypatch.delenv("QISKIT_IBM_TOKEN")
    return save


def test_without_credentials_it_stops_at_once(ibm, save_account):
    with pytest.raises(InputError, match=r"QISKIT_IBM_TOKEN.*make run-ibm DEVICE=fake_fez"):
        backend(device="ibm_fez")
    save_account(channel="ibm_quantum")
    with pytest.raises(InputError, match="No IBM Quantum credentials"):
        check_access()
    account_file().write_text(f'{{"token": "{KEY}')
    with pytest.raises(InputError, match="damaged") as caught:
        check_access()
    assert caught.value.__context__ is None and not ibm.requests


def test_a_saved_account_on_the_open_plan(ibm, save_account):
    save_account()
    assert_right(measure(max_qpu_seconds=15), request())
    (job,) = ibm.jobs
    assert (job.instance, job.request["backend"], job.request["cost"]) == (FREE, "ibm_guadalupe", 15)
    assert "session_id" not in job.request


def test_a_paid_instance_must_be_named(ibm, monkeypatch):
    ibm.instances = [PAID]
    with pytest.raises(InputError, match="no free instance; it has paid-instance"):
        measure()
    with pytest.raises(InputError, match="no instances called 'other'"):
        measure(instance="other")
    assert not ibm.jobs
    measure(instance="paid-instance")
    monkeypatch.setenv("QISKIT_IBM_INSTANCE", PAID)
    measure(seed=1)
    assert [job.instance for job in ibm.jobs] == [PAID, PAID]


@pytest.mark.parametrize(
    "options, words",
    [
        ({"device": "ibm_nowhere"}, "it has ibm_guadalupe, ibm_lagos"),
        ({"device": "fake_nowhere"}, "Unknown device"),
        ({"max_qpu_seconds": float("nan")}, "max_qpu_seconds"),
        ({"optimization_level": 4}, "optimization_level"),
        ({"seed": -1}, "seed"),
        ({"twirl": True}, "option 'twirl'"),
        ({"shots": 10**12}, "fewer shots"),
    ],
)
def test_bad_options(ibm, options, words):
    with pytest.raises(InputError, match=words):
        measure(**options)
    assert not ibm.jobs


def test_a_circuit_wider_than_the_device(ibm):
    with pytest.raises(InputError, match="8 qubits and the device has 7"):
        measure(request(qubits=8), device="ibm_lagos")


def test_the_plan_comes_first_and_is_what_is_sent(ibm, capsys):
    plans = []
    measure(on_plan=lambda plan: plans.append((plan, len(ibm.jobs))), progress=True)
    ((plan, sent),) = plans
    assert (sent, plan.jobs, plan.shots, plan.executions) == (0, 1, 4000, ibm.jobs[0].executions)
    assert plan.device_seconds == pytest.approx(ibm.charged_seconds, abs=0.06)
    assert plan.circuits == sum(item.shape[0] for item in ibm.jobs[0].program.items)
    shown = capsys.readouterr()
    assert re.search(r"(?s)Plan for ibm_guadalupe.*queued, with 2 jobs.*done", shown.err) and not shown.out


@pytest.mark.parametrize("gradients", [False, True])
def test_a_refusal_names_settings_that_fit(ibm, gradients, monkeypatch):
    class Accepted(Exception):
        pass

    monkeypatch.setattr(Tracker, "send", Mock(side_effect=Accepted))

    def attempt(rows=300, shots=2000, **options):
        asked = request(rows)
        asked.inputs.requires_grad_(gradients)
        measure(asked, shots=shots, **{"max_qpu_seconds": 20} | options)

    with pytest.raises(BudgetError) as caught:
        attempt()
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.limit, error.available_seconds) == ("budget", 20) and error.needed_seconds > 40
    assert ("gradients" in str(error)) == gradients
    numbers = re.search(r"Use (\d+) rows in place of 300, or (\d+) shots .* of (\d+)\.$", str(error)).groups()
    for name, number in zip(("rows", "shots", "max_qpu_seconds"), numbers, strict=True):
        with pytest.raises(Accepted):
            attempt(**{name: int(number)})
    with pytest.raises(BudgetError):
        attempt(rows=int(1.3 * int(numbers[0])) + 2)


def test_several_runs_can_be_checked_before_the_first(ibm):
    sampler = backend()
    first, second = (sampler.plan([request(200, seed=seed)]) for seed in range(2))
    both = first + second
    assert (both.jobs, both.shots, both.depth) == (2, 400_000, first.depth)
    sampler.device.check(both)
    ibm.quota_seconds = 1.5 * first.device_seconds
    with pytest.raises(BudgetError, match=r"quota.*% of the rows or shots"):
        sampler.device.check(both)


def test_the_budget_is_for_the_backends_whole_life(ibm):
    sampler = backend(max_qpu_seconds=8)
    for seed in range(2):
        sampler.run([request(seed=seed)])
    with pytest.raises(BudgetError, match="budget of 8 s"):
        sampler.run([request(seed=2)])
    assert len(ibm.jobs) == 2 and ibm.charged_seconds <= 8
    assert ibm.jobs[1].request["cost"] <= 8 - ibm.jobs[0].seconds
