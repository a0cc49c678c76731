"""The options that say where circuits run."""

import sys
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace

from rholink.hardware.ibm.account import is_rehearsal
from rholink.hardware.registry import BACKEND_NAMES, DEFAULT_SHOTS
from rholink.pipelines.backends import ANY_QUBITS, DEVICE_SECONDS, DEVICE_SHOTS, BackendSettings
from rholink.quantum.errors import InputError

from .link_options import check_sending
from .options import Options, given, number, refuse, whole_number

USUAL_SHOTS = f"{DEFAULT_SHOTS}; on IBM, {DEVICE_SHOTS}"
_IBM_ONLY = ("device", "fresh", "max_qpu_seconds", "dry_run", "instance", "twirling", "decoupling", "no_pack")


def add_sampling(options: Options, *, noise: str | None = None, shots: object = DEFAULT_SHOTS) -> None:
    meaning = "such as depolarizing:0.01, readout:0.02, fake_fez or the folder of a fitted device"
    options.add("--noise", None, "NAME", meaning, default=noise, usual=noise or "none")
    options.add("--shots", whole_number(1), "N", "for each row and measurement setting", usual=shots)


def add_backends(parser: ArgumentParser) -> None:
    options = Options(parser, "where circuits run", BackendSettings)
    options.add("--backend", None, None, choices=BACKEND_NAMES, default=BackendSettings.backend)
    add_sampling(options, shots=USUAL_SHOTS)
    options.group.add_argument(
        "--correct-readout", action=BooleanOptionalAction, help="(default: on IBM only)"
    )
    options.add("--rescale", float, "E", "undo depolarizing of this fitted ε")
    meaning = "extrapolate to zero noise by running each gate this many times over (alone: 1,3)"
    options.add("--extrapolate", _folds, "FOLDS", meaning, nargs="?", const=(1, 3))
    options.add("--samples", whole_number(1), "N", "use a seeded, stratified subset")
    add_patch(add_device(parser))


def add_patch(options: Options) -> None:
    meaning = f"keep to the qubits of this fitted device, or use {ANY_QUBITS}"
    options.add("--qubits-of", _name, "FIT", meaning, usual="those that the model trained for")


def add_device(parser: ArgumentParser) -> Options:
    options = add_account(parser)
    options.flag("--fresh", "measure again, on the same subset, what earlier jobs have measured")
    options.flag("--twirling", "twirl gates and measurements")
    options.flag("--decoupling", "decouple idle qubits dynamically")
    options.flag("--no-pack", "one row in each shot, on the best qubits")
    return options


def add_account(parser: ArgumentParser) -> Options:
    options = Options(parser, "with --backend ibm")
    meaning = "such as ibm_fez; fake_fez or a fitted device rehearses without an account"
    options.add("--device", _name, "NAME", meaning, usual="a cheap, quiet one")
    seconds = number(0, sys.float_info.max, "needs a number of seconds from 0 up")
    options.add(
        "--max-qpu-seconds", seconds, "S", "the most device time for the whole run", usual=DEVICE_SECONDS
    )
    options.flag("--dry-run", "print the plan, and send nothing")
    options.add("--instance", _name, "NAME", "a name or CRN", usual="the account's own, or else a free one")
    return options


def check_device(args: Namespace) -> None:
    if args.backend != "ibm":
        refuse(args, (*_IBM_ONLY, "refit", "qubits_of"), "applies on IBM only. Add --backend ibm.")
        return
    refuse(args, ["noise"], "does not apply on IBM, where the device has its own. To rehearse, use --device.")
    if is_rehearsal(args.device):
        refuse(args, ["instance"], "does not apply to a rehearsal, which uses no account. Leave it out.")


def check_backends(args: Namespace) -> None:
    check_device(args)
    check_sending(args)
    if args.kind and len(given(args, "shots", "copies")) > 1:
        raise InputError("--shots and --copies both set the number of copies. Give one of them.")
    if args.backend == "exact":
        refuse(
            args,
            ("shots", "correct_readout", "rescale", "extrapolate"),
            "has no effect on the exact backend. Add --backend aer.",
        )


def _folds(text: str) -> tuple[int, ...]:
    if not all(part.strip().isdecimal() for part in text.split(",")):
        raise ArgumentTypeError(f"needs odd numbers such as 1,3,5, or none; got {text!r}")
    return tuple(map(int, text.split(",")))


def _name(text: str) -> str:
    if not text.strip():  # An unset shell variable would otherwise choose a real device.
        raise ArgumentTypeError("the name is empty")
    return text
