"""`evaluate` and `predict` on IBM's devices: one plan, one budget and one pass for all that is asked."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import cast

from rholink.hardware.ibm.device import IBMDevice
from rholink.hardware.shots.backend import ShotBackend
from rholink.pipelines.backends import BackendSettings
from rholink.pipelines.evaluation import Evaluation
from rholink.pipelines.kind import Kind, Views
from rholink.pipelines.records import Record, inline, unsaved
from rholink.pipelines.runs import Run
from rholink.pipelines.settings import EvaluationSettings

from .counts import COUNTS, counts_file, write_circuits
from .origin import DeviceRecord
from .plan import PlannedRun, approve
from .sizing import Sizer
from .stages import ComparedStages, FittedStage, compare_stages
from .workload import Workload, requests_of


class MeasuredModel(Record):
    """`available` counts the cases that the run could choose from."""

    name: str
    available: int
    simulated: bool
    facts: Record = inline()
    compared: ComparedStages = inline()
    evaluation: Evaluation = unsaved()


class DeviceEvaluation(PlannedRun):
    """One model's results stand at the top, and those of several under their kinds."""

    device: DeviceRecord
    measured: MeasuredModel | dict[str, MeasuredModel] = inline()

    @property
    def models(self) -> list[MeasuredModel]:
        return list(self.measured.values()) if isinstance(self.measured, dict) else [self.measured]


class DevicePrediction(PlannedRun):
    device: DeviceRecord
    prediction: Record = inline()
    kind: str
    views: Views = unsaved()


class DeviceRun:
    """A run whose plan has passed. Nothing is sent before `evaluate` or `predict`."""

    def __init__(
        self, workloads: Sequence[Workload], settings: EvaluationSettings, where: BackendSettings
    ) -> None:
        where = where.placed(workloads[0].home)
        self._workloads, self._backend = workloads, cast(ShotBackend, where.open())
        self._device = cast(IBMDevice, self._backend.device)
        self._settings = replace(settings, backend_shots=self._backend.shots)
        sizer = Sizer(workloads, self._settings, where, self._backend)
        self._parts = sizer.parts()
        for evaluation in (part for each in self._parts for part in each.values()):
            evaluation.check_backend(self._backend)
        # The whole comes last, since a plan settles on the device whose shots the ledger holds.
        plans = {
            name: self._backend.plan(part.requests) for each in self._parts for name, part in each.items()
        }
        total, *others = plans.values()
        if others:
            total = self._backend.plan(requests_of(self._parts))
        cures = partial(sizer.cures, total.device_seconds)
        plan = approve(self._device, plans, total, cures=cures, dry_run=where.dry_run)
        self.planned = PlannedRun(simulated=plan.simulated, plan=plan)

    def evaluate(self, run: Run) -> DeviceEvaluation:
        answers = iter(self._backend.run(requests_of(self._parts)))
        device, measured = self._save(run), {}
        for workload, parts in zip(self._workloads, self._parts, strict=True):
            test, *training = parts.values()
            results = list(itertools.islice(answers, len(test.requests)))
            compared = compare_stages(test, results, self._backend)
            if workload.refit:
                rows, seen = training[0].cases, list(itertools.islice(answers, len(training[0].requests)))
                refitted = workload.refit.how.fit(workload.model, rows, seen)
                refitted.save(run.folder / "model")
                summary = refitted.evaluation(test.cases, self._settings).summary(test.outcomes(results))
                compared.stages["refitted"] = FittedStage(summary=summary, training_rows=len(rows))
            measured[test.subject.kind] = MeasuredModel(
                name=workload.name,
                available=len(workload.cases),
                simulated=device.simulated,
                facts=test.facts(),
                compared=compared,
                evaluation=test,
            )
        shown = measured if len(measured) > 1 else measured.popitem()[1]
        return DeviceEvaluation(**vars(self.planned), device=device, measured=shown)

    def predict(self, kind: Kind, run: Run) -> DevicePrediction:
        """The one model's own `predict`, which asks for the very circuits that were planned."""
        (workload,), (evaluation,) = self._workloads, self._parts[0].values()
        prediction = kind.predict(workload.model, workload.cases, self._settings, self._backend, run)
        return DevicePrediction(
            **vars(self.planned),
            device=self._save(run),
            prediction=prediction,
            kind=evaluation.subject.kind,
            views=kind.prediction_views,
        )

    def _save(self, run: Run) -> DeviceRecord:
        record = DeviceRecord.of(self._device)
        record.label_folder(run)
        write_circuits(run, self._device)
        named = [
            (each.name, list(parts.values()))
            for each, parts in zip(self._workloads, self._parts, strict=True)
        ]
        run.write_bytes(COUNTS, counts_file(named, self._device.record()))
        return record
