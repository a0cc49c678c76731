"""One model's scores side by side: exact, as the calibration predicts, and as measured."""

from collections.abc import Sequence
from typing import cast

import numpy as np
import torch

from rholink.hardware.device import Array
from rholink.hardware.ibm.device import IBMDevice
from rholink.hardware.noisy_engine import NoisyEngine
from rholink.hardware.shots.backend import ShotBackend
from rholink.pipelines.evaluation import Evaluation, Stage, Summary, score_stages
from rholink.pipelines.noise.fit import Fit, fit_expectations
from rholink.pipelines.records import Record, inline, optional
from rholink.pipelines.scores import Score
from rholink.quantum.backend import Result
from rholink.quantum.errors import InputError

_MAX_PREDICTION_SECONDS = 120
_BINS = 10


class Shifts(Record):
    """The mean shift from the exact values, in equal groups by the exact value's distance from I/n."""

    signal: list[float]
    shift: list[float]
    error: list[float]


class FittedStage(Record):
    """`change` is each score less the exact one, paired case by case."""

    summary: Summary = inline()
    change: dict[str, Score] | None = optional()
    fit: Fit | None = optional()
    shifts: Shifts | None = optional()
    training_rows: int | None = optional()


class ComparedStages(Record):
    """The scores of the best measured stage, and the ε fitted to the raw one.

    Attributes:
        unpredicted: Why the calibration's noise was not simulated, if it was not.
    """

    best: Summary = inline()
    exact_accuracy: float | None
    exact_error: float | None = optional()
    fit: Fit
    stages: dict[str, FittedStage]
    unpredicted: str | None


def compare_stages(evaluation: Evaluation, results: Sequence[Result], backend: ShotBackend) -> ComparedStages:
    """Takes an IBM backend's answers to the evaluation's requests."""
    device = cast(IBMDevice, backend.device)
    run, stages, unpredicted = score_stages(evaluation, results), {}, None
    try:
        stages["predicted_raw"] = run.predicted(_engine(evaluation, device, readout=True))
        # The calibration predicts what readout correction leaves, and not what extrapolation does.
        if evaluation.mitigable and backend.correct_readout and not backend.extrapolation:
            stages["predicted_corrected"] = run.predicted(_engine(evaluation, device, readout=False))
    except InputError as error:  # A device can run circuits that are too wide to simulate with noise.
        unpredicted = str(error)
    mitigated = "extrapolated" if backend.extrapolation else "corrected"
    stages |= {"raw": run.raw} | ({mitigated: run.corrected} if run.corrected else {})
    fitted = {name: _fitted(stage, run.exact, overshoot=name == mitigated) for name, stage in stages.items()}
    exact, fit = {key: score.value for key, score in run.exact.summary.scores().items()}, fitted["raw"].fit
    assert fit is not None
    return ComparedStages(
        best=run.best.summary,
        exact_accuracy=exact.get("test_accuracy"),
        exact_error=exact.get("test_error"),
        fit=fit,
        stages={"exact": FittedStage(summary=run.exact.summary), **fitted},
        unpredicted=unpredicted,
    )


def _engine(evaluation: Evaluation, device: IBMDevice, *, readout: bool) -> NoisyEngine:
    engine = NoisyEngine(device.noise(readout=readout))
    if (seconds := engine.plan(evaluation.requests).cpu_seconds) > _MAX_PREDICTION_SECONDS:
        raise InputError(
            f"Simulating these circuits with noise would take about {seconds / 60:,.0f} minutes."
        )
    return engine


def _fitted(stage: Stage, exact: Stage, *, overshoot: bool) -> FittedStage:
    def joined(parts: Sequence[torch.Tensor]) -> Array:
        """The values in one row share their shots."""
        whole = torch.hstack(list(parts)).detach().double().numpy()
        return whole.reshape(-1, stage.evaluation.shared_outputs() or whole.shape[1])

    ideal, values = (joined([outcome.values for outcome in each.outcomes]) for each in (exact, stage))
    errors = [outcome.errors for outcome in stage.outcomes if outcome.errors is not None]
    mixed = joined(stage.evaluation.mixed())
    signal, shift = (ideal - mixed).ravel(), (values - ideal).ravel()
    groups = np.array_split(np.argsort(signal), int(np.clip(len(signal) // 5, 1, _BINS)))
    shifts = Shifts(
        signal=[float(signal[each].mean()) for each in groups],
        shift=[float(shift[each].mean()) for each in groups],
        error=[float(shift[each].std() / max(len(each) - 1, 1) ** 0.5) for each in groups],
    )
    fit = fit_expectations(ideal, values, joined(errors) if errors else None, mixed, overshoot=overshoot)
    return FittedStage(summary=stage.summary, change=stage.scores.minus(exact.scores), fit=fit, shifts=shifts)
