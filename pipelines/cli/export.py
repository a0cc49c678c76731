"""`rholink export`."""

from argparse import ArgumentParser, Namespace

from rholink.pipelines.runs import Run
from rholink.pipelines.settings import EvaluationSettings, InputSource
from rholink.quantum.errors import InputError

from .command import Command, Shown
from .link_options import add_pictures
from .options import MODEL, Options, add_data, path, updated, whole_number

_TEST_IMAGES = 10


def _add_options(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=path, metavar="MODEL", help=f"a transcoder: {MODEL}")
    add_data(parser, "the images to send (default: the model's own test set)", name="IMAGES")
    usual = f"all IMAGES, or {_TEST_IMAGES} of the test set"
    Options(parser, "subset").add("--samples", whole_number(1), "N", "use a seeded subset", usual=usual)
    add_pictures(parser)


def _check(args: Namespace) -> None:
    if args.kind == "sensing":
        raise InputError(f"{args.model} is a sensing model. Give export a transcoder.")


def _run(args: Namespace, run: Run) -> Shown:
    from rholink.pipelines.models import open_model
    from rholink.pipelines.transcoding.export import write_export
    from rholink.pipelines.transcoding.views import export

    (kind, model), source = open_model(args.model), updated(InputSource(), args)
    images = kind.input_cases(model, source) if args.data else kind.test_cases(model, source)
    usual = EvaluationSettings(use="input", samples=None if args.data else _TEST_IMAGES)
    written = write_export(model, images, updated(usual, args), run.folder)  # type: ignore[arg-type]
    return Shown(written.facts(), export)


COMMAND = Command(
    "export", "write a transcoder's circuits as OpenQASM, to run elsewhere", _add_options, _run, _check
)
