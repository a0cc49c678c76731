"""Measuring probes on a device, and fitting its noise to them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from rholink.hardware.device import Batch
from rholink.hardware.fitting.fit import parts_of
from rholink.hardware.fitting.forecast import Forecast
from rholink.hardware.fitting.probes import probe_batches
from rholink.hardware.fitting.results import MeasuredCircuit, check_circuit, read_results
from rholink.hardware.ibm.account import AS_FITTED
from rholink.hardware.ibm.device import IBMDevice
from rholink.hardware.noise.fitted.patch import Patch
from rholink.hardware.shots.backend import ShotBackend
from rholink.hardware.shots.grouping import measurement_of
from rholink.pipelines.backends import BackendSettings
from rholink.pipelines.device.counts import CIRCUITS, write_circuits
from rholink.pipelines.device.origin import DeviceRecord
from rholink.pipelines.device.plan import PlannedRun, approve
from rholink.pipelines.device.sizing import largest_fitting
from rholink.pipelines.device.workload import Workload
from rholink.pipelines.runs import Run
from rholink.pipelines.settings import EvaluationSettings
from rholink.quantum.backend import Request

from .fitting import fit_circuits
from .results import Calibration
from .settings import MIN_CIRCUITS, ProbeSettings


def probe_device(
    workload: Workload, settings: ProbeSettings, where: BackendSettings, run: Run
) -> Calibration | PlannedRun:
    """Probes the qubits that the model trained for, or else the device's best for its circuits."""
    cases = EvaluationSettings(
        use="input",
        samples=min(settings.probes, len(workload.cases)),
        backend_shots=settings.shots,
        seed=settings.seed,
    )
    requests = workload.model.evaluation(workload.cases, cases).requests
    where = _on_best_qubits(where.placed(workload.home), requests, run)
    device = _open(where)
    patch = device.kept_patch
    assert patch is not None
    probes = partial(probe_batches, requests, patch, shots=settings.shots, seed=settings.seed)
    batches = probes(settings.probes)
    _check_fit(batches, patch)
    total = device.plan(batches)

    def cures(seconds: float) -> list[str]:
        def cost(count: int) -> float:
            return device.plan(probes(count)).device_seconds

        fewer = largest_fitting(cost, MIN_CIRCUITS, settings.probes, total.device_seconds, seconds)
        return [f"--probes {fewer}"] if fewer else []

    name = f"{settings.probes:,} probes of {workload.name}"
    plan = approve(device, {name: total}, total, cures=cures, dry_run=where.dry_run)
    if where.dry_run:
        return PlannedRun(simulated=plan.simulated, plan=plan)
    device.sample(batches)
    record = DeviceRecord.of(device)
    record.label_folder(run)
    write_circuits(run, device)
    circuits, noun = read_results(run.folder / CIRCUITS, device.target), f"probes of {workload.name}"
    chip = device.name.removesuffix(AS_FITTED)
    result = fit_circuits(circuits, chip, device.target, str(record.calibrated), noun, seed=settings.seed)
    return replace(result, plan=plan, probes=record)


def _check_fit(batches: list[Batch], patch: Patch) -> None:
    """Refuses probes that could not be fitted, while they have cost nothing."""
    circuits = []
    for batch in batches:
        placed = batch.template
        circuit = placed.circuit.assign_parameters(np.zeros(placed.circuit.num_parameters))
        check_circuit(circuit, placed.measured, patch.target)
        width = len(placed.measured)
        blank = MeasuredCircuit(circuit, placed.measured, 1, np.zeros(width), np.eye(width))
        circuits += [blank] * (len(batch.shots) * len(placed.bases))
    for part, own in parts_of(circuits, patch.device, patch.target).items():
        Forecast(own, part)


def _on_best_qubits(where: BackendSettings, requests: Sequence[Request], run: Run) -> BackendSettings:
    """The run keeps its first choice, since the next calibration could move it and waste the shots."""
    if where.kept_qubits or (where.device and _open(where).settings.qubits):  # A fitted device has its own.
        return where
    templates = [measurement_of(request.experiment).template for request in requests]
    widest = max(templates, key=lambda template: template.circuit.num_qubits)
    best = _open(replace(where, no_pack=True)).best_patch(widest)
    chosen = BackendSettings(device=where.device or best.device, kept_qubits=best.qubits)
    chosen = run.pinned("place", chosen) if where.buys_shots else chosen
    return replace(where, device=chosen.device, kept_qubits=chosen.kept_qubits)


def _open(where: BackendSettings) -> IBMDevice:
    return cast(IBMDevice, cast(ShotBackend, where.open()).device)
