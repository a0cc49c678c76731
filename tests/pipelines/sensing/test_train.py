from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from rholink.hardware import get_backend
from rholink.pipelines import load_model
from rholink.pipelines.data.dataset import Dataset
from rholink.pipelines.data.source import load_split
from rholink.pipelines.data.splits import describe_split
from rholink.pipelines.sensing.candidate import Candidate
from rholink.pipelines.sensing.evaluation import score
from rholink.pipelines.sensing.noise import TrainingNoise
from rholink.pipelines.sensing.origin import recorded_split
from rholink.pipelines.sensing.settings import QNNArchitecture, QNNRecipe
from rholink.pipelines.sensing.train import fit, train_sensing
from rholink.pipelines.sensing.views.training import sections, summary
from rholink.quantum.errors import InputError

BEAMS = Path(__file__).parents[4] / "shared/data/deepsense_s1/beams.csv"


@pytest.mark.skipif(not BEAMS.exists(), reason="The DeepSense table is not distributed with rholink.")
def test_the_default_qnn_reads_real_beams():
    split = load_split(BEAMS)
    model, _ = fit(split.train, Candidate())
    assert score(model, split.test)["test_accuracy"] >= 0.85


def test_the_built_in_model_finds_its_test_rows_and_survives_a_device():
    model = load_model("poses")
    test = recorded_split(model).test
    assert score(model, test)["test_accuracy"] > 0.93
    assert score(model, test, backend=get_backend("exact", noise="fake_fez"))["test_accuracy"] > 0.93


def test_a_missing_gpu_is_named(split, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(InputError, match="no CUDA GPU"):
        fit(split.train, Candidate(), gpu=True)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no CUDA GPU.")
@pytest.mark.parametrize("noise", [None, "depolarizing:0.01"])
def test_the_gpu_trains_the_same_model(split, noise):
    candidate = Candidate(QNNArchitecture(qubits=4), QNNRecipe(epochs=5), noise=TrainingNoise(noise, 1000))
    (model, losses), (twin, wanted) = (fit(split.train, candidate, gpu=gpu) for gpu in (True, False))
    assert losses == pytest.approx(wanted, rel=1e-3)
    assert (model.predict(split.test.features) == twin.predict(split.test.features)).all()


@pytest.mark.parametrize("head", ["linear", "dnn"])
def test_torchs_default_dtype_changes_no_result(split, head):
    candidate = Candidate(QNNArchitecture(qubits=2, head=head), QNNRecipe(epochs=2))
    wanted = train_sensing(split, candidate)[1]
    torch.set_default_dtype(torch.float64)
    try:
        assert train_sensing(split, candidate)[1] == wanted
    finally:
        torch.set_default_dtype(torch.float32)


def test_a_table_of_nearly_one_class_has_no_winner():
    rng = np.random.default_rng(0)
    labels = np.where(np.arange(400) % 200 < 7, "rare", "common")
    train, test = (Dataset(rng.normal(size=(400, 3)), labels, None, tuple("abc"), "noise") for _ in range(2))
    candidate = Candidate(QNNArchitecture(qubits=2), QNNRecipe(epochs=1))
    _, result = train_sensing(describe_split(train, test, method="file"), candidate)
    assert (result["majority_rate"], result["winner"]) == (0.965, None)
    assert "No model clearly beats the majority rate" in result["verdict"]


def test_the_report_lists_the_features_and_the_majority_rate(split):
    _, result = train_sensing(split, Candidate(QNNArchitecture(qubits=2), QNNRecipe(epochs=1)))
    table = summary(replace(result, model=replace(result.model, features=list("abcdefgh"))))
    assert "Features (8): a, b, c, …, f, g, h." in table.remarks
    assert table.rows[-1][:2] == ["Always the commonest class", "33.3%"]
    assert "Features (4): a, b, c, d." in sections(result)[1].details
