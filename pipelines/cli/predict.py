"""`rholink predict`."""

from argparse import ArgumentParser
from functools import partial

from .backends import add_backends, check_backends
from .command import Command
from .evaluate import _run
from .link_options import add_sending
from .options import MODEL, add_tables, path


def _add_options(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=path, metavar="MODEL", help=MODEL)
    parser.add_argument("input", type=path, metavar="INPUT", help="a table or images")
    add_backends(parser)


COMMAND = Command(
    "predict",
    "label a table's rows, or send images through the link",
    _add_options,
    _run,
    check_backends,
    {"sensing": partial(add_tables, splitting=False), "transcoder": add_sending},
)
