import json
import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
from qiskit_aer.noise import NoiseModel, ReadoutError

from rholink.hardware import get_backend
from rholink.pipelines import AutoAnsatzClassifier, QNNClassifier, load_model
from rholink.pipelines.records import to_data
from rholink.pipelines.sensing.candidate import Candidate
from rholink.pipelines.sensing.evaluation import score
from rholink.pipelines.sensing.noise import TrainingNoise
from rholink.pipelines.sensing.problem import Problem
from rholink.pipelines.sensing.search.identity import study_name
from rholink.pipelines.sensing.search.settings import SearchSettings, Space
from rholink.pipelines.sensing.search.study import run_study
from rholink.pipelines.sensing.search.trial import TrialData, run_leg
from rholink.pipelines.sensing.settings import QNNArchitecture, QNNRecipe
from rholink.pipelines.sensing.steps import batch_seconds
from rholink.pipelines.sensing.train import fit, qnn_trainer
from rholink.pipelines.sensing.workers import Workers
from rholink.quantum.errors import InputError

# Most ones are read as zeros, so every ⟨Z⟩ shrinks and shifts.
HARSH = "readout:0.02,0.7"
SMALL = Candidate(QNNArchitecture(qubits=3), QNNRecipe(epochs=40, learning_rate=0.05))
SEARCH = SearchSettings(space=Space(qubits=(2, 4), layers=(1, 2)), recipe=QNNRecipe(epochs=3), trials=6)


def harsh_model(one_as_zero=0.7):
    model = NoiseModel()
    model.add_all_qubit_readout_error(ReadoutError([[0.98, 0.02], [one_as_zero, 1 - one_as_zero]]))
    return model


def test_training_under_a_noise_survives_it_on_aer(split):
    aer = get_backend("aer", noise=HARSH, shots=512)
    clean, noisy = (
        fit(split.train, replace(SMALL, noise=noise))[0] for noise in (None, TrainingNoise(HARSH, 512))
    )
    assert score(clean, split.test, backend=aer)["test_accuracy"] < 0.8
    assert score(noisy, split.test, backend=aer)["test_accuracy"] > 0.95


def test_shot_noise_has_the_mean_and_spread_of_aers(split):
    model, noise = fit(split.train, SMALL)[0], "amplitude-damping:0.05"
    rows = split.test.features[[0] * 1000]
    ours, theirs = (
        model.measure(rows, backend=backend)[0].values
        for backend in (
            TrainingNoise(noise, 200).backend(torch.Generator()),
            get_backend("aer", noise=noise, shots=200),
        )
    )
    torch.testing.assert_close(ours.mean(0), theirs.mean(0), atol=0.012, rtol=0)
    torch.testing.assert_close(ours.std(0), theirs.std(0), atol=0, rtol=0.12)


def test_shots_change_training_and_a_pause_in_another_process_does_not(split):
    rows, candidate = (
        Problem.of(split.train).rows(split.train),
        replace(SMALL, noise=TrainingNoise(harsh_model(), 16)),
    )
    straight, first = qnn_trainer(candidate, rows, 3), qnn_trainer(candidate, rows, 3)
    shotless = qnn_trainer(replace(SMALL, noise=TrainingNoise(harsh_model(), None)), rows, 3)
    for trainer, epoch in [(straight, 5), (shotless, 5), (first, 2)]:
        trainer.train_until(epoch)
    second = qnn_trainer(*pickle.loads(pickle.dumps((candidate, rows, 3, first.progress))))
    second.train_until(5)
    assert second.progress.losses == straight.progress.losses != shotless.progress.losses


def test_a_search_validates_under_its_noise_and_skips_what_it_cannot_afford(split):
    noise = TrainingNoise("fake_manila", 100)
    limit = batch_seconds(QNNArchitecture(ansatz="mps", qubits=3), noise, SEARCH.recipe).step
    study = run_study(split.train, replace(SEARCH, noise=noise, max_step_seconds=limit), Workers())
    refused = [record.state == "refused" for record in study.records]
    costs = [batch_seconds(one.candidate.architecture, noise, SEARCH.recipe) for one in study.records]
    assert refused == [each.step > limit for each in costs]
    assert refused.count(False) == 6 < len(refused)
    best = study.ranking()[0]
    noisy, clean = (
        run_leg(replace(best.candidate, noise=each), study.data, None, 3) for each in (noise, None)
    )
    assert best.facts["validation_loss"] == pytest.approx(noisy.facts["validation_loss"])
    assert best.facts["validation_loss"] != pytest.approx(clean.facts["validation_loss"])
    with pytest.raises(InputError, match="--max-step-seconds"):
        run_study(split.train, replace(SEARCH, noise=noise, max_step_seconds=1e-9), Workers())


def test_another_noise_or_a_changed_file_is_another_study(split, tmp_path):
    data, file = TrialData.of(split.train, SEARCH), tmp_path / "noise.json"
    noises = [None, TrainingNoise(HARSH, None), TrainingNoise(HARSH, 10), TrainingNoise(None, 10)]
    for rate in (0.6, 0.7):
        file.write_text(json.dumps(harsh_model(rate).to_dict(serializable=True)))
        noises.append(TrainingNoise(file, None))
    assert len({study_name(data, replace(SEARCH, noise=noise)) for noise in noises}) == len(noises)


def test_the_commands_record_the_noise_and_score_with_and_without_it(rholink, table, split):
    options = (
        "--qubits",
        3,
        "--layers",
        1,
        "--epochs",
        27,
        "--trials",
        4,
        "--workers",
        1,
        "--device",
        "fake_manila",
    )
    out, result = rholink("search", table, *options, "--noise", HARSH, "--shots", 512)
    assert to_data(load_model(out).noise) == result["training_noise"]
    assert (result["training_noise"]["name"], result["training_noise"]["shots"]) == (HARSH, 512)
    assert "readout error" in result["origin"] and "512 shots" in result["origin"]
    assert result["exact_accuracy"] == score(load_model(out), split.test)["test_accuracy"]
    again = rholink("train", "sensing", "--search", out)[1]
    assert again["training_noise"] == result["training_noise"]
    assert again["members"][0]["losses"] == pytest.approx(result["members"][0]["losses"], rel=1e-3)


@pytest.mark.parametrize(
    "estimator",
    [
        QNNClassifier(qubits=3, epochs=40, learning_rate=0.05),
        AutoAnsatzClassifier(2, qubits=(3, 3), layers=(1, 1), learning_rate=(0.05, 0.1), epochs=40),
    ],
)
def test_an_estimator_trains_and_predicts_under_a_noise_model(split, estimator):
    estimator.set_params(noise=harsh_model(), shots=np.int64(512)).fit(
        split.train.features, split.train.labels
    )
    wanted = estimator.model_.classify(split.test.features, backend=get_backend("exact", noise=HARSH))
    assert np.allclose(
        estimator.predict_proba(split.test.features).max(1), wanted.probabilities.max(1), atol=1e-4
    )
    assert estimator.score(split.test.features, split.test.labels) > 0.9
