"""Cross-validation over sessions. All that chooses anything, search and tuning alike, runs inside a fold."""

import hashlib
import io
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from rholink.pipelines.data.dataset import Dataset
from rholink.pipelines.data.names import listed, natural_order
from rholink.pipelines.data.splits import SessionFold, Split, SplitFacts, sessions_in_order
from rholink.pipelines.data.windows import window_notes
from rholink.pipelines.records import Record, from_data, to_data, unsaved
from rholink.pipelines.runs import Run
from rholink.pipelines.scores import Score

from .answers import row_scores, truth_of
from .facts import ModelFacts
from .origin import digest
from .problem import Problem
from .results import Answers, BackendScores, ControlScore, Fold, TrainedModel, Tuning, measured
from .train import judged

PICKED = "Rival picked in each fold"


class FoldOutcome(Record):
    """All that the pooled result needs of one fold. `given` has the QNN's answer for each test row."""

    fold: Fold
    origin: str
    exact: float | None
    controls: list[ControlScore]
    given: NDArray[Any] = unsaved(default=None, compare=False)


@dataclass(frozen=True)
class FoldStore:
    """Keeps finished folds in a run's folder. One counts only for the same rows and `settings`."""

    run: Run
    settings: object

    def read(self, split: Split) -> FoldOutcome | None:
        if not (path := self.run.folder / self._name(split)).exists():
            return None
        with np.load(path) as saved:
            outcome: FoldOutcome = from_data(FoldOutcome, json.loads(saved["outcome"].item()))
            pairs = zip(outcome.controls, saved["by_row"], strict=True)
            return replace(
                outcome, given=saved["given"], controls=[replace(one, by_row=rows) for one, rows in pairs]
            )

    def write(self, split: Split, outcome: FoldOutcome) -> None:
        text, by_row = json.dumps(to_data(outcome)), [each.by_row for each in outcome.controls]
        np.savez_compressed(file := io.BytesIO(), outcome=text, given=outcome.given, by_row=by_row)
        self.run.write_bytes(self._name(split), file.getvalue())

    def _name(self, split: Split) -> str:
        parts = [digest(split.train), digest(split.test), split.facts.train_sessions, to_data(self.settings)]
        return f"folds/{hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:16]}.npz"


def score_folds(
    splits: Sequence[SessionFold],
    train_and_score: Callable[[int, Split], TrainedModel],
    *,
    store: FoldStore | None = None,
    progress: bool = False,
) -> list[FoldOutcome]:
    """`train_and_score` takes a fold's number, from 1, and its split."""
    outcomes, bar = [], tqdm(splits, desc="Cross-validating", unit="fold", disable=not progress or None)
    for number, fold in enumerate(bar, start=1):
        split = fold.split()
        if (outcome := store.read(split) if store else None) is None:
            outcome = _outcome(train_and_score(number, split))
            if store:
                store.write(split, outcome)
        outcomes.append(outcome)
    return outcomes


def pooled(
    table: Dataset,
    splits: Sequence[SessionFold],
    outcomes: Sequence[FoldOutcome],
    problem: Problem,
    model: ModelFacts,
) -> TrainedModel:
    """Scores every held-out row by its own fold's answers. `problem` and `model` are of the whole table."""
    tests, folds = [split.test for split in splits], [each.fold for each in outcomes]
    answers = Answers.of(
        np.concatenate([truth_of(test, problem) for test in tests]),
        np.concatenate([each.given for each in outcomes]),
        np.concatenate([cast(Any, test.sessions) for test in tests]),
    )
    whole = row_scores(answers, problem.output_names, outcomes[0].origin, len(folds))
    scores = BackendScores(**vars(whole))
    if exact := [each.exact for each in outcomes if each.exact is not None]:
        scores = scores.with_exact(float(np.average(exact, weights=[*map(len, tests)])))

    def joined(name: str, parts: Sequence[ControlScore]) -> ControlScore:
        by_row = np.concatenate([part.by_row for part in parts])
        caps = [
            part.train_rows
            for part, fold in zip(parts, folds, strict=True)
            if part.train_rows < fold.train_rows
        ]
        score = measured(scores.metric, Score(float(by_row.mean())))
        return ControlScore(name=name, train_rows=min(caps, default=len(table)), by_row=by_row, **score)

    by_name = [{control.name: control for control in each.controls} for each in outcomes]
    shared = [name for name in by_name[0] if all(name in each for each in by_name)]
    controls = [joined(PICKED, [each.controls[0] for each in outcomes])]
    controls += [joined(name, [each[name] for each in by_name]) for name in shared]
    return judged(_facts(table, splits, problem), model, scores, controls, len(table), folds)


def _outcome(result: TrainedModel) -> FoldOutcome:
    split, scores = result.split, result.scores
    fold = Fold(
        test_sessions=split.test_sessions,
        train_rows=split.train_rows,
        test_rows=scores.test_rows,
        left_out=split.left_out,
        circuits=[str(member.architecture) for member in result.model.members],
        rival=cast(Tuning, result.controls[0].tuning),
        **measured(scores.metric, scores.score),
    )
    given = cast(Answers, scores.answers).given
    return FoldOutcome(
        fold=fold, origin=scores.origin, exact=scores.exact, controls=result.controls, given=given
    )


def _facts(table: Dataset, splits: Sequence[SessionFold], problem: Problem) -> SplitFacts:
    parts, sessions = [split.facts for split in splits], sessions_in_order(table)
    tested, rows = (
        [name for part in parts for name in part.test_sessions],
        sum(part.test_rows for part in parts),
    )
    unlearned = natural_order({name for part in parts for name in part.classes_missing_from_train})
    unscored = set(problem.classes).difference(
        *(set(cast(Any, split.test.labels)) for split in splits if problem.classes)
    )
    left_out = len(table) - rows
    repeating = natural_order(set(sessions) - set(tested))
    cautions = [
        repeating and f"Sessions that only repeat others, and are not scored: {listed(repeating)}.",
        left_out and f"Rows left out of the score, since they copy rows of other sessions: {left_out:,}.",
        unlearned and f"Classes that a fold never trained on, and so got wrong: {listed(unlearned)}.",
    ]
    return replace(
        parts[0],
        method="cross-validation",
        classes=list(problem.classes),
        train_rows=len(table),
        test_rows=rows,
        left_out=left_out,
        train_sessions=sessions,
        test_sessions=tested,
        classes_missing_from_train=unlearned,
        classes_missing_from_test=natural_order(unscored),
        repeated_test_rows=sum(part.repeated_test_rows for part in parts),
        description=f"{len(table):,} rows from {len(sessions):,} sessions, held out in {len(parts)} folds.",
        notes=[*table.notes, *window_notes(table), *(str(each) for each in cautions if each)],
    )
