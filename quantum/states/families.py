"""The channels between sender and receiver. Each is a family with one strength ε, and does nothing at 0."""

from abc import ABC, abstractmethod
from functools import cached_property
from math import log2
from pathlib import Path
from typing import ClassVar, TypeAlias

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from qiskit import QuantumCircuit
from qiskit.quantum_info import Kraus
from qiskit.quantum_info.operators.channel.quantum_channel import QuantumChannel
from torch import Tensor

from rholink.quantum.errors import InputError

from .channel_names import CHANNEL_NAMES
from .channels import (
    angle_for,
    capacity_bits,
    check_epsilon,
    dephasing_circuit,
    depolarizing_circuit,
)
from .density import check_dimension, qubits_for
from .kraus import KRAUS_SUFFIXES, checked_kraus, dilation, normalised, read_kraus

Strength: TypeAlias = float | Tensor
ChannelLike: TypeAlias = "LinkChannel | QuantumChannel | str | Path | ArrayLike"

# A dense unitary on more qubits takes thousands of two-qubit gates.
_MAX_DILATION_QUBITS = 6


class LinkChannel(ABC):
    """A channel on n levels, which lie in the first n basis states of q qubits.

    Attributes:
        replaces: Whether a share ε of the copies carries nothing of the state, and the rest all of it.
    """

    name: ClassVar[str]
    replaces: ClassVar[bool] = False

    def __init__(self, dimension: int) -> None:
        check_dimension(dimension)
        self.dimension, self.qubits = dimension, qubits_for(dimension)

    def __call__(self, rho: Tensor, epsilon: Strength) -> Tensor:
        """`(..., n, n)` matrices and one ε, or `(...)` of them → what arrives, with autograd for ρ."""
        if rho.shape[-2:] != (self.dimension, self.dimension):
            raise InputError(f"This channel takes {self.dimension} levels, got shape {tuple(rho.shape)}.")
        return self._apply(rho, _strength(epsilon, rho))

    def branches(self, factors: Tensor, epsilon: Strength) -> Tensor:
        """From F with ρ = FF†, the like of what arrives: each Kraus operator times each column."""
        return self._branches(factors, _strength(epsilon, factors))

    @abstractmethod
    def circuit(self, epsilon: float) -> QuantumCircuit:
        """A unitary on the q qubits and then ancillas, which start in |0⟩ and are discarded.

        A channel that has a name takes a `Parameter` for ε too.
        """

    @property
    def description(self) -> str | tuple:
        """What `get_channel` rebuilds it from, fit for JSON and for a dictionary's key."""
        return self.name

    def capacity(self, epsilon: float, *, entangled: bool = False) -> float | None:
        """The most classical bits that any sender can put on a copy, or None if that is not known."""
        return None

    @abstractmethod
    def _apply(self, rho: Tensor, epsilon: Tensor) -> Tensor: ...

    @abstractmethod
    def _branches(self, factors: Tensor, epsilon: Tensor) -> Tensor: ...


class DepolarizingChannel(LinkChannel):
    """ρ → (1−ε)ρ + εI/n."""

    name, replaces = "depolarizing", True

    def circuit(self, epsilon: float) -> QuantumCircuit:
        return depolarizing_circuit(self.dimension, epsilon)

    def capacity(self, epsilon: float, *, entangled: bool = False) -> float:
        return capacity_bits(self.dimension**2 if entangled else self.dimension, epsilon)

    def _apply(self, rho: Tensor, epsilon: Tensor) -> Tensor:
        trace = rho.diagonal(dim1=-2, dim2=-1).sum(-1)[..., None, None]
        return (1 - epsilon) * rho + epsilon / self.dimension * trace * _identity(rho)

    def _branches(self, factors: Tensor, epsilon: Tensor) -> Tensor:
        strays = (epsilon / self.dimension).sqrt() * _identity(factors).expand(*factors.shape[:-1], -1)
        return torch.cat([(1 - epsilon).sqrt() * factors, strays], dim=-1)


class DephasingChannel(LinkChannel):
    """ρ → (1−ε)ρ + ε diag(ρ)."""

    name = "dephasing"

    def circuit(self, epsilon: float) -> QuantumCircuit:
        return dephasing_circuit(self.qubits, epsilon)

    def capacity(self, epsilon: float, *, entangled: bool = False) -> float:
        check_epsilon(epsilon)
        # The levels always arrive. With a pair, n phases travel too, and those are depolarized.
        return log2(self.dimension) + (capacity_bits(self.dimension, epsilon) if entangled else 0)

    def _apply(self, rho: Tensor, epsilon: Tensor) -> Tensor:
        return rho * (1 - epsilon * (1 - _identity(rho).real))

    def _branches(self, factors: Tensor, epsilon: Tensor) -> Tensor:
        levels = torch.diag_embed(torch.linalg.vector_norm(factors, dim=-1))
        return torch.cat([(1 - epsilon).sqrt() * factors, epsilon.sqrt() * levels], dim=-1)


class ErasureChannel(LinkChannel):
    """With probability ε the copy is lost, and the receiver knows it. What arrives is (1−ε)ρ."""

    name, replaces = "erasure", True

    def circuit(self, epsilon: float) -> QuantumCircuit:
        """The one ancilla is read too. Where it is 1, the receiver drops the copy."""
        check_epsilon(epsilon)
        circuit = QuantumCircuit(self.qubits + 1, name="erase")
        circuit.ry(angle_for(epsilon), self.qubits)
        return circuit

    def capacity(self, epsilon: float, *, entangled: bool = False) -> float:
        check_epsilon(epsilon)
        return (1 - epsilon) * log2(self.dimension) * (2 if entangled else 1)

    def _apply(self, rho: Tensor, epsilon: Tensor) -> Tensor:
        return (1 - epsilon) * rho

    def _branches(self, factors: Tensor, epsilon: Tensor) -> Tensor:
        return (1 - epsilon).sqrt() * factors


class _OperatorChannel(LinkChannel):
    """Given by Kraus operators, on the whole state or on each qubit by itself."""

    on_each_qubit: bool

    @abstractmethod
    def _operators(self, epsilon: Tensor) -> Tensor:
        """`(..., 1, 1)` → `(..., k, d, d)`."""

    def _apply(self, rho: Tensor, epsilon: Tensor) -> Tensor:
        rho = rho.to(torch.promote_types(rho.dtype, torch.complex64))
        for operators in self._stages(epsilon, rho):
            rho = (operators @ rho[..., None, :, :] @ operators.mH).sum(-3)
        return rho

    def _branches(self, factors: Tensor, epsilon: Tensor) -> Tensor:
        factors = factors.to(torch.promote_types(factors.dtype, torch.complex64))
        for operators in self._stages(epsilon, factors):
            factors = (operators @ factors[..., None, :, :]).movedim(-3, -2).flatten(-2)
        return factors

    def _stages(self, epsilon: Tensor, like: Tensor) -> list[Tensor]:
        """The operators `(..., k, n, n)` of the whole channel, or of each qubit's part in turn."""
        operators = self._operators(epsilon).to(like)
        if not self.on_each_qubit:
            return [operators]
        levels, stages = torch.arange(self.dimension, device=like.device), []
        for qubit in range(self.qubits):
            bits, others = levels >> qubit & 1, levels | 1 << qubit
            stages.append(operators[..., bits[:, None], bits] * (others[:, None] == others))
        return stages


class DampingChannel(_OperatorChannel):
    """Each qubit decays from |1⟩ to |0⟩ with probability ε."""

    name, on_each_qubit = "amplitude-damping", True

    def circuit(self, epsilon: float) -> QuantumCircuit:
        check_epsilon(epsilon)
        circuit = QuantumCircuit(2 * self.qubits, name="damp")
        for qubit in range(self.qubits):
            circuit.cry(angle_for(epsilon), qubit, self.qubits + qubit)
            circuit.cx(self.qubits + qubit, qubit)
        return circuit

    def _operators(self, epsilon: Tensor) -> Tensor:
        zero, one = torch.zeros_like(epsilon), torch.ones_like(epsilon)
        entries = [one, zero, zero, (1 - epsilon).sqrt(), zero, epsilon.sqrt(), zero, zero]
        return torch.cat(entries, dim=-1).reshape(*epsilon.shape[:-2], 2, 2, 2)


class KrausChannel(_OperatorChannel):
    """ρ → (1−ε)ρ + ε Σ KρK†, on the n levels or, for 2 × 2 operators, on each qubit by itself."""

    name = "kraus"

    def __init__(self, dimension: int, operators: NDArray[np.complex128]) -> None:
        super().__init__(dimension)
        self.operators, levels = operators, operators.shape[1]
        self.on_each_qubit = levels != dimension
        if self.on_each_qubit and (levels, dimension) != (2, 2**self.qubits):
            each = ", or 2 × 2 to act on each qubit" * (dimension == 2**self.qubits > 2)
            raise InputError(
                f"The Kraus operators are {levels} × {levels}, and the states have {dimension} levels. "
                f"Make them {dimension} × {dimension}{each}."
            )
        self._exact = torch.from_numpy(normalised(operators))

    @cached_property
    def description(self) -> tuple:
        rows = self.operators.tolist()
        return tuple(tuple(tuple((z.real, z.imag) for z in row) for row in each) for each in rows)

    def circuit(self, epsilon: float) -> QuantumCircuit:
        check_epsilon(epsilon)
        operators = self._operators(torch.tensor([[epsilon]], dtype=torch.float64)).numpy()
        operators = operators[operators.any(axis=(1, 2))]
        groups = np.arange(self.qubits).reshape(self.qubits if self.on_each_qubit else 1, -1).tolist()
        width, ancillas = len(groups[0]), (len(operators) - 1).bit_length()
        if width + ancillas > _MAX_DILATION_QUBITS:
            raise InputError(
                f"As gates, these Kraus operators take a unitary on {width + ancillas} qubits, and the limit "
                f"is {_MAX_DILATION_QUBITS}. Use fewer operators, or the closed form."
            )
        circuit = QuantumCircuit(self.qubits + ancillas * len(groups), name="dilation")
        unitary = dilation(operators, width)
        for number, group in enumerate(groups):
            first = self.qubits + number * ancillas
            circuit.unitary(unitary, [*group, *range(first, first + ancillas)])
        return circuit

    def _apply(self, rho: Tensor, epsilon: Tensor) -> Tensor:
        if self.on_each_qubit:
            return super()._apply(rho, epsilon)
        rho = rho.to(torch.promote_types(rho.dtype, torch.complex64))
        return (1 - epsilon) * rho + epsilon * torch.tensordot(rho, self._superoperator.to(rho))

    @cached_property
    def _superoperator(self) -> Tensor:
        """Its size does not grow with the number of operators."""
        return torch.einsum("kia,kjb->abij", self._exact, self._exact.conj())

    def _operators(self, epsilon: Tensor) -> Tensor:
        given, epsilon = self._exact.to(epsilon.device), epsilon[..., None]
        idle = (1 - epsilon).sqrt() * _identity(given)
        return torch.cat([idle, epsilon.sqrt() * given], dim=-3)


_NAMED = {
    family.name: family for family in (DepolarizingChannel, DephasingChannel, DampingChannel, ErasureChannel)
}


def get_channel(channel: ChannelLike, dimension: int) -> LinkChannel:
    """A channel on n levels, from its name, its Kraus operators, a file of them, or a channel of Qiskit's."""
    if isinstance(channel, LinkChannel):
        if channel.dimension != dimension:
            raise InputError(f"The channel takes {channel.dimension} levels, the states {dimension}.")
        return channel
    if isinstance(channel, str) and channel.replace("_", "-") in _NAMED:
        return _NAMED[channel.replace("_", "-")](dimension)
    if not isinstance(channel, str | Path):
        operators = Kraus(channel).data if isinstance(channel, QuantumChannel) else channel
        return KrausChannel(dimension, checked_kraus(operators))
    if Path(channel).suffix.lower() not in KRAUS_SUFFIXES:
        raise InputError(
            f"Unknown channel {str(channel)!r}. Choose from {', '.join(CHANNEL_NAMES)}, or name a file of "
            f"Kraus operators ({', '.join(KRAUS_SUFFIXES)})."
        )
    return KrausChannel(dimension, read_kraus(Path(channel)))


def _strength(epsilon: Strength, like: Tensor) -> Tensor:
    check_epsilon(epsilon)
    return torch.as_tensor(epsilon, dtype=like.real.dtype, device=like.device)[..., None, None]


def _identity(like: Tensor) -> Tensor:
    return torch.eye(like.shape[-2], dtype=like.dtype, device=like.device)
