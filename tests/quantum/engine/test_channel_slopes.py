"""Products of Z after channels, against Qiskit's density matrix."""

import numpy as np
import pytest
from qiskit.quantum_info import PTM, DensityMatrix, Pauli, random_quantum_channel
from scipy.linalg import expm

from rholink.quantum.engine.channel_slopes import NO_FAMILY, USE, Directions, Products, contraction


def random_case(seed, qubits):
    """Channels 0 and 1 act on one qubit and 2 and 3 on two, each at several places."""
    generator = np.random.default_rng(seed)
    channels = [random_quantum_channel(size, rank=2, seed=seed + n) for n, size in enumerate((2, 2, 4, 4))]
    steps = [(int(generator.integers(2)), (qubit,)) for qubit in range(qubits)]
    for number in generator.integers(4, size=3 * qubits).tolist():
        steps.append((number, tuple(generator.choice(qubits, 1 + number // 2, replace=False).tolist())))
    reads = [(0,), (qubits - 1,), (1, 0), tuple(range(qubits))]
    return [PTM(each).data.real for each in channels], steps, reads


def products_of(steps, reads, exposure=1.0):
    starts, families = (0, 16, 32, 288), (0, NO_FAMILY, 1, 2)
    uses = np.array([(starts[number], families[number], exposure) for number, _ in steps], USE)
    return Products([contraction([on for _, on in steps], read) for read in reads], [0] * len(reads), uses)


def flat(matrices):
    return np.concatenate([each.ravel() for each in matrices])


@pytest.mark.parametrize(("seed", "qubits"), [(0, 2), (1, 3), (2, 4), (3, 5), (4, 6)])
def test_values_are_those_of_the_density_matrix(seed, qubits):
    matrices, steps, reads = random_case(seed, qubits)
    state = DensityMatrix.from_int(0, (2,) * qubits)
    for number, on in steps:
        state = state.evolve(PTM(matrices[number]), list(on))
    expected = [state.expectation_value(Pauli("Z" * len(read)), list(read)).real for read in reads]
    np.testing.assert_allclose(products_of(steps, reads)(flat(matrices))[0], expected, atol=1e-12)


@pytest.mark.parametrize(("seed", "qubits"), [(5, 2), (6, 4), (7, 6)])
def test_slopes_are_finite_differences(seed, qubits):
    matrices, steps, reads = random_case(seed, qubits)
    products, generator, owners = products_of(steps, reads, 0.7), np.random.default_rng(seed), (0, 0, 2, 3, 3)
    slants, expected = np.zeros((len(owners), 256)), []
    for slant, owner in zip(slants, owners, strict=True):
        direction = generator.normal(size=matrices[owner].shape)
        direction[0] = 0  # It keeps the trace.
        slant[: direction.size] = direction.ravel()
        up, down = (
            products(
                flat([expm(0.7 * h * direction) @ m if n == owner else m for n, m in enumerate(matrices)])
            )
            for h in (1e-6, -1e-6)
        )
        expected.append((up[0] - down[0]) / 2e-6)
    values, slopes = products(flat(matrices), Directions(np.array([0, 2, 3, 5]), slants))
    np.testing.assert_allclose(values, products(flat(matrices))[0], atol=1e-14)
    np.testing.assert_allclose(slopes.T, expected, atol=1e-8)
    assert np.abs(slopes).max() > 0.01


def test_a_long_chain_keeps_few_qubits_alive():
    assert contraction([(qubit, qubit + 1) for qubit in range(39)], [39]).width == 2
