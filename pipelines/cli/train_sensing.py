"""`rholink train sensing`."""

from argparse import ArgumentParser, Namespace

from rholink.pipelines.runs import Run
from rholink.pipelines.sensing.candidate import PAPER_CANDIDATE, Candidate
from rholink.pipelines.sensing.settings import OWN_ANSATZ, QNNArchitecture, QNNRecipe
from rholink.pipelines.settings import DataSource
from rholink.quantum.circuits.names import ANSATZ_NAMES, EMBEDDING_NAMES
from rholink.quantum.errors import InputError

from .command import Command, Shown
from .options import Options, path, updated
from .sensing_options import add_cross_validation, add_model, add_table, add_training_noise


def _add_options(parser: ArgumentParser) -> None:
    add_table(parser, paper="the paper's baseline: unscaled angles, no input noise, no weight averaging")
    add_cross_validation(parser)
    model = Options(parser, "model", QNNArchitecture())
    model.add("--ansatz", None, "NAME", ", ".join(ANSATZ_NAMES))
    model.add("--embedding", None, None, choices=EMBEDDING_NAMES)
    model.add("--qubits", int, "N")
    model.add("--layers", int, "N")
    model.add("--learning-rate", float, "RATE", usual=QNNRecipe.learning_rate)
    model.add("--angle-scale", float, "FACTOR")
    model.add("--input-noise", float, "SIGMA", "on training rows", usual=QNNRecipe.input_noise)
    model.add(
        "--scatter-noise", float, "SIGMA", "shaped like a class's own scatter", usual=QNNRecipe.scatter_noise
    )
    model.add("--waves", int, "N", "sine waves that bend each feature's trainable scale")
    add_model(model)
    model.add("--search", path, "RUN", "train a trial of this search, on its data")
    model.add("--trial", int, "NUMBER", "which trial", usual="the best")
    where = Options(parser, "where circuits train")
    add_training_noise(where)
    where.flag("--gpu", "train on CUDA")


def _check(args: Namespace) -> None:
    if args.search and args.paper:
        raise InputError("--paper and --search each choose a recipe; give one of them.")
    if args.search and args.cross_validate:
        raise InputError(
            "That search has seen the sessions that --cross-validate would test on; "
            "use `rholink search --cross-validate`."
        )
    if args.trial is not None and not args.search:
        raise InputError("--trial needs the search's run folder; add --search RUN.")
    if args.circuit and args.ansatz not in (None, OWN_ANSATZ):
        raise InputError("--ansatz and --circuit each choose the ansatz; give one of them.")


def _run(args: Namespace, run: Run) -> Shown:
    from rholink.pipelines.sensing.views import training
    from rholink.pipelines.sensing.workflows import run_training

    options = {"search": args.search, "gpu": args.gpu, "cross_validate": args.cross_validate}
    return Shown(run_training(updated(DataSource(), args), _candidate(args), run, **options), training)


def _candidate(args: Namespace) -> Candidate:
    from rholink.pipelines.sensing.circuits import read_own_circuit, with_own_circuit
    from rholink.pipelines.sensing.noise import TrainingNoise
    from rholink.pipelines.sensing.origin import search_model
    from rholink.pipelines.sensing.search.table import read_candidate

    base, noise, shots = PAPER_CANDIDATE if args.paper else Candidate(), args.noise, args.shots
    if args.search:
        base = read_candidate(args.search, args.trial)
        if searched := search_model(args.search).noise:
            noise, shots = noise or searched.name, searched.shots if shots is None else shots
    shape = (
        with_own_circuit(base.architecture, read_own_circuit(args.circuit))
        if args.circuit
        else base.architecture
    )
    return Candidate(
        updated(shape, args, qasm=shape.qasm if args.ansatz in (None, OWN_ANSATZ) else None),
        updated(base.recipe.with_epochs(args.epochs), args),
        base.seed + args.seed,
        TrainingNoise.of(noise, shots),
    )


COMMAND = Command("train sensing", "train a QNN on a table", _add_options, _run, _check)
