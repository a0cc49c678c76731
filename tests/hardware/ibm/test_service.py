"""Whatever IBM's service answers, a run ends in the right result or a clear error."""

import pytest

from rholink.hardware.ibm import cloud, tracker
from rholink.hardware.ibm.errors import BudgetError, JobError, ServiceError
from rholink.hardware.ibm.jobs import cancel_jobs, list_jobs, resume_jobs
from tests.hardware.ibm.programs import assert_right, backend, leave_waiting, measure, request


@pytest.mark.parametrize("unit_seconds", [60, 20])
def test_resource_units_alone_give_the_bill_and_the_quota(ibm, unit_seconds):
    ibm.seconds_fields, ibm.max_shots, ibm.unit_seconds = False, False, unit_seconds
    ibm.quota_seconds, ibm.execution_seconds = 8, 0.001
    assert_right(measure(), request())
    (job,) = list_jobs()
    assert (job["seconds"], job["seconds_estimated"]) == (ibm.charged_seconds, False)
    assert job["resource_units"] == ibm.charged_seconds / unit_seconds
    with pytest.raises(BudgetError, match="quota has") as caught:
        measure(seed=1)
    assert caught.value.quota_seconds == pytest.approx(8 - ibm.charged_seconds)


def test_a_quota_that_is_not_given_is_unknown(ibm):
    lines = []
    with pytest.raises(BudgetError) as caught:
        measure(instance="paid-instance", max_qpu_seconds=1, progress=lines.append)
    assert caught.value.quota_seconds is None and any("no quota" in line for line in lines)


@pytest.mark.parametrize("looks", [3, 10**6])
def test_the_budget_waits_for_a_pending_bill(ibm, monkeypatch, looks):
    monkeypatch.setattr(tracker, "_LOOKS_AT_A_BILL", 4)
    ibm.pending_bills, ibm.execution_seconds = looks, 0.002
    sampler = backend(max_qpu_seconds=10)
    assert_right(sampler.run([request()])[0].values, request())
    assert list_jobs()[0]["seconds_estimated"]
    with pytest.raises(BudgetError if looks == 3 else ServiceError, match=r"budget of 10 s|still pending"):
        sampler.run([request()])
    ibm.pending_bills = 0
    resume_jobs()
    assert [(job["seconds"], job["seconds_estimated"]) for job in list_jobs()] == [
        (ibm.charged_seconds, False)
    ]


def test_a_pending_bill_does_not_hold_up_the_backward_pass(ibm):
    ibm.pending_bills, asked = 10**6, request(1)
    asked.inputs.requires_grad_()
    measure(asked).sum().backward()
    assert len(ibm.jobs) == 2 and sum(job.request["cost"] for job in ibm.jobs) <= 60


def test_a_pending_bill_does_not_hold_up_the_next_run(ibm):
    ibm.pending_bills, sampler = 10**6, backend()
    for seed in range(2):
        assert_right(sampler.run([request(seed=seed)])[0].values, request(seed=seed))
    assert ibm.jobs[0].request["cost"] <= 3 * backend(seed=1).plan([request()]).device_seconds + 10


def test_a_job_that_stays_empty_is_paid_for_once_unless_asked(ibm, monkeypatch):
    ibm.empty_results = 10**6
    for _ in range(2):
        with pytest.raises(JobError, match=r"job-0 .* no results\. IBM charges .* --fresh"):
            measure()
    with pytest.raises(JobError, match="job-1"):
        measure(request(seed=1))
    with pytest.raises(JobError, match="job-2"):
        measure(fresh=True)
    monkeypatch.setattr("rholink.hardware.ibm.job.RECENT_DAYS", 0)
    with pytest.raises(JobError, match="job-3"):
        measure()


def test_results_that_come_late_are_waited_for(ibm):
    ibm.empty_results = 2
    assert_right(measure(), request())


def test_a_job_without_results_fails_alone_and_is_not_bought_again_if_they_turn_up(ibm):
    for seed in range(2):
        leave_waiting(ibm, seed=seed)
    ibm.empty_results = 10**6
    with pytest.raises(JobError, match=r"job-0 .* gave no results"):
        measure()
    ibm.hold = True
    cancel_jobs()
    assert [job["state"] for job in list_jobs()] == ["failed", "cancelled"]
    ibm.empty_results = 0
    assert_right(measure(), request())
    assert len(ibm.jobs) == 2


def test_a_list_of_devices_that_never_comes_times_out(ibm, monkeypatch):
    monkeypatch.setattr(cloud, "_TIMEOUTS", (10, 0.1))
    ibm.hangs = 10**6
    with pytest.raises(ServiceError, match="timed out"):
        measure()


def test_other_jobs_are_left_alone_when_the_tag_filter_is_ignored(ibm, monkeypatch):
    monkeypatch.setattr(cloud, "_PAGE", 2)
    measure(request(seed=1))
    leave_waiting(ibm, request(seed=2))
    ibm.ignores_tags, ibm.faults, ibm.hold = True, ["lost", "502"], True
    leave_waiting(ibm)
    assert ibm.statuses == ["Completed", "Queued", "Queued"]
    resume_jobs(progress=False)
    assert_right(measure(), request())
    assert ibm.statuses == ["Completed"] * 3


@pytest.mark.parametrize("shown_in", ["list", "status"])
def test_a_paused_device_is_passed_over_or_reported_before_queueing(ibm, shown_in):
    ibm.paused, sent = {"ibm_guadalupe": shown_in}, []
    assert backend().device.name == "ibm_lagos"
    measure(
        device="ibm_guadalupe", progress=lambda line: "maintenance" in line and sent.append(len(ibm.jobs))
    )
    assert sent == [0]


def test_a_device_that_rests_long_is_passed_over_and_priced(ibm):
    ibm.rests = {"ibm_guadalupe": 4000}
    assert backend().device.name == "ibm_lagos"
    plan = backend(device="ibm_guadalupe").plan([request()])
    measure(device="ibm_guadalupe")
    assert plan.device_seconds == pytest.approx(ibm.charged_seconds, rel=0.01)
