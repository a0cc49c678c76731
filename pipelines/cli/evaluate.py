"""`rholink evaluate`."""

from argparse import ArgumentParser, Namespace

from rholink.pipelines.backends import BackendSettings
from rholink.pipelines.runs import Run
from rholink.pipelines.settings import DataSource, EvaluationSettings
from rholink.quantum.errors import InputError

from .backends import add_backends, check_backends
from .command import Command, Shown
from .link_options import add_sending
from .options import MODEL, TEST_SET, Options, add_data, add_tables, path, refuse, updated, whole_number


def _add_options(parser: ArgumentParser) -> None:
    meaning = f"{MODEL} (default on IBM: poses and digits)"
    parser.add_argument("model", type=path, nargs="?", metavar="MODEL", help=meaning)
    add_data(parser, TEST_SET)
    add_backends(parser)


def _add_sensing_options(parser: ArgumentParser) -> None:
    meaning = "measure this many training rows too, and refit the model's head to them"
    Options(parser, "a sensing model on IBM").add("--refit", whole_number(1), "ROWS", meaning)
    add_tables(parser)


def _check(args: Namespace) -> None:
    check_backends(args)
    if args.model is None and args.backend != "ibm":
        raise InputError(f"Name the MODEL to evaluate: {MODEL}.")
    if args.model is None:
        refuse(args, ["entangled", "dephase_pairs"], "needs a digital MODEL. Name one, such as digits-coded.")


def _run(args: Namespace, run: Run) -> Shown:
    from rholink.pipelines.models import open_model

    source, settings = updated(DataSource(), args), updated(EvaluationSettings(), args)
    where = updated(BackendSettings(), args)
    if not where.on_ibm:
        backend, (kind, model) = where.open_unless_exact(), open_model(args.model)
        result = kind.evaluate(model, kind.test_cases(model, source), settings, backend)
        return Shown(result, kind.evaluation_views())
    from rholink.pipelines.device.run import DeviceRun
    from rholink.pipelines.device.views import evaluation, planned
    from rholink.pipelines.device.workload import open_workload

    paths, refit = [args.model] if args.model else ["poses", "digits"], getattr(args, "refit", None)
    device_run = DeviceRun([open_workload(each, source, refit) for each in paths], settings, where)
    if where.dry_run:
        return Shown(device_run.planned, planned)
    return Shown(device_run.evaluate(run), evaluation)


COMMAND = Command(
    "evaluate",
    "score a saved model on any backend",
    _add_options,
    _run,
    _check,
    {"sensing": _add_sensing_options, "transcoder": add_sending},
)
