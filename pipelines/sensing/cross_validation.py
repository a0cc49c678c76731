"""A cross-validated score, and the model of the whole table that it speaks for."""

from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from joblib import effective_n_jobs
from sklearn.base import is_regressor

from rholink.pipelines.data.splits import Split, session_folds
from rholink.pipelines.runs import Run
from rholink.pipelines.settings import DataSource
from rholink.quantum.errors import InputError

from .answers import held_out_table
from .candidate import Candidate
from .folds import FoldStore, pooled, score_folds
from .model import SensingModel
from .origin import read_whole, with_whole_origin
from .results import TrainedModel
from .search.results import SearchedModel
from .search.settings import SearchSettings
from .train import fit, train_sensing, trained_facts, with_learning_curve
from .workers import Workers, open_workers, rival_workers

if TYPE_CHECKING:
    from .estimators import AutoAnsatzClassifier, AutoAnsatzRegressor, QNNClassifier, QNNRegressor


@dataclass(frozen=True)
class ModelAndScores:
    """A model to keep, and the results and `predictions.csv` of the held-out rows that speak for it."""

    model: SensingModel
    result: TrainedModel
    predictions: pd.DataFrame


def cross_validate(
    estimator: "QNNClassifier | QNNRegressor | AutoAnsatzClassifier | AutoAnsatzRegressor",
    data: str | Path | None,
    **options: Any,
) -> ModelAndScores:
    """Holds out each session of a table in turn, and trains or searches as `estimator` would on the rest.

    The model that it returns has learned from every row.

    Args:
        estimator: Any of the four estimators. It only lends its settings, and is not fitted.
        options: Those of `load_split` that describe the table, such as `label`, `target` and `window`.
    """
    given = estimator.get_params(deep=False)
    if given.get("class_weight") not in ("auto", None):
        raise InputError('cross_validate weights the rivals as the QNN; give class_weight "auto" or None.')
    if given.get("backend") is not None:
        raise InputError("cross_validate only simulates, under the estimator's noise; drop its backend.")
    if is_regressor(estimator) != (options.get("target") is not None):
        raise InputError("Give cross_validate a regressor with a target, or a classifier without one.")
    options = {"window": given.get("window"), "missing": given.get("missing")} | options
    # A model stores these as the command line spells them.
    for name in ("target", "features", "drop", "missing"):
        if (value := options.get(name)) is not None:
            options[name] = ",".join(value) if isinstance(value, list | tuple) else str(value)
    source = DataSource(data=None if data is None else Path(data), **options)
    with open_workers(effective_n_jobs(getattr(estimator, "n_jobs", None))) as workers:
        return cross_validated(source, estimator._settings(), workers=workers)


def cross_validated(
    source: DataSource,
    settings: Candidate | SearchSettings,
    *,
    workers: Workers = Workers(),  # noqa: B008
    run: Run | None = None,
    storage: str | None = None,
    gpu: bool = False,
) -> ModelAndScores:
    """With a `run`, shows progress and keeps finished folds and trials, in its folder or in `storage`."""
    table, progress = read_whole(source), run is not None
    splits = session_folds(table)

    def journal(name: str) -> Path | str | None:
        return storage or (run.folder / f"study{name}.journal" if run else None)

    def train_and_score(number: int, split: Split) -> TrainedModel:
        if isinstance(settings, Candidate):
            return train_sensing(split, settings, gpu=gpu, progress=progress, workers=pool)[1]
        from .search.autoansatz import search_sensing

        place = journal(f"-{number}")
        return search_sensing(split, settings, workers=pool, storage=place, progress=progress)[1]

    store = FoldStore(run, settings) if run else None
    own_pool = run is not None and isinstance(settings, Candidate)
    with rival_workers(len(table) * (len(splits) - 1)) if own_pool else nullcontext(workers) as pool:
        outcomes = score_folds(splits, train_and_score, store=store, progress=progress)
    if isinstance(settings, Candidate):
        model, losses = fit(table, settings, gpu=gpu, progress=progress)
        result = pooled(table, splits, outcomes, model.problem, trained_facts(model, [settings], [losses]))
    else:
        from .search.autoansatz import describe_search, retrain_best
        from .search.study import run_study

        study = run_study(table, settings, workers, storage=journal(""), progress=progress)
        winners = retrain_best(table, study, workers, progress=progress)
        model, facts = winners.model, trained_facts(winners.model, winners.candidates, winners.losses)
        result = pooled(table, splits, outcomes, model.problem, facts)
        result = SearchedModel(**vars(result), search=describe_search(study, winners.numbers))
    parts = [
        held_out_table(one.test, each.given, model.problem)
        for one, each in zip(splits, outcomes, strict=True)
    ]
    return ModelAndScores(
        with_whole_origin(model, source, table),
        with_learning_curve(result, table, settings.noise),
        pd.concat(parts).sort_values("row", ignore_index=True),
    )
