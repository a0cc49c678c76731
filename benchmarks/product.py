"""Times every command and public class in a new process, on usual inputs and on ten times as much.

python -m benchmarks.product [--size small|large] [--only WORD …]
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
load_model("digits").transmit(numpy.load("{}.npz")["images"], 0.9)"""

SMALL = [
    Case("`--help`", "--help"),
    Case("A mistyped option", "train sensing --epoch 3", status=2),
    Case("A mistyped path", "predict poses nowhere.csv", status=2),
    Case("`jobs`", "jobs"),
    Case("`simulate`", "simulate"),
    Case("`train sensing`, 2,400 rows", "train sensing small.csv"),
    Case("`train sensing --noise fake_fez`", "train sensing small.csv --noise fake_fez"),
    Case("`search`", "search small.csv --out searched"),
    Case("`compare sensing`, one seed", "compare sensing --search searched --seeds 1"),
    Case("`evaluate poses`", "evaluate poses"),
    Case("`predict poses`, 2,400 rows", "predict poses small.csv"),
    Case("`train transcoder`, 4,000 images", "train transcoder"),
    Case("`compare transcoder`, one seed and epoch", "compare transcoder --seeds 1 --epochs 1 --samples 200"),
    Case("`evaluate digits`, 1,000 images", "evaluate digits"),
    Case("`evaluate digits`, 100 images on Aer", "evaluate digits --backend aer --samples 100"),
    Case("`predict digits`, 100 images", "predict digits small.npz"),
    Case("`noise`", "noise"),
    Case("The rehearsal on `fake_fez`", "evaluate --backend ibm --device fake_fez"),
    Case("`QuantumLayer`, 100 rows", source=_LAYER.format(100)),
    Case("`StateLink`, 100 states", source=_LINK.format(100)),
    Case("`QNNClassifier`, 2,400 rows", source=_FIT.format("small", "QNNClassifier", "")),
    Case(
        "`AutoAnsatzClassifier`, 20 trials",
        source=_FIT.format("small", "AutoAnsatzClassifier", "trials=20"),
    ),
    Case("`Transcoder.transmit`, 100 images", source=_TRANSMIT.format("small")),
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
SIZES = {"small": (SMALL, 2400, 100), "large": (LARGE, ROWS, IMAGES)}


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
    parser.add_argument("--size", choices=SIZES, help="(default: both)")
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
