import numpy as np
import pytest
from sklearn.svm import SVC

from rholink.pipelines.sensing.controls import score_control
from rholink.pipelines.sensing.settings import Recipe
from rholink.pipelines.sensing.svm import predict_svm
from rholink.pipelines.sensing.trainer import Rows


@pytest.mark.parametrize("classes", [2, 3, 9])
def test_predictions_and_the_controls_score_are_scikit_learns(classes):
    rng = np.random.default_rng(classes)
    features, targets = (
        (3 * rng.normal(size=(900, 5))).astype(np.float32),
        2 * rng.integers(classes, size=900),
    )
    train, test = Rows(features[:200], targets[:200]), Rows(features[200:], targets[200:])
    svm = SVC(gamma=0.1).fit(*train)
    assert np.array_equal(predict_svm(svm, test.features), svm.predict(test.features))
    scored = score_control("SVM", train, test, classes, seed=0, length=Recipe())
    assert scored["test_accuracy"] == SVC().fit(*train).score(*test)
