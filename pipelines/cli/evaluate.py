"""`rholink evaluate`."""

from argparse import ArgumentParser, Namespace

from rholink.pipelines.runs import Run
from rholink.quantum.errors import InputError

from .backends import add_backends, check_backends, on_ibm
from .command import Command, Shown
from .link_options import add_sending
from .options import MODEL, TEST_SET, Options, add_data, add_tables, path, whole_number


def _add_options(parser: ArgumentParser) -> None:
    meaning = f"{MODEL} (default on IBM: both of those)"
    parser.add_argument("model", type=path, nargs="?", metavar="MODEL", help=meaning)
    add_data(parser, TEST_SET)
    add_backends(parser)


def _add_sensing_options(parser: ArgumentParser) -> None:
    meaning = "measure this many training rows too, and refit the model's head to them"
    Options(parser, "a sensing model on IBM").add("--refit", whole_number(1), "ROWS", meaning)
    add_tables(parser)


def _check(args: Namespace) -> None:
    check_backends(args)
    if args.model is None and not on_ibm(args):
        raise InputError(f"Name the MODEL to evaluate: {MODEL}.")


def _run(args: Namespace, run: Run) -> Shown:
    from importlib import import_module

    from rholink.pipelines.models import load_model

    folder = "rholink.pipelines." + (
        "ibm" if on_ibm(args) else {"transcoder": "transcoding"}.get(args.kind, args.kind)
    )
    result = getattr(import_module(f"{folder}.commands"), args.command)(
        args.model and load_model(args.model), args, run
    )
    return Shown(result, import_module(f"{folder}.views"))


COMMAND = Command(
    "evaluate",
    "score a saved model on any backend",
    _add_options,
    _run,
    _check,
    {"sensing": _add_sensing_options, "transcoder": add_sending},
)
