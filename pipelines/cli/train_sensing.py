"""`rholink train sensing`."""

from argparse import ArgumentParser, Namespace

from rholink.pipelines.runs import Run
from rholink.pipelines.sensing import options

from .command import Command, Shown
from .options import TABLE, add_data


def _add_options(parser: ArgumentParser) -> None:
    add_data(parser, TABLE)
    options.add_train_options(parser)


def _run(args: Namespace, run: Run) -> Shown:
    from rholink.pipelines.sensing import commands, views

    return Shown(commands.train(args, run), views)


COMMAND = Command("train sensing", "train a quantum classifier on a table", _add_options, _run)
