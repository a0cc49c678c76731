"""From a results file to a fitted device, scored on circuits that the fit did not see."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from qiskit.transpiler import Target

from rholink.hardware.fitting.fit import PartFit, fitted_device, job_numbers, parts_of, qubits_of
from rholink.hardware.fitting.results import MeasuredCircuit, read_results
from rholink.hardware.ibm.account import chip_name
from rholink.hardware.noise.fake_devices import fake_calibration_date, fake_target
from rholink.hardware.noise.fitted.file import fitted_device_text
from rholink.hardware.noise.fitted.patch import describe_qubits
from rholink.hardware.noise.names import FITTED_FILE, fake_device_folders
from rholink.pipelines.files import public_name
from rholink.pipelines.runs import Run
from rholink.quantum.errors import InputError, check_seed

from .causes import causes_of
from .results import Calibration
from .scoring import predictions_of, scores_of
from .settings import MIN_CIRCUITS

PREDICTIONS = "predictions.csv"
_HELD_OUT_SHARE = 5
_UNSURE_SHOTS = 1000


def calibrate(
    results: str | Path, device: str, *, test: str | Path | None = None, seed: int = 0
) -> Calibration:
    """Fits a device's noise to a results file.

    Args:
        device: Such as "ibm_algiers". The fit starts from the calibration that Qiskit ships for it.
        test: A results file to score the fit on. Without it, a fifth of the circuits are held out for the
            scores, and the fit that is returned then takes those in too.
    """
    check_seed(seed)
    device = str(device).strip().lower()
    if (fake := f"fake_{chip_name(device)}") not in fake_device_folders():
        raise InputError(
            f"Qiskit ships no calibration of {device!r} to start from. Name a device such as ibm_fez, or "
            "measure it with `rholink calibrate --backend ibm`."
        )
    target, device = fake_target(fake), device if device != chip_name(device) else f"ibm_{device}"
    circuits, held_out = read_results(results, target), read_results(test, target) if test else None
    where = f"circuits in {public_name(results)}"
    return fit_circuits(
        circuits, device, target, fake_calibration_date(fake), where, test=held_out, seed=seed
    )


def fit_circuits(
    circuits: Sequence[MeasuredCircuit],
    device: str,
    target: Target,
    calibrated: str,
    noun: str,
    *,
    test: Sequence[MeasuredCircuit] | None = None,
    seed: int = 0,
) -> Calibration:
    """`noun` says what the circuits are, after their number."""
    if len(circuits) < MIN_CIRCUITS:
        raise InputError(f"A fit needs at least {MIN_CIRCUITS} circuits, and there are {len(circuits)}.")
    _check_repeats(circuits)
    parts, jobs = parts_of(circuits, device, target), int(job_numbers(circuits).max()) + 1
    generator, fits, trials = np.random.default_rng(seed), [], []
    if test:
        _check_test(test, circuits, [set(patch.qubits) for patch in parts])
    for patch, own in parts.items():
        if test:
            known, unseen = own, [each for each in test if qubits_of(each)[0] in patch.qubits]
        else:
            known, unseen = _split(own, generator)
        fit = PartFit(known, patch)
        trials += [(fit, unseen)] if unseen else []
        fits.append(fit if len(known) == len(own) else PartFit(own, patch, start=fit))
    if not trials:
        raise InputError(
            f"Each group of qubits has fewer than {_HELD_OUT_SHARE} distinct circuits. Give more."
        )
    simulated = any(each.simulated for each in circuits)
    noise = fitted_device(fits, f"{len(circuits):,} {'simulated ' * simulated}{noun}", calibrated)
    predictions = predictions_of(trials)
    which = "those of the test file" if test else "the latest fifth" if jobs > 1 else "a random fifth"
    tested = [fit.drifted for fit in fits if fit.drift_log_odds is not None]
    return Calibration(
        device=device,
        qubits=list(noise.patch.qubits),
        calibrated=calibrated,
        fitted_to=noise.fitted_to,
        simulated=simulated,
        circuits=len(circuits),
        jobs=jobs,
        drifted=any(tested) if tested else None,
        held_out=scores_of(predictions, which),
        causes=causes_of(fits),
        predictions=predictions,
        noise=noise,
    )


def save(result: Calibration, run: Run) -> None:
    run.write_bytes(FITTED_FILE, fitted_device_text(result.noise).encode())
    run.write_csv(PREDICTIONS, result.predictions)


def _split(
    circuits: list[MeasuredCircuit], generator: np.random.Generator
) -> tuple[list[MeasuredCircuit], list[MeasuredCircuit]]:
    """A fit is there to predict later jobs, so the last are held out. A circuit's repeats stay with it."""
    shuffled = generator.permutation(len(circuits))
    order = shuffled[np.argsort(job_numbers(circuits)[shuffled], kind="stable")]
    distinct = list(dict.fromkeys(circuits[index].identity for index in order))
    unseen = set(distinct[len(distinct) - len(distinct) // _HELD_OUT_SHARE :])
    return [c for c in circuits if c.identity not in unseen], [c for c in circuits if c.identity in unseen]


def _check_repeats(circuits: Sequence[MeasuredCircuit]) -> None:
    """Results that count twice would shrink every error bar. Nearly sure outcomes do repeat by chance."""
    unsure = [each for each in circuits if each.shots * (1 - each.z**2).sum() > _UNSURE_SHOTS]
    first: dict[tuple[int, bytes], int] = {}
    repeats = [c for c in unsure if first.setdefault((c.identity, c.z.tobytes()), c.line) != c.line]
    if len(repeats) > max(2, len(unsure) / 4):
        original = first[repeats[0].identity, repeats[0].z.tobytes()]
        raise InputError(
            f"{len(repeats):,} lines repeat earlier ones to the last shot, as line {repeats[0].line} does "
            f"line {original}. Give each result once."
        )


def _check_test(
    test: Sequence[MeasuredCircuit], fitted: Sequence[MeasuredCircuit], parts: list[set[int]]
) -> None:
    known = {(each.identity, each.z.tobytes()) for each in fitted}
    for each in test:
        if not any(part >= set(qubits_of(each)) for part in parts):
            raise InputError(
                f"Line {each.line} of the test file uses {describe_qubits(qubits_of(each))}, which the "
                "fitted circuits do not use together. Leave it out."
            )
        if (each.identity, each.z.tobytes()) in known:
            raise InputError(
                f"Line {each.line} of the test file is one of the fitted results. Give other ones."
            )
