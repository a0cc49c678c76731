"""`rholink train transcoder`."""

import math
from argparse import ArgumentParser, Namespace
from dataclasses import replace

from rholink.pipelines.runs import Run
from rholink.pipelines.transcoding.settings import (
    CODES,
    DEFAULT_EPOCHS,
    DEFAULT_STEPS,
    FINITE_COPIES,
    Architecture,
    LinkTrainingSettings,
    Recipe,
)
from rholink.quantum.errors import InputError

from .command import Command, Shown
from .link_options import add_channel, add_epsilon, add_training, copies
from .options import IMAGES, Options, add_data, given, path, refuse, updated


def _add_options(parser: ArgumentParser) -> None:
    add_data(parser, IMAGES, name="IMAGES")
    link = Options(parser, "link", Architecture())
    link.add("--code", None, None, "send states, or bits under an error-correcting code", choices=CODES)
    link.add("--bits", int, "N", "the most that a digital code sends")
    usual = f"{Architecture.latent_size}, or {Architecture.coded().latent_size} with a digital code"
    link.add("--latent-size", int, "N", "numbers in a state, of n = ⌈√N⌉ levels", usual=usual)
    link.add("--observables", int, "K", usual=f"{Architecture.observables}, or 1 with histograms")
    link.add("--states", int, "B", "states that carry an image")
    usual = "means for one state, histograms for more"
    link.add(
        "--outcomes", None, None, "what the receiver keeps", choices=("means", "histograms"), usual=usual
    )
    usual = f"exact values, with slight noise in training; {FINITE_COPIES:,} with a digital code"
    link.add("--copies", copies, "C", "for an image, or exact", usual=usual)
    add_channel(link, Architecture.channel)
    add_epsilon(link, LinkTrainingSettings.epsilon)
    steps = "between {:,} and {:,} steps".format(*DEFAULT_STEPS)
    training = add_training(parser, f"{DEFAULT_EPOCHS}, or what keeps training {steps}")
    training.add("--width", int, "N", "of the finest Swin stage")
    training.add("--from", path, "MODEL", "fine-tune this model", dest="start")
    training.flag("--gpu", "train on CUDA")
    route = Options(parser, "training through circuits", exclusive=True)
    route.add("--noise", None, "NAME", "train under this noise, such as fake_fez")
    route.flag("--circuits", "train through a QuantumLayer, not the formula (n ≤ 8)")


def _run(args: Namespace, run: Run) -> Shown:
    from rholink.pipelines.models import load_model
    from rholink.pipelines.transcoding.link import Transcoder
    from rholink.pipelines.transcoding.study import train_transcoder
    from rholink.pipelines.transcoding.views import scored

    start = None if args.start is None else load_model(args.start)
    if start is not None and not isinstance(start, Transcoder):
        raise InputError(f"{args.start} is a sensing model. Give --from a transcoder.")
    shape = _architecture(args, start.architecture if start else None)
    recipe = _recipe(args, shape, start.recipe if start else None)
    return Shown(train_transcoder(shape, recipe, updated(LinkTrainingSettings(), args), start, run), scored)


def _architecture(args: Namespace, start: Architecture | None) -> Architecture:
    chosen = given(args, "latent_size", "observables", "states", "task", "size", "channels", "width")
    chosen |= given(args, "code", "bits", "channel")
    digital = start.digital if start else args.code == "digital"
    if not digital:
        refuse(args, ["bits"], "needs --code digital.")
    if args.outcomes is not None:
        chosen["histograms"] = args.outcomes == "histograms"
    if start is None and digital:
        return Architecture.coded(**chosen)
    if start is None:
        if chosen.setdefault("histograms", chosen.get("states", 1) > 1):
            chosen.setdefault("observables", 1)
        return Architecture(**chosen)
    for name, value in chosen.items():
        if name not in ("task", "channel") and value != getattr(start, name):
            option = "outcomes" if name == "histograms" else name.replace("_", "-")
            raise InputError(f"--from keeps the model's shape, and --{option} would change it. Leave it out.")
    return replace(start, **chosen)


def _recipe(args: Namespace, shape: Architecture, start: Recipe | None) -> Recipe:
    recipe = Recipe() if start is None else Recipe.fine_tuning(noise=args.noise is not None)
    if shape.digital:
        refuse(args, ["paper"], "trains the paper's analog link, and this model is digital. Leave it out.")
        if args.copies == math.inf:
            raise InputError("A digital code counts outcomes, so --copies needs a number.")
        recipe = replace(recipe.for_digital_code(), copies=start.copies) if start else Recipe.coded()
        return updated(recipe, args)
    recipe = updated(
        Recipe.paper() if args.paper else recipe, args, copies=args.copies or (start and start.copies)
    )
    return recipe.noiseless() if args.copies == math.inf else recipe


COMMAND = Command("train transcoder", "train a quantum link for images", _add_options, _run)
