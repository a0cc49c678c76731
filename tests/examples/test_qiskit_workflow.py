"""Each model learns on our primitives, and agrees with the same program on the library's own."""

import numpy as np
import pytest
from qiskit_machine_learning.algorithms import QSVC, VQR
from qiskit_machine_learning.kernels import FidelityStatevectorKernel, TrainableFidelityStatevectorKernel
from qiskit_machine_learning.primitives import QMLEstimator, QMLSampler

from examples import qiskit_workflow as example
from examples.qiskit_workflow import CULTIVARS, DIGITS, HEIGHTS, IRIS, PLACES, SPECIES, WINE
from rholink.quantum import Estimator, FidelityKernel, Sampler

pytestmark = pytest.mark.filterwarnings("ignore:scipy.optimize:DeprecationWarning")


def assert_as_on_the_stock_sampler(network, rows, weights):
    found = []
    for network.sampler in (Sampler(seed=0, default_shots=10**10), QMLSampler()):
        found.append(network.forward(rows, weights))
    np.testing.assert_allclose(*found, atol=3e-5)


def test_vqc():
    model = example.classify(Sampler(seed=0))
    assert model.score(IRIS[1::2], SPECIES[1::2]) > 0.7
    assert_as_on_the_stock_sampler(model.neural_network, IRIS[::30], model.weights)


def test_vqr(tmp_path):
    example.regress(Estimator()).to_dill(str(tmp_path / "model"))
    model = VQR.from_dill(str(tmp_path / "model"))
    assert model.score(PLACES[1::2], HEIGHTS[1::2]) > 0.7
    ours = model.predict(PLACES)
    model.neural_network.estimator = QMLEstimator()
    np.testing.assert_allclose(ours, model.predict(PLACES), atol=1e-9)


def test_qsvc(tmp_path):
    example.separate(FidelityKernel).to_dill(str(tmp_path / "model"))
    ours, stock = QSVC.from_dill(str(tmp_path / "model")), example.separate(FidelityStatevectorKernel)
    assert ours.score(WINE[1::2] / 4, CULTIVARS[1::2]) > 0.8
    np.testing.assert_allclose(*(each.decision_function(WINE[::9] / 4) for each in (ours, stock)), atol=1e-3)


def test_kernel_trainer():
    ours, stock = (example.align(each, 1) for each in (FidelityKernel, TrainableFidelityStatevectorKernel))
    np.testing.assert_allclose(ours.optimal_point, stock.optimal_point, atol=1e-4)
    assert example.align(FidelityKernel).optimal_value < ours.optimal_value


def test_amplitude_autoencoder():
    network, weights = example.compress(Sampler(seed=0))
    before, after = (network.forward(DIGITS[1::2], each)[:, 0].mean() for each in (0 * weights, weights))
    assert after > before + 0.2
    assert_as_on_the_stock_sampler(network, DIGITS[:3], weights)
