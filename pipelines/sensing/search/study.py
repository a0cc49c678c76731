"""Runs the trials. This process alone draws, prunes and records; workers only train, a rung at a time.

So a worker needs no storage and owns nothing: if it dies, its leg runs again elsewhere.

Legs are collected in the order in which they would end on imagined workers, by a clock of estimated costs.
Neither the real workers nor their speed enter that order, so a seed decides every draw and every pruning.

The storage holds each trial's present leg, and so that clock. Each step here can be cut off at any point and
done again with the same effect, so a resumed search goes on exactly as an unbroken one would.
"""

import heapq
import math
import time
from concurrent.futures import Future, wait
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypedDict

import optuna
from numpy.typing import ArrayLike
from optuna.storages import BaseStorage
from optuna.trial import FrozenTrial, TrialState
from tqdm import tqdm

from rholink.pipelines.data.dataset import Dataset
from rholink.pipelines.records import from_data, to_data
from rholink.pipelines.sensing.candidate import Candidate
from rholink.pipelines.sensing.settings import QNNShape
from rholink.pipelines.sensing.steps import STEP_OVERHEAD
from rholink.pipelines.sensing.trainer import Progress
from rholink.pipelines.sensing.workers import Workers
from rholink.quantum.errors import InputError

from .costs import check_affordable, checked_step_seconds
from .identity import find_study, store_settings, study_name
from .sampler import RANDOM_TRIALS, RepeatableTPE
from .settings import SearchSettings
from .storage import open_storage, quiet_optuna
from .table import COMPLETE, DIVERGED, PRUNED, REFUSED, FinishedTrial, TrialFacts
from .trial import Leg, TrialData, run_leg

_REDUCTION = 3
_DRAWS_PER_TRIAL = 20
_OUTCOME, _LEG = "outcome", "leg"
# Trials in flight. A draw knows nothing of their outcomes, so they stay a small share of the finished ones.
_FEWEST_AT_ONCE, _MOST_AT_ONCE, _FINISHED_FOR_EACH = 8, 64, 8


@dataclass(frozen=True)
class FinishedStudy:
    """`settings` are those that the study began with, though defaults may have changed since."""

    records: list[FinishedTrial]
    settings: SearchSettings
    data: TrialData
    seconds: float

    def ranking(self) -> list[FinishedTrial]:
        """The trials that trained to the end, best first."""
        complete = [record for record in self.records if record.state == COMPLETE]
        if not complete:
            states = {record.state for record in self.records}
            cure = "lower --learning-rate" if DIVERGED in states else "allow more time or trials"
            reasons = [record.facts.reason or "" for record in self.records if record.state == REFUSED]
            raise InputError(f"No trial trained to the end; {cure}. {''.join(reasons[-1:])}".strip())
        return sorted(complete, key=lambda record: record.facts.validation_loss or 0)


def run_study(
    train: Dataset,
    settings: SearchSettings,
    workers: Workers,
    *,
    storage: Path | str | None = None,
    progress: bool = False,
    sample_weight: ArrayLike | None = None,
) -> FinishedStudy:
    """Runs trials until `storage` holds `settings.trials` of them, or the time is up.

    Args:
        storage: A journal's path, a PostgreSQL URL, or None to keep nothing.
    """
    start = time.monotonic()
    check_affordable(settings)
    data = TrialData.of(train, settings, sample_weight)
    with quiet_optuna(), open_storage(storage, study_name(data, settings)) as store:
        name, data, used = find_study(store, train, data, settings, sample_weight)
        if isinstance(storage, Path) and any(other.study_name != name for other in store.get_all_studies()):
            raise InputError(f"{storage} holds a search of other data or settings; search somewhere new.")
        coordinator = _Coordinator(store, name, data, used, workers)
        store_settings(store, name, settings, used)
        coordinator.run(start + (settings.seconds or math.inf), progress)
        return FinishedStudy(coordinator.records(), used, data, time.monotonic() - start)


class _PlannedLeg(TypedDict):
    """The epoch that a trial is training towards, and when it gets there by the imagined clock."""

    rung: int
    end: float


@dataclass
class _Running:
    trial: optuna.Trial
    candidate: Candidate
    reported: set[int]
    step_seconds: float = 0.0
    seconds: float = 0.0


class _Coordinator:
    def __init__(
        self, store: BaseStorage, name: str, data: TrialData, settings: SearchSettings, workers: Workers
    ) -> None:
        self._store, self._data, self._settings, self._workers = store, data, settings, workers
        last = settings.recipe.epochs_for(len(data.train.targets))
        first = min(settings.first_rung, last)
        self._rungs = [
            *(rung for k in range(last.bit_length()) if (rung := first * _REDUCTION**k) < last),
            last,
        ]
        pruner = optuna.pruners.HyperbandPruner(first, last, _REDUCTION)
        self._study = optuna.create_study(
            storage=store,
            study_name=name,
            sampler=RepeatableTPE(settings.seed),
            pruner=pruner,
            load_if_exists=True,
        )
        self._id = store.get_study_id_from_name(name)
        earlier = self._study.get_trials(deepcopy=False)
        self._unfinished = [trial for trial in earlier if trial.state == TrialState.RUNNING]
        ended = (trial.user_attrs.get(_LEG) for trial in earlier if trial.state.is_finished())
        self._clock = max((leg["end"] for leg in ended if leg), default=0.0)
        self._running: list[tuple[float, int, Future[Leg], _Running]] = []  # A heap, by imagined end.
        self._draws = len(earlier)
        self._trained = sum(
            trial.state.is_finished() and trial.user_attrs[_OUTCOME]["state"] != REFUSED for trial in earlier
        )

    def records(self) -> list[FinishedTrial]:
        trials = self._study.get_trials(deepcopy=False)
        return [self._record(each) for each in trials if each.state.is_finished()]

    def _record(self, trial: FrozenTrial) -> FinishedTrial:
        outcome, candidate = trial.user_attrs[_OUTCOME], self._settings.candidate(trial.params, trial.number)
        return FinishedTrial(
            number=trial.number,
            state=outcome["state"],
            facts=from_data(TrialFacts, outcome),
            shape=from_data(QNNShape, vars(candidate.architecture)),
            recipe=candidate.recipe,
            seed=candidate.seed,
            curve=[*map(list, sorted(trial.intermediate_values.items()))],
            candidate=candidate,
        )

    def run(self, deadline: float, progress: bool) -> None:
        total = self._settings.trials
        hidden = not progress or None
        with tqdm(desc="Searching", total=total, initial=self._trained, unit="trial", disable=hidden) as bar:
            while (left := deadline - time.monotonic()) > 0:
                if self._has_room():
                    self._start()
                    continue
                if not self._running:
                    break
                if wait([self._running[0][2]], min(left, 1.0)).done:
                    self._clock, _, future, running = heapq.heappop(self._running)
                    self._collect(future.result(), running)
                bar.update(self._trained - bar.n)

    def _has_room(self) -> bool:
        wanted = self._settings.trials
        at_once = min(max(self._trained // _FINISHED_FOR_EACH, _FEWEST_AT_ONCE), _MOST_AT_ONCE)
        return (
            self._trained + len(self._running) < wanted
            and (bool(self._unfinished) or self._draws < _DRAWS_PER_TRIAL * wanted)
            and len(self._running) < max(at_once, self._workers.cluster_slots())
        )

    def _start(self) -> None:
        settings = self._settings
        if self._unfinished:
            trial, reported = self._adopt(self._unfinished.pop(0))
        else:
            trial, reported = self._study.ask(), set()
            self._draws += 1
        running = _Running(trial, settings.candidate(settings.space.draw(trial), trial.number), reported)
        try:
            running.step_seconds = checked_step_seconds(running.candidate.architecture, settings)
        except InputError as error:
            self._finish(running, REFUSED, TrialFacts(reason=str(error)))
        else:
            leg = trial.user_attrs.get(_LEG) or self._next_leg(running, max(reported, default=0))
            self._submit(running, None, leg)

    def _adopt(self, stale: FrozenTrial) -> tuple[optuna.Trial, set[int]]:
        """An interrupted trial runs again from its first epoch, under its own number."""
        identity = self._store.get_trial_id_from_study_id_trial_number(self._id, stale.number)
        return optuna.Trial(self._study, identity), set(stale.intermediate_values)

    def _next_leg(self, running: _Running, done: int) -> _PlannedLeg:
        """Plans and records the leg after epoch `done`."""
        rung = next((rung for rung in self._rungs if rung > done), self._rungs[-1])
        steps = (rung - done) * self._settings.recipe.batches_for(len(self._data.train.targets))
        leg = _PlannedLeg(rung=rung, end=self._clock + steps * (running.step_seconds + STEP_OVERHEAD))
        running.trial.set_user_attr(_LEG, leg)
        return leg

    def _submit(self, running: _Running, progress: Progress | None, leg: _PlannedLeg) -> None:
        future = self._workers.submit(run_leg, running.candidate, self._data, progress, leg["rung"])
        heapq.heappush(self._running, (leg["end"], running.trial.number, future, running))

    def _collect(self, leg: Leg, running: _Running) -> None:
        running.seconds += leg.facts.seconds or 0
        facts = replace(leg.facts, seconds=round(running.seconds, 3))
        if leg.progress is None or facts.validation_loss is None:
            self._finish(running, leg.failure, facts)
            return
        epoch = len(leg.progress.losses)
        if epoch not in running.reported:
            running.trial.report(facts.validation_loss, epoch)
        if epoch == self._rungs[-1]:
            self._finish(running, COMPLETE, facts)
        elif self._should_prune(running, epoch):
            self._finish(running, PRUNED, facts)
        else:
            self._submit(running, leg.progress, self._next_leg(running, epoch))

    def _should_prune(self, running: _Running, epoch: int) -> bool:
        answer = running.trial.should_prune()
        if epoch not in running.reported:
            return answer
        # Hyperband notes each loss that it has judged, and passes it if asked again. The search was cut off
        # about here, so the question goes to a copy of the study without that note.
        trials, pruner = self._study.get_trials(), self._study.pruner
        own = trials[running.trial.number]
        loss = own.intermediate_values[epoch]
        own.system_attrs = {name: value for name, value in own.system_attrs.items() if value != loss}
        copy = optuna.create_study(study_name=self._study.study_name, pruner=pruner)
        copy.add_trials(trials)
        return pruner.prune(copy, copy.trials[own.number])

    def _finish(self, running: _Running, state: str, facts: TrialFacts) -> None:
        known = {name: value for name, value in to_data(facts).items() if value is not None}
        running.trial.set_user_attr(_OUTCOME, known | {"state": state})
        if state == COMPLETE:
            self._study.tell(running.trial, facts.validation_loss)
        elif state == REFUSED and self._trained < RANDOM_TRIALS:
            # Refusals end at once. With no better trials to learn from, TPE would imitate them.
            self._study.tell(running.trial, state=TrialState.FAIL)
        else:  # TPE ignores a failed trial, but learns to avoid a pruned one.
            self._study.tell(running.trial, state=TrialState.PRUNED)
        self._trained += state != REFUSED
