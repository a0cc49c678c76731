"""From a saved model and a new day's table to a run folder with the new model."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from rholink.hardware.noise.models import NoiseLike
from rholink.pipelines.records import Record, inline
from rholink.pipelines.runs import Run
from rholink.pipelines.settings import DataSource
from rholink.pipelines.storage import read_model
from rholink.quantum.errors import InputError

from .adaptation import Adaptation
from .facts import ModelFacts
from .model import SensingModel
from .origin import learned_by, read_rows, recorded_split, with_new_day
from .profile import Profile


class AdaptedModel(Record):
    """`targets` is empty unless the model is a regression."""

    kind: str = "sensing"
    model: ModelFacts = inline()
    targets: list[str]
    adaptation: Adaptation = inline()


def run_adaptation(
    path: Path, source: DataSource, run: Run, *, noise: NoiseLike = None, seed: int = 0
) -> AdaptedModel:
    saved = read_model(path)
    old = _with_memory(SensingModel.restore(saved.settings, saved.tensors()), source.sender)
    table = read_rows(old, source)
    model = with_new_day(old.adapt(table, noise=noise, seed=seed), source, table)
    model.save_in_run(run)
    assert model.adaptation is not None
    return AdaptedModel(model=model.describe(), targets=list(model.target_names), adaptation=model.adaptation)


def _with_memory(model: SensingModel, sender: str | None) -> SensingModel:
    """What a model of format 1 or 2 does not keep of its training rows is read, if they are still there."""
    if model.profile is None and model.data:
        with suppress(InputError):
            profile = Profile.of(model.problem.rows(recorded_split(model, sender).train))
            sketched = replace(model.data, sketched=True)
            return replace(model, profile=profile, learned=learned_by(model, sender), data=sketched)
    return model
