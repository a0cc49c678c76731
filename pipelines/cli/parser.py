"""The command line's grammar. It imports no numerical library, so that `--help` answers at once."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from rholink.pipelines.storage import BUILTIN_MODELS
from rholink.pipelines.transcoding.settings import MNIST
from rholink.quantum.errors import InputError

from . import (
    adapt,
    calibrate,
    compare_sensing,
    compare_transcoder,
    decode,
    evaluate,
    export,
    jobs,
    noise,
    predict,
    search,
    simulate,
    train_sensing,
    train_transcoder,
)
from .options import path, whole_number

_FILES = (simulate, train_sensing, train_transcoder, search, compare_sensing, compare_transcoder)
_ON_MODELS = (evaluate, predict, adapt, export, decode, noise, calibrate)
COMMANDS = {each.COMMAND.name: each.COMMAND for each in (*_FILES, *_ON_MODELS)}
_FAMILIES = {"train": "train one model", "compare": "compare quantum and classical models"}
# Names that stand for something other than a path.
_NAMES = {"model": BUILTIN_MODELS, "start": BUILTIN_MODELS, "data": [MNIST], "input": [MNIST]}
_MAX_SEED = 2**31 - 1


class _Parser(ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


def parse(argv: Sequence[str], *, kind: str | None = None) -> Namespace:
    """Reads and checks a command line. With `kind`, only that kind of model's options are allowed."""
    args, unknown = _build(kind).parse_known_args(argv)
    if len(unknown) == 1 and not unknown[0].startswith("-") and getattr(args, "data", "") is None:
        # argparse gives up on an optional DATA as soon as an option follows MODEL.
        args.data = Path(unknown.pop())
    if unknown and kind:
        option = next((word for word in unknown if word.startswith("--")), unknown[0]).partition("=")[0]
        raise InputError(f"{option} does not apply to a {kind} model. Leave it out.")
    if unknown:
        raise InputError(f"Unknown arguments: {' '.join(unknown)}. See `rholink {args.command} --help`.")
    for name, value in vars(args).items():
        named = name == "out" or str(value) in _NAMES.get(name, ())
        if isinstance(value, Path) and not (named or value.exists()):
            raise InputError(f"{value} does not exist. Check the path.")
    args.kind = kind
    if args.command in COMMANDS:
        COMMANDS[args.command].check(args)
    return args


def _build(kind: str | None) -> ArgumentParser:
    parser = _Parser(
        prog="rholink",
        description="Hybrid quantum machine learning for radio sensing and communication.",
        epilog="Start with `rholink simulate`. Each command has its own --help.",
    )
    choices: dict[str, Any] = {"": parser.add_subparsers(title="commands", metavar="COMMAND", required=True)}

    def add(family: str, name: str, job: str) -> ArgumentParser:
        return choices[family].add_parser(name, help=job, description=f"{job[0].upper()}{job[1:]}.")

    for command in COMMANDS.values():
        family, _, name = command.name.rpartition(" ")
        if family not in choices:
            models = add("", family, _FAMILIES[family])
            choices[family] = models.add_subparsers(title="models", metavar="MODEL", required=True)
        own = add(family, name, command.job)
        own.set_defaults(command=command.name, default_of=own.get_default)
        own.add_argument("--out", type=path, metavar="DIR", help="run folder (default: a new one in runs/)")
        own.add_argument(
            "--seed", type=whole_number(0, _MAX_SEED), default=0, metavar="N", help="(default: 0)"
        )
        own.add_argument("--json", action="store_true", help="print results.json in place of the table")
        command.add_options(own)
        for each, add_options in command.kind_options.items():
            if kind in (None, each):
                add_options(own)
    jobs.add_options(add("", "jobs", "list, resume and cancel IBM jobs"))
    return parser
