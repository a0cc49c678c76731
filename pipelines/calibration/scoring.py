"""The fit and its rivals, side by side on held-out circuits."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from rholink.hardware.fitting import rivals
from rholink.hardware.fitting.fit import PartFit
from rholink.hardware.fitting.forecast import Forecast
from rholink.hardware.fitting.results import MeasuredCircuit
from rholink.pipelines.scores import Score

from .results import PREDICTORS, HeldOut

_Z_95 = 1.96


def predictions_of(trials: Sequence[tuple[PartFit, Sequence[MeasuredCircuit]]]) -> pd.DataFrame:
    """A row for each value of the circuits that each fit did not see."""
    tables = []
    for fit, circuits in trials:
        forecast = Forecast(circuits, fit.patch)
        values, errors = fit.predict(forecast)
        table = {
            "line": [circuits[owner].line for owner in forecast.owners],
            "job": [circuits[owner].job for owner in forecast.owners],
            "two_qubit_gates": forecast.two_qubit_gates,
            "observable": [" ".join(f"Z{qubit}" for qubit in read) for read in forecast.qubits],
            "measured": forecast.measured,
            "shots": forecast.shots.astype(int),
            "shot_noise": np.sqrt((1 - values**2).clip(min=0) / forecast.shots),
            "no_noise": forecast.noiseless,
            "depolarizing": rivals.depolarizing(fit, forecast),
            "calibration": rivals.calibrated(fit, forecast),
            "fit": values,
            "fit_error": errors,
        }
        tables.append(pd.DataFrame(table))
    return pd.concat(tables).sort_values("line", kind="stable", ignore_index=True)


def scores_of(table: pd.DataFrame, which: str) -> HeldOut:
    squares = table[list(PREDICTORS)].sub(table["measured"], axis=0) ** 2
    rms = squares.mean() ** 0.5
    # What each circuit adds to each RMS, to first order. A circuit's values err together.
    shares = ((squares - rms**2) / (2 * rms.clip(lower=1e-12) * len(table))).groupby(table["line"]).sum()
    count, rival = len(shares), str(rms.drop("fit").idxmin())

    def error(share: pd.Series) -> float | None:
        return float(np.sqrt(count / (count - 1) * (share**2).sum())) if count > 1 else None

    # Where nearly all shots agree, a single other one moves a value by more than its standard error.
    bounds = _Z_95 * np.hypot(table["fit_error"], table["shot_noise"].clip(lower=1 / table["shots"]))
    leads = {
        name: Score(float(rms[name] - rms["fit"]), error(shares[name] - shares["fit"]))
        for name in rms.drop("fit").index
    }
    return HeldOut(
        which=which,
        circuits=count,
        values=len(table),
        rms=rms.to_dict(),
        rms_error={name: error(shares[name]) for name in PREDICTORS},
        shot_noise=float(np.sqrt((table["shot_noise"] ** 2).mean())),
        rival=rival,
        lead=leads[rival].value,
        lead_error=leads[rival].error,
        leads=leads,
        coverage=float((squares["fit"] <= bounds**2).mean()),
    )
