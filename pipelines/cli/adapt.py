"""`rholink adapt`."""

from argparse import ArgumentParser, Namespace

from rholink.pipelines.runs import Run
from rholink.pipelines.settings import DataSource
from rholink.quantum.errors import InputError

from .command import Command, Shown
from .options import Options, add_tables, path, updated
from .sensing_options import noise_name


def _add_options(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=path, metavar="MODEL", help="a run folder, a model folder, or poses")
    parser.add_argument("data", type=path, metavar="DATA", help="a table of labelled rows from the new day")
    add_tables(parser, splitting=False)
    Options(parser, "where circuits train").add(
        "--noise", noise_name, "NAME", "adapt under this noise", usual="the one that MODEL was trained under"
    )


def _check(args: Namespace) -> None:
    if args.kind not in (None, "sensing"):
        raise InputError(
            f"{args.model} is a {args.kind} model, and only a sensing model adapts to a new day."
        )


def _run(args: Namespace, run: Run) -> Shown:
    from rholink.pipelines.sensing.adapt_run import run_adaptation
    from rholink.pipelines.sensing.views import adaptation

    source = updated(DataSource(), args)
    return Shown(run_adaptation(args.model, source, run, noise=args.noise, seed=args.seed), adaptation)


COMMAND = Command("adapt", "make a model for a new day, from a few labelled rows", _add_options, _run, _check)
