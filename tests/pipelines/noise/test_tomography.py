from dataclasses import astuple

import numpy as np
import pytest
from qiskit.quantum_info import Choi, DensityMatrix, Kraus, Pauli, Statevector, state_fidelity
from qiskit_aer.noise import amplitude_damping_error, depolarizing_error

from rholink.hardware import get_backend
from rholink.pipelines.noise.probes import Probes
from rholink.pipelines.noise.tomography import Tomography, frequencies_of


def measure(probes, noise, shots, depths=(0,)):
    return probes.measure(get_backend("aer", noise=noise).device, shots, depths)


@pytest.mark.parametrize("dimension", [2, 3, 4, 6, 16, 64])
def test_without_noise_aer_gives_the_ideal_probabilities_at_any_depth(dimension):
    probes = Probes(dimension, seed=dimension)
    for counts in measure(probes, None, 10**12, (0, 2)):
        np.testing.assert_allclose(frequencies_of(counts), probes.ideal, atol=1e-5)
    assert np.abs(probes.state_vectors[:, dimension:]).max(initial=0) < 1e-8


def test_a_devices_transpiler_keeps_the_phases_and_the_rounds():
    probes = Probes(4)
    shallow, deep = (
        Tomography(probes).fidelity(each).value for each in measure(probes, "fake_fez", 10**8, (0, 8))
    )
    assert 0.9 < deep + 0.02 < shallow < 0.999


@pytest.mark.parametrize("dimension", [3, 64])
def test_pauli_expectations_are_qiskits(dimension):
    probes = Probes(dimension)
    tomography = Tomography(probes)
    values = tomography.expectations(probes.ideal)[0]
    for place in tomography.telling[:15]:
        pauli = Pauli(tomography.label(place))
        assert values[place] == pytest.approx(Statevector(probes.state_vectors[0]).expectation_value(pauli))


def test_fidelity_purity_and_leak_are_those_of_qiskits_channel():
    probes, channel = Probes(3), depolarizing_error(0.2, 1).to_quantumchannel()
    sent = [Statevector(vector) for vector in probes.state_vectors]
    arrived = [DensityMatrix(state).evolve(channel.tensor(channel)) for state in sent]
    tomography, (counts,) = Tomography(probes), measure(probes, "qubit-depolarizing:0.2", 10**12)
    assert tomography.fidelity(counts).value == pytest.approx(
        np.mean([*map(state_fidelity, sent, arrived)]), 1e-5
    )
    assert tomography.purity(counts).value == pytest.approx(np.mean([rho.purity() for rho in arrived]), 1e-5)
    assert tomography.leak(counts).value == pytest.approx(np.mean([rho.data[3, 3] for rho in arrived]), 1e-4)


@pytest.mark.parametrize(("quantity", "truth"), [("fidelity", 0.775), ("purity", 0.6175)])
def test_few_shots_leave_no_bias_and_the_errors_are_right(quantity, truth):
    probes, generator = Probes(4), np.random.default_rng(0)
    estimate = getattr(Tomography(probes), quantity)
    draws = (generator.multinomial(32, probes.theory(0.3)) for _ in range(400))
    values, errors = np.array([astuple(estimate(each)) for each in draws]).T
    assert values.mean() == pytest.approx(truth, abs=3 * values.std() / 20)
    assert errors.mean() == pytest.approx(values.std(), rel=0.15)


def test_the_distance_is_that_between_qiskits_choi_states():
    probes, damping = Probes(2), Kraus(amplitude_damping_error(0.3).to_quantumchannel())
    branches = [probes._probabilities(probes.state_vectors @ operator.T) for operator in damping.data]
    candidates = (Choi(depolarizing_error(each, 1).to_quantumchannel()) for each in np.linspace(0.1, 0.4, 61))
    nearest = min(np.linalg.norm((Choi(damping) - each).data, "nuc") / 4 for each in candidates)
    assert Tomography(probes).distance(sum(branches)) == pytest.approx(nearest, abs=1e-3)


def test_depolarizing_noise_lies_at_the_floor_which_falls_with_the_shots():
    probes = Probes(4)
    tomography, generator = Tomography(probes), np.random.default_rng(0)
    few, many = (tomography.distance_floor(0.2, shots, generator) for shots in (100, 10_000))
    assert few.mean() / many.mean() == pytest.approx(10, rel=0.1)
    assert many.min() < tomography.distance(measure(probes, "global:0.2", 10_000)[0]) < many.max()
