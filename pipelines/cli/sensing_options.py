"""The options that several of the sensing commands have."""

from argparse import ArgumentParser
from pathlib import Path

from rholink.hardware.noise.names import parse_noise
from rholink.pipelines.sensing.settings import HEADS, QNNArchitecture, QNNRecipe

from .options import TABLE, Options, add_data, add_tables, checked, path


def add_table(parser: ArgumentParser, *, paper: str) -> None:
    """DATA and its options, and `--paper` with this meaning."""
    add_data(parser, TABLE)
    add_tables(parser, choosing=True)
    parser.add_argument("--paper", action="store_true", help=paper)


def add_cross_validation(parser: ArgumentParser) -> None:
    meaning = "hold out each session in turn (at most 10 folds), and save a model of all rows"
    parser.add_argument("--cross-validate", action="store_true", help=meaning)


def add_model(options: Options, usual_head: str = QNNArchitecture.head) -> None:
    options.add("--circuit", path, "FILE", "your own ansatz, in OpenQASM 3")
    options.add("--head", None, None, "what follows the circuit", choices=HEADS, usual=usual_head)
    add_epochs(options)


def add_epochs(options: Options) -> None:
    options.add("--epochs", int, "N", usual=f"{QNNRecipe.epochs}, or fewer on a large table")


def add_training_noise(options: Options) -> None:
    meaning = "train under a noise such as depolarizing:0.01, or a fake device such as fake_fez"
    options.add("--noise", noise_name, "NAME", meaning)
    options.add("--shots", int, "N", "add the noise of this many shots")
    meaning = "to sample for a row where exact training under --noise is too slow; 0 for never"
    options.add("--trajectories", int, "N", meaning, usual=QNNRecipe.trajectories)


def add_workers(options: Options) -> None:
    options.add("--workers", int, "N", "processes", usual="one a core")
    options.add("--scheduler", None, "ADDRESS", "use the workers of this Dask scheduler")


def noise_name(text: str) -> str | Path:
    """A file becomes a path, so that a run whose file has changed does not resume."""
    name = parse_noise(checked(str, parse_noise)(text))
    return Path(name.source) if name.kind == "file" else str(name)
