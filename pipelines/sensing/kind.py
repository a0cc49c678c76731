"""A sensing model, as the commands for any model see it."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from rholink.pipelines.backends import Home
from rholink.pipelines.data.dataset import Dataset
from rholink.pipelines.data.learned import Learned
from rholink.pipelines.data.splits import in_named_sessions, labels_of
from rholink.pipelines.evaluation import run_stages
from rholink.pipelines.kind import Kind, Refitting, Views
from rholink.pipelines.runs import Run
from rholink.pipelines.settings import DataSource, EvaluationSettings
from rholink.quantum import Engine
from rholink.quantum.backend import Backend
from rholink.quantum.errors import InputError

from .answers import PREDICTIONS, prediction_table
from .model import SensingModel
from .origin import last_training_rows, learned_by, learned_rows, read_rows, unseen_rows
from .refit import refit_head_to
from .results import PredictedRows, ScoredModel
from .views import prediction


def _evaluate(
    model: SensingModel, rows: Dataset, settings: EvaluationSettings, backend: Backend | None
) -> ScoredModel:
    assert rows.facts is not None
    scores, _ = model.evaluation(rows, settings).run(backend)
    return ScoredModel(left_out=rows.facts.left_out, split=rows.facts, model=model.describe(), scores=scores)


def _predict(
    model: SensingModel, rows: Dataset, settings: EvaluationSettings, backend: Backend | None, run: Run
) -> PredictedRows:
    evaluation = model.evaluation(rows, settings)
    stages = run_stages(evaluation, backend or Engine())
    outcomes = stages.best.outcomes
    given, raw = (
        evaluation.given(outcomes),
        evaluation.given(stages.raw.outcomes) if stages.corrected else None,
    )
    table = prediction_table(evaluation.cases, evaluation.numbers, given, model.problem, raw)
    details: dict[str, Any]
    if model.problem.regression:
        ends = np.column_stack([given.min(axis=0), given.max(axis=0)]).tolist()
        details = {"ranges": dict(zip(model.problem.target_names, ends, strict=True))}
    else:
        columns = [f"p({name})" for name in model.classes]
        table = pd.concat(
            [table, pd.DataFrame(model.probabilities(outcomes), columns=columns).round(6)], axis=1
        )
        counts = {name: int((given == name).sum()) for name in model.classes}
        details = {"labels": given.tolist(), "predictions": counts}
    notes = list(rows.notes)
    labelled = rows.labels is not None or rows.targets is not None
    if labelled and (learned := learned_rows(model, rows)[evaluation.numbers]).any():
        table["learned"] = learned
        notes.append(f"Rows that the model has learned from, marked in column 'learned': {learned.sum():,}.")
    run.write_csv(PREDICTIONS, table)
    return PredictedRows(
        source=rows.source,
        notes=notes,
        origin=outcomes[0].origin,
        features=model.problem.public_names,
        training_noise=model.noise,
        rows=len(given),
        **details,
    )


def _refitting_rows(model: SensingModel, source: DataSource) -> tuple[Dataset, Dataset]:
    """The training rows are those of the table that `source` splits, or else the model's latest."""
    if source.test is not None or source.test_sessions is not None:
        rows = read_rows(model, source)
        if source.test_sessions is not None:
            rows = rows.take(~in_named_sessions(rows, source.test_sessions))
    else:
        try:
            rows = last_training_rows(model, source.sender)
        except InputError as error:
            which = "the rows that the model was adapted to" if model.new_day else "training rows"
            raise InputError(
                f"--refit needs {which}. {str(error).partition(';')[0].rstrip('.')}. "
                "Name a table as DATA, and its test part with --test-sessions or --test."
            ) from None
    known = (
        np.ones(len(rows), bool) if model.problem.regression else model.problem.targets(labels_of(rows)) >= 0
    )
    if not known.any():
        raise InputError(f"--refit needs training rows of the model's classes: {', '.join(model.classes)}.")
    training = rows.take(known)
    refitted = replace(model, learned=(*learned_by(model, source.sender), Learned.of(training)))
    return training, unseen_rows(refitted, source)


def _evaluation_views() -> Views:
    from .views import scored

    return scored


def _home(model: SensingModel) -> Home | None:
    noise = model.noise
    return (
        Home(noise.device, noise.qubits, noise.avoid or ())
        if noise and noise.device and noise.qubits
        else None
    )


SENSING = Kind(
    test_cases=unseen_rows,
    input_cases=lambda model, source: read_rows(model, source, labelled=False),
    evaluate=_evaluate,
    predict=_predict,
    evaluation_views=_evaluation_views,
    prediction_views=prediction,
    device_samples=200,
    refitting=Refitting(_refitting_rows, refit_head_to),
    home=_home,
)
