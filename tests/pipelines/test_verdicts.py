import numpy as np
import pytest
from scipy import stats

from rholink.pipelines.scores import ACCURACY, Scores
from rholink.pipelines.spread import Groups, grouped_score
from rholink.pipelines.verdicts import Contestant, judge, paired_lead

ROWS = 1200
LABELS = np.tile(list("abcd"), ROWS // 4)


def sessions_of(sizes):
    return np.repeat(np.arange(len(sizes)).astype(str), sizes)


def verdict_of(ours, *theirs, labels=LABELS, sessions=None, rival_rows=100):
    rivals = [
        Contestant(name, right, rival_rows) for name, right in zip(("SVM", "DNN"), theirs, strict=False)
    ]
    return judge(Contestant("QNN", ours, 100), rivals, labels, Groups.of(sessions, len(labels)))


def answers(*accuracies):
    rng = np.random.default_rng(0)
    return [rng.random(ROWS) < accuracy for accuracy in accuracies]


@pytest.mark.parametrize(
    ("accuracy", "winner", "words"),
    [
        (0.7, "classical", "A classical model wins"),
        (0.82, None, "cannot tell"),
        (0.9, "qnn", "QNN wins"),
    ],
)
def test_the_verdict_names_the_winner_and_the_rivals(accuracy, winner, words):
    verdict = verdict_of(*answers(accuracy, 0.8, 0.6))
    assert verdict.winner == winner and words in verdict.text
    assert "validation picked (SVM)" in verdict.headline and [*verdict.leads] == ["SVM", "DNN"]


def test_a_rival_that_validation_did_not_pick_cannot_win_but_denies_the_qnn_its_win():
    verdict = verdict_of(*answers(0.8, 0.6, 0.95))
    assert verdict.winner is None and "DNN, which it did not pick, is clearly ahead" in verdict.text


@pytest.mark.parametrize(("error", "winner"), [(1, "qnn"), (2, None), (3, "classical")])
def test_of_two_regressions_the_one_with_the_smaller_error_wins(error, winner):
    rng = np.random.default_rng(0)
    verdict = verdict_of(*rng.exponential([[error], [2]], (2, ROWS)), labels=rng.normal(0, 50, (ROWS, 2)))
    assert verdict.winner == winner and verdict.leads["SVM"].mean == pytest.approx(2 - error, abs=0.3)
    assert "mean error" in verdict.text and "%" not in verdict.headline


def test_no_model_wins_that_only_names_the_commonest_class():
    labels = np.where(np.arange(ROWS) % 200 < 7, "rare", "common")
    verdict = verdict_of(*answers(0.8), labels == "common", labels=labels)
    assert (verdict.winner, verdict.majority_rate) == (None, 0.965)
    assert "No model clearly beats the majority rate" in verdict.text


def test_a_rival_with_fewer_rows_can_win_but_not_lose():
    good, poor = answers(0.95, 0.6)
    verdict = verdict_of(good, poor, rival_rows=40)
    assert verdict.winner is None and "only 40 of the 100 rows" in verdict.text
    assert verdict_of(poor, good, rival_rows=40).winner == "classical"


def test_on_equal_sessions_the_interval_is_the_paired_t_tests():
    sessions = sessions_of([300] * 4)
    ours, theirs = answers(np.repeat([0.9, 0.6, 0.8, 0.95], 300), 0.7)
    lead = paired_lead(ours, theirs, Groups.of(sessions, ROWS))
    wanted = stats.ttest_rel(*(each.reshape(4, -1).mean(axis=1) for each in (ours, theirs)))
    assert (lead.low, lead.high) == pytest.approx(tuple(wanted.confidence_interval()))


def test_an_accuracy_is_as_unsure_as_its_sessions_differ():
    (right,) = answers(np.repeat([0.9, 0.5, 0.7], 400))
    wanted = stats.sem(right.reshape(3, -1).mean(axis=1))
    assert grouped_score(right, Groups.of(sessions_of([400] * 3), ROWS), ACCURACY).error == pytest.approx(
        wanted
    )
    assert grouped_score(np.ones(ROWS), Groups.of(None, ROWS), ACCURACY).error > 0


@pytest.mark.parametrize("rows", [1, 2, 3])
def test_a_few_rows_decide_nothing(rows):
    assert verdict_of(np.ones(rows, bool), np.zeros(rows, bool), labels=LABELS[:rows]).winner is None


@pytest.mark.parametrize(
    ("sizes", "named", "seeds"),
    [
        ([600] * 2, True, 1),
        ([400] * 3, True, 1),
        ([800, 200, 100, 50, 50], True, 1),
        ([40] * 30, False, 1),
        ([1] * ROWS, False, 1),
        ([1] * ROWS, False, 3),
    ],
)
def test_equally_good_models_give_a_winner_at_most_once_in_twenty(sizes, named, seeds):
    """Each model has its own luck in each stretch of rows, and with each seed if there are several."""
    rng, repeats = np.random.default_rng(0), 400
    sessions = sessions_of(sizes) if named else None

    def draw():
        luck = np.repeat(rng.normal(0, 0.08, len(sizes)), sizes) + rng.normal(
            0, 0.05 * (seeds > 1), (seeds, 1)
        )
        return rng.random((seeds, ROWS)) < 0.75 + luck

    wins = sum(verdict_of(draw(), draw(), sessions=sessions).winner is not None for _ in range(repeats))
    assert wins <= stats.binom.ppf(0.99, repeats, 0.05)


def test_paired_scores_take_their_error_over_sessions():
    right = np.repeat([1.0, 1.0, 0.0, 1.0], 100)
    scores = Scores({"test_accuracy": right}, np.repeat(list("abcd"), 100))
    # With equal sessions, the jackknife is the standard error of their four means.
    expected = np.std([1, 1, 0, 1], ddof=1) / 2
    assert scores.means()["test_accuracy"].error == pytest.approx(expected)
    assert scores.minus(Scores({"test_accuracy": np.ones(400)}))["test_accuracy"].error == pytest.approx(
        expected
    )
