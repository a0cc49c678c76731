"""`rholink predict`."""

from argparse import ArgumentParser, Namespace
from functools import partial

from rholink.pipelines.backends import BackendSettings
from rholink.pipelines.files import public_name
from rholink.pipelines.runs import Run
from rholink.pipelines.settings import EvaluationSettings, InputSource

from .backends import add_backends, check_backends
from .command import Command, Shown
from .link_options import add_pictures
from .options import MODEL, add_tables, path, updated


def _add_options(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=path, metavar="MODEL", help=MODEL)
    parser.add_argument("input", type=path, metavar="INPUT", help="a table or images")
    add_backends(parser)


def _run(args: Namespace, run: Run) -> Shown:
    from rholink.pipelines.models import open_model

    where, settings = updated(BackendSettings(), args), updated(EvaluationSettings(use="input"), args)
    kind, model = open_model(args.model)
    backend = None if where.on_ibm else where.open_unless_exact()
    cases = kind.input_cases(model, updated(InputSource(data=args.input), args))
    if not where.on_ibm:
        return Shown(kind.predict(model, cases, settings, backend, run), kind.prediction_views)
    from rholink.pipelines.device.run import DeviceRun
    from rholink.pipelines.device.views import planned, prediction
    from rholink.pipelines.device.workload import Workload

    workload = Workload(public_name(args.model.resolve()), model, cases, home=kind.home(model))
    device_run = DeviceRun([workload], settings, where)
    if where.dry_run:
        return Shown(device_run.planned, planned)
    return Shown(device_run.predict(kind, run), prediction)


COMMAND = Command(
    "predict",
    "label a table's rows, or send images through the link",
    _add_options,
    _run,
    check_backends,
    {"sensing": partial(add_tables, splitting=False), "transcoder": add_pictures},
)
