"""The sensing half of `rholink simulate`."""

from dataclasses import replace
from typing import Any

from rholink.pipelines.data.splits import Split
from rholink.quantum.backend import Backend

from .model import SensingModel
from .scoring import sample_indices, score_beside_exact
from .settings import Candidate, Recipe
from .train import train_sensing

_MAX_STEPS = 3000
_MAX_TRAIN_ROWS = 50_000
_MAX_TEST_ROWS = 8000
_MAX_SVM_ROWS = 4000


def tour_sensing(
    split: Split, backend: Backend, *, samples: int = 24, seed: int = 0, progress: bool = False
) -> tuple[SensingModel, dict[str, Any]]:
    """Trains the QNN, an SVM and the DNN in bounded time, then runs `samples` test rows on `backend`.

    The result is that of `train_sensing`, with the backend's score under `noisy`.
    """
    train = split.train.take(sample_indices(split.train, _MAX_TRAIN_ROWS, seed))
    test = split.test.take(sample_indices(split.test, _MAX_TEST_ROWS, seed))
    notes = [
        f"To stay short, the tour uses {len(part):,} of the {side} rows."
        for side, part, whole in [("training", train, split.train), ("test", test, split.test)]
        if len(part) < len(whole)
    ]
    recipe = Recipe(max_steps=_MAX_STEPS)
    if (epochs := recipe.epochs_for(len(train))) < recipe.epochs:
        notes.append(f"To stay short, the tour trains the networks for {epochs} epochs, not {recipe.epochs}.")
    short = replace(
        split, train=train, test=test, facts=split.facts | {"notes": split.facts["notes"] + notes}
    )
    model, result = train_sensing(
        short, Candidate(recipe=recipe, seed=seed), baseline_rows=_MAX_SVM_ROWS, progress=progress
    )
    few = test.take(sample_indices(test, samples, seed))
    return model, result | {"noisy": score_beside_exact(model, few, backend)}
