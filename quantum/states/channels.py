"""The depolarizing channel, ρ → (1−ε)ρ + εI/n, as a formula, and the circuits of random Pauli channels."""

from math import acos, asin, atan2, cos, log2, pi, sin

import torch
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterExpression
from qiskit.circuit.library import UniformSuperpositionGate
from torch import Tensor

from rholink.quantum.errors import InputError

from .density import check_dimension, qubits_for


def check_epsilon(epsilon: float | Tensor | ParameterExpression) -> None:
    """Refuses a channel strength outside [0, 1]."""
    if isinstance(epsilon, ParameterExpression):
        return
    values = torch.as_tensor(epsilon, dtype=torch.float64).detach().flatten()
    outside = values[~((values >= 0) & (values <= 1))]
    if len(outside):
        raise InputError(f"The channel's ε must lie between 0 and 1, got {float(outside[0]):g}.")


def depolarize(rho: Tensor, epsilon: float | Tensor) -> Tensor:
    """(1−ε)ρ + εI/n, for `(..., n, n)` states and one ε, or `(...)` of them, with autograd."""
    check_epsilon(epsilon)
    n = rho.shape[-1]
    strength = torch.as_tensor(epsilon, dtype=rho.real.dtype, device=rho.device)[..., None, None]
    return (1 - strength) * rho + strength / n * torch.eye(n, dtype=rho.dtype, device=rho.device)


def capacity_bits(dimension: int, epsilon: float) -> float:
    """The most classical bits that one copy carries: log₂ n, less the entropy of a received pure state."""
    check_epsilon(epsilon)
    check_dimension(dimension)
    stray = epsilon / dimension
    shares = ((1, 1 - epsilon + stray), (dimension - 1, stray))
    return max(0.0, sum(count * share * log2(dimension * share) for count, share in shares if share > 0))


def depolarizing_circuit(dimension: int, epsilon: float | Parameter) -> QuantumCircuit:
    """A unitary circuit that depolarizes its first q = `qubits_for(dimension)` qubits, exactly.

    The other qubits are ancillas, which start in |0⟩ and are discarded. A power of two takes 2q of
    them, the fewest possible, and 6q − 2 two-qubit gates. Any other dimension takes 2q + 1 and stays
    in its subspace: it mixes in I/n, not I/2^q.
    """
    check_epsilon(epsilon)
    qubits = qubits_for(dimension)
    if dimension == 2**qubits:
        return _random_pauli(qubits, epsilon)
    return _random_swap(dimension, qubits, epsilon)


def angle_for(probability: float | ParameterExpression) -> float | ParameterExpression:
    """The RY angle that turns |0⟩ into |1⟩ with this probability."""
    root = probability**0.5
    return 2 * (root.arcsin() if isinstance(root, ParameterExpression) else asin(root))


def dephasing_circuit(qubits: int, epsilon: float | Parameter) -> QuantumCircuit:
    """Lets q ancillas choose a string of Z, so that each but I has probability ε/2^q."""
    check_epsilon(epsilon)
    circuit = _random_choice(QuantumCircuit(2 * qubits, name="dephase"), range(qubits, 2 * qubits), epsilon)
    circuit.cz(range(qubits, 2 * qubits), range(qubits))
    return circuit


def _random_pauli(qubits: int, epsilon: float | Parameter) -> QuantumCircuit:
    """Lets 2q ancillas choose a Pauli, so that each but I has probability ε/n²."""
    ancillas = range(qubits, 3 * qubits)
    circuit = _random_choice(QuantumCircuit(3 * qubits, name="depolarize"), ancillas, epsilon)
    for qubit in range(qubits):
        circuit.cx(ancillas[2 * qubit], qubit)
        circuit.cz(ancillas[2 * qubit + 1], qubit)
    return circuit


def _random_choice(circuit: QuantumCircuit, ancillas: range, epsilon: float | Parameter) -> QuantumCircuit:
    """Prepares a|0…0⟩ + √ε|+…+⟩ on the ancillas.

    Both branches are product states, so one qubit can hold them, at the same overlap, and hand them on
    to one ancilla after another. On the way a branch is cos θ|0⟩ ± sin θ|1⟩, with overlap cos 2θ.
    """
    carrier, *others = ancillas

    def half_angle(count: int) -> float:
        return acos(2 ** (-count / 2)) / 2

    # Turns from the branch that ends as |0…0⟩ towards the other, until errors have their probability.
    circuit.ry(angle_for(epsilon * (1 - 2.0 ** -len(ancillas))) - 2 * half_angle(len(ancillas)), carrier)
    for done, ancilla in enumerate(others, start=1):
        kept, given = half_angle(len(ancillas) - done), half_angle(1)
        even = atan2(sin(kept) * sin(given), cos(kept) * cos(given))
        odd = atan2(cos(kept) * sin(given), sin(kept) * cos(given))
        # RY(2·even) or RY(2·odd) on a fresh qubit, as the carrier is 0 or 1.
        circuit.ry(even - odd + pi / 2, ancilla)
        circuit.cx(carrier, ancilla)
        circuit.ry(even + odd - pi / 2, ancilla)
        circuit.cx(ancilla, carrier)
    circuit.ry(pi / 4, ancillas)  # Turns the two branches into |0⟩ and |+⟩.
    return circuit


def _random_swap(dimension: int, qubits: int, epsilon: float | Parameter) -> QuantumCircuit:
    """Swaps the state, with probability ε, for half of a maximally entangled pair of n-level systems."""
    circuit = QuantumCircuit(3 * qubits + 1, name="depolarize")
    mixed, partners, flag = range(qubits, 2 * qubits), range(2 * qubits, 3 * qubits), 3 * qubits
    if dimension > 1:
        circuit.compose(UniformSuperpositionGate(dimension, qubits).definition, mixed, inplace=True)
    circuit.cx(mixed, partners)
    circuit.ry(angle_for(epsilon), flag)
    for qubit in range(qubits):
        circuit.cswap(flag, qubit, mixed[qubit])
    return circuit
