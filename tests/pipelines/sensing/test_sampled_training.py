"""Training samples trajectories where the density matrix costs too much, and says so. Scores stay exact."""

import pickle
from dataclasses import replace

import pytest

from rholink.hardware import get_backend
from rholink.pipelines import AutoAnsatzClassifier, QNNClassifier, load_model
from rholink.pipelines.sensing.candidate import Candidate
from rholink.pipelines.sensing.evaluation import score
from rholink.pipelines.sensing.noise import TrainingNoise
from rholink.pipelines.sensing.problem import Problem
from rholink.pipelines.sensing.search import identity
from rholink.pipelines.sensing.search.costs import checked_step_seconds
from rholink.pipelines.sensing.search.settings import SearchSettings, Space
from rholink.pipelines.sensing.search.study import run_study
from rholink.pipelines.sensing.search.table import read_candidate
from rholink.pipelines.sensing.search.trial import TrialData, run_leg
from rholink.pipelines.sensing.settings import QNNArchitecture, QNNRecipe
from rholink.pipelines.sensing.train import fit, qnn_trainer
from rholink.pipelines.sensing.trainer import loss_and_accuracy
from rholink.pipelines.sensing.workers import Workers
from rholink.quantum.errors import InputError

DEVICE = "fake_guadalupe"
NOISE = TrainingNoise(DEVICE, None)
RING = Candidate(QNNArchitecture(ansatz="strong", qubits=7, layers=2), QNNRecipe(epochs=2), noise=NOISE)
RINGS = Space(ansatzes=("strong",), embeddings=("angle",), qubits=(7, 7), layers=(2, 2))
SEARCH = SearchSettings(space=RINGS, recipe=QNNRecipe(epochs=1), noise=NOISE, trials=1)


def test_a_pause_in_another_process_changes_no_sample(split):
    rows = Problem.of(split.train).rows(split.train)
    straight, first = qnn_trainer(RING, rows, 3), qnn_trainer(RING, rows, 3)
    exact = qnn_trainer(replace(RING, recipe=QNNRecipe(trajectories=0)), rows, 3)
    for trainer, epoch in [(straight, 3), (exact, 3), (first, 1)]:
        trainer.train_until(epoch)
    second = qnn_trainer(*pickle.loads(pickle.dumps((RING, rows, 3, first.progress))))
    second.train_until(3)
    assert second.progress.losses == straight.progress.losses != exact.progress.losses
    assert straight.progress.losses == pytest.approx(exact.progress.losses, rel=0.02)


def test_a_sampled_trial_validates_exactly(split):
    data = TrialData.of(split.train, SEARCH)
    leg = run_leg(RING, data, None, 1)
    network = qnn_trainer(RING, data.train, 3, leg.progress).network
    network.circuit.backend = get_backend("exact", noise=DEVICE)
    assert leg.facts.sampled
    assert leg.facts.validation_loss == loss_and_accuracy(network, data.validation, calibrated=True)[0]
    assert (
        run_leg(replace(RING, architecture=QNNArchitecture(qubits=3)), data, None, 1).facts.sampled is False
    )


def test_a_search_says_that_it_sampled_and_scores_exactly(rholink, table, split, capsys):
    shape = "--ansatz strong --embedding angle --qubits 7 --layers 2"
    options = f"{shape} --epochs 1 --trials 1 --workers 1 --noise {DEVICE} --trajectories 3"
    out, result = rholink("search", table, *options.split())
    printed = " ".join(capsys.readouterr().out.split())
    assert "sampled 3 trajectories a row" in printed and "sampled trajectories in 1 of them" in printed
    model = load_model(out)
    assert model.noise.sampled_trajectories == result["training_noise"]["sampled_trajectories"] == 3
    exact = score(model, split.test, backend=get_backend("exact", noise=DEVICE))
    assert (result["origin"], result["confusion"]) == (exact["origin"], exact["confusion"])
    assert read_candidate(out).recipe.trajectories == 3


@pytest.mark.parametrize("trajectories", [0, 2])
def test_estimators_record_whether_they_sampled(split, trajectories):
    common = {"epochs": 1, "noise": DEVICE, "trajectories": trajectories}
    for estimator in (
        QNNClassifier("strong", qubits=7, layers=2, **common),
        AutoAnsatzClassifier(
            1, ansatzes=["strong"], embeddings=["angle"], qubits=(7, 7), layers=(2, 2), **common
        ),
    ):
        estimator.fit(split.train.features, split.train.labels)
        assert estimator.model_.noise.sampled_trajectories == (trajectories or None)


def test_the_default_search_affords_its_dearest_circuits_and_no_score_without_end(split):
    settings = SearchSettings(noise=TrainingNoise("fake_fez", None))
    for ansatz in ("strong", "qaoa"):
        checked_step_seconds(QNNArchitecture(ansatz=ansatz, embedding="iqp", qubits=10, layers=3), settings)
    wide = QNNArchitecture(ansatz="strong", qubits=11, layers=3)
    with pytest.raises(InputError, match="exact score of a batch"):
        checked_step_seconds(wide, replace(settings, max_step_seconds=0.06))
    with pytest.raises(InputError, match="hours"):
        fit(split.train, replace(RING, architecture=wide, noise=settings.noise), scored_rows=10**6)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("limit", [{}, {"max_step_seconds": 1}])
def test_a_study_from_before_sampling_goes_on_without(split, tmp_path, monkeypatch, version, limit):
    # Without a higher limit, such a study trained only what is never sampled.
    space = RINGS if limit else replace(RINGS, ansatzes=("mps",))
    now, journal = replace(SEARCH, space=space, **limit), tmp_path / "study.journal"
    then = replace(now, recipe=replace(now.recipe, trajectories=0), max_step_seconds=1 if limit else 0.004)
    if version == 1:
        then = identity._with_values(then, identity._BEFORE_FORMAT_3)
    decisive = identity._decisive

    def as_then(settings):
        values = decisive(settings if settings.noise else replace(settings, max_step_seconds=0.004))
        return {name: value for name, value in values.items() if name != "recipe.trajectories"}

    with monkeypatch.context() as earlier:
        earlier.setattr(identity, "_decisive", as_then)
        if version == 1:
            earlier.setattr("rholink.pipelines.sensing.search.study.store_settings", lambda *_: None)
        run_study(split.train, then, Workers(), storage=journal)
    for trials in (2, 3):  # The first of these migrates a study of format 1.
        study = run_study(split.train, replace(now, trials=trials), Workers(), storage=journal)
        assert study.settings == replace(then, trials=trials)
        assert [each.facts.sampled for each in study.records] == [False] * trials
