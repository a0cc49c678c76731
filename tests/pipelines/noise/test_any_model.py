"""A third kind of model, which has an `Evaluation` and nothing else."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter

from rholink.hardware import get_backend
from rholink.pipelines.device.noise_study import study_device
from rholink.pipelines.device.views import noise_study as device
from rholink.pipelines.evaluation import Evaluation, Subject
from rholink.pipelines.noise.study import study_noise
from rholink.pipelines.noise.tasks import Task
from rholink.pipelines.noise.views import study
from rholink.pipelines.scores import ACCURACY, Scores
from rholink.quantum import Experiment
from rholink.quantum.backend import Request


@dataclass
class Angles:
    values: np.ndarray
    labels = None

    def __len__(self):
        return len(self.values)

    def take(self, indices):
        return Angles(self.values[indices])


class Threshold:
    """Says whether cos θ is above 1/2, from ⟨Z⟩ after RY(θ)."""

    def evaluation(self, cases, settings):
        return ThresholdEvaluation(cases, settings.backend_shots)


class ThresholdEvaluation(Evaluation):
    cases = requests = None
    subject = Subject(kind="threshold", model="one rotation", circuits="RY", source="a grid")

    def __init__(self, cases, shots):
        circuit = QuantumCircuit(1)
        circuit.ry(Parameter("θ"), 0)
        experiment, angles = Experiment(circuit, circuit.parameters), torch.from_numpy(cases.values[:, None])
        self.cases = cases
        self.requests = [Request(experiment, angles, angles.new_zeros(0), [shots] * len(cases))]

    def score(self, outcomes):
        said = outcomes[0].values[:, 0].numpy() > 0.5
        return Scores({ACCURACY.key: said == (np.cos(self.cases.values) > 0.5)})


@pytest.fixture
def task():
    return Task(Threshold(), Angles(np.tile([0.0, 0.6, 2.0, 3.0], 10)), shots=1024, samples=30)


def test_noise_that_halves_the_signal_costs_the_cases_above_the_threshold(task):
    result = study_noise(["global:0.6"], dimension=2, shots=1024, tasks=[task])
    (cost,) = result.noises[0].costs
    below = np.mean(task.evaluation.cases.values[task.calibration :] > 1)
    assert cost.fits[0].fit.epsilon == pytest.approx(0.6, abs=0.03)
    assert cost.raw[ACCURACY.key].value == cost.theory[ACCURACY.key].value == pytest.approx(below)
    assert cost.rescaled.scores[ACCURACY.key].value == 1
    assert "The model's accuracy changes by -" in study.summary(result).caption


def test_it_runs_on_a_device(task):
    result = study_device(get_backend("ibm", device="fake_manila", shots=64), dimension=2, tasks=[task])
    assert list(result["predicted_epsilons"]) == ["probes", "threshold"]
    assert result["noises"][0]["costs"][0]["readout_corrected"]["test_accuracy"] == 1
    assert "simulated rehearsal" in device.summary(result).caption
