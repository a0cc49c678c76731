"""`rholink search`."""

from argparse import ArgumentParser, Namespace

from rholink.pipelines.runs import Run
from rholink.pipelines.sensing import options

from .command import Command, Shown
from .options import TABLE, add_data


def _add_options(parser: ArgumentParser) -> None:
    add_data(parser, TABLE)
    options.add_search_options(parser)


def _run(args: Namespace, run: Run) -> Shown:
    from rholink.pipelines.sensing import commands, views

    return Shown(commands.search(args, run), views)


COMMAND = Command("search", "search for the best circuit for a table, and save it", _add_options, _run)
