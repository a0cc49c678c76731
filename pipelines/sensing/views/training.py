"""A trained model beside its classical controls."""

import math
from collections.abc import Sequence

import numpy as np

from rholink.pipelines.data.splits import SplitFacts
from rholink.pipelines.report.figures import learning_curves, mark_simulated_data, paired_differences
from rholink.pipelines.report.page import Picture, Section, Table
from rholink.pipelines.scores import Metric, Score
from rholink.pipelines.sensing.mistakes import mistake_pictures
from rholink.pipelines.sensing.results import ControlScore, Fold, TrainedModel, Tuning
from rholink.pipelines.verdicts import Verdict

from . import scored
from .sessions import interval_text, session_picture, session_table

_SAVED = (
    "The saved model was trained afterwards in the same way, on every session, so it has no test score of "
    "its own. The scores are those of the folds' models, each on the sessions that it never saw."
)


def summary(result: TrainedModel, remarks: Sequence[str] = ()) -> Table:
    return scored.with_remarks(
        _table(result), result, [_answer(result), _SAVED * bool(result.folds), *remarks]
    )


def sections(result: TrainedModel) -> list[Section]:
    scores, picked = result.scores, result.controls[0]
    by_session = {picked.name: picked.by_session} if picked.by_session else {}
    errors = {picked.name: picked.error_percentiles} if picked.error_percentiles else {}
    ours = np.array([each.value for each in scores.sessions])
    pairs = {
        each.name: ours - each.by_session for each in result.controls if each.by_session and len(ours) > 1
    }
    items: list[Table | Picture] = [
        _table(result),
        *lead_picture("sensing-leads", result.verdict, scores.metric, pairs),
        *session_picture(scores, by_session),
        *mistake_pictures(scores, rivals=errors),
    ]
    learning = _learning_picture(result)
    mark_simulated_data([*items, learning], simulated=result.split.simulated)
    details = [*scored.details_of(result), *session_table(scores, by_session), *_tuning_table(result)]
    folds = [Section("Cross-validation", _SAVED, [_fold_table(result.folds)])] if result.folds else []
    return [
        Section(scored.title_of(scores), _answer(result), items, details),
        *folds,
        scored.model_section(result.model, [learning]),
    ]


def control_name(control: ControlScore, split: SplitFacts) -> str:
    capped = control.train_rows < split.train_rows
    return f"{control.name}, trained on {control.train_rows:,} rows" if capped else control.name


def lead_picture(name: str, verdict: Verdict, metric: Metric, pairs: dict[str, np.ndarray]) -> list[Picture]:
    """`pairs` holds the QNN's score less each rival's, session by session."""
    leads = {
        rival: (metric.scale * lead.mean, metric.scale * lead.low, metric.scale * lead.high)
        for rival, lead in verdict.leads.items()
        if lead.low is not None and math.isfinite(lead.low)
    }
    if not leads:
        return []
    label = "Rival's mean error − QNN's" if metric.distance else "QNN's accuracy − rival's (points)"
    gains = {rival: (metric.sign * metric.scale * each).tolist() for rival, each in pairs.items()}
    caption = (
        "The QNN's lead over each model on the same rows: right of zero, the QNN is better. The verdict "
        "rests on the first, which validation picked."
    )
    return [Picture(name, paired_differences(leads, label, pairs=gains), caption)]


def _answer(result: TrainedModel) -> str:
    return f"{result.verdict.text} {interval_text(result.scores)}{scored.simulated_text(result.split)}"


def _table(result: TrainedModel) -> Table:
    rivals = [
        (control_name(each, result.split), each.score, None, each.total_parameters)
        for each in result.controls
    ]
    return scored.score_table(result, rivals, folds=bool(result.folds))


def _tuning_table(result: TrainedModel) -> list[Table]:
    tunings, metric = [each.tuning for each in result.controls if each.tuning], result.scores.metric
    rows = [[each.name, _validation(each, metric), each.tried, _settings(each)] for each in tunings]
    caption = "Each rival's best settings, chosen within the training rows."
    return [Table(["Rival", f"Validation {metric.name}", "Settings tried", "Chosen"], rows, caption)] * bool(
        rows
    )


def _fold_table(folds: Sequence[Fold]) -> Table:
    rows = [
        [
            ", ".join(each.test_sessions) if len(each.test_sessions) < 4 else _span(each.test_sessions),
            each.test_rows,
            Score(each.score.value).text(each.metric),
            each.circuits[0] + f", and {len(each.circuits) - 1} more" * (len(each.circuits) > 1),
            each.rival.name,
        ]
        for each in folds
    ]
    return Table(["Held out", "Test rows", f"QNN's {folds[0].metric.name}", "Circuit", "Rival picked"], rows)


def _learning_picture(result: TrainedModel) -> Picture:
    distance = result.scores.metric.distance
    if (curve := result.learning_curve) is None:
        quantity, curves = (
            "Loss" if distance else "Loss (nats)",
            {"Training": result.model.members[0].losses or []},
        )
        caption = "The training loss. Validation is left out where the table is small or training is slow."
    else:
        quantity = "Mean error" if distance else "Loss (nats)"
        curves = {"Training": curve.training, "Validation": curve.validation}
        caption = (
            f"A second QNN with the same settings, trained on {curve.train_rows:,} rows and validated on "
            f"{curve.validation_rows:,} others of the training part. If the validation curve turns up, "
            "fewer epochs may do better."
        )
    return Picture("sensing-learning", learning_curves({quantity: curves}), caption)


def _validation(tuning: Tuning, metric: Metric) -> str:
    return "too few rows" if tuning.validation is None else Score(tuning.validation).text(metric)


def _settings(tuning: Tuning) -> str:
    return ", ".join(
        [*(f"{name} = {value}" for name, value in tuning.settings.items()), f"{tuning.scaling} scaling"]
    )


def _span(names: Sequence[str]) -> str:
    return f"{names[0]} to {names[-1]}"
