import json

import numpy as np
import pytest
from qiskit_aer.noise import depolarizing_error

from rholink.pipelines.noise import study, views
from rholink.quantum import InputError


@pytest.mark.parametrize("qubits", [1, 2, 3])
def test_aer_follows_the_closed_form(qubits):
    epsilons = np.array([0, 0.3, 1])
    result = study.study_depolarizing(qubits=qubits, epsilons=epsilons.tolist(), shots=10**10)
    spectra = np.array([0, 0.2, 0.5])[:, None] ** np.arange(2**qubits)
    purities = (spectra**2).sum(axis=1) / spectra.sum(axis=1) ** 2
    assert [probe["purity"] for probe in result["probes"]] == pytest.approx(purities)
    for probe in result["probes"]:
        expected = (1 - epsilons) * probe["purity"] + epsilons / 2**qubits
        np.testing.assert_allclose(probe["overlap_theory"], expected, atol=1e-12)
        assert (np.abs(probe["overlap"] - expected) < 4 * np.array(probe["overlap_error"])).all()


def test_deviations_are_shot_noise_and_the_result_is_plain_data():
    result = json.loads(json.dumps(study.study_depolarizing()))
    assert np.std(result["pauli_deviations"]) == pytest.approx(1, abs=0.12)
    assert "agrees with" in views.sections(result)[0].text


def test_another_channel_is_found_out(monkeypatch):
    def each_qubit(epsilon, _):
        return depolarizing_error(epsilon, 1).tensor(depolarizing_error(epsilon, 1))

    monkeypatch.setattr(study, "depolarizing_error", each_qubit)
    assert "departs from" in views.verdict(study.study_depolarizing(epsilons=[0.2, 0.5]))


@pytest.mark.parametrize("options", [{"qubits": 5}, {"shots": 10}, {"epsilons": [1.2]}, {"epsilons": []}])
def test_bad_settings_are_refused(options):
    with pytest.raises(InputError):
        study.study_depolarizing(**options)
