"""Sender's state and channel as one torch layer that runs circuits."""

import torch
from qiskit.quantum_info import SparsePauliOp, pauli_basis
from torch import Tensor, nn

from .backend import Backend
from .errors import InputError
from .layer import QuantumLayer
from .states.channel_names import DEPOLARIZING
from .states.channels import check_epsilon
from .states.density import cholesky_factor, dimension_for, qubits_for
from .states.families import ChannelLike, ErasureChannel, KrausChannel, get_channel
from .states.preparation import preparation_template, purification_angles, sent_template

_MAX_LATENT_SIZE = 64
# The channel's angle has no derivative at ε = 0 and 1.
_EPSILON_MARGIN = 1e-12


class StateLayer(nn.Module):
    """`density_matrix(y)` after a channel of strength ε, by circuits, with autograd for both, for N ≤ 64.

    A `QuantumLayer` prepares the purification, runs the channel and reads every Pauli expectation, which
    together give the received matrix. From a backend with shots that is an unbiased estimate, and may have
    negative eigenvalues. It has no weights of its own.

    Args:
        backend: The default is the exact engine.
        channel: Erasure, and a user's Kraus operators, act by their formula on what the circuits prepare.
    """

    def __init__(
        self, latent_size: int, backend: Backend | None = None, channel: ChannelLike = DEPOLARIZING
    ) -> None:
        super().__init__()
        if latent_size > _MAX_LATENT_SIZE:
            raise InputError(
                f"Circuits train latent vectors of at most {_MAX_LATENT_SIZE} numbers, got {latent_size}. "
                "Use fewer, or the closed form."
            )
        self.latent_size, n = latent_size, dimension_for(latent_size)
        self.channel = get_channel(channel, n)
        self._as_gates = not isinstance(self.channel, ErasureChannel | KrausChannel)
        circuit, inputs = sent_template(self.channel) if self._as_gates else (preparation_template(n), None)
        qubits = qubits_for(n)
        paulis = pauli_basis(qubits)
        observables = [
            SparsePauliOp(p).apply_layout(list(range(qubits)), circuit.num_qubits) for p in paulis[1:]
        ]
        self.layer = QuantumLayer(
            circuit, inputs or circuit.parameters, observables=observables, backend=backend
        )
        # No buffer, since casting the module to a real type would drop the imaginary parts.
        self._terms = torch.from_numpy(paulis.to_matrix(array=True)[:, :n, :n] / 2**qubits)

    def forward(self, latents: Tensor, epsilon: float | Tensor) -> Tensor:
        """`(..., N)` latent vectors and one ε, or `(...)` of them → `(..., n, n)`."""
        check_epsilon(epsilon)
        if latents.shape[-1:] != (self.latent_size,):
            raise InputError(
                f"Latents must have shape (..., {self.latent_size}), got {tuple(latents.shape)}."
            )
        # Single precision would spoil the gradients of small amplitudes.
        angles = purification_angles(
            cholesky_factor(latents.to(torch.promote_types(latents.dtype, torch.float64)))
        )
        strength = torch.as_tensor(epsilon, dtype=angles.dtype, device=angles.device)
        try:
            strength = strength.expand(latents.shape[:-1])[..., None]
        except RuntimeError as error:
            raise InputError(
                f"Give one ε, or {tuple(latents.shape[:-1])}; got {tuple(strength.shape)}."
            ) from error
        if self._as_gates:
            angles = torch.cat([angles, _EPSILON_MARGIN + (1 - 2 * _EPSILON_MARGIN) * strength], dim=-1)
        expectations, terms = self.layer(angles), self._terms.to(angles.device)
        rho = terms[0] + torch.tensordot(expectations.to(terms.dtype), terms[1:], dims=1)
        rho = rho if self._as_gates else self.channel(rho, strength[..., 0])
        return rho.to(torch.promote_types(latents.dtype, torch.complex64))
