"""The sensing half of `rholink simulate`."""

from dataclasses import replace

from rholink.pipelines.data.splits import Split, sample_indices
from rholink.quantum.backend import Backend

from .controls import DNN, SVM, Lineup
from .evaluation import score
from .model import SensingModel
from .origin import with_origin
from .search.autoansatz import search_sensing
from .search.results import TouredModel
from .search.settings import SearchSettings, Space
from .settings import QNNRecipe
from .train import with_learning_curve
from .workers import Workers

# Circuits on a line need no routing, which keeps the run on Aer short whichever of them win.
_SEARCH = SearchSettings(
    space=Space(ansatzes=("s2d", "mps"), embeddings=("angle",), layers=(1, 2)),
    recipe=QNNRecipe(max_steps=3000),
    max_rows=1500,
    trials=30,
    members=3,
)
_MAX_TRAIN_ROWS = 50_000
_MAX_TEST_ROWS = 8000
_LINEUP = Lineup(baselines=(SVM, DNN), every_rival=False, tuning_rows=1000)
_MAX_RIVAL_ROWS = 4000


def tour_sensing(
    split: Split, backend: Backend, *, samples: int = 24, seed: int = 0, progress: bool = False
) -> tuple[SensingModel, TouredModel]:
    """A search in bounded time, beside classical models. Then `samples` rows run on `backend`."""
    train = split.train.take(sample_indices(split.train, _MAX_TRAIN_ROWS, seed))
    test = split.test.take(sample_indices(split.test, _MAX_TEST_ROWS, seed))
    notes = [
        f"To stay short, the tour uses {len(part):,} of the {side} rows."
        for side, part, whole in [("training", train, split.train), ("test", test, split.test)]
        if len(part) < len(whole)
    ]
    recipe = _SEARCH.recipe
    if (epochs := recipe.epochs_for(len(train))) < recipe.epochs:
        notes.append(f"To stay short, the tour trains on all its rows for only {epochs} epochs.")
    short = replace(
        split, train=train, test=test, facts=replace(split.facts, notes=split.facts.notes + notes)
    )
    model, result = search_sensing(
        short,
        replace(_SEARCH, seed=seed),
        workers=Workers(),  # Other processes would take about as long to start as they would save.
        # A rival takes seconds on all the simulated rows, but may take a minute on as many harder ones.
        lineup=replace(_LINEUP, max_rows=len(train) if train.simulated else _MAX_RIVAL_ROWS),
        progress=progress,
    )
    result = with_learning_curve(result, train, None, _LINEUP.tuning_rows)
    noisy = score(model, test.take(sample_indices(test, samples, seed)), backend=backend)
    return with_origin(model, split), TouredModel(**vars(result), noisy=noisy)
