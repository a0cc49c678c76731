"""Runs the trials. This process alone draws, prunes and records; workers only train, a rung at a time.

So a worker needs no storage and owns nothing: if it dies, its leg runs again elsewhere.
"""

import hashlib
import json
import math
import time
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
import optuna
from optuna.storages import BaseStorage
from optuna.trial import FrozenTrial, TrialState
from tqdm import tqdm

from rholink.pipelines.data.dataset import Dataset
from rholink.pipelines.sensing.settings import Candidate
from rholink.pipelines.sensing.trainer import Progress
from rholink.pipelines.sensing.workers import Workers
from rholink.quantum.errors import InputError

from .gates import check_cap, two_qubit_gates
from .settings import SearchSettings
from .storage import open_storage, quiet_optuna
from .table import COMPLETE, DIVERGED, PRUNED, REFUSED, Record
from .trial import Leg, TrialData, run_leg

_REDUCTION = 3
_DRAWS_PER_TRIAL = 20
_OUTCOME = "outcome"


@dataclass(frozen=True)
class Study:
    records: list[Record]
    data: TrialData
    seconds: float

    def ranking(self) -> list[Record]:
        """The trials that trained to the end, best first."""
        complete = [record for record in self.records if record.state == COMPLETE]
        if not complete:
            states = {record.state for record in self.records}
            cure = "lower --learning-rate" if DIVERGED in states else "allow more time or trials"
            reasons = [record.facts["reason"] for record in self.records if record.state == REFUSED]
            raise InputError(f"No trial trained to the end; {cure}. {''.join(reasons[-1:])}".strip())
        return sorted(complete, key=lambda record: record.facts["validation_loss"])


def run_study(
    train: Dataset,
    settings: SearchSettings,
    workers: Workers,
    *,
    storage: Path | str | None = None,
    progress: bool = False,
) -> Study:
    """Runs trials until `storage` holds `settings.trials` of them, or the time is up.

    Args:
        storage: A journal's path, a PostgreSQL URL, or None to keep nothing.
    """
    start = time.monotonic()
    check_cap(settings)
    data = TrialData.of(train, settings)
    name = f"autoansatz-{_fingerprint(data, settings)}"
    with quiet_optuna(), open_storage(storage, name) as store:
        if isinstance(storage, Path) and any(other.study_name != name for other in store.get_all_studies()):
            raise InputError(f"{storage} holds a search of other data or settings; search somewhere new.")
        coordinator = _Coordinator(store, name, data, settings, workers)
        coordinator.run(start + (settings.seconds or math.inf), progress)
        return Study(coordinator.records(), data, time.monotonic() - start)


@dataclass
class _Running:
    trial: optuna.Trial
    candidate: Candidate
    seconds: float = 0.0
    reported: set[int] = field(default_factory=set)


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
        self._study = optuna.create_study(storage=store, study_name=name, pruner=pruner, load_if_exists=True)
        self._id = store.get_study_id_from_name(name)
        earlier = self._study.get_trials(deepcopy=False)
        # With its first seed again, a resumed search would repeat its first draws.
        seed = np.random.SeedSequence([settings.seed, len(earlier)]).generate_state(1)[0]
        self._study.sampler = optuna.samplers.TPESampler(seed=int(seed))
        self._unfinished = [trial for trial in earlier if trial.state == TrialState.RUNNING]
        self._running: dict[Future[Leg], _Running] = {}
        self._draws = len(earlier)
        self._trained = sum(record.state != REFUSED for record in self.records())

    def records(self) -> list[Record]:
        records = []
        for trial in self._study.get_trials(deepcopy=False):
            if trial.state.is_finished():
                facts, curve = trial.user_attrs[_OUTCOME], sorted(trial.intermediate_values.items())
                candidate = self._settings.candidate(trial.params, trial.number)
                records.append(Record(trial.number, facts["state"], candidate, facts, [*map(list, curve)]))
        return records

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
                done, _ = wait(self._running, min(left, 1.0), FIRST_COMPLETED)
                for future in done:
                    self._collect(future, self._running.pop(future))
                bar.update(self._trained - bar.n)

    def _has_room(self) -> bool:
        wanted = self._settings.trials
        return (
            self._trained + len(self._running) < wanted
            and (bool(self._unfinished) or self._draws < _DRAWS_PER_TRIAL * wanted)
            and len(self._running) < self._workers.slots()
        )

    def _start(self) -> None:
        settings = self._settings
        if self._unfinished:
            trial, reported = self._adopt(self._unfinished.pop(0))
        else:
            trial, reported = self._study.ask(), set()
            self._draws += 1
        running = _Running(
            trial, settings.candidate(settings.space.draw(trial), trial.number), reported=reported
        )
        if settings.max_two_qubit_gates is not None:
            gates = two_qubit_gates(running.candidate.architecture, settings.device)
            if gates is None or gates > settings.max_two_qubit_gates:
                self._finish(running, REFUSED, {"reason": "Over the cap on two-qubit gates."})
                return
        self._submit(running, None)

    def _adopt(self, stale: FrozenTrial) -> tuple[optuna.Trial, set[int]]:
        """An interrupted trial runs again from its first epoch, under its own number."""
        identity = self._store.get_trial_id_from_study_id_trial_number(self._id, stale.number)
        return optuna.Trial(self._study, identity), set(stale.intermediate_values)

    def _submit(self, running: _Running, progress: Progress | None) -> None:
        done = 0 if progress is None else len(progress.losses)
        rung = next(rung for rung in self._rungs if rung > done)
        self._running[self._workers.submit(run_leg, running.candidate, self._data, progress, rung)] = running

    def _collect(self, future: Future[Leg], running: _Running) -> None:
        leg = future.result()
        running.seconds += leg.seconds
        facts = leg.facts | {"seconds": round(running.seconds, 3)}
        if leg.progress is None:
            self._finish(running, leg.failure, facts)
            return
        epoch = len(leg.progress.losses)
        if epoch not in running.reported:
            running.trial.report(facts["validation_loss"], epoch)
        if epoch == self._rungs[-1]:
            self._finish(running, COMPLETE, facts)
        elif epoch >= max(running.reported, default=0) and running.trial.should_prune():
            self._finish(running, PRUNED, facts)
        else:
            self._submit(running, leg.progress)

    def _finish(self, running: _Running, state: str, facts: dict) -> None:
        running.trial.set_user_attr(_OUTCOME, facts | {"state": state})
        if state == COMPLETE:
            self._study.tell(running.trial, facts["validation_loss"])
        else:  # TPE ignores a failed trial, but learns to avoid a pruned one.
            self._study.tell(running.trial, state=TrialState.PRUNED)
        self._trained += state != REFUSED


def _fingerprint(data: TrialData, settings: SearchSettings) -> str:
    """Covers all that decides a trial's outcome, so not how many trials run or are kept."""
    decisive = asdict(settings) | dict.fromkeys(("trials", "seconds", "members"))
    fingerprint = hashlib.sha256(json.dumps(decisive, sort_keys=True, default=float).encode())
    for array in (*data.train, *data.validation):
        fingerprint.update(array.tobytes())
    return fingerprint.hexdigest()[:16]
