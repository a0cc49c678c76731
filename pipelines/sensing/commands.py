"""The sensing commands: from parsed options to the typed functions, and from their results to files.

Training and searching import their libraries when they start, so that `predict` need not wait for them.
"""

from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from rholink.hardware.noise.names import fake_device_folders
from rholink.pipelines.arguments import given_options
from rholink.pipelines.data.source import load_split
from rholink.pipelines.data.splits import Split
from rholink.pipelines.models import load_model
from rholink.pipelines.records import to_data
from rholink.pipelines.runs import Run
from rholink.pipelines.settings import DataSource
from rholink.pipelines.storage import read_model
from rholink.quantum.errors import InputError

from .circuits import OWN_ANSATZ, own_circuit_qubits, read_own_circuit
from .model import SensingModel
from .noise import TrainingNoise
from .origin import (
    CHOOSING,
    READING,
    SPLITTING,
    learned_by,
    read_rows,
    record,
    recorded_split,
    rows_to_score,
    with_origin,
)
from .scoring import raw_results, sample_indices, score_beside_exact
from .search.table import OWN_CIRCUIT, TRIALS, read_candidate, trials_frame
from .settings import PAPER_ARCHITECTURE, PAPER_RECIPE, Candidate

if TYPE_CHECKING:
    from .search.settings import SearchSettings

_JOURNAL = "study.journal"


def train(args: Namespace, run: Run) -> dict[str, Any]:
    from .train import train_sensing

    candidate = _candidate(args)
    split, remember = _data(args)
    model, result = train_sensing(split, candidate, gpu="gpu" in args, progress=True)
    _save(remember(model), run)
    return result


def evaluate(model: SensingModel, args: Namespace, run: Run) -> dict[str, Any]:
    backend = None
    test, facts = rows_to_score(model, args.data, given_options(args, *READING, *SPLITTING))
    test = test.take(sample_indices(test, args.samples, args.seed))
    return {"split": facts, **to_data(model.describe()), **score_beside_exact(model, test, backend)}


def predict(model: SensingModel, args: Namespace, run: Run) -> dict[str, Any]:
    backend = None
    dataset = read_rows(model, DataSource(data=args.input, **given_options(args, *READING)), labelled=False)
    chosen = sample_indices(dataset, args.samples, args.seed)
    results = model.measure(dataset.features[chosen], backend=backend)
    labels, probabilities, origin = model.classify_results(results)
    table = pd.DataFrame(probabilities, columns=[f"p({name})" for name in model.classes]).round(6)
    table.insert(0, "row", chosen + 1)
    table.insert(1, "prediction", labels)
    if raw := raw_results(results):
        table.insert(2, "raw_prediction", model.classify_results(raw).labels)
    run.write_csv("predictions.csv", table)
    return {
        "source": dataset.source,
        "notes": list(dataset.notes),
        "origin": origin,
        "features": list(model.feature_names),
        "training_noise": model.noise,
        "rows": len(labels),
        "labels": labels.tolist(),
        "predictions": {name: int((labels == name).sum()) for name in model.classes},
    }


def search(args: Namespace, run: Run) -> dict[str, Any]:
    from .search.autoansatz import search_sensing
    from .workers import open_workers

    settings = _search_settings(args)
    with open_workers(args.workers, scheduler=args.scheduler) as workers:
        split, remember = _data(args)
        storage = args.storage or run.folder / _JOURNAL
        model, result = search_sensing(split, settings, workers=workers, storage=storage, progress=True)
    if settings.space.qasm is not None:
        run.write_bytes(OWN_CIRCUIT, settings.space.qasm.encode())
    run.write_csv(TRIALS, trials_frame(result["search"]["trials"]))
    _save(remember(model), run)
    return result


def compare(args: Namespace, run: Run) -> dict[str, Any]:
    from .compare import compare_sensing
    from .search.settings import PAPER_SEARCH, SearchSettings
    from .search.study import run_study
    from .workers import open_workers

    if args.search and args.trials is not None:
        raise InputError(
            "--trials sets up a new search, and --search names a finished one; give one of them."
        )
    base = PAPER_SEARCH if args.paper else SearchSettings()
    recipe = base.recipe.with_epochs(args.epochs)
    settings = replace(base, recipe=recipe, seed=args.seed, **given_options(args, "trials"))
    with open_workers(args.workers, scheduler=args.scheduler) as workers:
        split, _ = _data(args)

        def searched() -> Candidate:
            if args.search:
                return read_candidate(args.search)
            study = run_study(split.train, settings, workers, storage=run.folder / _JOURNAL, progress=True)
            return study.ranking()[0].candidate

        options = {"length": recipe, "sizes": args.sizes, "seeds": args.seeds, "seed": args.seed}
        result = compare_sensing(split, searched, workers=workers, progress=True, **options)
    return result | {"features": list(split.train.feature_names)}


def _data(args: Namespace) -> tuple[Split, Callable[[SensingModel], SensingModel]]:
    """The split that the options name, and what makes a model remember it.

    A search's trials go with that search's data. On other data, what the search saw is not scored.
    """
    options, sender = given_options(args, *READING, *SPLITTING, *CHOOSING), args.sender
    parent = load_model(args.search) if getattr(args, "search", None) else None
    if isinstance(parent, SensingModel) and args.data is None and options.keys() <= {"sender"}:
        split = recorded_split(parent, sender)
        return split, partial(with_origin, split=split, data=parent.data, parents=parent.learned[1:])
    inherited = learned_by(parent, sender) if isinstance(parent, SensingModel) else ()
    split = load_split(args.data, **options, learned=inherited)
    return split, partial(with_origin, split=split, data=record(args.data, options, split), parents=inherited)


def _save(model: SensingModel, run: Run) -> None:
    model.save(run.folder / "model")
    for stale in run.folder.glob("circuit-*.qasm"):  # An interrupted run may have had more members.
        stale.unlink()
    for number, text in enumerate(model.to_qasm(), start=1):
        run.write_bytes(f"circuit-{number}.qasm", text.encode())


def _noise(args: Namespace, name: str | None = None, shots: int | None = None) -> TrainingNoise | None:
    return TrainingNoise.of(getattr(args, "noise", name), getattr(args, "shots", shots))


def _candidate(args: Namespace) -> Candidate:
    if args.search:
        if args.paper:
            raise InputError("--paper and --search each choose a recipe; give one of them.")
        base = read_candidate(args.search, args.trial)
    elif args.trial is not None:
        raise InputError("--trial needs the search's run folder; add --search RUN.")
    else:
        base = Candidate(PAPER_ARCHITECTURE, PAPER_RECIPE) if args.paper else Candidate()
    shape = given_options(args, "ansatz", "embedding", "qubits", "layers", "head", "angle_scale")
    if args.circuit:
        if args.ansatz not in (None, OWN_ANSATZ):
            raise InputError("--ansatz and --circuit each choose the ansatz; give one of them.")
        qasm = read_own_circuit(args.circuit)
        shape = {"ansatz": OWN_ANSATZ, "qasm": qasm, "qubits": own_circuit_qubits(qasm)} | shape
    elif args.ansatz not in (None, OWN_ANSATZ):
        shape["qasm"] = None
    recipe = replace(
        base.recipe.with_epochs(args.epochs), **given_options(args, "learning_rate", "input_noise")
    )
    searched = (read_model(args.search).settings.get("noise") if args.search else None) or {}
    noise = _noise(args, searched.get("name"), searched.get("shots"))
    return Candidate(replace(base.architecture, **shape), recipe, base.seed + args.seed, noise)


def _search_settings(args: Namespace) -> "SearchSettings":
    from .search.settings import PAPER_SEARCH, SearchSettings

    base = PAPER_SEARCH if args.paper else SearchSettings()
    space = replace(
        base.space,
        ansatzes=args.ansatz or base.space.ansatzes,
        embeddings=args.embedding or base.space.embeddings,
        qasm=args.circuit and read_own_circuit(args.circuit),
        **given_options(args, "qubits", "layers", "learning_rate", "angle_scale", "input_noise"),
    )
    limits = given_options(
        args, "trials", "fraction", "max_rows", "members", "max_two_qubit_gates", "device", "max_step_seconds"
    )
    if "max_step_seconds" in args and "noise" not in args:
        raise InputError("--max-step-seconds limits a search under noise; add --noise.")
    if "noise" in args and args.noise in fake_device_folders():
        limits.setdefault("device", args.noise)
    if args.fraction is not None:
        limits.setdefault("max_rows", None)
    return replace(
        base,
        space=space,
        architecture=replace(base.architecture, **given_options(args, "head")),
        recipe=base.recipe.with_epochs(args.epochs),
        noise=_noise(args),
        seed=args.seed,
        seconds=args.time_limit,
        **limits,
    )
