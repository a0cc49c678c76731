"""One short template that prepares any pure state on q qubits.

The angles come from running the circuit backwards, freeing one qubit after another. For each value of
the qubits above it, the lowest qubit has its own Bloch vector, and all must be turned to |0⟩. A CZ from
the top qubit is half a turn about the z axis, so it merges two vectors once their bisector is on that
axis. Turning the bisectors there, and then the merged vectors, is the same task with one control fewer.
The last three qubits take a shortcut, which needs only three gates, between neighbours on a line. In all
that is 1 two-qubit gate on 2 qubits and 2^q − q − 2 on more.
"""

from collections.abc import Iterator

import torch
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from torch import Tensor

_NUDGE = 1e-8


def pure_state_template(qubits: int) -> QuantumCircuit:
    """Turns, each an RY and an RZ with parameters `angle[i]`, and fixed gates between them."""
    steps = list(_freeing_steps(qubits))[::-1]
    angles = iter(ParameterVector("angle", 2 * sum(name == "turn" for name, _ in steps)))
    circuit = QuantumCircuit(qubits, name="prepare")
    for name, wires in steps:
        if name == "turn":
            circuit.ry(next(angles), *wires)
            circuit.rz(next(angles), *wires)
        else:
            getattr(circuit, name)(*wires)
    return circuit


def pure_state_angles(state_vectors: Tensor) -> Tensor:
    """`(rows, 2^q)` amplitudes of any norm but zero → `(rows, parameters)` in float64, with autograd."""
    state, turns = nudged(state_vectors), []
    while state.shape[1] > 1:
        angles, state = _free_one_of_three(state) if state.shape[1] == 8 else _free_one(state)
        turns += angles
    return torch.cat(turns[::-1], dim=1)


def _freeing_steps(qubits: int) -> Iterator[tuple[str, tuple[int, ...]]]:
    """Each gate and its qubits, from the state back to |0…0⟩."""
    for target in range(qubits):
        controls = qubits - 1 - target
        if controls == 2:
            yield from [("turn", (target,)), ("turn", (target + 1,)), ("cx", (target, target + 1))]
            controls = 1
        yield "turn", (target,)
        for count in range(1, 2**controls):
            yield "cz", (target + (count & -count).bit_length(), target)
            yield "turn", (target,)


def _free_one(state: Tensor) -> tuple[list[Tensor], Tensor]:
    """The angles that take the lowest qubit to |0⟩, and the state of the others."""
    pairs = state.unflatten(1, (-1, 2))
    angles, unitaries = _align(_unit(pairs))
    return angles, _apply(unitaries, pairs)[..., 0]


def _free_one_of_three(state: Tensor) -> tuple[list[Tensor], Tensor]:
    """The same without the top qubit's help.

    The lower two qubits live in a plane, which holds two product states. With both bisectors on the z
    axis, Z⊗Z swaps those, so an even and an odd vector span the plane. A CX writes that parity to the
    middle qubit, and then the lowest qubit's Bloch vector depends on the middle one alone.
    """
    products = _product_states(*state.chunk(2, dim=1))
    low_angles, low = _turn(_bisector(*(_unit(_longer(*each.unbind(1))) for each in products)))
    middle_angles, middle = _turn(_bisector(*(_unit(_longer(*each.unbind(2))) for each in products)))
    turned = middle[:, None] @ state.unflatten(1, (2, 2, 2)) @ low.mT[:, None]
    pairs = torch.stack([turned[..., 0], turned[..., 1].flip(2)], dim=-1)
    angles, unitaries = _align(_unit(_longer(*pairs.unbind(1))))
    return [low_angles, middle_angles, *angles], _apply(unitaries[:, None], pairs)[..., 0].flatten(1)


def _product_states(one: Tensor, other: Tensor) -> list[Tensor]:
    """The two product states `(rows, 2, 2)` in the span of `(rows, 4)` vectors: the roots of det = 0."""
    one = _unit(one)
    for _ in range(2):  # Once leaves too much rounding when the two are nearly parallel.
        other = _unit(other - one * _overlap(one, other))

    def determinant(left: Tensor, right: Tensor) -> Tensor:
        return (left * right.flip(1) * left.new_tensor([1, -1, -1, 1])).sum(dim=1, keepdim=True)

    a, b, c = determinant(one, one), determinant(one, other), determinant(other, other)
    root = (b * b - a * c).sqrt()
    larger = _longer(-b - root, -b + root)
    return [each.unflatten(1, (2, 2)) for each in (larger * one + a * other, c * one + larger * other)]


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
    return _unit(one + other * torch.exp(1j * _overlap(other, one).angle()))


def _overlap(bra: Tensor, ket: Tensor) -> Tensor:
    return (bra.conj() * ket).sum(dim=-1, keepdim=True)


def _longer(one: Tensor, other: Tensor) -> Tensor:
    return torch.where(_overlap(one, one).real >= _overlap(other, other).real, one, other)


def _apply(matrices: Tensor, vectors: Tensor) -> Tensor:
    return (matrices * vectors[..., None, :]).sum(dim=-1)


def _unit(vectors: Tensor) -> Tensor:
    return vectors / torch.linalg.vector_norm(vectors, dim=-1, keepdim=True)


def nudged(amplitudes: Tensor) -> Tensor:
    """Unit vectors in double precision, moved by 10⁻⁸ in a fixed, generic direction.

    Angles are coordinates, and have no derivative at their poles. Sparse states lie exactly there.
    """
    amplitudes = amplitudes.to(torch.complex128)
    generator = torch.Generator().manual_seed(0)
    direction = torch.randn(amplitudes.shape[-1], dtype=amplitudes.dtype, generator=generator)
    step = (_NUDGE * direction / direction.norm()).to(amplitudes.device)
    return amplitudes / torch.linalg.vector_norm(amplitudes, dim=-1, keepdim=True) + step
