"""From a table to a filled run folder. A search's libraries load only when one starts."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import cast

from rholink.pipelines.data.dataset import Dataset
from rholink.pipelines.data.missing import NO_MARK
from rholink.pipelines.data.names import listed, public_column
from rholink.pipelines.data.splits import Split
from rholink.pipelines.runs import Run
from rholink.pipelines.settings import DataSource
from rholink.quantum.errors import InputError

from .answers import PREDICTIONS, held_out_table
from .candidate import Candidate
from .cross_validation import ModelAndScores, cross_validated
from .model import SensingModel
from .origin import read_split, with_origin
from .results import Answers, ComparedModels, TrainedModel
from .search.results import SearchedModel
from .search.settings import SearchSettings
from .search.table import OWN_CIRCUIT, TRIALS, read_candidate, trials_frame
from .settings import ComparisonSettings, WorkerSettings
from .train import train_sensing, with_learning_curve
from .workers import open_workers

_JOURNAL = "study.journal"


def run_training(
    source: DataSource,
    candidate: Candidate,
    run: Run,
    *,
    search: Path | None = None,
    gpu: bool = False,
    cross_validate: bool = False,
) -> TrainedModel:
    """`search` is the run folder of the search that the candidate came from."""
    if cross_validate:
        return _save(cross_validated(source, candidate, run=run, gpu=gpu), run)
    split = read_split(source, search)
    return _save(_held_out(split, *train_sensing(split, candidate, gpu=gpu, progress=True), candidate), run)


def run_search(
    source: DataSource,
    settings: SearchSettings,
    run: Run,
    *,
    pool: WorkerSettings,
    storage: str | None = None,
    cross_validate: bool = False,
) -> SearchedModel:
    """`storage` is a PostgreSQL URL. Without one, the study lies in the run folder."""
    from .search.autoansatz import search_sensing

    with open_workers(pool.workers, scheduler=pool.scheduler) as workers:
        if cross_validate:
            outcome = cross_validated(source, settings, workers=workers, run=run, storage=storage)
        else:
            place = storage or run.folder / _JOURNAL
            split = _split_to_search(source, settings, place)
            found = search_sensing(split, settings, workers=workers, storage=place, progress=True)
            outcome = _held_out(split, *found, settings)
    result = cast(SearchedModel, _save(outcome, run))
    if settings.space.qasm is not None:
        run.write_bytes(OWN_CIRCUIT, settings.space.qasm.encode())
    run.write_csv(TRIALS, trials_frame(result.search.trials))
    return result


def run_comparison(
    source: DataSource,
    settings: ComparisonSettings,
    run: Run,
    *,
    search: Path | SearchSettings,
    pool: WorkerSettings,
) -> ComparedModels:
    """`search` is the run folder of a finished search, or the settings of a new one."""
    from .compare import compare_sensing, with_sizes
    from .search.study import run_study

    with open_workers(pool.workers, scheduler=pool.scheduler) as workers:
        if isinstance(search, Path):
            split = read_split(source, search)
        else:
            split = _split_to_search(source, search, run.folder / _JOURNAL)
        settings = with_sizes(settings, split.train)  # Bad sizes are refused before a search.
        if isinstance(search, Path):
            winner = read_candidate(search)
        else:
            study = run_study(split.train, search, workers, storage=run.folder / _JOURNAL, progress=True)
            winner = study.ranking()[0].candidate
        return compare_sensing(split, winner, settings, workers=workers, progress=True)


def _split_to_search(source: DataSource, settings: SearchSettings, place: Path | str) -> Split:
    """A study of an earlier format goes on with its table as that was read then."""
    from .search.identity import first_format

    split = read_split(source)
    if isinstance(place, Path) and not place.exists():
        return split
    for last_format, earlier, kept in _earlier_readings(source, split.train):
        with suppress(InputError):
            former = read_split(earlier)
            if first_format(place, former.train, settings) <= last_format:
                note = f"This search began with {kept}, and goes on that way. A new one would not."
                return replace(former, facts=replace(former.facts, notes=[note, *former.facts.notes]))
    return split


def _earlier_readings(source: DataSource, train: Dataset) -> Iterator[tuple[int, DataSource, str]]:
    """The last format that read the table in another way, the options for that way, and the same in words."""
    kept = []
    if source.missing is None and train.missing is not None:
        source = replace(source, missing=NO_MARK)
        kept.append(f"{train.missing} as a reading")
        yield 2, source, kept[0]
    if names := train.with_identifiers:
        extra = [public_column(name) for name in names if name not in train.as_read.feature_names]
        kept.append(f"{listed(extra)} as features")
        yield 1, replace(source, features=",".join(names)), " and ".join(kept)


def _held_out(
    split: Split, model: SensingModel, result: TrainedModel, settings: Candidate | SearchSettings
) -> ModelAndScores:
    return ModelAndScores(
        with_origin(model, split),
        with_learning_curve(result, split.train, settings.noise),
        held_out_table(split.test, cast(Answers, result.scores.answers).given, model.problem),
    )


def _save(outcome: ModelAndScores, run: Run) -> TrainedModel:
    outcome.model.save_in_run(run)
    run.write_csv(PREDICTIONS, outcome.predictions)
    return outcome.result
