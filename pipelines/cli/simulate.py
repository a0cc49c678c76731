"""`rholink simulate`."""

from argparse import ArgumentParser, Namespace

from rholink.hardware.registry import DEFAULT_SHOTS
from rholink.pipelines.backends import BackendSettings
from rholink.pipelines.runs import Run
from rholink.pipelines.settings import DataSource

from .backends import add_sampling
from .command import Command, Shown
from .options import TABLE, Options, add_data, add_tables, updated

TOUR_NOISE = "fake_fez"


def _add_options(parser: ArgumentParser) -> None:
    add_data(parser, TABLE)
    add_tables(parser, choosing=True)
    add_sampling(Options(parser, "runs on Aer"), noise=TOUR_NOISE)
    parser.set_defaults(backend="aer", shots=DEFAULT_SHOTS)


def _run(args: Namespace, run: Run) -> Shown:
    from rholink.pipelines.tour import simulate, views

    return Shown(simulate(updated(DataSource(), args), updated(BackendSettings(), args), run), views)


COMMAND = Command(
    "simulate", "take the tour: both models, noise on Aer, theory and one report", _add_options, _run
)
