from dataclasses import replace

import numpy as np
import pytest

from rholink.hardware import get_backend
from rholink.pipelines import load_model
from rholink.pipelines.sensing.candidate import Candidate
from rholink.pipelines.sensing.evaluation import score
from rholink.pipelines.sensing.refit import refit_head, refit_head_to
from rholink.pipelines.sensing.settings import QNNArchitecture, QNNRecipe
from rholink.pipelines.sensing.train import fit
from rholink.quantum.errors import InputError


@pytest.fixture(scope="module", params=["linear", "dnn"])
def model(request, split):
    architecture = QNNArchitecture(qubits=3, head=request.param)
    return fit(split.train, Candidate(architecture, QNNRecipe(epochs=30)))[0]


def test_refitting_wins_back_what_noise_costs_in_one_pass(model, split, monkeypatch, tmp_path):
    backend = get_backend("aer", noise="readout:0.02,0.7", shots=2048)
    before, clean = score(model, split.test, backend=backend), score(model, split.test)
    calls, run = [], backend.run
    monkeypatch.setattr(backend, "run", lambda requests: calls.append(requests) or run(requests))
    refit_head(model, split.train, backend).save(tmp_path)
    assert [[len(request.inputs) for request in call] for call in calls] == [[len(split.train)]]
    refitted = load_model(tmp_path)
    assert before["test_accuracy"] < 0.8
    assert score(refitted, split.test, backend=backend)["test_accuracy"] > clean["test_accuracy"] - 0.03
    assert refitted.refitted_on == before["origin"]
    assert refitted.to_qasm() == model.to_qasm()
    assert score(model, split.test) == clean


def test_a_few_rows_of_few_shots_do_no_harm(model, split):
    refitted = refit_head(model, split.train.take(np.arange(9)), get_backend("aer", shots=64))
    assert score(refitted, split.test)["test_accuracy"] > score(model, split.test)["test_accuracy"] - 0.03


def test_unknown_classes_and_other_rows_are_refused(model, split):
    with pytest.raises(InputError, match="own classes"):
        refit_head(model, replace(split.train, labels=np.full(len(split.train), "fly")), backend=None)
    with pytest.raises(InputError, match="one row a training row"):
        refit_head_to(model, split.train, model.measure(split.test.features))
