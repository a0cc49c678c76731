"""`rholink compare sensing`."""

from argparse import ArgumentParser, Namespace

from rholink.pipelines.runs import Run
from rholink.pipelines.sensing.search.settings import PAPER_SEARCH, SearchSettings
from rholink.pipelines.sensing.settings import ComparisonSettings, WorkerSettings
from rholink.pipelines.settings import DataSource
from rholink.quantum.errors import InputError

from .command import Command, Shown
from .options import Options, listing, path, updated
from .sensing_options import add_epochs, add_table, add_workers


def _add_options(parser: ArgumentParser) -> None:
    add_table(parser, paper="the paper's search, and all epochs however many rows there are")
    options = Options(parser, "comparison", ComparisonSettings())
    options.add("--search", path, "RUN", "take the searched QNN and data from here")
    options.add("--trials", int, "N", "without --search, of a new one", usual=SearchSettings.trials)
    options.add("--sizes", listing(int), "N,N", "training rows", usual="five sizes")
    options.add("--seeds", int, "N", "repeats of each size", default=ComparisonSettings.seeds)
    add_epochs(options)
    add_workers(options)


def _check(args: Namespace) -> None:
    if args.search and args.trials is not None:
        raise InputError(
            "--trials sets up a new search, and --search names a finished one; give one of them."
        )


def _run(args: Namespace, run: Run) -> Shown:
    from rholink.pipelines.sensing.views import comparison
    from rholink.pipelines.sensing.workflows import run_comparison

    base = PAPER_SEARCH if args.paper else SearchSettings()
    recipe = base.recipe.with_epochs(args.epochs)
    source, pool = updated(DataSource(), args), updated(WorkerSettings(), args)
    settings = updated(ComparisonSettings(length=recipe), args)
    search = args.search or updated(base, args, recipe=recipe)
    return Shown(run_comparison(source, settings, run, search=search, pool=pool), comparison)


COMMAND = Command(
    "compare sensing", "plot accuracy against training rows, by model", _add_options, _run, _check
)
