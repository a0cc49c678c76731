"""The score against the number of training rows, for QNNs, their controls and the classical models."""

from dataclasses import replace
from itertools import product, starmap

import numpy as np
from tqdm import tqdm

from rholink.pipelines.data.dataset import Dataset
from rholink.pipelines.data.splits import Split, sample_indices, strata_of
from rholink.pipelines.spread import Groups
from rholink.pipelines.verdicts import Contestant, judge, metric_of
from rholink.quantum.errors import InputError

from .answers import truth_of
from .candidate import PAPER_CANDIDATE, Candidate
from .controls import CONTROLS, DNN, Lineup, score_control, score_controls, score_network
from .network import QNN, TanhControl
from .problem import Problem
from .results import AccuracyCurve, AccuracyCurves, ComparedModels, ControlScore
from .settings import ComparisonSettings, QNNRecipe
from .trainer import Rows
from .workers import Workers

SEARCHED, BASELINE = "Searched QNN", "Baseline QNN"
UNENTANGLED, TANH = "No entangling gates", "tanh for circuit"
RIVAL = "Best tuned rival"
MODELS = (SEARCHED, BASELINE, UNENTANGLED, TANH, RIVAL, *CONTROLS)
_SIZES = 5
_FEWEST_ROWS_PER_CLASS = 4


def compare_sensing(
    split: Split, winner: Candidate, settings: ComparisonSettings, *, workers: Workers, progress: bool = False
) -> ComparedModels:
    """Trains all of `MODELS` on the same stratified subsets, one for each size and seed.

    `RIVAL` is tuned and picked anew within each subset.
    """
    sizes, test = list(with_sizes(settings, split.train).sizes), split.test
    names = [name for name in MODELS if test.targets is None or name == DNN or name not in CONTROLS]
    runs: dict[str, list[list[ControlScore]]] = {name: [[] for _ in sizes] for name in names}
    rounds = list(product(range(len(sizes)), range(settings.seed, settings.seed + settings.seeds)))
    for index, seed in tqdm(rounds, desc="Comparing", unit="subset", disable=not progress or None):
        subset = split.train.take(sample_indices(split.train, sizes[index], seed))
        problem = Problem.of(subset, balanced=winner.recipe.balanced)
        # The winner's controls share its scaling. The paper's models keep standardised features.
        usual, own = (
            (each.rows(subset), each.rows(test), each, winner, settings.length, seed)
            for each in (problem, Problem.for_recipe(subset, winner.recipe))
        )
        tasks = {name: own if name in (SEARCHED, UNENTANGLED, TANH) else usual for name in names}
        scoring = {RIVAL: workers.submit(_score_rival, subset, test, winner.recipe, seed)}
        scoring |= {name: workers.submit(_score, name, *tasks[name]) for name in names if name != RIVAL}
        for name, future in scoring.items():
            runs[name][index].append(future.result())
    final = {
        name: Contestant(name, np.stack([run.by_row for run in last]), min(run.train_rows for run in last))
        for name, (*_, last) in runs.items()
    }
    qnn = replace(final.pop(SEARCHED), train_rows=len(split.train))  # Its search had all of them in view.
    del final[BASELINE]
    truth = truth_of(test, problem)
    return ComparedModels(
        left_out=split.facts.left_out,
        split=split.facts,
        features=problem.public_names,
        searched=winner,
        verdict=judge(qnn, [final.pop(RIVAL), *final.values()], truth, Groups.of(test.sessions, len(test))),
        comparison=AccuracyCurves(sizes=sizes, seeds=settings.seeds, models=[*starmap(_curve, runs.items())]),
        **{metric_of(truth).key: qnn.mean},
    )


def with_sizes(settings: ComparisonSettings, train: Dataset) -> ComparisonSettings:
    """The settings, with their sizes spelled out, checked and in order."""
    rows, least = len(train), max(2, len(set(strata_of(train).tolist())))
    sizes = settings.sizes or np.geomspace(min(_FEWEST_ROWS_PER_CLASS * least, rows), rows, _SIZES).round()
    if not all(least <= size <= rows for size in sizes):
        reason = ", a row a class," if train.targets is None else ""
        raise InputError(f"Each size must be from {least}{reason} to {rows}, all training rows.")
    return replace(settings, sizes=tuple(sorted({int(size) for size in sizes})))


def _score_rival(train: Dataset, test: Dataset, recipe: QNNRecipe, seed: int) -> ControlScore:
    lineup = Lineup(baselines=(), every_rival=False)
    return score_controls(train, test, recipe, lineup, seed=seed, workers=Workers())[0]


def _score(
    name: str, train: Rows, test: Rows, problem: Problem, winner: Candidate, length: QNNRecipe, seed: int
) -> ControlScore:
    unit = problem.target_unit
    if name in CONTROLS:
        return score_control(name, train, test, problem.outputs, seed=seed, length=length, unit=unit)
    candidate = PAPER_CANDIDATE if name == BASELINE else winner
    shape = (candidate.architecture, *problem.shape)
    recipe = candidate.recipe.as_long_as(length)
    if name == TANH:
        return score_network(name, TanhControl(*shape, seed=seed), recipe, train, test, seed=seed, unit=unit)
    network = QNN(*shape, seed=seed, entangled=name != UNENTANGLED)
    scored = score_network(name, network, recipe, train, test, seed=seed, unit=unit)
    return replace(scored, circuit_parameters=len(network.parts.weights))


def _curve(name: str, by_size: list[list[ControlScore]]) -> AccuracyCurve:
    values = np.array([[run.score.value for run in runs] for runs in by_size])
    last = by_size[-1][0]
    return AccuracyCurve(
        name=name,
        accuracies=None if last.metric.distance else values.tolist(),
        errors=values.tolist() if last.metric.distance else None,
        mean=values.mean(axis=1).tolist(),
        deviation=values.std(axis=1, ddof=1).tolist() if values.shape[1] > 1 else None,
        train_rows=[min(run.train_rows for run in runs) for runs in by_size],
        picked=[[run.name for run in runs] for runs in by_size] if name == RIVAL else None,
        circuit_parameters=last.circuit_parameters,
        total_parameters=last.total_parameters,
    )
