"""`trials.csv`: every trial of a search, with enough of its settings to train it again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import pandas as pd

from rholink.pipelines.sensing.circuits import OWN_ANSATZ, read_own_circuit
from rholink.pipelines.sensing.settings import Candidate, QNNArchitecture, QNNRecipe
from rholink.quantum.errors import InputError

TRIALS = "trials.csv"
OWN_CIRCUIT = "own-circuit.qasm"
COMPLETE, PRUNED, DIVERGED, REFUSED = "complete", "pruned", "diverged", "refused"
_FACTS = (
    "validation_loss",
    "validation_accuracy",
    "epochs_trained",
    "circuit_parameters",
    "total_parameters",
    "two_qubit_gates",
    "seconds",
    "reason",
)


@dataclass(frozen=True)
class Record:
    """A finished trial.

    Attributes:
        curve: The validation loss at each rung that it reached, as `[epoch, loss]`.
    """

    number: int
    state: str
    candidate: Candidate
    facts: dict[str, Any]
    curve: list[list[float]]

    def as_row(self) -> dict[str, Any]:
        settings = vars(self.candidate.architecture) | vars(self.candidate.recipe)
        del settings["qasm"]
        facts = {name: self.facts.get(name) for name in _FACTS}
        identity = {"number": self.number, "state": self.state}
        return identity | facts | settings | {"seed": self.candidate.seed, "curve": self.curve}


def trials_frame(rows: Sequence[Mapping[str, Any]]) -> pd.DataFrame:
    counts = ("epochs_trained", "circuit_parameters", "total_parameters", "two_qubit_gates", "max_steps")
    return pd.DataFrame(rows).drop(columns="curve").astype(dict.fromkeys(counts, "Int64"))


def read_candidate(run: Path, number: int | None = None) -> Candidate:
    """The trial of this number in a search's run folder, or else its best."""
    path = run / TRIALS
    if not path.is_file():
        raise InputError(f"{run} has no {TRIALS}; name the folder of a finished `rholink search`.")
    try:
        table = pd.read_csv(path, index_col="number")
        if number is None:
            number = table["validation_loss"][table["state"] == COMPLETE].idxmin()
        if number not in table.index:
            raise InputError(f"{path} has no trial {number}; its last is {table.index.max()}.")
        row = table.to_dict("index")[number]
        row["max_steps"] = None if pd.isna(row["max_steps"]) else int(row["max_steps"])
        row["qasm"] = read_own_circuit(run / OWN_CIRCUIT) if row["ansatz"] == OWN_ANSATZ else None
        architecture, recipe = (
            {one.name: row[one.name] for one in fields(kind)} for kind in (QNNArchitecture, QNNRecipe)
        )
        return Candidate(QNNArchitecture(**architecture), QNNRecipe(**recipe), row["seed"])
    except InputError:
        raise
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is not as the search wrote it; restore it, or search again.") from None
