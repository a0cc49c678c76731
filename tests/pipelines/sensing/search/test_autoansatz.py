from types import SimpleNamespace

import pytest

from rholink.pipelines.sensing.search.autoansatz import choose_members
from rholink.pipelines.sensing.search.table import TrialFacts
from rholink.pipelines.sensing.settings import QNNShape


def chosen(rows, fact, trials):
    ranking = [
        SimpleNamespace(number=n, shape=QNNShape(ansatz=name), facts=TrialFacts(**{fact: value}))
        for n, (name, value) in enumerate(trials)
    ]
    return [record.number for record in choose_members(ranking, rows)]


@pytest.mark.parametrize(("rows", "numbers"), [(1500, [0, 2, 1, 4]), (100, [0, 2, 3, 1, 4])])
def test_members_are_the_winner_then_varied_trials_that_validation_cannot_tell_from_it(rows, numbers):
    trials = [("mps", 0.90), ("mps", 0.91), ("s2d", 0.88), ("ttn", 0.85), ("mps", 0.89), ("qaoa", 0.7)]
    assert chosen(rows, "validation_accuracy", trials) == numbers


def test_a_regression_keeps_at_most_twelve_trials_with_nearly_the_winners_error():
    assert chosen(100, "validation_loss", [("mps", 1.0), ("mps", 1.1), ("ttn", 1.5)]) == [0, 1]
    assert chosen(100, "validation_loss", [("mps", 1.0)] * 20) == [*range(12)]
