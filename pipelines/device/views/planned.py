"""A plan, and the jobs that carried it out."""

from rholink.pipelines.device.counts import COUNTS
from rholink.pipelines.device.origin import DeviceRecord
from rholink.pipelines.device.plan import PlannedRun
from rholink.pipelines.report.page import Section, Table


def summary(result: PlannedRun) -> Table:
    return result.plan.table(*result.remarks, "Nothing was sent.")


def sections(result: PlannedRun, text: str = "") -> list[Section]:
    return [Section("Plan", text, [result.plan.table(*result.remarks)], folded=True)]


def jobs_section(result: PlannedRun, device: DeviceRecord) -> Section:
    rows = [
        [
            job.job_id,
            job.device,
            job.calibrated,
            job.executions,
            f"{'about ' * job.seconds_estimated}{job.seconds:.1f}",
            "nobody: simulated" if device.simulated else "an earlier run" if job.from_ledger else "this run",
        ]
        for job in device.jobs
    ]
    jobs = Table(["Job", "Device", "Calibrated", "Executions", "Seconds", "Bought by"], rows)
    text = f"The circuits used {len(device.qubits)} of the device's qubits. {COUNTS} has the raw counts."
    if device.simulated:
        text += " A rehearsal simulates no crosstalk, twirling or decoupling."
    return Section("Plan and jobs", f"{device.text}\n\n{text}", [result.plan.table(), jobs], folded=True)
