"""How well a fitted device predicts, and what extrapolation removes.

Run as `python -m benchmarks.calibration [PART]`. IBM's client reaches only the tests' stand-in.
"""

import bisect
import gzip
import io
import json
import lzma
import shlex
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import DATA
from benchmarks.hidden_device import HiddenDevice
from benchmarks.synthetic_device import SHOTS, SyntheticDevice, fit_to, rates_beside_truth
from rholink.hardware import get_backend
from rholink.pipelines import calibrate, cli, load_model, recorded_split
from rholink.pipelines.calibration.results import PREDICTORS
from rholink.pipelines.report.page import Table
from tests.ibm_stand_in import StandIn, stand_in

ALGIERS, FEZ = "ibm_algiers/results.jsonl.gz", "ibm_fez_calibrations/properties.jsonl.xz"
SPLITS = (("job", (0, 1), (2, 7)), ("job", (24, 25), (26, 29)), ("step", (0, 4), (5, 9)))
# The hidden device is the served one, about a day later.
SERVED, TRUE = 0, 10
ANGLES = np.arange(0.2, 1, 0.025)
# A point more than needed, since the score that counts has other shots.
COST_POINTS = 11
PROBE_SECONDS, REFIT_ROWS, DEVICE_SHOTS = 30, 200, 1024
# Scoring all test rows is the referee's job, and takes far more device time than the probes.
_SCORING_SECONDS = 600


def algiers(args: Namespace) -> Table:
    lines, rows = gzip.decompress((args.data / ALGIERS).read_bytes()).decode().splitlines(), []
    for key, *spans in SPLITS:
        with TemporaryDirectory() as folder:
            paths = [Path(folder, name) for name in ("fitted", "unseen")]
            for path, (first, last) in zip(paths, spans, strict=True):
                path.write_text("\n".join(each for each in lines if first <= json.loads(each)[key] <= last))
            start = time.perf_counter()
            held = calibrate(paths[0], "ibm_algiers", test=paths[1]).held_out
        scores = [f"{held.rms[name]:.4f} ± {held.rms_error[name]:.4f}" for name in PREDICTORS]
        names = [f"{key}s {first}–{last}" for first, last in spans]
        rows.append([*names, *scores, f"{held.coverage:.1%}", f"{time.perf_counter() - start:.0f}"])
    caption = "The RMS error of ⟨Z⟩ on ibm_algiers. The seconds include reading and scoring."
    return Table(["Fitted to", "Scored on", *PREDICTORS.values(), "Covered", "Seconds"], rows, caption)


def coverage(args: Namespace) -> Table:
    rows = []
    kinds = {"Gates and readout": (False, 0), "Also waiting and ZZ": (True, 0), "Drifting": (False, 0.5)}
    for name, (idles, drift) in kinds.items():
        found = []
        for seed in range(args.devices):
            device, jobs = SyntheticDevice(seed, idles=idles), []
            for number in range(3):
                jobs.append(device.job(40, number))
                device.drift(drift)
            result, table = fit_to(jobs[0] + jobs[1], jobs[2])
            recovered = np.nan if drift else (rates_beside_truth(result, device)["misses_by"] <= 1.96).mean()
            found.append([*table[["holds_true", "holds_measured"]].mean(), recovered, result.drifted])
        shares = pd.DataFrame(found, dtype=float).agg(["mean", "sem"]).T.to_numpy()
        rows.append([name, *("" if np.isnan(mean) else f"{mean:.1%} ± {sem:.1%}" for mean, sem in shares)])
    caption = (
        f"What 95% intervals hold, ± one standard error over {args.devices} devices that Aer simulates. Each "
        f"is fitted to two jobs of 40 circuits with {SHOTS:,} shots, and predicts a third."
    )
    return Table(["Errors", "True values", "Measured values", "Rates", "Drift reported"], rows, caption)


def end_to_end(args: Namespace) -> Table:
    calibrations, columns = lzma.decompress((args.data / FEZ).read_bytes()).splitlines(), {}
    for seed in args.seeds:
        with TemporaryDirectory() as folder, chdir(folder), stand_in(folder, quota_seconds=10**6) as server:
            server.calibration = json.loads(calibrations[SERVED])
            angle = _hide_device(server, json.loads(calibrations[TRUE]), seed)
            columns[f"Seed {seed}"] = {"Coherent error, in radians": angle} | _calibrate_and_train(seed)
    rows = [[name, *(f"{each:.4g}" for each in row)] for name, row in pd.DataFrame(columns).iterrows()]
    caption = f"Accuracies of poses in %, on all test rows with {DEVICE_SHOTS:,} shots. All is simulated."
    return Table(["", *columns], rows, caption)


def _hide_device(server: StandIn, properties: dict[str, Any], seed: int) -> float:
    """With the weakest coherent errors that cost `poses` enough, on the qubits that look best."""
    model = load_model("poses")
    test = recorded_split(model).test
    options = {"device": "ibm_fez", "shots": DEVICE_SHOTS, "progress": False, "fresh": True}
    first = get_backend("ibm", pack=False, **options)
    model.predict(test.features[:1], backend=first)
    options |= {"qubits": first.device.record()["qubits"], "max_qpu_seconds": _SCORING_SECONDS}

    def costs_enough(angle: float) -> bool:
        server.sampler = HiddenDevice(properties, angle, seed).sample
        right = model.predict(test.features, backend=get_backend("ibm", **options)) == test.labels
        return 100 * (model.score(test.features, test.labels) - right.mean()) >= COST_POINTS

    angle = ANGLES[bisect.bisect(ANGLES, False, key=costs_enough)]
    server.sampler = HiddenDevice(properties, angle, seed).sample
    return angle


def _calibrate_and_train(seed: int) -> dict[str, float]:
    def rholink(command: str, out: str) -> dict[str, Any]:
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as log:
            status = cli.main([*shlex.split(command), "--out", out])
        if status:
            raise RuntimeError(f"rholink {command} failed:\n{log.getvalue()}")
        return json.loads(Path(out, "results.json").read_bytes())

    def on_device(model: str, out: str, more: str = "") -> dict[str, float]:
        where = f"--backend ibm --qubits-of twin --samples 1040 --max-qpu-seconds {_SCORING_SECONDS}"
        stages = rholink(f"evaluate {model} {where} --seed {seed + 1} {more}", out)["stages"]
        return {name: 100 * stage["test_accuracy"] for name, stage in stages.items()}

    probes = f"--backend ibm --device ibm_fez --model poses --max-qpu-seconds {PROBE_SECONDS} --seed {seed}"
    fit = rholink(f"calibrate {probes}", "twin")
    predicted = rholink("evaluate poses --noise twin", "predicted")
    clean = on_device("poses", "clean", f"--refit {REFIT_ROWS}")
    figures = {
        "Device seconds of the probes": fit["probes"]["seconds"],
        "Without noise": clean["exact"],
        "On the device": clean["raw"],
        "  predicted by the fit": 100 * predicted["test_accuracy"],
        "  predicted by the calibration's model": clean["predicted_raw"],
        "On the device, readout corrected": clean["corrected"],
    }
    cures = {f"Head refitted on {REFIT_ROWS} rows": clean["refitted"]}
    for name, noise in (("the fit", "twin"), ("fake_fez", "fake_fez")):
        rholink(f"train sensing --noise {noise} --shots {DEVICE_SHOTS}", f"for-{noise}")
        cures[f"Trained under {name}"] = on_device(f"for-{noise}", f"for-{noise}-scored")["corrected"]
    for name, accuracy in cures.items():
        won_back = 100 * (accuracy - clean["corrected"]) / (clean["exact"] - clean["corrected"])
        figures |= {name: accuracy, f"{name}: % of the loss won back": won_back}
    return figures


def extrapolation(args: Namespace) -> Table:
    model, noise, shots, rows = load_model("poses"), "depolarizing:0.01", 10**7, []
    features = np.random.default_rng(0).permutation(recorded_split(model).test.features)[: args.rows]
    (exact,) = model.measure(features)
    for name, folds in (("Raw", False), ("Folds 1, 3", True), ("Folds 1, 3, 5", (1, 3, 5))):
        backend = get_backend("aer", noise=noise, shots=shots, seed=0, extrapolate=folds)
        (found,) = model.measure(features, backend=backend)
        misses = (found.values - exact.values, found.errors)
        rows.append([name, *(f"{each.square().mean().sqrt():.5f}" for each in misses)])
    caption = f"The values of poses on {args.rows} test rows, on Aer under {noise} with {shots:,} shots."
    return Table(["", "RMS error", "Of which shot noise"], rows, caption)


PARTS: dict[str, tuple[Callable[[Namespace], Table], str | None]] = {
    "algiers": (algiers, ALGIERS),
    "coverage": (coverage, None),
    "stand-in": (end_to_end, FEZ),
    "extrapolation": (extrapolation, None),
}


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks.calibration", description=__doc__)
    parser.add_argument("part", nargs="?", choices=PARTS, help="run only this part")
    parser.add_argument("--data", type=Path, default=DATA, help="holds the real data")
    parser.add_argument("--devices", type=int, default=20, help="of each kind, in coverage")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0], help="a hidden device for each")
    parser.add_argument("--rows", type=int, default=20, help="in extrapolation")
    args = parser.parse_args()
    for name in [args.part] if args.part else PARTS:
        part, needs = PARTS[name]
        if needs and not (args.data / needs).exists():
            print(f"Skipped {name}: {args.data / needs} is missing. Give its folder as --data.\n")
        else:
            print(part(args).as_text(), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
