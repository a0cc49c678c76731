"""From a command line to a finished run. What is cheap to check is checked before torch and Qiskit load."""

import atexit
import gc
import sys
from argparse import Namespace
from collections.abc import Sequence
from contextlib import ExitStack, redirect_stdout

from rholink.hardware.ibm.account import check_access
from rholink.hardware.ibm.secrets import scrub
from rholink.pipelines.backends import BackendSettings
from rholink.pipelines.models import kind_of
from rholink.pipelines.records import to_data
from rholink.pipelines.report.text import printable
from rholink.pipelines.runs import RESULTS, open_run
from rholink.pipelines.storage import read_model
from rholink.quantum.errors import InputError

from . import jobs
from .options import updated
from .parser import COMMANDS, parse

# These say where results go. A storage address may also hold a password, and an instance an account's id.
_UNRECORDED = {"command", "kind", "default_of", "out", "json", "storage", "instance"}
# These identify someone's device, and someone's host.
_PRIVATE = {"sender", "scheduler"}
# These say how much to run and where, so an unfinished run resumes even if they change.
_ADJUSTABLE = {"trials", "time_limit", "members", "workers", "scheduler", "max_qpu_seconds", "dry_run"}
_OBJECTS_PER_COLLECTION = 50_000
_JOBS_GO_ON = (
    "Jobs that were sent go on at IBM, and the same command collects them. `rholink jobs` lists them, and "
    "`rholink jobs cancel` stops them."
)


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit status: 0, 2 for a user's mistake, or 130 after Ctrl-C."""
    own_process = argv is None
    if own_process:  # Collecting among torch's modules takes a tenth of a short run.
        gc.set_threshold(_OBJECTS_PER_COLLECTION)
        atexit.register(gc.freeze)
    argv, args = (sys.argv[1:] if argv is None else argv) or ["--help"], Namespace()
    try:
        args = parse(argv)
        if getattr(args, "model", None) is not None:
            args = parse(argv, kind=read_model(args.model).kind)
        print(_run(args, own_process) if args.command in COMMANDS else jobs.run(args), flush=True)
    except InputError as error:
        return _stop(str(error), 2)
    except BrokenPipeError:  # As in `rholink … | head`. The run itself is finished.
        sys.stdout = None
        return 141
    except OSError as error:
        cause = error.strerror or str(error)
        return _stop(f"{error.filename}: {cause}." if error.filename else f"{cause}.", 2)
    except KeyboardInterrupt:
        remote = "action" in args or updated(BackendSettings(), args).buys_shots
        news = _JOBS_GO_ON if remote else "The same command takes up whatever was saved."
        return _stop(f"Interrupted. {news}", 130)
    return 0


def _run(args: Namespace, own_process: bool) -> str:
    """Returns what to print."""
    if (where := updated(BackendSettings(), args)).on_ibm:
        check_access(where.device)
    options = {name: value for name, value in vars(args).items() if name not in _UNRECORDED}
    fixed = {name: value for name, value in options.items() if name not in _ADJUSTABLE}
    defaults = {name: args.default_of(name) for name in fixed}
    with ExitStack() as stack, redirect_stdout(sys.stderr):
        run = stack.enter_context(open_run(args.command, fixed, defaults=defaults, out=args.out))
        # Old shots say nothing of how a device is now.
        if (where.fresh or args.command == "calibrate") and where.buys_shots:
            from rholink.pipelines.device.fresh import fresh_series

            args.fresh = stack.enter_context(fresh_series(run))
        from rholink.pipelines.report.results import finish, to_json

        if own_process and args.kind:
            _load_libraries(args.kind)
        result, views = COMMANDS[args.command].run(args, run)
        table = views.summary(result)
        if where.dry_run:  # It writes nothing, and so leaves the folder to the real run.
            record = to_json({"command": args.command, "dry_run": True, **to_data(result)})
        else:
            public = {name: value for name, value in options.items() if name not in _PRIVATE}
            finish(run, args.command, public, to_data(result), views.sections(result))
            record = (run.folder / RESULTS).read_bytes()
            print(printable(f"Report: {run.folder / 'report.html'}"), file=sys.stderr)
    return record.decode().rstrip() if args.json else table.as_text()


def _load_libraries(kind: str) -> None:
    """Modules last as long as the process, so the garbage collector need never look at them."""
    gc.disable()
    kind_of(kind)
    gc.freeze()
    gc.enable()


def _stop(message: str, status: int) -> int:
    print(f"rholink: {printable(scrub(message))}", file=sys.stderr)
    return status
