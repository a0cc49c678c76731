"""The options of every command that runs on IBM's devices. Nothing heavy is imported."""

import math
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterable
from typing import Any

from rholink.hardware.ibm.account import is_rehearsal
from rholink.quantum.errors import InputError

DEVICE_SHOTS = 1024
DEFAULT_BUDGET_SECONDS = 60
_NAMES = (
    "device",
    "fresh",
    "max_qpu_seconds",
    "dry_run",
    "instance",
    "twirling",
    "decoupling",
    "no_pack",
    "refit",
)


def add_options(parser: ArgumentParser) -> Any:
    group = parser.add_argument_group("with --backend ibm")
    meaning = "such as ibm_fez; fake_fez rehearses without an account (default: a cheap, quiet one)"
    group.add_argument("--device", type=_name, metavar="NAME", help=meaning)
    meaning = f"the most device time for the whole run (default: {DEFAULT_BUDGET_SECONDS})"
    group.add_argument("--max-qpu-seconds", type=_seconds, metavar="S", help=meaning)
    group.add_argument("--dry-run", action="store_true", help="print the plan, and send nothing")
    meaning = "measure again, on the same subset, what earlier jobs have measured"
    group.add_argument("--fresh", action="store_true", help=meaning)
    meaning = "a name or CRN (default: the account's own, or else a free one)"
    group.add_argument("--instance", type=_name, metavar="NAME", help=meaning)
    group.add_argument("--twirling", action="store_true", help="twirl gates and measurements")
    group.add_argument("--decoupling", action="store_true", help="decouple idle qubits dynamically")
    group.add_argument("--no-pack", action="store_true", help="one row in each shot, on the best qubits")
    return group


def check_options(args: Namespace) -> None:
    if not on_ibm(args):
        refuse(args, _NAMES, "applies on IBM only. Add --backend ibm.")
        return
    refuse(args, ["noise"], "does not apply on IBM, where the device has its own. To rehearse, use --device.")
    if is_rehearsal(args.device):
        refuse(args, ["instance"], "does not apply to a rehearsal, which uses no account. Leave it out.")


def on_ibm(args: Namespace) -> bool:
    return getattr(args, "backend", None) == "ibm"


def backend_options(args: Namespace) -> dict[str, Any]:
    """What `get_backend("ibm")` takes from these options."""
    return {
        "device": args.device,
        "max_qpu_seconds": DEFAULT_BUDGET_SECONDS if args.max_qpu_seconds is None else args.max_qpu_seconds,
        "fresh": args.fresh,
        "instance": args.instance,
        "twirling": args.twirling,
        "decoupling": args.decoupling,
        "pack": not args.no_pack,
    }


def refuse(args: Namespace, names: Iterable[str], reason: str) -> None:
    """Raises if any of these options was given."""
    for name in names:
        if (value := getattr(args, name, None)) is not None and value is not False:
            raise InputError(f"--{name.replace('_', '-')} {reason}")


def _name(text: str) -> str:
    if not text.strip():  # An unset shell variable would otherwise choose a real device.
        raise ArgumentTypeError("the name is empty")
    return text


def _seconds(text: str) -> float:
    try:
        if 0 <= (seconds := float(text)) < math.inf:
            return seconds
    except ValueError:
        pass
    raise ArgumentTypeError(f"needs a number of seconds from 0 up, got {text!r}")
