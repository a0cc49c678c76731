"""One short template that prepares any pure state on q qubits.

The angles come from running the circuit backwards, freeing one qubit after another. For each value of
the qubits above it, the lowest qubit has its own Bloch vector, and all must be turned to |0⟩. A CZ from
the top qubit is half a turn about the z axis, so it merges two vectors once their bisector is on that
axis. Turning the bisectors there, and then the merged vectors, is the same task with one control fewer.
That takes 2^q − q − 1 CZ in all.
"""

from collections.abc import Iterator

import torch
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from torch import Tensor

from rholink.quantum.circuits.preparation import nudged


def pure_state_template(qubits: int) -> QuantumCircuit:
    """Turns, each an RY and an RZ with parameters `angle[i]`, and CZ gates between them."""
    steps = list(_freeing_steps(qubits))[::-1]
    angles = iter(ParameterVector("angle", 2 * sum(len(step) == 1 for step in steps)))
    circuit = QuantumCircuit(qubits, name="prepare")
    for step in steps:
        if len(step) == 2:
            circuit.cz(*step)
        else:
            circuit.ry(next(angles), *step)
            circuit.rz(next(angles), *step)
    return circuit


def pure_state_angles(state_vectors: Tensor) -> Tensor:
    """`(rows, 2^q)` amplitudes of any norm but zero → `(rows, parameters)` in float64, with autograd."""
    state, turns = nudged(state_vectors), []
    while state.shape[1] > 1:
        pairs = state.unflatten(1, (-1, 2))
        angles, unitaries = _align(_unit(pairs))
        state = _apply(unitaries, pairs)[..., 0]
        turns += angles
    return torch.cat(turns[::-1], dim=1)


def _freeing_steps(qubits: int) -> Iterator[tuple[int, ...]]:
    """The qubit of each turn and the qubits of each CZ, from the state back to |0…0⟩."""
    for target in range(qubits):
        yield (target,)
        for count in range(1, 2 ** (qubits - 1 - target)):
            yield (target + (count & -count).bit_length(), target)
            yield (target,)


def _align(vectors: Tensor) -> tuple[list[Tensor], Tensor]:
    """Takes `(rows, 2^k, 2)` unit vectors to |0⟩. Returns the turns' angles, and what each vector meets."""
    if vectors.shape[1] == 1:
        angles, unitary = _turn(vectors[:, 0])
        return [angles], unitary[:, None]
    low, high = vectors.chunk(2, dim=1)
    first, before = _align(_bisector(low, high))
    second, after = _align(_apply(before, low))
    flipped = before * before.new_tensor([[1], [-1]])
    return first + second, torch.cat([after @ before, after @ flipped], dim=1)


def _turn(vector: Tensor) -> tuple[Tensor, Tensor]:
    """The polar and azimuthal angles of `(rows, 2)` vectors, and the inverse of their RY and RZ."""
    up, down = vector.unbind(-1)
    half, azimuth = torch.complex(up.abs(), down.abs()).angle(), (down * up.conj()).angle()
    cos, sin, phase = half.cos(), half.sin(), torch.exp(0.5j * azimuth)
    entries = [cos * phase, sin * phase.conj(), -sin * phase, cos * phase.conj()]
    return torch.stack([2 * half, azimuth], dim=-1), torch.stack(entries, dim=-1).unflatten(-1, (2, 2))


def _bisector(one: Tensor, other: Tensor) -> Tensor:
    """The state halfway between two others on the Bloch sphere."""
    overlap = (other.conj() * one).sum(dim=-1, keepdim=True)
    return _unit(one + other * torch.exp(1j * overlap.angle()))


def _apply(matrices: Tensor, vectors: Tensor) -> Tensor:
    return (matrices * vectors[..., None, :]).sum(dim=-1)


def _unit(vectors: Tensor) -> Tensor:
    return vectors / torch.linalg.vector_norm(vectors, dim=-1, keepdim=True)
