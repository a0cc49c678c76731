"""The sensing commands' own options. None of them has a default here: the settings classes hold those."""

from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from rholink.hardware.noise.names import parse_noise
from rholink.quantum.errors import InputError

T = TypeVar("T")
_ANSATZES = "s2d, qaoa, ttn, mps, basic, strong, random"


def add_train_options(parser: ArgumentParser) -> None:
    add_data_options(parser)
    model = parser.add_argument_group("model")
    model.add_argument("--ansatz", metavar="NAME", help=f"{_ANSATZES} (default: s2d)")
    model.add_argument("--embedding", choices=("angle", "iqp"), help="(default: angle)")
    model.add_argument("--qubits", type=int, metavar="N", help="(default: 10)")
    model.add_argument("--layers", type=int, metavar="N", help="(default: 1)")
    model.add_argument("--learning-rate", type=float, metavar="RATE", help="(default: 0.02)")
    model.add_argument("--angle-scale", type=float, metavar="FACTOR", help="(default: 0.3)")
    model.add_argument("--input-noise", type=float, metavar="SIGMA", help="on training rows (default: 0.2)")
    _add_model_options(model)
    _add_noise_options(parser).add_argument("--gpu", action="store_true", help="train on CUDA")
    _add_paper(parser, "the paper's baseline: unscaled angles, no input noise, no weight averaging")
    model.add_argument("--search", type=Path, metavar="RUN", help="train a trial of this search, on its data")
    model.add_argument("--trial", type=int, metavar="NUMBER", help="which trial (default: the best)")


def add_evaluate_options(parser: ArgumentParser) -> None:
    _add_split_options(parser)


def add_predict_options(parser: ArgumentParser) -> None:
    _add_reading_options(parser.add_argument_group("tables"))


def add_search_options(parser: ArgumentParser) -> None:
    add_data_options(parser)
    space = parser.add_argument_group("space", "A range is LOW:HIGH, or one value.")
    space.add_argument("--ansatz", type=_list(str), metavar="NAMES", help=f"some of {_ANSATZES}, own")
    space.add_argument("--embedding", type=_list(str), metavar="NAMES", help="some of angle, iqp")
    space.add_argument("--qubits", type=_range(int), metavar="RANGE", help="(default: 5:10)")
    space.add_argument("--layers", type=_range(int), metavar="RANGE", help="(default: 1:3)")
    space.add_argument("--learning-rate", type=_range(float), metavar="RANGE", help="(default: 0.001:0.1)")
    space.add_argument("--angle-scale", type=_range(float), metavar="RANGE", help="(default: 0.1:1)")
    space.add_argument("--input-noise", type=_range(float), metavar="RANGE", help="(default: 0:0.3)")
    _add_model_options(space)
    space.add_argument("--max-two-qubit-gates", type=int, metavar="N", help="cap, after transpiling")
    space.add_argument(
        "--device", metavar="NAME", help="to transpile for (default: that of --noise, or fake_fez)"
    )
    _add_noise_options(parser).add_argument(
        "--max-step-seconds",
        type=float,
        metavar="S",
        help="skip circuits dearer under --noise (default: 0.004)",
    )
    budget = parser.add_argument_group("search")
    budget.add_argument("--trials", type=int, metavar="N", help="(default: 200)")
    budget.add_argument("--time-limit", type=float, metavar="SECONDS", help="end the trials after this long")
    budget.add_argument(
        "--fraction", type=float, metavar="SHARE", help="of the training rows, for each trial"
    )
    budget.add_argument("--max-rows", type=int, metavar="N", help="for each trial (default: 3,000)")
    budget.add_argument("--members", type=int, metavar="N", help="best trials to keep; 1 is the winner alone")
    _add_worker_options(budget)
    budget.add_argument("--storage", metavar="URL", help="keep the study in PostgreSQL")
    _add_paper(parser, "the paper's search: 2,000 trials, 5:15 qubits, 1:5 layers, 0.3%% of the rows")


def add_compare_options(parser: ArgumentParser) -> None:
    add_data_options(parser)
    group = parser.add_argument_group("comparison")
    group.add_argument("--search", type=Path, metavar="RUN", help="take the searched QNN and data from here")
    group.add_argument(
        "--trials", type=int, metavar="N", help="without --search, of a new one (default: 200)"
    )
    group.add_argument("--sizes", type=_list(int), metavar="N,N", help="training rows (default: five sizes)")
    group.add_argument("--seeds", type=int, default=3, metavar="N", help="repeats of each size (default: 3)")
    _add_epochs(group)
    _add_worker_options(group)
    _add_paper(parser, "the paper's search, and all epochs however many rows there are")


def add_data_options(parser: ArgumentParser) -> None:
    # Absent unless given, so that an unfinished run without them keeps its identity.
    group, absent = _add_split_options(parser), {"default": SUPPRESS, "metavar": "PATTERN"}
    group.add_argument("--features", **absent, help="take just these columns, as in 'WAP*,x'")
    group.add_argument("--drop", **absent, help="leave out these columns")


def _add_split_options(parser: ArgumentParser) -> Any:
    group = parser.add_argument_group("tables")
    _add_reading_options(group)
    group.add_argument("--test", type=Path, metavar="FILE", help="test on this table")
    group.add_argument("--test-sessions", metavar="A,B", help="(default: the last three sevenths)")
    return group


def _add_reading_options(group: Any) -> None:
    group.add_argument("--label", metavar="COLUMN", help="the column of classes (default: label)")
    group.add_argument("--session", metavar="COLUMN", help="the column of sessions (default: session)")
    group.add_argument("--sender", metavar="MAC", help="whose sweeps to read from Talon dumps")


def _add_model_options(group: Any) -> None:
    group.add_argument("--circuit", type=Path, metavar="FILE", help="your own ansatz, in OpenQASM 3")
    group.add_argument("--head", choices=("linear", "dnn"), help="what follows the circuit (default: linear)")
    _add_epochs(group)


def _add_noise_options(parser: ArgumentParser) -> Any:
    # Absent unless given, so that an unfinished run without them keeps its identity.
    group = parser.add_argument_group("where circuits train", argument_default=SUPPRESS)
    meaning = "train under a noise such as depolarizing:0.01, or a fake device such as fake_fez"
    group.add_argument("--noise", type=_noise, metavar="NAME", help=meaning)
    group.add_argument("--shots", type=int, metavar="N", help="add the noise of this many shots")
    return group


def _noise(text: str) -> str | Path:
    """A file becomes a path, so that a run whose file has changed does not resume."""
    try:
        name = parse_noise(text)
    except InputError as error:
        raise ArgumentTypeError(str(error).removesuffix(".")) from None
    return Path(text) if name.kind == "file" else str(name)


def _add_epochs(group: Any) -> None:
    group.add_argument("--epochs", type=int, metavar="N", help="(default: 100, or fewer on a large table)")


def _add_worker_options(group: Any) -> None:
    group.add_argument("--workers", type=int, metavar="N", help="processes (default: one a core)")
    group.add_argument("--scheduler", metavar="ADDRESS", help="use the workers of this Dask scheduler")


def _add_paper(parser: ArgumentParser, meaning: str) -> None:
    parser.add_argument("--paper", action="store_true", help=meaning)


def _list(convert: Callable[[str], T]) -> Callable[[str], tuple[T, ...]]:
    def comma_separated(text: str) -> tuple[T, ...]:
        return tuple(convert(item.strip()) for item in text.split(","))

    return comma_separated


def _range(convert: Callable[[str], T]) -> Callable[[str], tuple[T, T]]:
    def parse(text: str) -> tuple[T, T]:
        low, colon, high = text.partition(":")
        try:
            return convert(low), convert(high if colon else low)
        except ValueError:
            raise ArgumentTypeError(f"write a range as LOW:HIGH, or one value; got {text!r}") from None

    return parse
