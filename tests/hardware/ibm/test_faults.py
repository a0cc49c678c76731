"""Each fault ends in the right result or a clear error, with nothing lost and nothing run twice."""

import logging
import os
import pickle
import signal
import time
import traceback
from http.client import HTTPConnection

import pytest
import torch

from rholink.hardware.ibm import cloud, orders
from rholink.hardware.ibm.errors import BudgetError, JobError, ServiceError
from rholink.hardware.ibm.jobs import list_jobs
from tests.hardware.ibm.programs import assert_right, backend, in_process, leave_waiting, measure, request
from tests.ibm_stand_in import KEY


@pytest.mark.parametrize(
    "faults", [["502"], ["drop"], ["lost"], ["429", "429", "429"], ["429", "lost", "502"]]
)
def test_a_troubled_submission_runs_once(ibm, faults):
    ibm.faults = list(faults)
    assert_right(measure(), request())
    assert ibm.statuses == ["Completed"]


def test_a_duplicate_is_cancelled(ibm):
    ibm.faults = ["duplicate"]
    assert_right(measure(), request())
    assert ibm.statuses == ["Cancelled", "Completed"]
    assert [(job["job_id"], job["duplicates"]) for job in list_jobs()] == [("job-1", ["job-0"])]


@pytest.mark.parametrize("resumed", [False, True])
def test_a_request_that_arrives_after_its_repeat_is_cancelled(ibm, monkeypatch, resumed):
    late = []
    ibm.faults = [late.append]
    if resumed:
        with monkeypatch.context() as patch, pytest.raises(ServiceError, match="same command again"):
            patch.setattr(cloud, "PAUSES", ())
            measure()
        assert backend().plan([request()]).jobs == 1
    assert_right(measure(progress=lambda line: "queued" in line and late.pop()()), request())
    assert ibm.statuses == ["Completed", "Cancelled"]


def test_a_refused_job_is_not_counted(ibm):
    ibm.faults, sampler = ["400"], backend()
    with pytest.raises(ServiceError, match=r"did not take the job.*Fault 400"):
        sampler.run([request()])
    assert sampler.device.spent_seconds == 0
    assert [job["state"] for job in list_jobs()] == ["unsent"]
    assert_right(sampler.run([request()])[0].values, request())


@pytest.mark.parametrize("moment", ["Plan for", "queued"])
def test_an_expired_access_token_is_renewed(ibm, moment):
    assert_right(measure(progress=lambda line: moment in line and ibm.expire_tokens()), request())
    assert ibm.statuses == ["Completed"]


def test_a_key_that_expires_in_the_queue(ibm, monkeypatch):
    def revoke(line):
        if "queued" in line:
            ibm.key = "another-key"
            ibm.expire_tokens()

    with pytest.raises(ServiceError, match="refused the API key"):
        measure(progress=revoke)
    monkeypatch.setenv("QISKIT_IBM_TOKEN", ibm.key)
    assert_right(measure(), request())
    assert ibm.statuses == ["Completed"]


@pytest.mark.parametrize("requests", [3, 10**6])
def test_a_lost_connection_in_the_queue(ibm, requests):
    def cut(line):
        ibm.outage += requests * ("queued" in line)

    if requests > 3:
        with pytest.raises(ServiceError, match="no job is lost"):
            measure(progress=cut)
        ibm.outage = 0
    assert_right(measure(progress=requests == 3 and cut), request())
    assert ibm.statuses == ["Completed"]


@pytest.mark.parametrize(
    "fault, words", [("fail", "failed: The control electronics"), ("cancel", "was cancelled")]
)
def test_running_again_buys_only_what_a_lost_job_held(ibm, monkeypatch, fault, words):
    monkeypatch.setattr(orders, "MAX_EXECUTIONS", 3000)
    asked, ibm.faults = request(8), [None, fault]
    with pytest.raises(JobError, match=f"Job job-1 on ibm_guadalupe {words}"):
        measure(asked)
    sent, plan = len(ibm.jobs), backend().plan([asked])
    assert ibm.statuses.count("Completed") == sent - 1 >= 1
    assert plan.shots + plan.stored_shots == 8000 and plan.stored_shots >= 3000
    assert_right(measure(asked), asked)
    assert sum(job.executions for job in ibm.jobs[sent:]) == plan.executions


def test_a_job_that_runs_too_long_is_stopped_at_the_budget(ibm):
    ibm.execution_seconds = 0.01
    with pytest.raises(JobError, match=r"RAN TOO LONG.*raise max_qpu_seconds"):
        measure(max_qpu_seconds=10)
    assert ibm.charged_seconds == 10
    assert_right(measure(), request())


def test_an_exhausted_quota(ibm):
    ibm.quota_seconds = 4
    first = measure()
    with pytest.raises(BudgetError, match="quota has") as caught:
        measure(seed=1)
    assert caught.value.limit == "quota" and "max_qpu_seconds" not in str(caught.value)
    ibm.quota_seconds = ibm.charged_seconds
    assert torch.equal(measure(), first)
    assert len(ibm.jobs) == 1


def test_queued_jobs_count_against_the_quota(ibm):
    ibm.quota_seconds = 5
    leave_waiting(ibm)
    with pytest.raises(BudgetError, match="quota has"):
        measure(seed=1)


def test_ctrl_c_and_then_another_least_busy_device_and_calibration(ibm):
    ibm.misread = lambda qubit: (0.0, 0.05 * (qubit % 3))
    leave_waiting(ibm)
    ibm.devices["ibm_guadalupe"], ibm.broken = 99, {1, 2, 3}
    sampler = backend()
    assert sampler.device.name == "ibm_lagos"
    (result,) = sampler.run([request()])
    assert_right(result.values, request(), shots=700)
    assert "ibm_guadalupe" in result.origin
    assert ibm.statuses == ["Completed"]


@pytest.fixture
def start(ibm, context):
    started = []

    def run(**options):
        answers = context.SimpleQueue()
        started.append(context.Process(target=in_process, args=(dict(os.environ), answers), kwargs=options))
        started[-1].start()
        return started[-1], answers

    yield run
    for process in started:
        process.kill()
        process.join()


@pytest.mark.parametrize("moment", ["before", "on the way", "accepted", "after"])
def test_sigkill_around_the_submission(ibm, start, moment):
    def kill(accept):
        process.kill()
        if moment == "accepted":
            accept()

    die_at = {"before": "add", "after": "update"}.get(moment)
    ibm.faults = [] if die_at else [kill]
    process, _ = start(die_at=die_at)
    process.join(120)
    assert process.exitcode == -signal.SIGKILL
    assert [job["state"] for job in list_jobs()] == ["queued" if moment == "after" else "sending"]
    assert_right(measure(), request())
    assert ibm.statuses == ["Completed"]


def test_two_processes_share_one_job(ibm, start):
    ibm.hold = True
    runs = [start(), start()]
    while ibm.requests.count(("GET", "/experimental/jobs")) < 10 and all(each.is_alive() for each, _ in runs):
        time.sleep(0.05)
    ibm.hold = False
    for process, _ in runs:
        process.join(120)
        assert process.exitcode == 0
    first, second = (answers.get() for _, answers in runs)
    assert first == second
    assert_right(first, request())
    assert ibm.statuses == ["Completed"]


def test_no_secret_gets_out(ibm, tmp_path, caplog, capfd, recwarn, monkeypatch):
    """The stand-in repeats the key and the access token in its errors."""
    monkeypatch.setattr(HTTPConnection, "debuglevel", 0)  # Restored, since IBM's SDK raises it for good.
    monkeypatch.setattr(logging.getLogger("qiskit_ibm_runtime"), "propagate", True)
    for name in ("qiskit_ibm_runtime", "ibm-cloud-sdk-core", "urllib3"):
        caplog.set_level(logging.DEBUG, name)
    sampler, seen = backend(progress=True), []

    def fails():
        with pytest.raises(ServiceError) as caught:
            sampler.run([request()])
        assert caught.value.__context__ is None or isinstance(caught.value.__context__, ServiceError)
        report = traceback.TracebackException.from_exception(caught.value, capture_locals=True)
        seen.append("".join(report.format()))

    ibm.faults = ["400", "429", "fail", "502"]
    fails()
    fails()
    ibm.expire_tokens()
    sampler.run([request()])
    ibm.key = "another-key"
    ibm.expire_tokens()
    fails()
    seen += [
        caplog.text,
        *capfd.readouterr(),
        *map(str, recwarn),
        str(sampler.device.record()),
        str(list_jobs()),
    ]
    seen += [repr(vars(sampler.device)), str(pickle.dumps(sampler))]
    seen += [str(file.read_bytes()) for file in tmp_path.rglob("*") if file.is_file()]
    assert "[hidden]" in caplog.text and "[hidden]" in seen[0]
    assert not [text for text in seen for secret in (KEY, *ibm.tokens) if secret in text]
