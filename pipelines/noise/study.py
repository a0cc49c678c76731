"""The depolarizing channel, applied inside Aer and measured with shots, beside ρ → (1−ε)ρ + εI/n."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from qiskit.quantum_info import SparsePauliOp, pauli_basis
from qiskit_aer.noise import depolarizing_error
from scipy.stats import chi2

from rholink.hardware import get_backend
from rholink.hardware.registry import DEFAULT_SHOTS
from rholink.quantum.backend import Request
from rholink.quantum.channels import check_epsilon
from rholink.quantum.circuits.preparation import preparation_angles, preparation_template
from rholink.quantum.density import density_matrix, lower_triangle
from rholink.quantum.errors import InputError
from rholink.quantum.experiment import Experiment

EPSILONS = tuple(step / 10 for step in range(11))
MAX_QUBITS = 4
# With fewer shots the deviations are not normal, and the χ² test would be wrong.
MIN_SHOTS = 100
# Each eigenvalue of a probe state over the one before it: one pure probe, and two ever more mixed.
_PROBE_DECAYS = (0.0, 0.2, 0.5)


def study_depolarizing(
    *, qubits: int = 2, epsilons: Sequence[float] = EPSILONS, shots: int = DEFAULT_SHOTS, seed: int = 0
) -> dict[str, Any]:
    """Prepares three random states, passes them through Aer's `depolarizing_error`, and measures them.

    The overlap of what arrives with what was sent is (1−ε) tr ρ² + ε/n in theory, and each Pauli
    expectation shrinks by 1−ε. Overlaps come from separate shots, so their χ² has a known distribution.
    """
    if not 1 <= qubits <= MAX_QUBITS:
        raise InputError(f"The noise study takes 1 to {MAX_QUBITS} qubits, got {qubits}.")
    if shots < MIN_SHOTS:
        raise InputError(f"The noise study needs at least {MIN_SHOTS} shots, got {shots}.")
    if not len(epsilons):
        raise InputError("The noise study needs at least one ε.")
    check_epsilon(torch.tensor(epsilons))
    dimension = 2**qubits
    latents = _probes(dimension, seed)
    states, angles = density_matrix(latents).numpy(), preparation_angles(latents)
    operators = [SparsePauliOp.from_operator(state, atol=0, rtol=0) for state in states]
    operators += map(SparsePauliOp, pauli_basis(qubits)[1:])

    requests = [
        Request(_experiment(qubits, each, operators), angles, angles.new_empty(0)) for each in epsilons
    ]
    results = get_backend("aer", shots=shots, seed=seed).run(requests)
    measured = np.array([result.values.numpy() for result in results])
    errors = np.array([result.errors.numpy() for result in results if result.errors is not None])

    strengths = np.reshape(epsilons, (-1, 1, 1, 1))
    arrived = (1 - strengths) * states + strengths * np.eye(dimension) / dimension
    theory = np.einsum("esij,oji->eso", arrived, np.array([each.to_matrix() for each in operators])).real
    # An outcome that never varied has no spread to divide by; one shot's worth stands in.
    deviations = (measured - theory) / np.maximum(errors, 1 / shots)
    own = np.arange(len(states))
    chi_squared = float(np.square(deviations[:, own, own]).sum())
    return {
        "origin": f"simulated on Aer with its depolarizing channel, {shots:,} shots in each basis",
        "dimension": dimension,
        "epsilons": list(epsilons),
        "probes": [
            {
                "purity": float(np.trace(state @ state).real),
                "overlap": measured[:, probe, probe].tolist(),
                "overlap_error": errors[:, probe, probe].tolist(),
                "overlap_theory": theory[:, probe, probe].tolist(),
            }
            for probe, state in enumerate(states)
        ],
        "pauli_deviations": deviations[:, :, len(states) :].ravel().round(3).tolist(),
        "chi_squared": chi_squared,
        "degrees_of_freedom": len(epsilons) * len(states),
        "p_value": float(chi2.sf(chi_squared, len(epsilons) * len(states))),
    }


def _probes(dimension: int, seed: int) -> torch.Tensor:
    """Latent vectors `(probes, n²)` of states with fixed eigenvalues and random eigenvectors."""
    generator = torch.Generator().manual_seed(seed)
    shape = (len(_PROBE_DECAYS), dimension, dimension)
    eigenvectors = torch.linalg.qr(torch.randn(shape, generator=generator, dtype=torch.complex128)).Q
    eigenvalues = torch.tensor(_PROBE_DECAYS).double()[:, None, None] ** torch.arange(dimension)
    roots = eigenvectors * (eigenvalues / eigenvalues.sum(dim=-1, keepdim=True)).sqrt()
    factors = torch.linalg.qr(roots.mH).R.mH  # Unlike Cholesky's algorithm, this takes a pure state too.
    places = lower_triangle(torch.eye(dimension**2).double())
    return torch.einsum("kij,pij->pk", places.conj(), factors).real


def _experiment(qubits: int, epsilon: float, operators: Sequence[SparsePauliOp]) -> Experiment:
    circuit = preparation_template(2**qubits)
    circuit.append(depolarizing_error(epsilon, qubits), range(qubits))
    observables = [operator.apply_layout(list(range(qubits)), circuit.num_qubits) for operator in operators]
    return Experiment(circuit, circuit.parameters, observables=observables)
