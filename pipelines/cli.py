"""The `rholink` command. Everything that can be checked cheaply is checked before torch and Qiskit load."""

import sys
from argparse import Namespace
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib import import_module
from typing import Any

from rholink.quantum.errors import InputError

from .models import SavedModel, read_model
from .parser import parse
from .report.text import printable
from .runs import RESULTS, Run, open_run

_FOLDERS = {"sensing": "sensing", "transcoder": "transcoding"}
# These say where results go. A storage address may also hold a password.
_UNRECORDED = {"command", "kind", "out", "json", "storage"}
# These say how much to run and where, so an unfinished run resumes even if they change.
_ADJUSTABLE = {"trials", "time_limit", "members", "workers", "scheduler"}


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit status: 0, 2 for a user's mistake, or 130 after Ctrl-C."""
    try:
        _execute((sys.argv[1:] if argv is None else argv) or ["--help"])
    except InputError as error:
        return _stop(str(error), 2)
    except BrokenPipeError:  # As in `rholink … | head`. The run itself is finished.
        sys.stdout = None
        return 141
    except OSError as error:
        cause = error.strerror or str(error)
        return _stop(f"{error.filename}: {cause}." if error.filename else f"{cause}.", 2)
    except KeyboardInterrupt:
        return _stop("Interrupted. The same command takes up whatever was saved.", 130)
    return 0


def _execute(argv: Sequence[str]) -> None:
    args = parse(argv)
    saved = None
    if getattr(args, "model", None) is not None:
        saved = read_model(args.model)
        args = parse(argv, kind=saved.kind)
        args.kind = saved.kind
    settings = {name: value for name, value in vars(args).items() if name not in _UNRECORDED}
    identity = {name: value for name, value in settings.items() if name not in _ADJUSTABLE}
    settings.pop("sender", None)  # A MAC address identifies someone's device.
    with open_run(args.command, identity, out=args.out) as run, redirect_stdout(sys.stderr):
        from .report.results import finish

        result, views = _work(args, saved, run)
        table = views.summary(result)
        finish(run, args.command, settings, result, views.sections(result))
    print(printable(f"Report: {run.folder / 'report.html'}"), file=sys.stderr)
    if args.json:
        print((run.folder / RESULTS).read_text(), end="", flush=True)
    else:
        print(table.as_text(), flush=True)


def _work(args: Namespace, saved: SavedModel | None, run: Run) -> tuple[dict[str, Any], Any]:
    """Returns a command's plain data, and the module with its `sections` and `summary`."""
    if args.command == "simulate":
        from . import tour, tour_views

        return tour.simulate(args, run), tour_views
    if args.command == "noise":
        from .noise import commands, views

        return commands.noise(saved and saved.restore(), args, run), views
    folder = f"{__package__}.{_FOLDERS[args.kind]}"
    command = getattr(import_module(f"{folder}.commands"), args.command.split()[0])
    result = command(args, run) if saved is None else command(saved.restore(), args, run)
    return result, import_module(f"{folder}.views")


def _stop(message: str, status: int) -> int:
    print(f"rholink: {printable(message)}", file=sys.stderr)
    return status
