"""`rholink search`."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from dataclasses import replace

from rholink.hardware.noise.names import fake_device_folders
from rholink.pipelines.runs import Run
from rholink.pipelines.sensing.search.settings import PAPER_SEARCH, SearchSettings, Space
from rholink.pipelines.sensing.settings import OWN_ANSATZ, WorkerSettings
from rholink.pipelines.settings import DataSource
from rholink.quantum.errors import InputError

from .command import Command, Shown
from .options import Options, given, listing, updated
from .sensing_options import add_cross_validation, add_model, add_table, add_training_noise, add_workers


def _add_options(parser: ArgumentParser) -> None:
    qubits, layers = (f"{low}:{high}" for low, high in (PAPER_SEARCH.space.qubits, PAPER_SEARCH.space.layers))
    paper = f"{PAPER_SEARCH.trials:,} trials, {qubits} qubits, {layers} layers, {PAPER_SEARCH.fraction:.1%}%"
    add_table(parser, paper=f"the paper's search: {paper} of the rows")
    add_cross_validation(parser)
    space = Options(parser, "space", Space(), text="A range is LOW:HIGH, or one value.")
    space.add("--ansatz", listing(str), "NAMES", f"some of {', '.join(Space.ansatzes)}, {OWN_ANSATZ}")
    space.add("--embedding", listing(str), "NAMES", f"some of {', '.join(Space.embeddings)}")
    for flag in ("--qubits", "--layers", "--waves"):
        space.add(flag, _range(int), "RANGE")
    for flag in ("--learning-rate", "--angle-scale", "--input-noise", "--scatter-noise"):
        space.add(flag, _range(float), "RANGE")
    add_model(space, usual_head=f"the better of {' and '.join(Space.heads)}")
    space.add("--max-two-qubit-gates", int, "N", "cap, after transpiling")
    space.add(
        "--device", None, "NAME", "to transpile for", usual=f"that of --noise, or {SearchSettings.device}"
    )
    where = Options(parser, "where circuits train", SearchSettings())
    add_training_noise(where)
    where.add("--max-step-seconds", float, "S", "skip circuits whose step under --noise is slower")
    budget = Options(parser, "search", SearchSettings())
    budget.add("--trials", int, "N")
    budget.add("--time-limit", float, "SECONDS", "end the trials after this long")
    budget.add("--fraction", float, "SHARE", "of the training rows, for each trial")
    budget.add("--max-rows", int, "N", "for each trial")
    budget.add("--members", int, "N", "best trials to keep; 1 is the winner alone")
    add_workers(budget)
    budget.add("--storage", None, "URL", "keep the study in PostgreSQL")


def _range(convert: Callable[[str], float]) -> Callable[[str], tuple[float, float]]:
    def parse(text: str) -> tuple[float, float]:
        low, colon, high = text.partition(":")
        try:
            return convert(low), convert(high if colon else low)
        except ValueError:
            raise ArgumentTypeError(f"write a range as LOW:HIGH, or one value; got {text!r}") from None

    return parse


def _check(args: Namespace) -> None:
    if args.max_step_seconds is not None and args.noise is None:
        raise InputError("--max-step-seconds limits a search under noise; add --noise.")


def _run(args: Namespace, run: Run) -> Shown:
    from rholink.pipelines.sensing.views import search
    from rholink.pipelines.sensing.workflows import run_search

    source, pool = updated(DataSource(), args), updated(WorkerSettings(), args)
    options = {"pool": pool, "storage": args.storage, "cross_validate": args.cross_validate}
    return Shown(run_search(source, _settings(args), run, **options), search)


def _settings(args: Namespace) -> SearchSettings:
    from rholink.pipelines.sensing.circuits import read_own_circuit
    from rholink.pipelines.sensing.noise import TrainingNoise

    base = PAPER_SEARCH if args.paper else SearchSettings()
    if args.noise in fake_device_folders():
        base = replace(base, device=args.noise)
    if args.fraction is not None:
        base = replace(base, max_rows=None)
    space = updated(
        base.space,
        args,
        ansatzes=args.ansatz or base.space.ansatzes,
        embeddings=args.embedding or base.space.embeddings,
        heads=() if args.head else base.space.heads,
        qasm=args.circuit and read_own_circuit(args.circuit),
    )
    return updated(
        base,
        args,
        space=space,
        architecture=replace(base.architecture, **given(args, "head")),
        recipe=replace(base.recipe.with_epochs(args.epochs), **given(args, "trajectories")),
        noise=TrainingNoise.of(args.noise, args.shots),
        seconds=args.time_limit,
    )


COMMAND = Command(
    "search", "search for the best circuit for a table, and save it", _add_options, _run, _check
)
