"""`rholink noise`."""

from argparse import ArgumentParser, Namespace

from rholink.hardware.noise.names import NOISE_KINDS, parse_noise
from rholink.hardware.registry import DEFAULT_SHOTS
from rholink.pipelines.ibm import options as ibm
from rholink.pipelines.noise import settings
from rholink.pipelines.runs import Run
from rholink.pipelines.settings import EvaluationSettings

from .command import Command, Shown
from .options import MODEL, TEST_SET, Options, add_data, add_tables, checked, path, whole_number


def _add_options(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=path, nargs="?", metavar="MODEL", help=MODEL)
    add_data(parser, TEST_SET)
    where = Options(parser, "where circuits run")
    where.add("--backend", None, None, choices=("aer", "ibm"), default="aer", usual="aer")
    kinds = ", ".join(kind.usage for kind in NOISE_KINDS.values())
    meaning = f"{kinds}, a fake device or a NoiseModel's .json file; repeatable"
    where.add(
        "--noise", checked(str, parse_noise), "NAME", meaning, action="append", usual="one of each kind"
    )
    usual = f"{DEFAULT_SHOTS}; on IBM, {ibm.DEVICE_SHOTS}"
    where.add("--shots", checked(int, settings.check_shots), "N", "for each circuit and basis", usual=usual)
    ibm.add_options(parser)

    size = Options(parser, "built-in circuits", exclusive=True)
    meaning = f"levels of the probe states, 2 to {settings.MAX_DIMENSION}"
    usual = f"{settings.DEFAULT_DIMENSION}, or a transcoder's"
    size.add("--dimension", checked(int, settings.check_dimension), "N", meaning, usual=usual)
    most = settings.MAX_QUBITS
    size.add("--qubits", int, "Q", f"the same in qubits, 1 to {most}", choices=range(1, most + 1))

    cost = Options(parser, "the cost to a model", EvaluationSettings)
    usual = "{sensing} rows or {transcoder} images".format(**settings.SAMPLES)
    cost.add("--samples", whole_number(0), "N", "cases to score; 0 for none", usual=usual)
    cost.add("--epsilon", float, "E", "the transcoder's own channel, beneath the noise")
    add_tables(parser)


def _run(args: Namespace, run: Run) -> Shown:
    from rholink.pipelines.models import load_model
    from rholink.pipelines.noise import commands, views

    return Shown(commands.noise(args.model and load_model(args.model), args, run), views)


COMMAND = Command(
    "noise", "hold noise models against depolarizing theory", _add_options, _run, ibm.check_options
)
