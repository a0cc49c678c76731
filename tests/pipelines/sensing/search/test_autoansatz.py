from types import SimpleNamespace

import pytest

from rholink.pipelines.sensing.search.autoansatz import choose_members
from rholink.pipelines.sensing.search.table import TrialFacts
from rholink.pipelines.sensing.settings import QNNShape

TRIALS = [("mps", 0.90, 400), ("mps", 0.91, 400), ("s2d", 0.88, 500), ("ttn", 0.70, 100), ("mps", 0.89, 100)]
RANKING = [
    SimpleNamespace(
        number=n,
        shape=QNNShape(ansatz=name),
        facts=TrialFacts(validation_accuracy=score, total_parameters=size),
    )
    for n, (name, score, size) in enumerate(TRIALS)
]


@pytest.mark.parametrize(("room", "numbers"), [(10, [0]), (1000, [0, 2, 4]), (9000, [0, 2, 1, 4])])
def test_members_are_the_winner_then_varied_accurate_trials_that_fit(room, numbers):
    assert [record.number for record in choose_members(RANKING, room)] == numbers
