"""Adapting a model's networks to a new day, from a few labelled rows."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from rholink.hardware.noise.models import NoiseLike
from rholink.pipelines.data.copies import copied_rows
from rholink.pipelines.data.dataset import Dataset
from rholink.pipelines.data.learned import Learned
from rholink.pipelines.data.names import listed, natural_order, quoted
from rholink.pipelines.data.splits import labels_of
from rholink.quantum import Engine
from rholink.quantum.errors import InputError

from .adapt_check import can_check, check, mistaken_classes, near_copies, trial_and_check_rows
from .adaptation import Adaptation
from .candidate import Candidate
from .facts import NoiseFacts
from .network import QNN
from .noise import TrainingNoise
from .problem import Problem, checked_weights
from .profile import Profile, Values
from .replay import Replay, guessed_profile, wrong_share
from .settings import QNNRecipe
from .steps import check_time
from .trainer import Rows, RowTrainer, logits

_RECIPE = QNNRecipe(max_steps=200, scatter_noise=0.4)
_GENTLEST_RATE, _BOLDEST_RATE = 0.005, 0.05
_GUESSED = (
    "This model keeps no profile of its training rows, so the rows that it practised beside the new ones "
    "were guessed from its weights. A model that is trained again adapts better."
)


class Adapted(NamedTuple):
    """The networks and the profile of the new model, the rows that it used, and the facts."""

    members: Sequence[QNN]
    profile: Profile | None
    rows: Dataset
    facts: Adaptation


@dataclass(frozen=True)
class Ensemble:
    """A model's networks, under the noise that they were trained for."""

    problem: Problem
    members: Sequence[QNN]
    noise: TrainingNoise | None

    def __call__(self, features: Values) -> NDArray[Any]:
        """Class numbers, or standardised targets. Shots are left out, as they only blur a comparison."""
        outputs = []
        for member in self.members:
            member.circuit.backend = self.noise.engine(torch.Generator()) if self.noise else Engine()
            outputs.append(logits(member, features))
            member.circuit.backend = Engine()
        each = torch.stack(outputs)
        return (each.mean(0) if self.problem.regression else each.softmax(2).mean(0).argmax(1)).numpy()

    def trained(self, rows: Rows, seed: int) -> "Ensemble":
        """Copies that have learned these rows, in larger steps the more of them it gets wrong."""
        members = deepcopy(list(self.members))
        rate = _GENTLEST_RATE + (_BOLDEST_RATE - _GENTLEST_RATE) * wrong_share(self, rows) ** 2
        recipe = replace(_RECIPE, learning_rate=rate)
        for number, member in enumerate(members):
            generator = torch.Generator()
            if self.noise:
                member.circuit.backend = self.noise.backend(generator, recipe.trajectories)
                if self.noise.channel:
                    candidate = Candidate(member.architecture, recipe, seed, self.noise)
                    check_time(candidate, len(rows.targets), len(rows.targets))
            trainer = RowTrainer(member, recipe, rows, seed=seed + number, generator=generator)
            trainer.train_until(recipe.epochs_for(len(rows.targets)))
            member.circuit.backend = Engine()
        return replace(self, members=members)


def adapt(
    old: Ensemble,
    profile: Profile | None,
    learned: Sequence[Learned],
    table: Dataset,
    sample_weight: ArrayLike | None = None,
    seed: int = 0,
) -> Adapted:
    """Tries the start of each class, checks that on its end, and only then learns from all the new rows."""
    problem, rng, old = old.problem, np.random.default_rng(seed), replace(old, members=deepcopy(old.members))
    new, weights = _usable(problem, learned, table, checked_weights(sample_weight, len(table)))
    rows = problem.rows(new, weights)
    profile = profile if profile and len(profile.strata) else None
    memory = _completed(profile, problem, rows, old, rng)
    trial, held = trial_and_check_rows(new)
    if profile and can_check(trial, held):
        held = held[~near_copies(memory, rows.features[trial], rows.features[held], rng)]
    result = None
    if can_check(trial, held):
        replay = Replay.of(memory, rows.take(trial), old, guessed=profile is None)
        tried = old.trained(replay.lessons(rng), seed)
        result = check(replay, tried, rows.take(held), problem.target_unit, rng)
    facts = Adaptation(
        adapted=result is not None and result.passed,
        source=new.source,
        rows=len(new),
        check=result,
        absent_classes=np.delete(problem.classes, rows.targets).tolist() if problem.classes else [],
        notes=[*_label_notes(old, rows), *new.notes, *([] if profile else [_GUESSED])],
    )
    if not facts.adapted:
        return Adapted(old.members, profile, new, facts)
    replay = Replay.of(memory, rows, old, guessed=profile is None)
    members = old.trained(replay.lessons(rng), seed).members
    return Adapted(members, None if replay.guessed else replay.both_days(), new, facts)


def training_noise(facts: NoiseFacts | None, given: NoiseLike = None) -> TrainingNoise | None:
    """The noise that a model was trained under, unless another is `given`."""
    if facts is None or given is not None:
        return TrainingNoise.of(given, facts.shots if facts else None)
    lost = (
        f"This model was trained under {facts.description}, which it cannot rebuild; give that noise again."
    )
    try:
        noise = TrainingNoise.of(facts.name, facts.shots)
    except (InputError, OSError):
        raise InputError(lost) from None
    if noise is None or (facts.name is None and noise.facts.description != facts.description):
        raise InputError(lost)
    return noise


def _usable(
    problem: Problem, learned: Sequence[Learned], table: Dataset, weights: NDArray[np.float64] | None
) -> tuple[Dataset, NDArray[np.float64] | None]:
    """Rows that the model has learned from would make the old weights look too good."""
    usable, notes = np.ones(len(table), dtype=bool) if weights is None else weights > 0, list(table.notes)
    if not problem.regression and (unknown := problem.targets(labels_of(table)) < 0).any():
        names = listed(natural_order(set(labels_of(table)[unknown].tolist())))
        if not (usable := usable & ~unknown).any():
            raise InputError(
                f"{table.source} has only the classes {names}; the model's are {listed(problem.classes)}."
            )
        notes.append(f"Rows left out, since adapting adds no class ({names}): {unknown.sum():,}.")
    if (seen := copied_rows(learned, table)).any():
        notes.append(f"Rows left out, since the model has already learned from them: {seen.sum():,}.")
    if not (usable := usable & ~seen).any():
        raise InputError(
            f"{table.source} has no rows that are new to the model; give labelled rows of a new day."
        )
    return replace(table.take(usable), notes=tuple(notes)), None if weights is None else weights[usable]


def _label_notes(old: Ensemble, new: Rows) -> list[str]:
    """The check cannot tell a slip that is made in every row from a change of the room."""
    if new.regression or not (mistaken := mistaken_classes(old(new.features), new)):
        return []
    names = [*map(quoted, old.problem.classes)]
    pairs = ", ".join(f"{names[given]} for {names[seen]}" for given, seen in [*mistaken.items()][:4])
    more = f", and {len(mistaken) - 4:,} more" * (len(mistaken) > 4)
    return [f"Check that the labels mean what they did in training: the old weights take {pairs}{more}."]


def _completed(
    profile: Profile | None, problem: Problem, new: Rows, old: Ensemble, rng: np.random.Generator
) -> Profile:
    """A class of under five training rows has no profile, so that is guessed too."""
    if profile and np.isin(range(len(problem.classes)), profile.strata).all():
        return profile
    guessed = guessed_profile(new, old, rng)
    if not profile:
        return guessed
    lacking = guessed.take(~np.isin(guessed.strata, profile.strata))
    return Profile.mixture([(profile, 1), (lacking, 1)], regression=False)
