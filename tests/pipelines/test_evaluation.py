"""A third kind of model, which no study and no device has heard of."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch

from rholink.hardware import get_backend
from rholink.pipelines.backends import BackendSettings
from rholink.pipelines.device.noise_study import study_device
from rholink.pipelines.device.run import DeviceRun
from rholink.pipelines.device.views import evaluation as device_views
from rholink.pipelines.device.views import noise_study as device_study_views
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


class Threshold(Evaluation):
    """Tells from ⟨Z⟩ whether cos x is above a level."""

    cases = requests = None
    subject = Subject(kind="toy", model="one rotation", circuits="Toy", source="angles")

    def __init__(self, level, cases, settings):
        self.level, self.cases = level, cases.take(slice(settings.samples))
        shots = settings.backend_shots and [settings.backend_shots] * len(self.cases)
        inputs = torch.tensor(self.cases.angles)[:, None]
        self.requests = [Request(Experiment(CIRCUIT, CIRCUIT.parameters), inputs, inputs.new_zeros(0), shots)]

    def score(self, outcomes):
        right = (outcomes[0].values[:, 0].numpy() > self.level) == (np.cos(self.cases.angles) > self.level)
        return Scores({ACCURACY.key: right.astype(float)})


@dataclass
class Toy:
    level: float = 0.0

    def evaluation(self, cases, settings):
        return Threshold(self.level, cases, settings)


ANGLES = Angles(np.r_[np.linspace(0, 1.3, 15), np.linspace(1.85, np.pi, 15)])


@pytest.fixture
def task():
    return Task(Toy(0.5), Angles(np.tile([0.0, 0.6, 2.0, 3.0], 10)), shots=1024, samples=30)


def test_on_aer_it_has_raw_corrected_and_exact_scores():
    backend = get_backend("aer", noise="readout:0.02,0.6", correct_readout=True)
    stages = run_stages(Toy().evaluation(ANGLES, EvaluationSettings()), backend)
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


def test_noise_that_halves_the_signal_costs_the_cases_above_the_threshold(task):
    result = study_noise(["global:0.6"], dimension=2, shots=1024, tasks=[task])
    (cost,) = result.noises[0].costs
    below = np.mean(task.evaluation.cases.angles[task.calibration :] > 1)
    assert cost.fits[0].fit.epsilon == pytest.approx(0.6, abs=0.03)
    assert cost.raw[ACCURACY.key].value == cost.theory[ACCURACY.key].value == pytest.approx(below)
    assert cost.rescaled.scores[ACCURACY.key].value == 1
    assert "The model's accuracy changes by -" in study_views.summary(result).remarks


def test_the_noise_study_runs_on_a_device(task):
    result = study_device(get_backend("ibm", device="fake_manila", shots=64), dimension=2, tasks=[task])
    assert list(result["predicted_epsilons"]) == ["probes", "toy"]
    assert result["noises"][0]["costs"][0]["readout_corrected"]["test_accuracy"] == 1
    assert "simulated rehearsal" in device_study_views.summary(result).remarks
