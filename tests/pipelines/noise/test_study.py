import json

import numpy as np
import pytest
from qiskit_aer.noise import NoiseModel, depolarizing_error

from rholink.hardware import get_backend
from rholink.pipelines.noise import study
from rholink.pipelines.noise.fit import fit_counts
from rholink.pipelines.noise.probes import Probes
from rholink.pipelines.noise.verdicts import noise_verdict
from rholink.pipelines.noise.views import check
from rholink.pipelines.noise.views import study as views
from rholink.pipelines.records import from_data, to_data
from rholink.quantum import InputError


@pytest.fixture(scope="module")
def found():
    noises = ["global:0.2", "amplitude-damping:0.3", "phase-damping:0.1", "qubit-depolarizing:0.1"]
    return {entry.name.partition(":")[0]: entry for entry in study.study_noise(noises).noises}


def test_global_noise_follows_the_law_over_strength_depth_and_shots(found):
    entry = found["global"]
    assert [point["factor"] for point in entry["by_strength"]] == [0.25, 0.5, 1, 2, 4]
    assert [point["shots"] for point in entry["by_shots"]] == [64, 256, 1024, 4096]
    for point in (*entry["by_strength"], *entry["by_depth"], *entry["by_shots"]):
        epsilon = 0.2 * point.get("factor", 1)
        assert abs(point["fit"]["epsilon"] - epsilon) < 4 * point["fit"]["error"]
        assert point.get("predicted_epsilon", epsilon) == pytest.approx(epsilon)
        for name in ("fidelity", "purity"):
            assert abs(point[name]["value"] - point[name]["theory"]) < 4 * point[name]["error"]
    assert "a smaller one may hide" in noise_verdict(entry, [])


@pytest.mark.parametrize("kind", ["amplitude-damping", "phase-damping", "qubit-depolarizing"])
def test_other_noise_is_rejected_at_4096_shots_and_lies_above_the_floor(found, kind):
    entry = found[kind]
    assert entry["fit"]["p_value"] < 1e-6
    assert entry["distance"]["value"] > entry["distance"]["floor"]
    assert "Not globally depolarizing" in noise_verdict(entry, [])


def test_noise_on_gates_grows_with_depth(found):
    assert (np.diff([point["fit"]["epsilon"] for point in found["phase-damping"]["by_depth"]]) > 0.01).all()


def test_500_runs_on_aer_cover_the_true_epsilon_and_seldom_reject():
    probes, device = Probes(2), get_backend("aer", noise="global:0.25").device
    fits = [fit_counts(probes.ideal, counts) for counts in probes.measure(device, 4096, [0] * 500)]
    assert 0.92 <= np.mean([fit.interval[0] <= 0.25 <= fit.interval[1] for fit in fits]) <= 0.98
    assert np.mean([fit.rejected for fit in fits]) <= 0.08


def test_noise_on_all_the_qubits_leaks_out_of_three_levels():
    clean, noisy = study.study_noise([None, "global:0.4"], dimension=3).noises
    assert clean["leak"]["value"] == 0
    assert abs(noisy["leak"]["value"] - 0.1) < 4 * noisy["leak"]["error"]
    assert "leak out of the n levels" in noise_verdict(noisy, [])


def test_wide_probes_and_a_users_model_give_a_report():
    model = NoiseModel()
    model.add_all_qubit_quantum_error(depolarizing_error(0.02, 2), "cx")
    result = study.study_noise([model], dimension=64)
    (entry,) = result["noises"]
    assert entry["fit"]["rejected"]
    assert (entry["fidelity"], entry["distance"], entry["by_strength"]) == (None, None, [])
    assert "a custom noise model" in views.sections(result)[0].text


@pytest.mark.parametrize("qubits", [1, 2])
def test_the_quick_check_finds_aer_at_the_formula(qubits):
    fresh = study.study_depolarizing(qubits=qubits)
    result = from_data(study.ChannelCheck, json.loads(json.dumps(to_data(fresh))))
    assert result == fresh
    assert np.std(result["pauli_deviations"]) == pytest.approx(1, abs=0.15)
    assert "agrees with" in check.check_verdict(result)


def test_the_quick_check_finds_another_channel_out(monkeypatch):
    def each_qubit(name, *, noise, **options):
        return get_backend(name, noise=noise.replace("global", "qubit-depolarizing"), **options)

    monkeypatch.setattr(study, "get_backend", each_qubit)
    assert "departs from" in check.check_verdict(study.study_depolarizing(epsilons=[0.2, 0.5]))


@pytest.mark.parametrize("options", [{"qubits": 6}, {"shots": 10}, {"epsilons": [1.2]}, {"epsilons": []}])
def test_the_quick_check_refuses_bad_settings(options):
    with pytest.raises(InputError):
        study.study_depolarizing(**options)


@pytest.mark.parametrize(
    "options", [{"dimension": 33}, {"noises": "fake_fez"}, {"noises": ["global:0", "x"]}]
)
def test_the_study_refuses_bad_settings(options):
    with pytest.raises(InputError):
        study.study_noise(**options)
