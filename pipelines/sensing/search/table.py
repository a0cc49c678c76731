"""`trials.csv`: every trial of a search, with enough of its settings to train it again."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path

import pandas as pd

from rholink.pipelines.records import Json, Record, inline
from rholink.pipelines.sensing.candidate import Candidate
from rholink.pipelines.sensing.circuits import read_own_circuit
from rholink.pipelines.sensing.settings import OWN_ANSATZ, QNNArchitecture, QNNRecipe, QNNShape
from rholink.quantum.errors import InputError

TRIALS = "trials.csv"
OWN_CIRCUIT = "own-circuit.qasm"
COMPLETE, PRUNED, DIVERGED, REFUSED = "complete", "pruned", "diverged", "refused"


class TrialFacts(Record):
    """What a trial reached. One that diverged or was refused has a `reason` in place of scores.

    `sampled` says that its training steps sampled trajectories. Its scores never do.
    """

    validation_loss: float | None = None
    validation_accuracy: float | None = None
    epochs_trained: int | None = None
    sampled: bool | None = None
    circuit_parameters: int | None = None
    total_parameters: int | None = None
    two_qubit_gates: int | None = None
    seconds: float | None = None
    reason: str | None = None


class TrialRow(Record):
    """A finished trial. `curve` has the validation loss at each rung that it reached, as `[epoch, loss]`."""

    number: int
    state: str
    facts: TrialFacts = inline()
    shape: QNNShape = inline()
    recipe: QNNRecipe = inline()
    seed: int
    curve: list[list[float]]


@dataclass(frozen=True)
class FinishedTrial:
    number: int
    state: str
    candidate: Candidate
    facts: TrialFacts
    curve: list[list[float]]

    def as_row(self, two_qubit_gates: int | None = None) -> TrialRow:
        candidate = self.candidate
        return TrialRow(
            number=self.number,
            state=self.state,
            facts=replace(self.facts, two_qubit_gates=two_qubit_gates),
            shape=QNNShape(**_values(candidate.architecture, QNNShape)),
            recipe=candidate.recipe,
            seed=candidate.seed,
            curve=self.curve,
        )


def trials_frame(trials: Sequence[TrialRow]) -> pd.DataFrame:
    rows = [
        {"number": each.number, "state": each.state, **_values(each.facts, TrialFacts)}
        | {**vars(each.shape), **vars(each.recipe), "seed": each.seed}
        for each in trials
    ]
    counts = ("epochs_trained", "circuit_parameters", "total_parameters", "two_qubit_gates", "max_steps")
    return pd.DataFrame(rows).astype(dict.fromkeys(counts, "Int64"))


def _values(holder: object, kind: type) -> Json:
    return {each.name: getattr(holder, each.name) for each in fields(kind)}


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
        row.setdefault("trajectories", 0)  # A search from before this column sampled none.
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
