"""Accuracy against the number of training rows, for QNNs, their controls and the classical models."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from tqdm import tqdm

from rholink.pipelines.data.splits import Split
from rholink.pipelines.verdicts import Contestant
from rholink.quantum.errors import InputError, check_count

from .controls import CONTROLS, score_control, score_network, verdict_on
from .network import QNN, TanhControl
from .problem import Problem
from .scoring import sample_indices
from .settings import PAPER_ARCHITECTURE, PAPER_RECIPE, Candidate, QNNRecipe
from .trainer import Rows
from .workers import Workers

SEARCHED, BASELINE, UNENTANGLED, TANH = (
    "Searched QNN",
    "Baseline QNN",
    "No entangling gates",
    "tanh for circuit",
)
MODELS = (SEARCHED, BASELINE, UNENTANGLED, TANH, *CONTROLS)
_SIZES = 5
_FEWEST_ROWS_PER_CLASS = 4


def compare_sensing(
    split: Split,
    searched: Callable[[], Candidate],
    *,
    workers: Workers,
    length: QNNRecipe,
    sizes: Sequence[int] | None = None,
    seeds: int = 3,
    seed: int = 0,
    progress: bool = False,
) -> dict[str, Any]:
    """Trains all of `MODELS` on the same stratified subsets, one for each size and seed.

    Args:
        searched: Gives the searched QNN. It may run a search, so it is called once the rest is checked.
        length: Every network trains for the epochs and steps of this recipe.
    """
    check_count("The number of seeds", seeds, 1000)
    sizes = _checked_sizes(sizes, len(split.train), len(Problem.of(split.train).classes))
    winner = searched()
    runs: dict[str, list[list[dict[str, Any]]]] = {name: [[] for _ in sizes] for name in MODELS}
    rounds = [(index, seed + repeat) for index in range(len(sizes)) for repeat in range(seeds)]
    for index, round_seed in tqdm(rounds, desc="Comparing", unit="subset", disable=not progress or None):
        subset = split.train.take(sample_indices(split.train, sizes[index], round_seed))
        problem = Problem.of(subset)
        task = (
            problem.rows(subset),
            problem.rows(split.test),
            len(problem.classes),
            winner,
            length,
            round_seed,
        )
        for name, future in {name: workers.submit(_score, name, *task) for name in MODELS}.items():
            runs[name][index].append(future.result())
    models = [_gather(name, by_size) for name, by_size in runs.items()]
    final = {
        name: Contestant(name, np.stack([run["right"] for run in last]), last[0]["train_rows"])
        for name, (*_, last) in runs.items()
    }
    qnn = replace(final[SEARCHED], train_rows=len(split.train))  # Its search had all of them in view.
    return {
        "split": split.facts,
        "searched": asdict(winner),
        "test_accuracy": qnn.accuracy,
        **verdict_on(qnn, [final[name] for name in (UNENTANGLED, TANH, *CONTROLS)], split.test),
        "comparison": {"sizes": sizes, "seeds": seeds, "models": models},
    }


def _checked_sizes(sizes: Sequence[int] | None, rows: int, classes: int) -> list[int]:
    if sizes is None:
        sizes = np.geomspace(min(_FEWEST_ROWS_PER_CLASS * classes, rows), rows, _SIZES).round().tolist()
    if not all(classes <= size <= rows for size in sizes):
        raise InputError(f"Each size must be from {classes}, a row a class, to {rows}, all training rows.")
    return sorted({int(size) for size in sizes})


def _score(
    name: str, train: Rows, test: Rows, classes: int, winner: Candidate, length: QNNRecipe, seed: int
) -> dict[str, Any]:
    if name in CONTROLS:
        return score_control(name, train, test, classes, seed=seed, length=length)
    candidate = Candidate(PAPER_ARCHITECTURE, PAPER_RECIPE) if name == BASELINE else winner
    shape = (candidate.architecture, train.features.shape[1], classes)
    network = (
        TanhControl(*shape, seed=seed)
        if name == TANH
        else QNN(*shape, seed=seed, entangled=name != UNENTANGLED)
    )
    recipe = replace(candidate.recipe, epochs=length.epochs, max_steps=length.max_steps)
    weights = len(network.parts.weights) if isinstance(network, QNN) else None
    return score_network(name, network, recipe, train, test, seed=seed) | {"circuit_parameters": weights}


def _gather(name: str, by_size: list[list[dict[str, Any]]]) -> dict[str, Any]:
    accuracies = np.array([[run["test_accuracy"] for run in runs] for runs in by_size])
    last = by_size[-1][0]
    return {
        "name": name,
        "accuracies": accuracies.tolist(),
        "mean": accuracies.mean(axis=1).tolist(),
        "deviation": accuracies.std(axis=1, ddof=1).tolist() if accuracies.shape[1] > 1 else None,
        "train_rows": [runs[0]["train_rows"] for runs in by_size],
        "circuit_parameters": last.get("circuit_parameters"),
        "total_parameters": last.get("total_parameters"),
    }
