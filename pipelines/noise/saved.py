"""Saved models as the noise study takes them."""

from collections.abc import Sequence
from pathlib import Path

from rholink.pipelines.models import kind_of, restore
from rholink.pipelines.settings import DataSource
from rholink.pipelines.storage import read_model

from .settings import DEFAULT_DIMENSION, NoiseSettings
from .tasks import TASKS, Task

# Beyond this, a model's own number of levels would make the probes the slowest part.
_MAX_INHERITED_DIMENSION = 8
_TASK_SETTINGS = (
    "shots",
    "samples",
    "seed",
    "epsilon",
    "channel",
    "assumed_epsilon",
    "entangled",
    "dephase_pairs",
)


def saved_tasks(
    paths: Sequence[str | Path], source: DataSource, settings: NoiseSettings
) -> tuple[list[Task], int]:
    """A task for each model, and the probes' levels. A lone model that has levels of its own sets those."""
    levels, tasks = DEFAULT_DIMENSION, []
    for saved in map(read_model, paths):
        model = restore(saved)
        if len(paths) == 1 and (own := getattr(model, "dimension", levels)) <= _MAX_INHERITED_DIMENSION:
            levels = own
        if settings.samples != 0:
            sampling = {name: getattr(settings, name) for name in _TASK_SETTINGS}
            cases = kind_of(saved.kind).test_cases(model, source)
            tasks.append(TASKS[saved.kind](model, cases, **sampling))
    return tasks, settings.dimension or levels
