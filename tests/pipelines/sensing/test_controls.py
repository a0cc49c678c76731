import pytest

from rholink.pipelines.sensing.controls import verdict


@pytest.mark.parametrize(
    ("accuracy", "words"), [(0.7, "A classical model wins: SVM"), (0.805, "ties with"), (0.9, "ahead of")]
)
def test_the_verdict_names_the_winner(accuracy, words):
    controls = [{"name": "DNN", "test_accuracy": 0.6}, {"name": "SVM", "test_accuracy": 0.8}]
    assert words in verdict(accuracy, controls, 1000)
