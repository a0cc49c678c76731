"""A study of many made-up trials, for timing how a search reopens and plots one.

`python -m benchmarks.large_study OUT` writes it, and prints the command to time.
"""

import argparse
import json
import shlex
from collections.abc import Iterator
from contextlib import redirect_stderr
from io import StringIO
from pathlib import Path
from typing import Any

import numpy as np
import optuna
from optuna.distributions import distribution_to_json
from optuna.trial import TrialState

from rholink.pipelines.cli import main as rholink
from rholink.pipelines.sensing.search.settings import Space
from rholink.pipelines.sensing.search.storage import quiet_optuna
from rholink.pipelines.sensing.search.table import COMPLETE, PRUNED

RUNGS = (3, 9, 27, 81, 100)
SHARES = (0.4, 0.3, 0.15, 0.07, 0.08)
WHEN = "2026-01-01T00:00:00.000000+00:00"


def fake_study(out: Path, trials: int, table: Path | None = None) -> list[str]:
    """Leaves an unfinished default search of `trials` finished trials in `out`. Returns what resumes it."""
    words = ["search", *([str(table)] if table else []), "--out", str(out), "--workers", "1"]
    with redirect_stderr(StringIO()) as said:
        rholink([*words, "--time-limit", "1e-9"])  # Claims the folder, names the study, and runs no trial.
    if not (out / "study.journal").exists() or "No trial" not in said.getvalue():
        raise RuntimeError(said.getvalue())
    with (out / "study.journal").open("a") as journal:
        journal.writelines(json.dumps(log | {"worker_id": "made-up"}) + "\n" for log in _logs(trials))
    return [*words, "--trials", str(trials), "--members", "1"]


def _logs(trials: int) -> Iterator[dict[str, Any]]:
    """The lines that a real search writes, by Optuna's operation codes."""
    with quiet_optuna():
        probe = optuna.create_study().ask()
    Space().draw(probe)
    texts = {name: distribution_to_json(each) for name, each in probe.distributions.items()}
    rng = np.random.default_rng(0)
    for number, reached in enumerate(rng.choice(len(RUNGS), trials, p=SHARES).tolist()):
        trial = {"trial_id": number}
        yield {"op_code": 4, "study_id": 0, "datetime_start": WHEN}
        yield trial | {"op_code": 9, "system_attr": {"tpe:relative_params:0": json.dumps(probe.params)}}
        for name, each in probe.distributions.items():
            low, high = (0, len(each.choices) - 1) if hasattr(each, "choices") else (each.low, each.high)
            value = int(rng.integers(low, high + 1)) if isinstance(low, int) else rng.uniform(low, high)
            yield trial | {
                "op_code": 5,
                "param_name": name,
                "param_value_internal": value,
                "distribution": texts[name],
            }
        loss = rng.uniform(0.6, 2)
        for rung, epoch in enumerate(RUNGS[: reached + 1]):
            loss *= 0.85
            yield trial | {"op_code": 7, "step": epoch, "intermediate_value": loss}
            yield trial | {"op_code": 9, "system_attr": {f"completed_rung_{rung}": loss}}
        complete = epoch == RUNGS[-1]
        outcome = {
            "state": COMPLETE if complete else PRUNED,
            "validation_loss": loss,
            "validation_accuracy": 1 - loss / 3,
            "epochs_trained": epoch,
            "circuit_parameters": int(rng.integers(5, 90)),
            "total_parameters": 500,
            "seconds": 0.1,
        }
        yield trial | {"op_code": 8, "user_attr": {"outcome": outcome}}
        state = TrialState.COMPLETE if complete else TrialState.PRUNED
        yield trial | {"op_code": 6, "state": state, "values": [loss], "datetime_complete": WHEN}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--table", type=Path, help="(default: the simulated poses)")
    parser.add_argument("--trials", type=int, default=20_000)
    args = parser.parse_args()
    print(shlex.join(["rholink", *fake_study(args.out, args.trials, args.table)]))


if __name__ == "__main__":
    main()
