"""`rholink train transcoder`."""

from argparse import ArgumentParser, Namespace

from rholink.pipelines.runs import Run
from rholink.pipelines.transcoding import options

from .command import Command, Shown
from .options import IMAGES, add_data


def _add_options(parser: ArgumentParser) -> None:
    add_data(parser, IMAGES, name="IMAGES")
    options.add_train_options(parser)


def _run(args: Namespace, run: Run) -> Shown:
    from rholink.pipelines.transcoding import commands, views

    return Shown(commands.train(args, run), views)


COMMAND = Command("train transcoder", "train a quantum link for images", _add_options, _run)
