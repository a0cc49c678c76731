"""From a table to a filled run folder. A search's libraries load only when one starts."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from rholink.pipelines.data.names import listed, public_column
from rholink.pipelines.data.splits import Split
from rholink.pipelines.runs import Run
from rholink.pipelines.settings import DataSource
from rholink.quantum.errors import InputError

from .candidate import Candidate
from .model import SensingModel
from .origin import read_split, with_origin
from .results import ComparedModels, TrainedModel
from .search.results import SearchedModel
from .search.settings import SearchSettings
from .search.table import OWN_CIRCUIT, TRIALS, read_candidate, trials_frame
from .settings import ComparisonSettings, WorkerSettings
from .train import learning_curve, train_sensing

_JOURNAL = "study.journal"


def run_training(
    source: DataSource, candidate: Candidate, run: Run, *, search: Path | None = None, gpu: bool = False
) -> TrainedModel:
    """`search` is the run folder of the search that the candidate came from."""
    split = read_split(source, search)
    model, result = train_sensing(split, candidate, gpu=gpu, progress=True)
    _save(model, split, run)
    return replace(result, learning_curve=learning_curve(split.train, candidate))


def run_search(
    source: DataSource,
    settings: SearchSettings,
    run: Run,
    *,
    pool: WorkerSettings,
    storage: str | None = None,
) -> SearchedModel:
    """`storage` is a PostgreSQL URL. Without one, the study lies in the run folder."""
    from .search.autoansatz import search_sensing
    from .workers import open_workers

    with open_workers(pool.workers, scheduler=pool.scheduler) as workers:
        place = storage or run.folder / _JOURNAL
        split = _split_to_search(source, settings, place)
        model, result = search_sensing(split, settings, workers=workers, storage=place, progress=True)
    if settings.space.qasm is not None:
        run.write_bytes(OWN_CIRCUIT, settings.space.qasm.encode())
    run.write_csv(TRIALS, trials_frame(result.search.trials))
    _save(model, split, run)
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
    from .workers import open_workers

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
    """A study of format 1 goes on with its own features, which may include identifiers."""
    from .search.identity import began_in_format_1

    split = read_split(source)
    if (names := split.train.with_identifiers) and (isinstance(place, str) or place.exists()):
        with suppress(InputError):
            former = read_split(replace(source, features=",".join(names)))
            if began_in_format_1(place, former.train, settings):
                extra = listed(
                    [public_column(name) for name in names if name not in split.train.feature_names]
                )
                note = (
                    f"This search began with {extra} as features, and keeps them. A new one leaves them out."
                )
                return replace(former, facts=replace(former.facts, notes=[note, *former.facts.notes]))
    return split


def _save(model: SensingModel, split: Split, run: Run) -> None:
    with_origin(model, split).save(run.folder / "model")
    for stale in run.folder.glob("circuit-*.qasm"):  # An interrupted run may have had more members.
        stale.unlink()
    for number, text in enumerate(model.to_qasm(), start=1):
        run.write_bytes(f"circuit-{number}.qasm", text.encode())
