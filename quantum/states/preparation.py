"""Circuits that prepare ρ = LL†.

The entries of L are the amplitudes of a purification, Σ Lᵢⱼ |i⟩|j⟩. The state lies on the first q
qubits, and the next q are discarded. One template serves every state of a dimension, so a backend
compiles it once and many states are rows of angles.
"""

from itertools import pairwise

import torch
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector
from torch import Tensor
from torch.nn.functional import pad

from rholink.quantum.circuits.pure_states import nudged
from rholink.quantum.errors import InputError
from rholink.quantum.ladders import gray_codes, ladder_angles

from .density import cholesky_factor, dimension_for, qubits_for
from .families import LinkChannel


def prepare(y: Tensor) -> QuantumCircuit:
    """The circuit on 2q qubits whose first q hold `density_matrix(y)`, for one latent vector `(N,)`.

    A dimension n below 2^q fills the first n basis states.
    """
    y = torch.as_tensor(y).detach()
    if y.ndim != 1:
        raise InputError(f"prepare takes one latent vector of shape (N,), got {tuple(y.shape)}.")
    angles = preparation_angles(y.to(torch.promote_types(y.dtype, torch.float64)))
    return preparation_template(dimension_for(len(y))).assign_parameters(angles.tolist())


def preparation_template(dimension: int) -> QuantumCircuit:
    """Uniformly controlled rotations, from the top qubit down, with parameters `angle[i]`."""
    qubits = qubits_for(dimension)
    circuit = QuantumCircuit(2 * qubits, name="prepare")
    angles = iter(ParameterVector("angle", 2 * 4**qubits - 2**qubits - 1))
    for target in reversed(range(2 * qubits)):
        codes = gray_codes(2 * qubits - 1 - target)
        controls = [target + (before ^ after).bit_length() for before, after in pairwise(codes)]
        circuit.ry(next(angles), target)
        for control in controls:
            circuit.cx(control, target)
            circuit.ry(next(angles), target)
        if target < qubits:
            # The phases walk the Gray code backwards, which saves the two CX where the ladders meet.
            circuit.rz(next(angles), target)
            for control in reversed(controls):
                circuit.cx(control, target)
                circuit.rz(next(angles), target)
        elif controls:
            circuit.cx(2 * qubits - 1, target)
    return circuit


def preparation_angles(y: Tensor) -> Tensor:
    """`(..., N)` latent vectors → `(..., parameters)` values for their template, with autograd."""
    return _angles(_purification(cholesky_factor(y)))


def sent_template(
    channel: LinkChannel, epsilon: float | None = None
) -> tuple[QuantumCircuit, list[Parameter]]:
    """The template and then the channel, with the inputs in order: the angles, then ε unless it is given."""
    template, qubits = preparation_template(channel.dimension), channel.qubits
    gates = channel.circuit(Parameter("epsilon") if epsilon is None else epsilon)
    circuit = QuantumCircuit(qubits + gates.num_qubits).compose(template)
    circuit.compose(gates, [*range(qubits), *range(2 * qubits, circuit.num_qubits)], inplace=True)
    return circuit, [*template.parameters, *gates.parameters]


def purification_angles(factors: Tensor) -> Tensor:
    """`(..., n, m)` factors of ρ = FF† → the template's values in float64, with gradients even at zeros."""
    if factors.shape[-1] > factors.shape[-2]:
        factors = torch.linalg.qr(nudged(factors.flatten(-2)).view(factors.shape).mH).R.mH
    return _angles(nudged(_purification(factors)))


def _purification(factors: Tensor) -> Tensor:
    rows, columns = factors.shape[-2:]
    size = 2 ** qubits_for(rows)
    return pad(factors, (0, size - columns, 0, size - rows)).mT.flatten(-2)


def _angles(amplitudes: Tensor) -> Tensor:
    qubits = qubits_for(amplitudes.shape[-1]) // 2
    norms, phases = amplitudes.abs(), amplitudes.angle()
    ladders = []
    for target in range(2 * qubits):
        if target < qubits:  # The phases that remain belong to the discarded qubits, and leave ρ alone.
            ladders.append(ladder_angles(phases[..., 1::2] - phases[..., ::2]).flip(-1))
            phases = (phases[..., 1::2] + phases[..., ::2]) / 2
        siblings = torch.complex(norms[..., ::2], norms[..., 1::2])  # Unlike atan2, safe to derive at 0.
        ladders.append(ladder_angles(2 * siblings.angle()))
        norms = siblings.abs()
    return torch.cat(ladders[::-1], dim=-1)
