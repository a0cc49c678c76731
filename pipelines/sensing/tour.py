"""The sensing half of `rholink simulate`."""

from dataclasses import replace
from typing import Any

from rholink.pipelines.data.splits import Split
from rholink.quantum.backend import Backend

from .model import SensingModel
from .scoring import sample_indices, score_beside_exact
from .search.autoansatz import search_sensing
from .search.settings import SearchSettings, Space
from .settings import QNNRecipe
from .train import SIMPLE_CONTROLS
from .workers import Workers

# Circuits on a line need no routing, which keeps the run on Aer short whichever of them win.
_SEARCH = SearchSettings(
    space=Space(ansatzes=("s2d", "mps"), embeddings=("angle",), layers=(1, 2)),
    recipe=QNNRecipe(max_steps=3000),
    trials=60,
    members=3,
)
_MAX_TRAIN_ROWS = 50_000
_MAX_TEST_ROWS = 8000
_MAX_SVM_ROWS = 4000


def tour_sensing(
    split: Split, backend: Backend, *, samples: int = 24, seed: int = 0, progress: bool = False
) -> tuple[SensingModel, dict[str, Any]]:
    """A short search beside an SVM and the DNN, in bounded time; then `samples` test rows run on `backend`.

    The result is that of `search_sensing`, with the backend's score under `noisy`.
    """
    train = split.train.take(sample_indices(split.train, _MAX_TRAIN_ROWS, seed))
    test = split.test.take(sample_indices(split.test, _MAX_TEST_ROWS, seed))
    notes = [
        f"To stay short, the tour uses {len(part):,} of the {side} rows."
        for side, part, whole in [("training", train, split.train), ("test", test, split.test)]
        if len(part) < len(whole)
    ]
    recipe = _SEARCH.recipe
    if (epochs := recipe.epochs_for(len(train))) < recipe.epochs:
        notes.append(f"To stay short, the tour trains the networks for {epochs} epochs, not {recipe.epochs}.")
    short = replace(
        split, train=train, test=test, facts=replace(split.facts, notes=split.facts.notes + notes)
    )
    model, result = search_sensing(
        short,
        replace(_SEARCH, seed=seed),
        workers=Workers(),  # Other processes would take about as long to start as they would save.
        controls=SIMPLE_CONTROLS,
        # An SVM takes seconds on all the simulated rows, but may take minutes on as many harder ones.
        baseline_rows=len(train) if train.simulated else _MAX_SVM_ROWS,
        progress=progress,
    )
    few = test.take(sample_indices(test, samples, seed))
    return model, result | {"noisy": score_beside_exact(model, few, backend)}
