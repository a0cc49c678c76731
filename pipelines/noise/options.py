"""The options of `rholink noise`. Each is checked as it is read, before anything heavy loads."""

from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from typing import TypeVar

from rholink.hardware.noise_names import NOISE_KINDS, parse_noise
from rholink.hardware.registry import DEFAULT_SHOTS
from rholink.pipelines.arguments import whole_number
from rholink.pipelines.ibm import options as ibm
from rholink.pipelines.sensing import options as sensing
from rholink.pipelines.transcoding.settings import DEFAULT_EPSILON
from rholink.quantum.errors import InputError

from .settings import DEFAULT_DIMENSION, MAX_DIMENSION, MAX_QUBITS, SAMPLES, check_dimension, check_shots

T = TypeVar("T")


def add_options(parser: ArgumentParser) -> None:
    where = parser.add_argument_group("where circuits run")
    where.add_argument("--backend", choices=("aer", "ibm"), default="aer", help="(default: aer)")
    kinds = ", ".join(kind.usage for kind in NOISE_KINDS.values())
    meaning = f"{kinds}, a fake device or a NoiseModel's .json file; repeatable (default: one of each kind)"
    where.add_argument(
        "--noise", action="append", type=_checked(str, parse_noise), metavar="NAME", help=meaning
    )
    meaning = f"for each circuit and basis (default: {DEFAULT_SHOTS}; on IBM, {ibm.DEVICE_SHOTS})"
    where.add_argument("--shots", type=_checked(int, check_shots), metavar="N", help=meaning)
    ibm.add_options(parser)

    size = parser.add_argument_group("built-in circuits").add_mutually_exclusive_group()
    meaning = (
        f"levels of the probe states, 2 to {MAX_DIMENSION} (default: {DEFAULT_DIMENSION}, or a transcoder's)"
    )
    size.add_argument("--dimension", type=_checked(int, check_dimension), metavar="N", help=meaning)
    meaning = f"the same in qubits, 1 to {MAX_QUBITS}"
    size.add_argument("--qubits", type=int, choices=range(1, MAX_QUBITS + 1), metavar="Q", help=meaning)

    cost = parser.add_argument_group("the cost to a model")
    meaning = "cases to score; 0 for none (default: {sensing} rows or {transcoder} images)".format(**SAMPLES)
    cost.add_argument("--samples", type=whole_number(0), metavar="N", help=meaning)
    meaning = f"the transcoder's own channel, beneath the noise (default: {DEFAULT_EPSILON})"
    cost.add_argument("--epsilon", type=float, metavar="E", help=meaning)
    sensing.add_evaluate_options(parser)


def _checked(convert: Callable[[str], T], check: Callable[[T], object]) -> Callable[[str], T]:
    def read(text: str) -> T:
        try:
            check(value := convert(text))
        except InputError as error:
            raise ArgumentTypeError(str(error).removesuffix(".")) from None
        return value

    read.__name__ = convert.__name__  # argparse names the type that it could not read.
    return read
