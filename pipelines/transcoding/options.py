"""The transcoder commands' own options."""

import math
from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path
from typing import Any

from rholink.pipelines.arguments import whole_number

from .settings import DEFAULT_EPSILON, EXPERIMENTS, IMAGE_SIZE, TASKS


def add_train_options(parser: ArgumentParser) -> None:
    link = parser.add_argument_group("link")
    link.add_argument(
        "--latent-size", type=int, metavar="N", help="numbers in a state, of n = ⌈√N⌉ levels (default: 16)"
    )
    link.add_argument("--observables", type=int, metavar="K", help="(default: 16, or 1 with histograms)")
    link.add_argument("--states", type=int, metavar="B", help="states that carry an image (default: 1)")
    link.add_argument(
        "--outcomes",
        choices=("means", "histograms"),
        help="what the receiver keeps (default: means for one state, histograms for more)",
    )
    link.add_argument(
        "--copies",
        type=_copies,
        metavar="C",
        help="for an image, or exact (default: exact values, with slight noise in training)",
    )
    _add_epsilon(link, DEFAULT_EPSILON)
    training = _add_training(parser, "(default: 15, or what keeps training between 900 and 15,000 steps)")
    training.add_argument("--width", type=int, metavar="N", help="of the finest Swin stage (default: 24)")
    training.add_argument("--from", dest="start", type=Path, metavar="MODEL", help="fine-tune this model")
    route = training.add_mutually_exclusive_group()
    route.add_argument("--noise", metavar="NAME", help="train under this noise, such as fake_fez")
    route.add_argument(
        "--circuits", action="store_true", help="train through a QuantumLayer, not the formula (n ≤ 8)"
    )
    training.add_argument("--gpu", action="store_true", help="train on CUDA")


def add_compare_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("comparison")
    group.add_argument(
        "--experiments",
        type=lambda text: tuple(name.strip().lower() for name in text.split(",")),
        metavar="NAMES",
        help=f"some of {','.join(EXPERIMENTS)} (default: all)",
    )
    group.add_argument("--copies", type=_copies, metavar="C", help="for an image (default: 4096)")
    group.add_argument("--states", type=int, metavar="B", help="to spread an image over (default: 32)")
    _add_epsilon(group, 0.9)
    group.add_argument("--seeds", type=int, metavar="N", help="trainings of each model (default: 2)")
    group.add_argument(
        "--samples", type=whole_number(1), metavar="N", help="score a seeded, stratified subset"
    )
    group.add_argument(
        "--workers", type=whole_number(1, 1024), metavar="N", help="processes (default: one a core)"
    )
    _add_training(parser, "(default: as in train for the copies, and about 900 steps for the others)")


def add_evaluate_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("transcoder")
    _add_epsilon(group, DEFAULT_EPSILON)
    group.add_argument(
        "--copies", type=_copies, metavar="C", help="for an image, or exact (default: as in training)"
    )
    group.add_argument(
        "--preparation",
        choices=("columns", "purification"),
        default="columns",
        help="how circuits make a mixed state (default: columns)",
    )


def add_predict_options(parser: ArgumentParser) -> None:
    add_evaluate_options(parser)


def _add_training(parser: ArgumentParser, default_epochs: str) -> Any:
    group = parser.add_argument_group("images and training")
    group.add_argument("--size", type=int, metavar="PIXELS", help=f"a multiple of 32 (default: {IMAGE_SIZE})")
    group.add_argument("--channels", type=int, choices=(1, 3), help="grey or colour (default: as the images)")
    group.add_argument("--task", choices=TASKS, help="(default: both)")
    group.add_argument("--epochs", type=int, metavar="N", help=default_epochs)
    group.add_argument("--paper", action="store_true", help="the paper's recipe: AdamW at 1e-4, 50 epochs")
    return group


def _add_epsilon(group: Any, default: float) -> None:
    meaning = f"the channel's strength for scores and pictures (default: {default})"
    group.add_argument("--epsilon", type=_epsilon, default=default, metavar="E", help=meaning)


def _epsilon(text: str) -> float:
    try:
        if 0 <= (value := float(text)) <= 1:
            return value
    except ValueError:
        pass
    raise ArgumentTypeError(f"ε must lie between 0 and 1, got {text!r}")


def _copies(text: str) -> float:
    if text.lower() == "exact":
        return math.inf
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError(f"needs a whole number of at least 1, or the word exact; got {text!r}")
    return int(text)
