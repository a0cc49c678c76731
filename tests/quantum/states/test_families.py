import json
from functools import reduce

import numpy as np
import pytest
import torch
from qiskit.quantum_info import (
    DensityMatrix,
    Kraus,
    Statevector,
    partial_trace,
    random_density_matrix,
    random_quantum_channel,
    random_unitary,
)
from qiskit_aer.noise import amplitude_damping_error, depolarizing_error

from rholink.quantum import InputError, cholesky_factor, get_channel

RANDOM = Kraus(random_quantum_channel(4, rank=3, seed=1))
ON_A_QUBIT = Kraus(random_quantum_channel(2, rank=2, seed=2))


def mixed_in(channel, epsilon):
    idle = np.eye(channel.dim[0])
    return Kraus([(1 - epsilon) ** 0.5 * idle, *(epsilon**0.5 * each for each in channel.data)])


def on_both(channel):
    return reduce(Kraus.tensor, [Kraus(channel)] * 2)


CHANNELS = {
    "depolarizing": ("depolarizing", lambda e: depolarizing_error(e, 2).to_quantumchannel()),
    "dephasing": ("dephasing", lambda e: mixed_in(Kraus([np.diag(row) for row in np.eye(4)]), e)),
    "damping": ("amplitude-damping", lambda e: on_both(amplitude_damping_error(e).to_quantumchannel())),
    "kraus": (RANDOM, lambda e: mixed_in(RANDOM, e)),
    "kraus on each qubit": (ON_A_QUBIT.data, lambda e: on_both(mixed_in(ON_A_QUBIT, e))),
}


@pytest.mark.parametrize("epsilon", [0, 0.3, 1])
@pytest.mark.parametrize("name", CHANNELS)
def test_formula_branches_and_gates_are_qiskits_channel(name, epsilon):
    given, reference = CHANNELS[name]
    channel = get_channel(given, 4)
    factor = cholesky_factor(torch.from_numpy(np.random.default_rng(0).normal(size=16)))
    rho = factor @ factor.mH
    expected = DensityMatrix(rho.numpy()).evolve(reference(epsilon)).data
    branches, circuit = channel.branches(factor, epsilon), channel.circuit(epsilon)
    ancillas = DensityMatrix(Statevector.from_int(0, 2 ** (circuit.num_qubits - 2)))
    whole = DensityMatrix(rho.numpy()).expand(ancillas).evolve(circuit)
    gates = partial_trace(whole, list(range(2, circuit.num_qubits))).data
    for found in (channel(rho, epsilon), branches @ branches.mH, gates):
        np.testing.assert_allclose(found, expected, atol=1e-7)


@pytest.mark.parametrize("name", ["depolarizing", "dephasing", "amplitude-damping", "erasure"])
def test_each_state_has_its_own_strength_in_any_dimension(name):
    channel, epsilon = get_channel(name, 5), torch.tensor([0.0, 0.4, 1.0], dtype=torch.float64)
    factors = cholesky_factor(torch.from_numpy(np.random.default_rng(1).normal(size=(3, 25))))
    rho, branches = factors @ factors.mH, channel.branches(factors, epsilon)
    one_by_one = torch.stack([channel(*each) for each in zip(rho, epsilon.tolist(), strict=True)])
    torch.testing.assert_close(channel(rho, epsilon), one_by_one)
    torch.testing.assert_close(branches @ branches.mH, one_by_one)
    traces = one_by_one.diagonal(dim1=1, dim2=2).sum(1).real
    torch.testing.assert_close(traces, 1 - epsilon * (name == "erasure"))


def test_many_operators_on_each_qubit_cost_no_more_than_four():
    many = Kraus([random_unitary(2, seed).data / 10 for seed in range(100)])
    channel, rho = get_channel(many.data, 4), random_density_matrix(4, seed=0)
    expected = rho.evolve(mixed_in(many, 0.3), [0]).evolve(mixed_in(many, 0.3), [1]).data
    branches = channel.branches(torch.linalg.cholesky(torch.from_numpy(rho.data)), 0.3)
    np.testing.assert_allclose(branches @ branches.mH, expected, atol=1e-12)
    assert branches.shape[1] == 4 * 5**2 and channel.circuit(0.3).num_qubits == 8


def test_a_capacity_is_given_only_where_it_is_known():
    assert get_channel("erasure", 8).capacity(0.5) == 1.5
    assert get_channel("dephasing", 8).capacity(1, entangled=True) == 3
    assert get_channel("amplitude-damping", 8).capacity(0.5) is None
    assert get_channel(RANDOM, 4).capacity(0.5) is None


def test_kraus_operators_come_from_three_kinds_of_file(tmp_path):
    operators = np.array(RANDOM.data)
    np.save(tmp_path / "k.npy", operators)
    np.savez(tmp_path / "k.npz", *operators)
    (tmp_path / "k.json").write_text(json.dumps(np.stack([operators.real, operators.imag], -1).tolist()))
    for file in tmp_path.iterdir():
        assert (get_channel(str(file), 4).operators == operators).all()
    (tmp_path / "bad.npy").write_text("text")
    with pytest.raises(InputError, match=r"bad\.npy is no NPY"):
        get_channel(tmp_path / "bad.npy", 4)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("dephase", "Unknown channel"),
        ("absent.npy", "Cannot read"),
        ([0.9 * np.eye(4)], "no channel"),
        ([np.eye(3)], "3 × 3"),
        ([np.eye(4), np.eye(2)], "one size"),
        (np.ones((2, 4, 3)), "shape"),
        ([np.full((4, 4), np.nan)], "finite"),
    ],
)
def test_what_is_no_channel_is_refused(given, message):
    with pytest.raises(InputError, match=message):
        get_channel(given, 4)
