"""From a table to a filled run folder. A search's libraries load only when one starts."""

from pathlib import Path

from rholink.pipelines.data.splits import Split
from rholink.pipelines.runs import Run
from rholink.pipelines.settings import DataSource

from .candidate import Candidate
from .model import SensingModel
from .origin import read_split, with_origin
from .results import ComparedModels, TrainedModel
from .search.results import SearchedModel
from .search.settings import SearchSettings
from .search.table import OWN_CIRCUIT, TRIALS, read_candidate, trials_frame
from .settings import ComparisonSettings, WorkerSettings
from .train import train_sensing

_JOURNAL = "study.journal"


def run_training(
    source: DataSource, candidate: Candidate, run: Run, *, search: Path | None = None, gpu: bool = False
) -> TrainedModel:
    """`search` is the run folder of the search that the candidate came from."""
    split = read_split(source, search)
    model, result = train_sensing(split, candidate, gpu=gpu, progress=True)
    _save(model, split, run)
    return result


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
        split, place = read_split(source), storage or run.folder / _JOURNAL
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
        split = read_split(source, search if isinstance(search, Path) else None)
        settings = with_sizes(settings, split.train)  # Bad sizes are refused before a search.
        if isinstance(search, Path):
            winner = read_candidate(search)
        else:
            study = run_study(split.train, search, workers, storage=run.folder / _JOURNAL, progress=True)
            winner = study.ranking()[0].candidate
        return compare_sensing(split, winner, settings, workers=workers, progress=True)


def _save(model: SensingModel, split: Split, run: Run) -> None:
    with_origin(model, split).save(run.folder / "model")
    for stale in run.folder.glob("circuit-*.qasm"):  # An interrupted run may have had more members.
        stale.unlink()
    for number, text in enumerate(model.to_qasm(), start=1):
        run.write_bytes(f"circuit-{number}.qasm", text.encode())
