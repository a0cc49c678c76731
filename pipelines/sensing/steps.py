"""What a QNN's training steps and scores cost under a noise, and whether the steps are sampled."""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import torch

from rholink.hardware.noisy_engine import SampledPlan
from rholink.quantum import Engine
from rholink.quantum.backend import Request
from rholink.quantum.errors import InputError

from .candidate import Candidate
from .network import QNN
from .noise import TrainingNoise
from .settings import QNNArchitecture, QNNRecipe

STEP_OVERHEAD = 3e-4  # The seconds that a step takes outside the circuit.
_MAX_NOISY_SECONDS = 3600


class BatchSeconds(NamedTuple):
    """The engine's estimates for one batch: a step and, if that is sampled, the exact score."""

    step: float
    score: float


def batch_seconds(
    architecture: QNNArchitecture, noise: TrainingNoise | None, recipe: QNNRecipe
) -> BatchSeconds:
    """Refuses a circuit that would not fit in memory, whether to train or to score."""
    return _batch_seconds(architecture.circuit_alone(), noise, recipe.batch_size, recipe.trajectories)


@lru_cache(maxsize=4096)
def _batch_seconds(
    architecture: QNNArchitecture, noise: TrainingNoise | None, rows: int, trajectories: int
) -> BatchSeconds:
    requests = [_step(QNN(architecture, 1, 1), rows)]
    engine = noise.engine(torch.Generator(), trajectories) if noise else Engine()
    step = engine.plan(requests, gradients=True)
    return BatchSeconds(
        step.cpu_seconds, engine.plan(requests).cpu_seconds if isinstance(step, SampledPlan) else 0
    )


def check_time(candidate: Candidate, rows: int, scored_rows: int) -> None:
    recipe = replace(candidate.recipe, batch_size=min(rows, candidate.recipe.batch_size))
    step, score = batch_seconds(candidate.architecture, candidate.noise, recipe)
    seconds = step * recipe.batches_for(rows) * recipe.epochs_for(rows) + score * recipe.batches_for(
        scored_rows
    )
    if seconds > _MAX_NOISY_SECONDS:
        raise InputError(
            f"Under this noise, {candidate.architecture} would take about {seconds / 3600:,.1f} hours "
            "to train and score, and the limit is one. Use fewer qubits, layers or epochs, or the angle "
            "embedding with mps."
        )


def is_sampled(network: QNN, candidate: Candidate) -> bool:
    """Whether the steps of the network that `qnn_trainer` made are sampled on the CPU."""
    if not (candidate.noise and candidate.noise.channel):
        return False
    plan = network.circuit.backend.plan([_step(network, candidate.recipe.batch_size)], gradients=True)
    return isinstance(plan, SampledPlan)


def _step(network: QNN, rows: int) -> Request:
    layer = network.circuit
    return Request(
        layer.experiment, torch.zeros(rows, network.architecture.qubits), layer.weight, training=True
    )
