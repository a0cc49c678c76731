"""The noise study on an IBM device: one pass for the probes and one for each task, all priced first."""

from collections.abc import Sequence

from rholink.hardware.ibm.device import IBMDevice
from rholink.hardware.ibm.orders import JOB_SECONDS
from rholink.hardware.shots.backend import ShotBackend
from rholink.pipelines.noise.cost import describe_task, judge_cost, predict_epsilons
from rholink.pipelines.noise.findings import Examiner
from rholink.pipelines.noise.probes import ProbeFacts, Probes
from rholink.pipelines.noise.settings import DEFAULT_DIMENSION, DEPTHS, check_shots
from rholink.pipelines.noise.study import NoiseEntry, NoiseStudy
from rholink.pipelines.noise.tasks import Task
from rholink.pipelines.noise.verdicts import span
from rholink.pipelines.records import inline
from rholink.quantum.backend import Backend, Plan
from rholink.quantum.errors import InputError

from .origin import DeviceRecord
from .plan import PlannedRun, approve


class NoisePlan(PlannedRun):
    """The probes have an ε for each depth, and a task one for each circuit."""

    probes: ProbeFacts = inline()
    predicted_epsilons: dict[str, list[float]]

    @property
    def remarks(self) -> list[str]:
        parts = "; ".join(f"{name} {span(each)}" for name, each in self.predicted_epsilons.items())
        return [f"The predicted ε, for the probes over their depths: {parts}."]


class DeviceNoiseStudy(NoisePlan):
    device: DeviceRecord
    study: NoiseStudy = inline()


def study_device(
    backend: Backend,
    *,
    dimension: int = DEFAULT_DIMENSION,
    tasks: Sequence[Task] = (),
    seed: int = 0,
    dry_run: bool = False,
    progress: bool = False,
) -> NoisePlan:
    """Takes `get_backend("ibm", …)`. Unless it is a dry run, the result is a `DeviceNoiseStudy`."""
    if not isinstance(backend, ShotBackend) or not isinstance(device := backend.device, IBMDevice):
        raise InputError("study_device needs the backend 'ibm'. For simulated noise, use study_noise.")
    check_shots(shots := backend.shots)
    examiner, noise = Examiner(Probes(dimension, seed), seed), device.noise()
    plans = {"probes": device.plan(examiner.probes.batches(shots, DEPTHS))}
    predicted = {"probes": [examiner.predict(noise, depth) for depth in DEPTHS]}
    for number, task in enumerate(tasks, start=1):
        name = task.evaluation.subject.kind + f" {number}" * (len(tasks) > 1)
        plans[name], predicted[name] = backend.plan(task.requests), predict_epsilons(task, noise)
    # The device checks each pass, but would buy the first before it refused the second.
    total = sum(plans.values(), Plan(gates=0))

    def cures(seconds: float) -> list[str]:
        fewer = "--shots, --samples or --qubits" if tasks else "--shots or --qubits"
        return [f"fewer {fewer}"] * (seconds > total.jobs * JOB_SECONDS)

    plan = approve(device, plans, total, cures=cures, dry_run=dry_run, progress=progress)
    probes = examiner.probes.describe(shots)
    planned = NoisePlan(probes=probes, simulated=device.simulated, plan=plan, predicted_epsilons=predicted)
    if dry_run:
        return planned
    findings = examiner.examine(device, shots, noise)
    costs = [judge_cost(task, backend.run(task.requests), noise) for task in tasks]
    noises = [NoiseEntry(name=device.name, findings=findings, by_strength=[], costs=costs)]
    study = NoiseStudy(
        probes=probes, tasks=list(map(describe_task, tasks)), noises=noises, origin=findings.origin
    )
    return DeviceNoiseStudy(**vars(planned), device=DeviceRecord.of(device), study=study)
