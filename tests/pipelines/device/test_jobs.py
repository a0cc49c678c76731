from pathlib import Path

from rholink.pipelines.cli import main


def test_jobs_are_listed_collected_and_cancelled(ibm, rholink, interrupt, sensing, capsys):
    command = ("evaluate", sensing, "--backend", "ibm", "--samples", 2)
    for seed in range(3):
        interrupt(*command, "--seed", seed)

    def states(*words):
        return {job["job_id"]: job["state"] for job in rholink("jobs", *words)["jobs"]}

    assert states() == dict.fromkeys(["job-0", "job-1", "job-2"], "queued")
    assert states("resume", "job-0") == {"job-0": "done"}
    ibm.hold = True
    assert states("cancel", "job-1") == {"job-1": "cancelled"}
    assert states("cancel", "--all") == {"job-2": "cancelled"}
    assert states("resume") == {}
    assert ibm.statuses == ["Completed", "Cancelled", "Cancelled"]
    assert not Path("runs").exists()

    asked = len(ibm.requests)
    assert main(["jobs"]) == 0
    first = capsys.readouterr().out.splitlines()[1].split()
    assert (first[0], *first[3:]) == ("job-0", "ibm_guadalupe", "done", *_cost(ibm.jobs[0]))
    assert len(ibm.requests) == asked
    assert rholink(*command)["device"]["job_ids"] == ["job-0"]


def _cost(job):
    return f"{job.executions:,}", f"{job.seconds:.1f}"
