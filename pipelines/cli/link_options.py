"""The options that a transcoder's commands share."""

import math
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from rholink.pipelines.settings import EvaluationSettings
from rholink.pipelines.storage import read_model
from rholink.pipelines.transcoding.settings import TASKS, Architecture
from rholink.quantum.errors import InputError
from rholink.quantum.states.channel_names import CHANNEL_NAMES

from .options import Options, number, refuse

strength = number(0, 1, "ε must lie between 0 and 1")


def add_sending(parser: ArgumentParser) -> None:
    usual = EvaluationSettings()
    options = Options(parser, "transcoder", usual)
    add_epsilon(options, usual.epsilon)
    add_link(options)
    options.add("--copies", copies, "C", "for an image, or exact", usual="as in training")
    meaning, ways = "how circuits make a mixed state", ("columns", "purification")
    options.add("--preparation", None, None, meaning, choices=ways, default=usual.preparation)


def check_sending(args: Namespace) -> None:
    """Refuses the options that a digital model has no use for."""
    if args.kind != "transcoder" or read_model(args.model).settings["architecture"].get("code") != "digital":
        return
    reason = "has no effect on a digital model, whose pilots measure readout errors. Leave it out."
    refuse(args, ["correct_readout"], reason)
    if args.preparation != EvaluationSettings.preparation:
        raise InputError(
            "--preparation has no effect on a digital model, whose states are pure. Leave it out."
        )


def add_pictures(parser: ArgumentParser) -> None:
    """For a command that sends users' own pictures."""
    add_sending(parser)
    Options(parser, "pictures").flag("--no-framing", "do not invert, crop or centre them to suit the model")


def add_link(options: Options) -> None:
    """What lies between the ends of a trained model, and what they know of it."""
    add_channel(options, "as in training")
    options.add("--assumed-epsilon", strength, "E", "the ε that the two ends believe", usual="the true one")
    options.flag("--entangled", "send a digital code on shared Bell pairs")
    options.flag("--dephase-pairs", "a control: destroy the pairs' entanglement first")


def add_channel(options: Options, usual: str) -> None:
    meaning = f"{', '.join(CHANNEL_NAMES)}, or a file of Kraus operators"
    options.add("--channel", _channel, "NAME", meaning, usual=usual)


def add_training(parser: ArgumentParser, epochs: str) -> Options:
    options = Options(parser, "images and training", Architecture())
    options.add("--size", int, "PIXELS", "a multiple of 32")
    options.add("--channels", int, None, "grey or colour", choices=(1, 3), usual="as the images")
    options.add("--task", None, None, choices=TASKS)
    options.add("--epochs", int, "N", usual=epochs)
    options.flag("--paper", "the paper's recipe: AdamW at 1e-4, 50 epochs")
    return options


def add_epsilon(options: Options, default: float) -> None:
    meaning = "the channel's strength for scores and pictures"
    options.add("--epsilon", strength, "E", meaning, default=default, usual=default)


def _channel(text: str) -> str | Path:
    if (name := text.replace("_", "-")) in CHANNEL_NAMES:
        return name
    if not Path(text).suffix:
        raise ArgumentTypeError(
            f"needs {', '.join(CHANNEL_NAMES)}, or a file of Kraus operators; got {text!r}"
        )
    return Path(text)


def copies(text: str) -> float:
    if text.lower() == "exact":
        return math.inf
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError(f"needs a whole number of at least 1, or the word exact; got {text!r}")
    return int(text)
