"""`rholink compare transcoder`."""

from argparse import ArgumentParser, Namespace

from rholink.pipelines.runs import Run
from rholink.pipelines.transcoding.settings import (
    DEFAULT_STEPS,
    EXPERIMENTS,
    Architecture,
    LinkComparisonSettings,
)

from .command import Command, Shown
from .link_options import add_epsilon, add_training, copies
from .options import IMAGES, Options, add_data, given, listing, updated, whole_number


def _add_options(parser: ArgumentParser) -> None:
    add_data(parser, IMAGES, name="IMAGES")
    usual = LinkComparisonSettings()
    options = Options(parser, "comparison", usual)
    options.add("--experiments", listing(str.lower), "NAMES", f"some of {','.join(EXPERIMENTS)}", usual="all")
    options.add("--copies", copies, "C", "for an image")
    options.add("--states", int, "B", "to spread an image over")
    add_epsilon(options, usual.epsilon)
    options.add("--seeds", int, "N", "trainings of each model")
    options.add("--samples", whole_number(1), "N", "score a seeded, stratified subset")
    options.add("--workers", whole_number(1, 1024), "N", "processes", usual="one a core")
    add_training(parser, f"as in train for the copies, and about {DEFAULT_STEPS[0]} steps for the others")


def _run(args: Namespace, run: Run) -> Shown:
    settings = run.pinned("comparison", updated(LinkComparisonSettings(), args))
    size = Architecture(**given(args, "size")).size

    from rholink.pipelines.transcoding.compare import compare_transcoder
    from rholink.pipelines.transcoding.sources import training_split
    from rholink.pipelines.transcoding.views import comparison

    train, test = training_split(args.data, size=size, channels=args.channels, seed=args.seed)
    return Shown(
        compare_transcoder(train, test, settings, run.folder / "models", workers=args.workers), comparison
    )


COMMAND = Command("compare transcoder", "run the paper's experiments, and count copies", _add_options, _run)
