"""`trials.csv`: every trial of a search, with enough of its settings to train it again."""

from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path

import pandas as pd

from rholink.pipelines.records import Record, inline, optional, to_data, unsaved
from rholink.pipelines.sensing.candidate import Candidate
from rholink.pipelines.sensing.circuits import read_own_circuit
from rholink.pipelines.sensing.settings import OWN_ANSATZ, QNNArchitecture, QNNRecipe, QNNShape
from rholink.quantum.errors import InputError

TRIALS = "trials.csv"
OWN_CIRCUIT = "own-circuit.qasm"
COMPLETE, PRUNED, DIVERGED, REFUSED = "complete", "pruned", "diverged", "refused"
# What a search did before it had these columns.
_LATER_COLUMNS = {
    "trajectories": 0,
    "waves": 0,
    "balanced": False,
    "scatter_noise": 0.0,
    "fingerprints": False,
}


class TrialFacts(Record):
    """What a trial reached. One that diverged or was refused has a `reason` in place of scores.

    A regression has no accuracy, but a `validation_error`: the mean distance, in the targets' units.
    `sampled` says that its training steps sampled trajectories. Its scores never do.
    """

    validation_loss: float | None = None
    validation_accuracy: float | None = None
    validation_error: float | None = optional()
    epochs_trained: int | None = None
    sampled: bool | None = None
    circuit_parameters: int | None = None
    total_parameters: int | None = None
    two_qubit_gates: int | None = None
    seconds: float | None = None
    reason: str | None = None


class FinishedTrial(Record):
    """`curve` has the validation loss at each rung that it reached, as `[epoch, loss]`.

    Of the `candidate`, results keep all but the user's circuit and the noise, which the trials share.
    """

    number: int
    state: str
    facts: TrialFacts = inline()
    shape: QNNShape = inline()
    recipe: QNNRecipe = inline()
    seed: int
    curve: list[list[float]]
    candidate: Candidate = unsaved(default=None, compare=False)


def trials_frame(trials: Sequence[FinishedTrial]) -> pd.DataFrame:
    counts = ("epochs_trained", "circuit_parameters", "total_parameters", "two_qubit_gates", "max_steps")
    return pd.DataFrame(to_data(trials)).drop(columns="curve").astype(dict.fromkeys(counts, "Int64"))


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
        row = _LATER_COLUMNS | table.to_dict("index")[number]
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
