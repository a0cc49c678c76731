import pandas as pd

from rholink.pipelines.sensing.views.search import gate_front


def test_the_front_keeps_the_trials_that_none_beats_with_as_few_gates():
    trials = pd.DataFrame(
        {"two_qubit_gates": [9, 4, 4, 20, 30, None], "validation_accuracy": [0.8, 0.6, 0.7, 0.8, 0.9, 1.0]}
    )
    assert gate_front(trials).index.tolist() == [2, 0, 4]
