import threading

import numpy as np
import psutil
import pytest
from sklearn.svm import SVC

from rholink.pipelines.sensing.controls import score_control
from rholink.pipelines.sensing.settings import QNNRecipe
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
    svm = SVC(gamma=0.1).fit(*train[:2])
    assert np.array_equal(predict_svm(svm, test.features), svm.predict(test.features))
    scored = score_control("SVM", train, test, classes, seed=0, length=QNNRecipe())
    assert scored["test_accuracy"] == SVC().fit(*train).score(*test)


def test_a_thousand_classes_take_little_memory():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(2050, 3)).astype(np.float32)
    svm = SVC(gamma=0.3).fit(features[:2000], np.arange(2000) % 1000)
    process, sizes, done = psutil.Process(), [], threading.Event()

    def watch():
        while not done.wait(0.005):
            sizes.append(process.memory_info().rss)

    before, watcher = process.memory_info().rss, threading.Thread(target=watch)
    watcher.start()
    try:
        predicted = predict_svm(svm, features[1950:])
    finally:
        done.set()
        watcher.join()
    assert max(sizes) - before < 200e6
    assert np.array_equal(predicted[45:55], svm.predict(features[1995:2005]))


def test_the_svm_takes_all_rows_of_a_table_past_ten_thousand():
    targets = np.arange(10_500) % 2
    rows = Rows((targets[:, None] + np.linspace(0, 0.1, len(targets))[:, None]).astype(np.float32), targets)
    assert score_control("SVM", rows, rows, 2, seed=0, length=QNNRecipe())["train_rows"] == 10_500
