import numpy as np
import pytest
import torch
from qiskit import transpile
from qiskit.quantum_info import Statevector
from qiskit.transpiler import CouplingMap

from rholink.quantum.circuits.pure_states import pure_state_angles, pure_state_template


@pytest.mark.parametrize("qubits", [1, 2, 3, 4, 5])
def test_the_template_prepares_random_and_special_states(qubits):
    generator, levels = np.random.default_rng(qubits), np.eye(2**qubits)
    dense = generator.normal(size=(5, 2**qubits, 2)) @ [1, 1j]
    sparse = generator.choice([0, 0, 0, 1, -1, 1j], size=(20, 2**qubits))
    ghz, w = levels[0] + levels[-1], levels[2 ** np.arange(qubits)].sum(axis=0)
    states = np.vstack(
        [dense, dense.real, sparse[sparse.any(axis=1)], levels[:8], ghz, w, levels.sum(axis=0)]
    )
    template = pure_state_template(qubits)
    for state, angles in zip(states, pure_state_angles(torch.tensor(states)), strict=True):
        made, wanted = (
            Statevector(template.assign_parameters(angles.tolist())).data,
            state / np.linalg.norm(state),
        )
        np.testing.assert_allclose(np.outer(made, made.conj()), np.outer(wanted, wanted.conj()), atol=1e-7)


@pytest.mark.parametrize(("qubits", "written", "routed"), [(1, 0, 0), (2, 1, 1), (3, 3, 3), (4, 10, 16)])
def test_the_stated_cost(qubits, written, routed):
    template = pure_state_template(qubits)
    lattice, gates = CouplingMap.from_heavy_hex(3), ["cz", "rz", "sx", "x"]
    assert template.num_nonlocal_gates() == written
    assert (
        transpile(template, coupling_map=lattice, basis_gates=gates, seed_transpiler=0).num_nonlocal_gates()
        <= routed
    )
