"""The standard channels as Kraus operators `(operators, 2ᵏ, 2ᵏ)`. Qubit 0 is the lowest bit of an index."""

import functools
import math

import numpy as np
from numpy.typing import NDArray
from qiskit.circuit import Instruction
from qiskit.quantum_info import pauli_basis

Operators = NDArray[np.complex128]


def depolarizing(probability: float, qubits: int) -> Operators:
    """ρ → (1−p)ρ + p·I/2ᵏ."""
    weights = np.full(4**qubits, probability / 4**qubits)
    weights[0] = max(0, weights[0] + 1 - probability)
    return np.sqrt(weights)[:, None, None] * _pauli_strings(qubits)


def damping(decay: float, dephasing: float) -> Operators:
    """ρ₁₁ → (1−decay)ρ₁₁, and ρ₀₁ → √((1−decay)(1−dephasing))·ρ₀₁."""
    operators = np.zeros((3, 2, 2), complex)
    operators[0] = np.diag([1, math.sqrt((1 - decay) * (1 - dephasing))])
    operators[1, 0, 1] = math.sqrt(decay)
    operators[2, 1, 1] = math.sqrt((1 - decay) * dephasing)
    return operators


def relaxation(t1: float, t2: float, time: float) -> Operators:
    """ρ₁₁ → exp(−t/T1)·ρ₁₁, and ρ₀₁ → exp(−t/T2)·ρ₀₁, for T2 ≤ 2·T1."""
    return damping(-math.expm1(-time / t1), max(0, -math.expm1(min(0, time / t1 - 2 * time / t2))))


def side_by_side(*channels: Operators) -> Operators:
    """The first channel on qubit 0, the next on qubit 1, and so on."""
    return functools.reduce(lambda low, high: np.kron(high, low).astype(complex), channels)


def in_turn(first: Operators, second: Operators) -> Operators:
    """One channel and then another, in at most 4ᵏ operators."""
    size = first.shape[1]
    _, weights, operators = np.linalg.svd((second[:, None] @ first).reshape(-1, size**2), full_matrices=False)
    return (weights[:, None] * operators).reshape(-1, size, size)


def depolarizing_strength(operators: Operators) -> float:
    """The p of the depolarizing channel that has the same fidelity."""
    entries = operators.shape[1] ** 2
    return float(entries - np.square(np.abs(np.trace(operators, axis1=1, axis2=2))).sum()) / (entries - 1)


def as_instruction(operators: Operators) -> Instruction:
    """What `Kraus.to_instruction` gives, without its slow checks."""
    kept = [operator for operator in operators if np.abs(operator).max() > 1e-14]
    return Instruction("kraus", operators.shape[1].bit_length() - 1, 0, kept)


@functools.cache
def _pauli_strings(qubits: int) -> Operators:
    return pauli_basis(qubits).to_matrix(array=True)
