"""Measures the search: `python -m benchmarks.search paper|speed|real`. Each part also saves JSON."""

import argparse
import json
import math
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor, nn

from benchmarks import DATA
from benchmarks.processes import RHOLINK, measure
from benchmarks.steps import default_qubit_model, lightning_model
from rholink.pipelines.data.source import load_split
from rholink.pipelines.sensing.candidate import Candidate
from rholink.pipelines.sensing.network import QNN
from rholink.pipelines.sensing.search.settings import PAPER_SEARCH
from rholink.pipelines.sensing.search.table import COMPLETE, PRUNED, TRIALS, read_candidate
from rholink.pipelines.sensing.search.trial import TrialData
from rholink.pipelines.sensing.settings import PAPER_RECIPE, QNNArchitecture
from rholink.pipelines.sensing.trainer import RowTrainer, loss_and_accuracy

SIMULATED, FLOORS, POSITION = "simulated", "uji_floors", "uji_position"
TABLES = {
    "deepsense_s1": "deepsense_s1/beams.csv",
    "arem": "arem/postures.csv",
    "uji_csi": "uji_csi/activities.npz",
    FLOORS: "uji_indoor/validationData.csv",
    POSITION: "uji_indoor/validationData.csv",
}
OPTIONS: dict[str, dict[str, Any]] = {
    FLOORS: {"features": "WAP*", "missing": 100, "label": "FLOOR"},
    POSITION: {"features": "WAP*", "missing": 100, "target": "LONGITUDE,LATITUDE"},
}
MAX_POINTS_BEHIND, MAX_EXCESS_ERROR, MAX_SECONDS = 2, 0.05, 180
PAPER_ROWS = 129
BACKPROP_BYTES = 8e9
PEERS = {"default.qubit": default_qubit_model, "lightning.qubit": lightning_model}


def command(out: Path, *words: object) -> dict[str, Any]:
    """Runs `rholink` as a user would, and adds its wall time and the peak memory of all its processes.

    A run that `out` already holds is not repeated.
    """
    measured = out.with_name(f"{out.name}.cost.json")
    if not measured.exists():
        status, seconds, gigabytes = measure([RHOLINK, *words, "--out", out])
        if status:
            sys.exit(f"rholink {words[0]} failed.")
        measured.write_text(json.dumps({"wall_seconds": seconds, "peak_gb": gigabytes}))
    return json.loads((out / "results.json").read_text()) | json.loads(measured.read_text())


def paper(args: argparse.Namespace) -> dict[str, Any]:
    """The paper's search on 129 rows of each table, and what it says about each of the paper's claims."""
    return {name: _paper_on(name, args) for name in args.tables or [SIMULATED]}


def _paper_on(name: str, args: argparse.Namespace) -> dict[str, Any]:
    if name == POSITION:
        sys.exit("The paper's claims are about classes; choose another table.")
    data = _table(name, args)
    rows = len(
        load_split(None if name == SIMULATED else args.data / TABLES[name], **OPTIONS.get(name, {})).train
    )
    fraction = [] if name == SIMULATED else ["--fraction", PAPER_ROWS / rows]
    run = args.out / f"paper-{name}"
    result = command(run, "search", *data, "--paper", *fraction, *_lengths(args))
    options = ["--search", run, "--sizes", f"{PAPER_ROWS},{rows}", "--seeds", args.seeds]
    epochs = ["--epochs", args.epochs] if args.epochs else []
    compared = command(args.out / f"compare-{name}", "compare", "sensing", *options, *epochs)["comparison"]

    trials = pd.DataFrame(result["search"]["trials"])
    best = trials[trials["state"] == COMPLETE].nsmallest(max(1, len(trials) // 50), "validation_loss")
    dnn = result["controls"][-1]["total_parameters"]

    def by(choice: str) -> dict[str, Any]:
        groups = trials.assign(complete=trials["state"] == COMPLETE).groupby(choice)
        table = groups.agg(
            trials=("number", "size"), complete=("complete", "mean"), best_loss=("validation_loss", "min")
        )
        return table.round(3).to_dict("index")

    return {
        "wall_seconds": result["wall_seconds"],
        "trial_seconds": result["search"]["seconds"],
        "peak_gb": result["peak_gb"],
        "trials": len(trials),
        "train_rows": result["search"]["train_rows"],
        "winner": result["members"][0]["architecture"],
        "share_pruned": (trials["state"] == PRUNED).mean(),
        "rate_quartiles_of_best_2_percent": best["learning_rate"].quantile([0.25, 0.5, 0.75]).tolist(),
        "importance": result["search"]["importance"],
        "dnn_over_circuit_parameters": dnn / result["circuit_parameters"],
        "dnn_over_total_parameters": dnn / result["total_parameters"],
        "dnn_over_baseline_circuit_parameters": dnn / compared["models"][1]["circuit_parameters"],
        "dnn_over_baseline_total_parameters": dnn / compared["models"][1]["total_parameters"],
        "accuracy_at_rows": {"rows": compared["sizes"]}
        | {one["name"]: one["mean"] for one in compared["models"]},
        **{f"by_{choice}": by(choice) for choice in ("ansatz", "embedding", "layers", "qubits")},
    }


class PennyLaneCircuit(nn.Module):
    """Stands in for a QNN's `QuantumLayer`, with the same weights."""

    def __init__(self, network: QNN, device: str) -> None:
        from benchmarks.templates import apply_template

        super().__init__()
        shape = network.architecture
        self.weight = nn.Parameter(network.circuit.weight.detach().clone())
        circuit = partial(apply_template, shape.embedding, shape.ansatz, shape.qubits, shape.layers)
        self._model = PEERS[device](circuit, shape.qubits)

    def forward(self, x: Tensor) -> Tensor:
        return self._model(x, self.weight)


def speed(args: argparse.Namespace) -> dict[str, Any]:
    """A seeded sample of the paper's trials, through our one training loop, on each simulator.

    A trial runs its own epochs, up to `--epochs`, and one validation. Building the circuit counts.
    """
    run = args.out / f"paper-{SIMULATED}"
    if not (run / TRIALS).exists():
        sys.exit("Run the part `paper` first: this one samples its trials.")
    data = TrialData.of(load_split(None).train, PAPER_SEARCH)
    trials = pd.read_csv(run / TRIALS).dropna(subset="epochs_trained").sample(args.sample, random_state=0)
    for device in (None, *PEERS):  # Imports and first uses stay off the clock.
        _time(Candidate(QNNArchitecture(qubits=2)), data, 1, device)
    rows = []
    for trial in trials.itertuples():
        candidate, epochs = (
            read_candidate(run, trial.number),
            min(int(trial.epochs_trained), args.epochs or 3),
        )
        ours, loss = _time(candidate, data, epochs, None)
        gates = len(QNN(candidate.architecture, 1, 1).parts.circuit)
        fits = 16 * PAPER_RECIPE.batch_size * 2**trial.qubits * gates < BACKPROP_BYTES
        peers = {}
        for device in ["default.qubit"] * fits + ["lightning.qubit"]:
            peers[device], their_loss = _time(candidate, data, epochs, device)
            if not math.isclose(loss, their_loss, rel_tol=1e-2):
                sys.exit(f"Trial {trial.number}: {device} ends at a loss of {their_loss}, and we at {loss}.")
        rows.append({"trial": trial.number, "circuit": str(candidate.architecture), "epochs": epochs})
        rows[-1] |= {"ours": ours, **peers, "fastest_peer": min(peers.values())}
        print(rows[-1], file=sys.stderr)
    table = pd.DataFrame(rows)
    return {
        "ratio_of_total_seconds": table["fastest_peer"].sum() / table["ours"].sum(),
        "geometric_mean_ratio": np.exp(np.log(table["fastest_peer"] / table["ours"]).mean()),
        "trials": rows,
    }


def _time(candidate: Candidate, data: TrialData, epochs: int, device: str | None) -> tuple[float, float]:
    start = time.perf_counter()
    network = QNN(candidate.architecture, data.train.features.shape[1], data.classes, seed=candidate.seed)
    if device is not None:
        start = time.perf_counter()  # PennyLane does not pay for our circuit.
        network.circuit = PennyLaneCircuit(network, device)
    RowTrainer(network, candidate.recipe, data.train, seed=candidate.seed).train_until(epochs)
    loss, _ = loss_and_accuracy(network, data.validation)
    return time.perf_counter() - start, loss


def real(args: argparse.Namespace) -> dict[str, Any]:
    """Default searches of the real tables, beside the rivals that each search tunes and scores itself."""
    report: dict[str, Any] = {}
    for name in args.tables or TABLES:
        runs = []
        for seed in range(args.first_seed, args.first_seed + args.seeds):
            words = ["search", *_table(name, args), "--seed", seed, *_lengths(args)]
            runs.append(_against_rivals(command(args.out / f"real-{name}-{seed}", *words)) | {"seed": seed})
            _say(f"{name}, seed {seed}: {_comparison(name, runs[-1:])}")
        report[name] = {"runs": runs}
    _say("\n| Table | Saved model | Tuned rival | Difference | Best in hindsight | Members | Seconds |")
    _say("|---" * 7 + "|")
    for name, entry in report.items():
        _say(f"| `{name}` | {' | '.join(_cells(name, entry['runs']))} |")
    report["targets"] = _targets({name: pd.DataFrame(entry["runs"]) for name, entry in report.items()})
    for target, met in report["targets"].items():
        _say(f"{'Met' if met else 'MISSED'}: {target}")
    return report


def _against_rivals(result: dict[str, Any]) -> dict[str, Any]:
    """The model's score, that of the rival that validation picked, and that of the best in hindsight."""
    key, best_of = ("test_error", min) if "test_error" in result else ("test_accuracy", max)
    rivals = [each for each in result["controls"] if "tuning" in each]
    best = best_of(rivals, key=lambda each: each[key])
    return {
        "qnn": result[key],
        "rival": rivals[0][key],
        "rival_name": rivals[0]["name"],
        "best": best[key],
        "best_name": best["name"],
        "members": len(result["members"]),
        "total_parameters": result["total_parameters"],
        "wall_seconds": result["wall_seconds"],
        "peak_gb": result["peak_gb"],
    }


def _cells(name: str, runs: list[dict[str, Any]]) -> list[str]:
    table = pd.DataFrame(runs)
    factor, unit = (1, " m") if name == POSITION else (100, "%")
    qnn, rival, best = (factor * table[column] for column in ("qnn", "rival", "best"))
    spread = f" ± {qnn.std():.1f}" if len(runs) > 1 else ""
    return [
        f"{qnn.mean():.1f}{spread}{unit}",
        f"{' or '.join(table['rival_name'].unique())}, {rival.mean():.1f}{unit}",
        f"{qnn.mean() - rival.mean():+.1f}{' m' if name == POSITION else ' points'}",
        f"{' or '.join(table['best_name'].unique())}, {best.mean():.1f}{unit}",
        *(
            " to ".join(dict.fromkeys(f"{end:.0f}" for end in table[column].agg(["min", "max"])))
            for column in ("members", "wall_seconds")
        ),
    ]


def _comparison(name: str, runs: list[dict[str, Any]]) -> str:
    return "QNN {}; picked rival {} ({}); best rival {}; {} members; {} s".format(*_cells(name, runs))


def _targets(tables: dict[str, pd.DataFrame]) -> dict[str, bool]:
    """Each target with what was measured, and whether it is met. Scores are means over the seeds."""
    targets = {}
    ahead = [100 * (runs["qnn"] - runs["rival"]).mean() for name, runs in tables.items() if name != POSITION]
    if ahead:
        mean, worst = np.mean(ahead), min(ahead)
        targets[f"on average at least level with the tuned rival ({mean:+.2f} points)"] = bool(mean >= 0)
        targets[f"never over {MAX_POINTS_BEHIND} points behind it ({worst:+.2f})"] = bool(
            worst >= -MAX_POINTS_BEHIND
        )
    if POSITION in tables:
        excess = tables[POSITION]["qnn"].mean() / tables[POSITION]["best"].mean() - 1
        targets[f"position error within {MAX_EXCESS_ERROR:.0%} of the best rival's ({excess:+.1%})"] = bool(
            excess <= MAX_EXCESS_ERROR
        )
    slowest = max(runs["wall_seconds"].max() for runs in tables.values())
    targets[f"each search under {MAX_SECONDS} s ({slowest:.0f} s)"] = bool(slowest < MAX_SECONDS)
    return targets


def _table(name: str, args: argparse.Namespace) -> list[object]:
    if name == SIMULATED:
        return []
    options = OPTIONS.get(name, {})
    return [args.data / TABLES[name], *(f"--{option}={value}" for option, value in options.items())]


def _say(line: str) -> None:
    print(line, flush=True)


def _lengths(args: argparse.Namespace) -> list[object]:
    given = {"--trials": args.trials, "--epochs": args.epochs}
    return [word for option, value in given.items() if value for word in (option, value)]


def main() -> None:
    parts = {"paper": paper, "speed": speed, "real": real}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--tables", nargs="+", choices=[SIMULATED, *TABLES])
    parser.add_argument("--data", type=Path, default=DATA, help="holds the real tables")
    parser.add_argument(
        "--out", type=Path, default=Path("runs/bench-search"), help="finished runs are reused"
    )
    parser.add_argument("--trials", type=int)
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--first-seed", type=int, default=0, help="of `real`")
    parser.add_argument("--sample", type=int, default=16, help="trials that `speed` times")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    text = json.dumps(parts[args.part](args), indent=1, default=float)
    (args.out / f"{'-'.join([args.part, *(args.tables or [])])}.json").write_text(text)
    if args.part != "real":  # It has printed its table.
        print(text)


if __name__ == "__main__":
    main()
