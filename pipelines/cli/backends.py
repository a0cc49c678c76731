"""The options that say where circuits run."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace

from rholink.hardware.registry import BACKEND_NAMES, DEFAULT_SHOTS
from rholink.pipelines.ibm import options as ibm
from rholink.pipelines.ibm.options import on_ibm as on_ibm
from rholink.quantum.errors import InputError

from .options import Options, whole_number


def add_sampling(options: Options, *, noise: str | None = None, shots: object = DEFAULT_SHOTS) -> None:
    meaning = "such as depolarizing:0.01, readout:0.02 or fake_fez"
    options.add("--noise", None, "NAME", meaning, default=noise, usual=noise or "none")
    options.add("--shots", whole_number(1), "N", "for each row and measurement setting", usual=shots)


def add_backends(parser: ArgumentParser) -> None:
    options = Options(parser, "where circuits run")
    options.add("--backend", None, None, choices=BACKEND_NAMES, default="exact", usual="exact")
    add_sampling(options, shots=f"{DEFAULT_SHOTS}; on IBM, {ibm.DEVICE_SHOTS}")
    options.group.add_argument(
        "--correct-readout", action=BooleanOptionalAction, help="(default: on IBM only)"
    )
    options.add("--rescale", float, "E", "undo depolarizing of this fitted ε")
    options.add("--samples", whole_number(1), "N", "use a seeded, stratified subset")
    ibm.add_options(parser)


def check_backends(args: Namespace) -> None:
    ibm.check_options(args)
    if args.kind and None not in (args.shots, getattr(args, "copies", None)):
        raise InputError("--shots and --copies both set the number of copies. Give one of them.")
    if args.backend == "exact":
        for name in ("shots", "correct_readout", "rescale"):
            if getattr(args, name) is not None:
                option = name.replace("_", "-")
                raise InputError(f"--{option} has no effect on the exact backend. Add --backend aer.")
