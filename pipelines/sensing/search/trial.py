"""What a worker does for a search: train one trial up to its next rung."""

import math
import time
from copy import deepcopy
from dataclasses import dataclass

from numpy.typing import ArrayLike

from rholink.classical.dnn import count_parameters
from rholink.pipelines.data.dataset import Dataset
from rholink.pipelines.data.splits import validation_indices
from rholink.pipelines.sensing.candidate import Candidate
from rholink.pipelines.sensing.controls import at_most
from rholink.pipelines.sensing.problem import Problem, checked_weights
from rholink.pipelines.sensing.steps import is_sampled
from rholink.pipelines.sensing.train import qnn_trainer
from rholink.pipelines.sensing.trainer import DivergenceError, Progress, Rows, loss_and_accuracy
from rholink.quantum.errors import InputError

from .settings import SearchSettings
from .table import DIVERGED, REFUSED, TrialFacts


@dataclass(frozen=True)
class TrialData:
    """The rows that every trial trains and validates on. All come from the training part.

    Attributes:
        classes: Their number, or that of the targets.
        target_scale: The unit of a regression's standardised targets.
    """

    train: Rows
    validation: Rows
    classes: int
    calibrated: bool
    validation_sessions: list[str] | None
    target_scale: float | None = None

    @classmethod
    def of(
        cls, dataset: Dataset, settings: SearchSettings, sample_weight: ArrayLike | None = None
    ) -> "TrialData":
        classes, weights = Problem.of(dataset).outputs, checked_weights(sample_weight, len(dataset))
        parts = validation_indices(dataset)
        kept, held = (dataset.take(indices) for indices in parts)
        kept_weights, held_weights = (None if weights is None else weights[indices] for indices in parts)
        problem = Problem.for_recipe(kept, settings.recipe)
        count = max(classes, round(settings.fraction * len(dataset)))
        train = at_most(
            problem.rows(kept, kept_weights), min(count, settings.max_rows or count), settings.seed
        )
        sessions = None if held.sessions is None else list(dict.fromkeys(held.sessions.tolist()))
        validation = at_most(problem.rows(held, held_weights), settings.max_validation_rows, settings.seed)
        scale = problem.target_scaler.scale if problem.target_scaler else None
        return cls(train, validation, classes, settings.calibrated, sessions, scale)


@dataclass(frozen=True)
class Leg:
    """One stretch of a trial.

    Attributes:
        progress: Where the next leg starts, or None if the trial ends in the state `failure`.
        facts: What `trials.csv` says of the trial if it ends here, with the seconds of this leg alone.
    """

    progress: Progress | None
    facts: TrialFacts
    failure: str = ""


def run_leg(candidate: Candidate, data: TrialData, progress: Progress | None, epoch: int) -> Leg:
    """Trains on from `progress` until `epoch`, and validates."""
    start = time.perf_counter()
    try:
        # A cluster may run a leg again with the same objects, so they stay as they came.
        trainer = qnn_trainer(candidate, data.train, data.classes, deepcopy(progress))
        trainer.train_until(epoch)
        loss, accuracy = loss_and_accuracy(trainer.network, data.validation, calibrated=data.calibrated)
        if not math.isfinite(loss):
            raise DivergenceError("The validation loss is not a number.")
    except InputError as error:  # The engine refuses, for one, a circuit that would not fit in memory.
        failure = DIVERGED if isinstance(error, DivergenceError) else REFUSED
        return Leg(None, TrialFacts(reason=str(error), seconds=time.perf_counter() - start), failure)
    facts = TrialFacts(
        validation_loss=loss,
        validation_accuracy=accuracy,
        validation_error=data.target_scale and data.target_scale * loss,
        epochs_trained=epoch,
        sampled=is_sampled(trainer.network, candidate),
        circuit_parameters=len(trainer.network.parts.weights),
        total_parameters=count_parameters(trainer.network),
        seconds=time.perf_counter() - start,
    )
    return Leg(trainer.progress, facts)
