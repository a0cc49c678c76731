"""Times every command and public class in a new process, on usual inputs, ten times as much, and large ones.

python -m benchmarks.product [--size small|tenfold|large] [--only WORD …]
"""

import os
import shlex
import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.large_study import fake_study
from benchmarks.processes import RHOLINK, measure
from benchmarks.recording import recorded
from rholink.pipelines.data.beams import simulate_poses
from rholink.pipelines.data.images import builtin_digits

SMALL_ROWS, SMALL_IMAGES = 2400, 100
ROWS, IMAGES, TRIALS = 400_000, 600_000, 20_000


@dataclass(frozen=True)
class Case:
    """Arguments of `rholink`, or else Python source."""

    name: str
    command: str = ""
    source: str = ""
    status: int = 0


_TABLE = "import pandas; X = pandas.read_parquet('{0}.parquet'); y = X.pop('label'); del X['session']\n"
_FIT = _TABLE + "from rholink.pipelines import {1}; {1}({2}).fit(X, y).predict(X)"
_LAYER = """import torch
from rholink.quantum import QuantumLayer, ansatz, embedding
features, circuit = embedding("angle", qubits=10), ansatz("mps", qubits=10, layers=3)
layer = QuantumLayer(features.compose(circuit), inputs=features.parameters, weights=circuit.parameters)
layer(torch.rand({}, 10)).sum().backward()"""
_LINK = """import torch
from rholink.quantum import StateLink, cholesky_factor
StateLink(8).measure(cholesky_factor(torch.randn({}, 64)), 0.5, copies=128)"""
_TRANSMIT = """import numpy
from rholink.pipelines import load_model
load_model("{}").transmit(numpy.load("{}.npz")["images"], 0.9)"""
_SYMBOLS = """import numpy
from rholink.quantum import SymbolLink
SymbolLink(8, entangled=True).send(numpy.zeros(({}, 4096), int), 0.9)"""
_REGRESS = """import pandas; X = pandas.read_csv("{0}-places.csv"); y = X[["east", "north"]]
from rholink.pipelines import {1}; X = X.drop(columns=["east", "north", "session"])
{1}({2}).fit(X, y).predict(X)"""
_CIRCUIT = """import numpy
from qiskit.circuit.library import zz_feature_map
from rholink.quantum import Estimator, FidelityKernel, Sampler
circuit, x = zz_feature_map(8), numpy.random.default_rng(0).random(({}, 8))
"""
_ESTIMATE = _CIRCUIT + "Estimator().run([(circuit, 'Z' * 8, x)]).result()"
_SAMPLE = _CIRCUIT + "circuit.measure_all(); Sampler().run([(circuit, x)]).result()"
_KERNEL = _CIRCUIT + "FidelityKernel(circuit).evaluate(x)"
# What a laboratory would send back for `export`. The counts are Aer's.
_MEASURE = """import json, pathlib
from qiskit import QuantumCircuit
from qiskit_aer import AerSimulator
simulator = AerSimulator(seed_simulator=0)
with open("counts.jsonl", "w") as out:
    for line in map(json.loads, pathlib.Path("sent/circuits.jsonl").read_text().splitlines()):
        circuit = QuantumCircuit.from_qasm_str(line["qasm"])
        counts = simulator.run(circuit, shots=line["shots"]).result().get_counts()
        print(json.dumps({"id": line["id"], "counts": counts, "simulated": True}), file=out)"""


def scalable(size: str, rows: int, images: int) -> list[Case]:
    """The cases that run at the usual size and at ten times that."""
    table, of_rows, of_images = f"{size}.csv", f", {rows:,} rows", f", {images:,} images"
    coded, places = f"digits-coded {size}.npz --epsilon 0.9", f"{size}-places.csv --target east,north"
    return [
        Case("`train sensing`" + of_rows, f"train sensing {table} --out {size}-trained"),
        Case("`train sensing`, from a workbook" + of_rows, f"train sensing {size}.xlsx"),
        Case("`train sensing --cross-validate`" + of_rows, f"train sensing {table} --cross-validate"),
        Case("`train sensing --window 16`" + of_rows, f"train sensing {table} --window 16"),
        Case("`train sensing --target`" + of_rows, f"train sensing {places}"),
        Case("`adapt`" + of_rows, f"adapt poses {table}"),
        Case("`predict poses`" + of_rows, f"predict poses {table}"),
        Case("`predict digits`" + of_images, f"predict digits {size}.npz"),
        Case("`predict digits-coded`" + of_images, f"predict {coded}"),
        Case("`evaluate --entangled` on Aer" + of_images, f"evaluate {coded} --entangled --backend aer"),
        Case(
            "`evaluate --channel amplitude-damping`" + of_images,
            f"evaluate {coded} --channel amplitude-damping",
        ),
        Case("`export`" + of_images, f"export {coded} --entangled --samples {images} --out sent"),
        Case("(Aer runs the export)", source=_MEASURE),
        Case("`decode`" + of_images, "decode sent counts.jsonl"),
        Case("`QNNClassifier`" + of_rows, source=_FIT.format(size, "QNNClassifier", "")),
        Case("`QNNRegressor`" + of_rows, source=_REGRESS.format(size, "QNNRegressor", "")),
        Case(
            "`AutoAnsatzRegressor`, 20 trials" + of_rows,
            source=_REGRESS.format(size, "AutoAnsatzRegressor", "trials=20"),
        ),
        Case("`Estimator`" + of_rows, source=_ESTIMATE.format(rows)),
        Case("`Sampler`" + of_rows, source=_SAMPLE.format(rows)),
        Case(f"`FidelityKernel`, {rows // 4:,} rows", source=_KERNEL.format(rows // 4)),
        Case("`Transcoder.transmit`" + of_images, source=_TRANSMIT.format("digits", size)),
        Case("The same for `digits-coded`", source=_TRANSMIT.format("digits-coded", size)),
        Case("`SymbolLink`" + of_images, source=_SYMBOLS.format(images)),
    ]


SMALL = [
    Case("`--help`", "--help"),
    Case("A mistyped option", "train sensing --epoch 3", status=2),
    Case("A mistyped path", "predict poses nowhere.csv", status=2),
    Case("`jobs`", "jobs"),
    Case("`simulate`", "simulate"),
    *scalable("small", SMALL_ROWS, SMALL_IMAGES),
    Case("`train sensing --noise fake_fez`", "train sensing small.csv --noise fake_fez"),
    Case("`search`", "search small.csv --out searched"),
    Case("`compare sensing`, one seed", "compare sensing --search searched --seeds 1"),
    Case("`evaluate poses`", "evaluate poses"),
    Case("`train transcoder`, 4,000 images", "train transcoder"),
    Case("`train transcoder --code digital`, one epoch", "train transcoder --code digital --epochs 1"),
    Case("`compare transcoder`, one seed and epoch", "compare transcoder --seeds 1 --epochs 1 --samples 200"),
    Case("`evaluate digits`, 1,000 images", "evaluate digits"),
    Case("`evaluate digits`, 100 images on Aer", "evaluate digits --backend aer --samples 100"),
    Case("`noise`", "noise"),
    Case("The rehearsal on `fake_fez`", "evaluate --backend ibm --device fake_fez"),
    Case("`calibrate`, rehearsed", "calibrate --backend ibm --device fake_fez --model poses"),
    Case("`QuantumLayer`, 100 rows", source=_LAYER.format(100)),
    Case("`StateLink`, 100 states", source=_LINK.format(100)),
    Case(
        "`AutoAnsatzClassifier`, 20 trials", source=_FIT.format("small", "AutoAnsatzClassifier", "trials=20")
    ),
]
TENFOLD = [
    *scalable("tenfold", 10 * SMALL_ROWS, 10 * SMALL_IMAGES),
    Case("`train transcoder --code digital`, ten epochs", "train transcoder --code digital --epochs 10"),
    Case(
        "`calibrate`, 2,400 probes",
        "calibrate --backend ibm --device fake_fez --model poses --probes 2400 --max-qpu-seconds 600",
    ),
]
LARGE = [
    Case("`train sensing`, 400,000 rows", "train sensing large.csv --out trained"),
    Case("`search`, 400,000 rows", "search large.parquet"),
    Case("`evaluate`, 400,000 rows", "evaluate poses large.csv"),
    Case("`predict`, 400,000 rows", "predict poses large.csv"),
    Case("`search`, reopening and plotting 20,000 trials"),
    Case("`train transcoder`, 600,000 images, one epoch", "train transcoder large.npz --epochs 1"),
    Case("`evaluate digits`, 600,000 images", "evaluate digits large.npz"),
    Case("`predict digits`, 600,000 images", "predict digits large.npz"),
    Case("`QuantumLayer`, 400,000 rows", source=_LAYER.format(ROWS)),
    Case("`StateLink`, 600,000 states", source=_LINK.format(IMAGES)),
    Case("`QNNClassifier`, 400,000 rows", source=_FIT.format("large", "QNNClassifier", "")),
    Case(
        "`AutoAnsatzClassifier`, 400,000 rows",
        source=_FIT.format("large", "AutoAnsatzClassifier", "trials=20"),
    ),
]
SIZES = {
    "small": (SMALL, SMALL_ROWS, SMALL_IMAGES),
    "tenfold": (TENFOLD, 10 * SMALL_ROWS, 10 * SMALL_IMAGES),
    "large": (LARGE, ROWS, IMAGES),
}


def write_table(stem: Path, rows: int) -> None:
    """Simulated poses, drawn again and again with fresh noise."""
    random, poses = np.random.default_rng(0), simulate_poses()
    drawn = poses.take(np.sort(random.integers(len(poses), size=rows)))
    features = (drawn.features + random.normal(0, 0.3, drawn.features.shape)).round(2)
    table = pd.DataFrame(features, columns=drawn.feature_names).assign(
        label=drawn.labels, session=drawn.sessions
    )
    table.to_csv(stem.with_suffix(".csv"), index=False)
    table.to_parquet(stem.with_suffix(".parquet"))
    if rows < ROWS:
        table.to_excel(stem.with_suffix(".xlsx"), index=False)
        # Each pose stands at a place of its own on a circle.
        angles = pd.factorize(table.pop("label"))[0] * np.pi / 4 + random.normal(0, 0.1, rows)
        table.assign(east=np.cos(angles), north=np.sin(angles)).to_csv(f"{stem}-places.csv", index=False)


def write_images(stem: Path, count: int) -> None:
    """The built-in digits, each time with other faint noise, so that no two are the same."""
    random, digits = np.random.default_rng(0), builtin_digits(size=28)
    assert digits.labels is not None
    drawn = random.integers(len(digits), size=count)
    images = (255 * digits.pixels[:, 0]).astype(np.uint8)[drawn]
    images ^= random.integers(2, size=images.shape, dtype=np.uint8)
    np.savez(stem, images=images, labels=digits.labels[drawn].astype(int))


def run(cases: Sequence[Case], folder: Path) -> None:
    environment = os.environ | {"RHOLINK_LEDGER": str(folder / "ledger")}
    for case in cases:
        if not case.command and not case.source:
            case = replace(case, command=shlex.join(fake_study(folder / "study", TRIALS)))
        command = (
            [sys.executable, "-c", case.source] if case.source else [RHOLINK, *shlex.split(case.command)]
        )
        with (folder / "log").open("w") as log:
            status, seconds, gigabytes = measure(command, cwd=folder, env=environment, stderr=log)
        if status != case.status:
            sys.exit(f"{case.name} failed:\n{(folder / 'log').read_text()[-2000:]}")
        decimals = (seconds < 1) + (seconds < 10)
        print(f"| {case.name} | {seconds:.{decimals}f} | {gigabytes:.2f} |", flush=True)


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks.product", description=__doc__)
    parser.add_argument("--size", choices=SIZES, help="(default: all)")
    parser.add_argument(
        "--only", nargs="+", default=[""], metavar="WORD", help="cases with one of these in their name"
    )
    args = parser.parse_args()
    for size in [args.size] if args.size else SIZES:
        cases, rows, images = SIZES[size]
        chosen = [case for case in cases if any(word in case.name for word in args.only)]
        command = f"python -m benchmarks.product --size {size}"
        with TemporaryDirectory() as name, recorded(f"product-{size}", command, whole=chosen == cases):
            write_table(Path(name, size), rows)
            write_images(Path(name, size), images)
            print("| Case | Seconds | Peak memory (GB) |\n|---|--:|--:|")
            run(chosen, Path(name))


if __name__ == "__main__":
    main()
