"""A third kind of model, which no study and no device has heard of."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch

from rholink.hardware import get_backend
from rholink.pipelines.backends import BackendSettings
from rholink.pipelines.device.run import DeviceRun
from rholink.pipelines.device.views import evaluation as device_views
from rholink.pipelines.device.workload import Workload
from rholink.pipelines.evaluation import Evaluation, Subject, run_stages
from rholink.pipelines.noise.study import study_noise
from rholink.pipelines.noise.tasks import Task
from rholink.pipelines.noise.views import study as study_views
from rholink.pipelines.runs import Run
from rholink.pipelines.scores import ACCURACY, Scores
from rholink.pipelines.settings import EvaluationSettings
from rholink.quantum import Experiment, Request, embedding

CIRCUIT = embedding("angle", qubits=1)


@dataclass
class Angles:
    angles: np.ndarray
    labels = None

    def __len__(self):
        return len(self.angles)

    def take(self, indices):
        return Angles(self.angles[indices])


class Hemispheres(Evaluation):
    """Tells from ⟨Z⟩ = cos x which half of the Bloch sphere an angle points into."""

    cases = requests = None
    subject = Subject(kind="toy", model="one rotation", circuits="Toy", source="angles")

    def __init__(self, cases, settings):
        self.cases = cases.take(slice(settings.samples))
        shots = settings.backend_shots and [settings.backend_shots] * len(self.cases)
        inputs = torch.tensor(self.cases.angles)[:, None]
        self.requests = [Request(Experiment(CIRCUIT, CIRCUIT.parameters), inputs, inputs.new_zeros(0), shots)]

    def score(self, outcomes):
        right = (outcomes[0].values[:, 0].numpy() > 0) == (self.cases.angles < np.pi / 2)
        return Scores({ACCURACY.key: right.astype(float)})


class Toy:
    evaluation = Hemispheres


ANGLES = Angles(np.r_[np.linspace(0, 1.3, 15), np.linspace(1.85, np.pi, 15)])


def test_on_aer_it_has_raw_corrected_and_exact_scores():
    backend = get_backend("aer", noise="readout:0.02,0.6", correct_readout=True)
    stages = run_stages(Toy.evaluation(ANGLES, EvaluationSettings()), backend)
    raw, corrected, exact = (
        each.summary["test_accuracy"] for each in (stages.raw, stages.best, stages.exact)
    )
    assert (raw, corrected, exact) == (0.5, 1, 1)


def test_the_noise_study_fits_its_epsilon():
    result = study_noise(["global:0.3"], dimension=2, tasks=[Task(Toy(), ANGLES, samples=20)])
    assert result["noises"][0]["costs"][0]["fits"][0]["epsilon"] == pytest.approx(0.3, abs=0.02)
    assert "Toy" in study_views.summary(result).as_text() and study_views.sections(result)


def test_it_rehearses_on_a_device(tmp_path):
    where = BackendSettings(backend="ibm", device="fake_manila")
    result = DeviceRun([Workload("toy", Toy(), ANGLES)], EvaluationSettings(), where).evaluate(Run(tmp_path))
    assert list(result["stages"]) == ["exact", "predicted_raw", "predicted_corrected", "raw", "corrected"]
    assert result["test_accuracy"] == 1 and result["fit"]["epsilon"] > 0.01
    assert len((tmp_path / "counts.jsonl").read_text().splitlines()) == 30
    assert "Simulated, raw" in device_views.summary(result).as_text() and device_views.sections(result)
