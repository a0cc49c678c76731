import numpy as np
import pytest
import torch
from qiskit.quantum_info import Statevector, partial_trace

from rholink.quantum import InputError, density_matrix, prepare
from rholink.quantum.states.preparation import preparation_angles, preparation_template


def assert_prepares(circuit, y):
    qubits = circuit.num_qubits // 2
    rho = density_matrix(y.double()).numpy()
    state = partial_trace(Statevector(circuit), range(qubits, 2 * qubits))
    np.testing.assert_allclose(state.data, np.pad(rho, (0, 2**qubits - len(rho))), atol=1e-10)


@pytest.mark.parametrize("size", [1, 2, 4, 5, 9, 10, 16, 17, 30, 49, 64, 70])
@pytest.mark.parametrize("zeros", [0.0, 0.7])
def test_the_reduced_state_is_the_density_matrix(size, zeros):
    generator = torch.Generator().manual_seed(size)
    y = torch.randn(size, generator=generator) * (torch.rand(size, generator=generator) >= zeros)
    y[-1] = -0.5
    assert_prepares(prepare(y), y)


def test_one_template_serves_a_batch():
    y = torch.randn(2, 3, 16, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    template = preparation_template(4)
    for angles, latent in zip(preparation_angles(y).flatten(0, 1), y.flatten(0, 1), strict=True):
        assert_prepares(template.assign_parameters(angles.tolist()), latent)


@pytest.mark.parametrize("size", [7, 16])
def test_the_angles_have_gradients_despite_the_empty_triangle(size):
    y = torch.randn(size, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    assert torch.autograd.gradcheck(preparation_angles, y.requires_grad_())


def test_a_batch_is_refused():
    with pytest.raises(InputError, match="one latent vector"):
        prepare(torch.ones(2, 4))
