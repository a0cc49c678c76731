"""Accuracy against the number of training rows, for QNNs, their controls and the classical models."""

from dataclasses import replace
from itertools import product

import numpy as np
from tqdm import tqdm

from rholink.pipelines.data.dataset import Dataset
from rholink.pipelines.data.names import public_column
from rholink.pipelines.data.splits import Split, labels_of, sample_indices
from rholink.pipelines.verdicts import Contestant, judge
from rholink.quantum.errors import InputError

from .candidate import PAPER_CANDIDATE, Candidate
from .controls import CONTROLS, score_control, score_network
from .network import QNN, TanhControl
from .problem import Problem
from .results import AccuracyCurve, AccuracyCurves, ComparedModels, ControlScore
from .settings import ComparisonSettings, QNNRecipe
from .trainer import Rows
from .workers import Workers

SEARCHED, BASELINE = "Searched QNN", "Baseline QNN"
UNENTANGLED, TANH = "No entangling gates", "tanh for circuit"
MODELS = (SEARCHED, BASELINE, UNENTANGLED, TANH, *CONTROLS)
_SIZES = 5
_FEWEST_ROWS_PER_CLASS = 4


def compare_sensing(
    split: Split, winner: Candidate, settings: ComparisonSettings, *, workers: Workers, progress: bool = False
) -> ComparedModels:
    """Trains all of `MODELS` on the same stratified subsets, one for each size and seed."""
    sizes, test = list(with_sizes(settings, split.train).sizes), split.test
    runs: dict[str, list[list[ControlScore]]] = {name: [[] for _ in sizes] for name in MODELS}
    rounds = list(product(range(len(sizes)), range(settings.seed, settings.seed + settings.seeds)))
    for index, seed in tqdm(rounds, desc="Comparing", unit="subset", disable=not progress or None):
        subset = split.train.take(sample_indices(split.train, sizes[index], seed))
        problem = Problem.of(subset)
        task = (problem.rows(subset), problem.rows(test), len(problem.classes), winner, settings.length, seed)
        for name, future in {name: workers.submit(_score, name, *task) for name in MODELS}.items():
            runs[name][index].append(future.result())
    final = {
        name: Contestant(name, np.stack([run.right for run in last]), last[0].train_rows)
        for name, (*_, last) in runs.items()
    }
    qnn = replace(final[SEARCHED], train_rows=len(split.train))  # Its search had all of them in view.
    rivals = [final[name] for name in (UNENTANGLED, TANH, *CONTROLS)]
    return ComparedModels(
        left_out=split.facts.left_out,
        split=split.facts,
        features=[*map(public_column, split.train.feature_names)],
        searched=winner,
        test_accuracy=qnn.accuracy,
        verdict=judge(qnn, rivals, labels_of(test), test.sessions),
        comparison=AccuracyCurves(sizes=sizes, seeds=settings.seeds, models=[*map(_curve, runs.values())]),
    )


def with_sizes(settings: ComparisonSettings, train: Dataset) -> ComparisonSettings:
    """The settings, with their sizes spelled out, checked and in order."""
    rows, classes = len(train), len(set(labels_of(train).tolist()))
    sizes = settings.sizes or np.geomspace(min(_FEWEST_ROWS_PER_CLASS * classes, rows), rows, _SIZES).round()
    if not all(classes <= size <= rows for size in sizes):
        raise InputError(f"Each size must be from {classes}, a row a class, to {rows}, all training rows.")
    return replace(settings, sizes=tuple(sorted({int(size) for size in sizes})))


def _score(
    name: str, train: Rows, test: Rows, classes: int, winner: Candidate, length: QNNRecipe, seed: int
) -> ControlScore:
    if name in CONTROLS:
        return score_control(name, train, test, classes, seed=seed, length=length)
    candidate = PAPER_CANDIDATE if name == BASELINE else winner
    shape = (candidate.architecture, train.features.shape[1], classes)
    recipe = candidate.recipe.as_long_as(length)
    if name == TANH:
        return score_network(name, TanhControl(*shape, seed=seed), recipe, train, test, seed=seed)
    network = QNN(*shape, seed=seed, entangled=name != UNENTANGLED)
    scored = score_network(name, network, recipe, train, test, seed=seed)
    return replace(scored, circuit_parameters=len(network.parts.weights))


def _curve(by_size: list[list[ControlScore]]) -> AccuracyCurve:
    accuracies = np.array([[run.test_accuracy.value for run in runs] for runs in by_size])
    last = by_size[-1][0]
    return AccuracyCurve(
        name=last.name,
        accuracies=accuracies.tolist(),
        mean=accuracies.mean(axis=1).tolist(),
        deviation=accuracies.std(axis=1, ddof=1).tolist() if accuracies.shape[1] > 1 else None,
        train_rows=[runs[0].train_rows for runs in by_size],
        circuit_parameters=last.circuit_parameters,
        total_parameters=last.total_parameters,
    )
