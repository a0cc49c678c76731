"""The primitives and the kernel, on the stand-in for IBM's service."""

import numpy as np
import pytest
from qiskit.primitives import StatevectorEstimator
from qiskit_machine_learning import QiskitMachineLearningError
from qiskit_machine_learning.kernels import FidelityStatevectorKernel

from rholink.hardware.ibm.errors import BudgetError
from rholink.quantum import Estimator, FidelityKernel, Sampler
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


def test_a_kernel_is_priced_before_any_of_it_is_bought(ibm):
    with pytest.raises(BudgetError) as caught:
        FidelityKernel(CIRCUIT, backend(max_qpu_seconds=5)).evaluate(np.arange(90).reshape(30, 3))
    assert not ibm.jobs and isinstance(caught.value, QiskitMachineLearningError)
    found = FidelityKernel(CIRCUIT, backend()).evaluate(VALUES)
    np.testing.assert_allclose(
        found, FidelityStatevectorKernel(feature_map=CIRCUIT).evaluate(VALUES), atol=0.08
    )
    assert len(ibm.jobs) == 1
