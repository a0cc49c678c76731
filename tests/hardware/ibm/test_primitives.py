"""The primitives and the kernel, on the stand-in for IBM's service."""

import copy

import numpy as np
import pytest
import torch
from qiskit.circuit.library import real_amplitudes, z_feature_map
from qiskit.primitives import StatevectorEstimator
from qiskit_machine_learning import QiskitMachineLearningError
from qiskit_machine_learning.algorithms import VQC
from qiskit_machine_learning.connectors import TorchConnector
from qiskit_machine_learning.kernels import FidelityStatevectorKernel

from rholink.hardware.ibm.errors import BudgetError
from rholink.quantum import CircuitNetwork, Estimator, Experiment, FidelityKernel, Request, Sampler
from tests.hardware.ibm.programs import backend, lopsided

CIRCUIT, VALUES = lopsided(), np.random.default_rng(0).uniform(-1, 1, (4, 3))


def test_a_sampler_gives_the_devices_own_counts_from_one_job_and_then_from_the_ledger(ibm):
    measured = CIRCUIT.measure_all(inplace=False)
    pubs = [(measured, VALUES), (measured.copy(), VALUES[0]), (measured.assign_parameters(VALUES[1]),)]

    def counts(device):
        results = Sampler(device).run(pubs).result()
        assert results[0].metadata["origin"] == "measured on ibm_guadalupe, 1,000 shots"
        return [each.data.meas.get_counts(loc) for each in results for loc in np.ndindex(each.data.shape)]

    found = counts(device := backend(device="ibm_guadalupe"))
    assert found == [row["counts"] for batch in device.device.record()["counts"] for row in batch]
    assert found[0] != found[4]
    assert counts(backend(device="ibm_guadalupe")) == found and len(ibm.jobs) == 1


def test_an_estimator_shares_a_job_and_reports_raw_and_corrected_values(ibm):
    pubs = [(CIRCUIT, "IZZ", VALUES), (CIRCUIT, [["XII"], ["IIZ"]], VALUES[:2])]
    results = Estimator(backend()).run(pubs).result()
    assert len(ibm.jobs) == 1 and "corrected for readout" in results[0].metadata["origin"]
    for found, truth in zip(results, StatevectorEstimator().run(pubs).result(), strict=True):
        np.testing.assert_allclose(found.data.evs, truth.data.evs, atol=0.15)
        assert found.data.raw_evs.shape == truth.data.shape and (found.data.stds > 0).all()


def test_no_call_or_copy_gets_a_shot_again(ibm):
    sampler, pub = Sampler(backend()), (CIRCUIT.measure_all(inplace=False), VALUES[0])
    counts = [
        str(each.run([pub]).result()[0].data.meas.get_counts())
        for each in (sampler, sampler, copy.deepcopy(sampler))
    ]
    assert len(set(counts)) == 3


def test_a_classifiers_gradients_share_a_job_and_stop_at_the_budget(ibm):
    def network(sampler):
        return VQC(feature_map=CIRCUIT, ansatz=real_amplitudes(3, reps=0), sampler=sampler).neural_network

    point = VALUES[:2], VALUES[2]
    found = network(Sampler(backend())).backward(*point)[1]
    np.testing.assert_allclose(found, network(None).backward(*point)[1], atol=0.08)
    assert len(ibm.jobs) == 1
    with pytest.raises(QiskitMachineLearningError, match="max_qpu_seconds"):
        network(Sampler(backend(max_qpu_seconds=0))).backward(VALUES[2:], VALUES[0])
    assert len(ibm.jobs) == 1


@pytest.mark.parametrize("input_gradients", [True, False])
def test_a_step_of_the_stock_connector_buys_values_and_shifts_once(ibm, input_gradients):
    ibm.misread = lambda qubit: (0.1, 0.1)
    experiment = Experiment(CIRCUIT, CIRCUIT.parameters[:1], CIRCUIT.parameters[1:])
    x, weights = (torch.tensor(each, requires_grad=True) for each in (VALUES[:2, :1], VALUES[0, 1:]))

    def gradient(device):
        network = CircuitNetwork(experiment, device)
        network.input_gradients = input_gradients
        layer = TorchConnector(network, VALUES[0, 1:])
        layer(x.detach().float())[0, 1].backward()
        return layer.weight.grad

    price = backend().plan([Request(experiment, x, weights)], gradients=True).device_seconds
    found = gradient(backend(max_qpu_seconds=price + 1))
    assert len(ibm.jobs) == 2
    np.testing.assert_allclose(found, gradient(None), atol=0.12)


def test_a_kernel_is_priced_before_any_of_it_is_bought(ibm):
    with pytest.raises(BudgetError) as caught:
        FidelityKernel(CIRCUIT, backend(max_qpu_seconds=5)).evaluate(np.arange(90).reshape(30, 3))
    assert not ibm.jobs and isinstance(caught.value, QiskitMachineLearningError)
    found = FidelityKernel(CIRCUIT, backend()).evaluate(VALUES)
    np.testing.assert_allclose(
        found, FidelityStatevectorKernel(feature_map=CIRCUIT).evaluate(VALUES), atol=0.08
    )
    assert len(ibm.jobs) == 1


def test_a_kernel_too_wide_to_list_its_outcomes(ibm):
    ibm.devices["ibm_hanoi"], ibm.misread = 1, lambda qubit: (0.01, 0.03)
    points = np.random.default_rng(0).uniform(0, 0.3, (9, 27))
    kernel = FidelityKernel(z_feature_map(27, reps=1), backend(device="ibm_hanoi"))
    found = kernel.measure(points[0], points[1:])
    expected = (np.cos(points[0] - points[1:]) ** 2).prod(axis=1)
    assert (abs(found.values[0].numpy() - expected) < 4 * found.errors[0].numpy()).all()
    assert found.errors.max() < 0.1 and (found.raw.values < found.values).all()
