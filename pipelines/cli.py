"""The `rholink` command. Everything that can be checked cheaply is checked before torch and Qiskit load."""

import sys
from argparse import Namespace
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib import import_module
from typing import Any

from rholink.hardware.ibm.account import check_access, is_rehearsal
from rholink.hardware.ibm.secrets import scrub
from rholink.quantum.errors import InputError

from .ibm.options import on_ibm
from .models import SavedModel, read_model
from .parser import parse
from .report.text import printable
from .runs import RESULTS, Run, open_run

_FOLDERS = {"sensing": "sensing", "transcoder": "transcoding"}
# These say where results go. A storage address may also hold a password, and an instance an account's id.
_UNRECORDED = {"command", "kind", "out", "json", "storage", "instance"}
# These say how much to run and where, so an unfinished run resumes even if they change.
_ADJUSTABLE = {"trials", "time_limit", "members", "workers", "scheduler", "max_qpu_seconds", "dry_run"}
_JOBS_GO_ON = (
    "Jobs that were sent go on at IBM, and the same command collects them. `rholink jobs` lists them, and "
    "`rholink jobs cancel` stops them."
)


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit status: 0, 2 for a user's mistake, or 130 after Ctrl-C."""
    argv, args = (sys.argv[1:] if argv is None else argv) or ["--help"], Namespace()
    try:
        args = parse(argv)
        _execute(args, argv)
    except InputError as error:
        return _stop(str(error), 2)
    except BrokenPipeError:  # As in `rholink … | head`. The run itself is finished.
        sys.stdout = None
        return 141
    except OSError as error:
        cause = error.strerror or str(error)
        return _stop(f"{error.filename}: {cause}." if error.filename else f"{cause}.", 2)
    except KeyboardInterrupt:
        remote = "action" in args or (on_ibm(args) and not is_rehearsal(args.device) and not args.dry_run)
        news = _JOBS_GO_ON if remote else "The same command takes up whatever was saved."
        return _stop(f"Interrupted. {news}", 130)
    return 0


def _execute(args: Namespace, argv: Sequence[str]) -> None:
    if args.command.startswith("jobs"):
        from .ibm.jobs import jobs

        print(jobs(args), flush=True)
        return
    saved = None
    if getattr(args, "model", None) is not None:
        saved = read_model(args.model)
        args = parse(argv, kind=saved.kind)
        args.kind = saved.kind
    if on_ibm(args):
        check_access(args.device)
    settings = {name: value for name, value in vars(args).items() if name not in _UNRECORDED}
    identity = {name: value for name, value in settings.items() if name not in _ADJUSTABLE}
    for name in ("sender", "scheduler"):  # They identify someone's device, and someone's host.
        settings.pop(name, None)
    with open_run(args.command, identity, out=args.out) as run, redirect_stdout(sys.stderr):
        from .report.results import finish, to_json

        result, views = _work(args, saved, run)
        table = views.summary(result)
        if getattr(args, "dry_run", False):  # It writes nothing, and so leaves the folder to the real run.
            record = to_json({"command": args.command, "dry_run": True, **result})
        else:
            finish(run, args.command, settings, result, views.sections(result))
            record = (run.folder / RESULTS).read_bytes()
            print(printable(f"Report: {run.folder / 'report.html'}"), file=sys.stderr)
    print(record.decode().rstrip() if args.json else table.as_text(), flush=True)


def _work(args: Namespace, saved: SavedModel | None, run: Run) -> tuple[dict[str, Any], Any]:
    """Returns a command's plain data, and the module with its `sections` and `summary`."""
    if args.command == "simulate":
        from . import tour, tour_views

        return tour.simulate(args, run), tour_views
    name = "noise" if args.command == "noise" else "ibm" if on_ibm(args) else _FOLDERS[args.kind]
    folder = f"{__package__}.{name}"
    command = getattr(import_module(f"{folder}.commands"), args.command.split()[0])
    result = command(saved and saved.restore(), args, run) if "model" in args else command(args, run)
    return result, import_module(f"{folder}.views")


def _stop(message: str, status: int) -> int:
    print(f"rholink: {printable(scrub(message))}", file=sys.stderr)
    return status
