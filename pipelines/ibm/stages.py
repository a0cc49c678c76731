"""One model's scores side by side: exact, as the calibration predicts, and as measured."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rholink.hardware.device import Array
from rholink.hardware.ibm.device import IBMDevice
from rholink.hardware.noisy_engine import NoisyEngine
from rholink.pipelines.noise.fit import fit_expectations
from rholink.pipelines.records import to_data
from rholink.pipelines.sensing.scoring import raw_results
from rholink.quantum.backend import Result
from rholink.quantum.errors import InputError

from .loads import Load, Outcome

_MAX_PREDICTION_SECONDS = 120
_BINS = 10


def compare_stages(
    load: Load, results: Sequence[Result], device: IBMDevice, *, corrected: bool
) -> dict[str, Any]:
    """The scores of the last stage, with `stages` and the ε fitted to the raw values.

    Args:
        results: The device's answers to the load's first part.
        corrected: Whether its backend corrects readout error.
    """
    exact, mixed, raw = load.simulate(None), load.mixed_values(), raw_results(results)
    outcomes, unpredicted = {}, None
    try:
        outcomes["predicted_raw"] = _predict(load, device, readout=True)
        if corrected:
            outcomes["predicted_corrected"] = _predict(load, device, readout=False)
    except InputError as error:  # A device can run circuits that are too wide to simulate with noise.
        unpredicted = str(error)
    outcomes["raw"] = last = load.judge(raw or results)
    if raw:
        outcomes["corrected"] = last = load.judge(results)
    stages = {"exact": exact.scores}
    for name, outcome in outcomes.items():
        fit = fit_expectations(exact.values, outcome.values, outcome.errors, mixed)
        shifts = _shifts(exact.values - mixed, outcome.values - exact.values)
        stages[name] = {**outcome.scores, "fit": to_data(fit), "shifts": shifts}
    return {
        **last.scores,
        "exact_accuracy": exact.scores["test_accuracy"],
        "fit": stages["raw"]["fit"],
        "stages": stages,
        "unpredicted": unpredicted,
    }


def _predict(load: Load, device: IBMDevice, *, readout: bool) -> Outcome:
    engine = NoisyEngine(device.noise(readout=readout))
    seconds = engine.plan(next(iter(load.parts.values()))).cpu_seconds
    if seconds > _MAX_PREDICTION_SECONDS:
        raise InputError(
            f"Simulating these circuits with noise would take about {seconds / 60:,.0f} minutes."
        )
    return load.simulate(engine)


def _shifts(signal: Array, shift: Array) -> dict[str, list[float]]:
    """The mean shift from the exact values, in equal groups by the exact value's distance from I/n."""
    signal, shift = signal.ravel(), shift.ravel()
    groups = np.array_split(np.argsort(signal), int(np.clip(len(signal) // 5, 1, _BINS)))
    return {
        "signal": [float(signal[each].mean()) for each in groups],
        "shift": [float(shift[each].mean()) for each in groups],
        "error": [float(shift[each].std() / max(len(each) - 1, 1) ** 0.5) for each in groups],
    }
