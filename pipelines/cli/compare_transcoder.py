"""`rholink compare transcoder`."""

from argparse import ArgumentParser, Namespace

from rholink.pipelines.runs import Run
from rholink.pipelines.transcoding import options

from .command import Command, Shown
from .options import IMAGES, add_data


def _add_options(parser: ArgumentParser) -> None:
    add_data(parser, IMAGES, name="IMAGES")
    options.add_compare_options(parser)


def _run(args: Namespace, run: Run) -> Shown:
    from rholink.pipelines.transcoding import commands, views

    return Shown(commands.compare(args, run), views)


COMMAND = Command("compare transcoder", "run the paper's experiments, and count copies", _add_options, _run)
