"""`StateLink`: mixed states → a channel → outcomes in K bases."""

from collections.abc import Sequence
from math import pi

import numpy as np
import torch
from numpy.typing import NDArray
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector
from torch import Tensor
from torch.nn.functional import pad

from rholink.quantum.backend import Backend, Request, Result
from rholink.quantum.circuits.pure_states import pure_state_angles, pure_state_template
from rholink.quantum.errors import InputError
from rholink.quantum.experiment import Experiment

from .channel_names import DEPOLARIZING
from .channels import check_epsilon
from .density import qubits_for
from .families import ChannelLike, DepolarizingChannel, ErasureChannel, KrausChannel, LinkChannel, get_channel
from .outcomes import (
    Copies,
    Seed,
    as_generator,
    checked_bases,
    checked_copies,
    draw_frequencies,
    populations,
    share_evenly,
    standard_errors,
)
from .preparation import preparation_template, purification_angles, sent_template
from .transmission import Part, Transmission, describe_copies

# The largest dimension that runs as circuits. A change of basis takes about n²/2 two-qubit gates.
_MAX_DIMENSION = {"columns": 4096, "purification": 32}
_MAX_TURNED_DIMENSION = 128
_FEWEST_PILOTS, _PILOT_SETTINGS = 16, 64


class StateLink:
    """Sends n-level states through a channel and measures them, in closed form or as circuits.

    States are given as factors `(states, n, m)` with ρ = FF†, such as `cholesky_factor(y)`. Each call draws
    fresh outcomes from the link's own seeded stream, unless it has a `seed`.

    Args:
        bases: `(K, n, n)` unitaries whose columns are measured. The default is the computational basis.
        preparation: With `"columns"`, a copy is column j of F with probability ‖Fⱼ‖², on q qubits, and
            the channel's Kraus operator is drawn for each copy too. With `"purification"`, one unitary
            circuit prepares the state and applies the channel, with ancillas.
        channel: As `get_channel` takes it. An erased copy is missing from the frequencies.
    """

    def __init__(
        self,
        dimension: int,
        bases: Tensor | None = None,
        preparation: str = "columns",
        channel: ChannelLike = DEPOLARIZING,
    ) -> None:
        if preparation not in _MAX_DIMENSION:
            raise InputError(f"Unknown preparation {preparation!r}. Choose from {', '.join(_MAX_DIMENSION)}.")
        self.dimension, self.qubits, self.preparation = dimension, qubits_for(dimension), preparation
        self.bases = None if bases is None else checked_bases(bases, dimension)
        self.settings = 1 if self.bases is None else len(self.bases)
        self.channel = get_channel(channel, dimension)
        self._depolarizes = isinstance(self.channel, DepolarizingChannel)
        self._erases = isinstance(self.channel, ErasureChannel)
        self._experiments: dict[tuple[str, float | None], list[Experiment]] = {}
        self._random = as_generator(0)

    def measure(
        self,
        factors: Tensor,
        epsilon: float,
        *,
        copies: Copies | None = None,
        backend: Backend | None = None,
        seed: Seed | None = None,
    ) -> Result:
        """The outcome frequencies, `(states, K, n)`. Noise that leaks past the n levels lowers their sum.

        Args:
            copies: How many are read of each state in each basis; it broadcasts to `(states, K)`. The
                default is the backend's shots or, if it has none, exact probabilities, with autograd.
            backend: The default is the closed form.
        """
        if backend is not None:
            copies = backend.shots if copies is None else copies
            transmission = self.circuits(factors, epsilon, copies=copies, seed=seed)
            return transmission.frequencies(backend.run(transmission.requests))
        factors, epsilon = self._checked(factors, epsilon)
        received = self._probabilities(factors, epsilon)
        if copies is None:
            return Result(received, "exact probabilities from the channel's formula")
        counts = checked_copies(copies, (len(factors), self.settings))
        # A trace that is only nearly 1 must lose no copies.
        total = received.detach().sum(dim=-1, keepdim=True) + epsilon * self._erases
        received = received / total
        values = draw_frequencies(received, counts, self._generator(seed))
        origin = f"outcomes drawn from the channel's formula, {describe_copies(counts)}"
        return Result(values, origin, standard_errors(values * (1 - values), counts))

    def circuits(
        self, factors: Tensor, epsilon: float, *, copies: Copies | None = None, seed: Seed | None = None
    ) -> Transmission:
        """The requests that send these states with exactly these copies, or else weigh every circuit."""
        limit = _MAX_DIMENSION[self.preparation]
        limit = limit if self.bases is None else min(limit, _MAX_TURNED_DIMENSION)
        if self.dimension > limit:
            raise InputError(
                f"These circuits ({self.preparation}) take at most {limit:,} levels, got {self.dimension:,}. "
                "Use smaller states, or the closed form."
            )
        factors, epsilon = self._checked(factors, epsilon)
        counts = None if copies is None else checked_copies(copies, (len(factors), self.settings))
        generator, precise = self._generator(seed), factors.to(torch.complex128)
        if self.preparation == "columns" and not self.channel.replaces:
            precise, epsilon = self.channel.branches(precise, epsilon), 0.0
        if not len(factors):
            parts = []
        elif self.preparation == "purification":
            parts = self._purifications(precise, epsilon, counts)
        elif counts is None:
            parts = self._weighted_columns(precise, epsilon)
        else:
            parts = self._dealt_columns(precise, epsilon, counts, generator)
        shape = (len(factors), self.settings, self.dimension)
        parts = [part for part in parts if len(part.shares)]
        return Transmission(parts, shape, factors.real.dtype, counts, int(generator.integers(2**62)))

    def estimate_epsilon(
        self, epsilon: float, *, copies: int | None, backend: Backend | None = None, seed: Seed | None = None
    ) -> tuple[float, float]:
        """The depolarizing that channel and backend cause together, within [0, 1], and its standard error.

        Random pure states that the receiver knows are sent as pilots, and the estimate is the contrast
        that they lose. Its error is a jackknife over the pilots, so it covers noise that depends on the
        state as well as shot noise.

        Args:
            copies: The total for all pilots and bases, at least 16 K. None is as in `measure`.
        """
        generator = self._generator(seed)
        states, counts = self.pilots(copies, generator)
        received = self.measure(states, epsilon, copies=counts, backend=backend, seed=generator)
        return self.lost_contrast(states, received.values)

    def pilots(self, copies: int | None, generator: np.random.Generator) -> tuple[Tensor, Copies | None]:
        """The states that `estimate_epsilon` sends, and the copies of each in each basis."""
        if not self._depolarizes:
            raise InputError(f"Pilots estimate the ε of a depolarizing channel, not of {self.channel.name}.")
        if self.dimension < 2:
            raise InputError("A channel does nothing to one level, so ε cannot be estimated. Use n ≥ 2.")
        pilots, counts = max(_FEWEST_PILOTS, _PILOT_SETTINGS // self.settings), None
        if copies is not None:
            total, fewest = int(checked_copies(copies, ())), _FEWEST_PILOTS * self.settings
            if total < fewest:
                raise InputError(f"Estimating ε takes at least {fewest:,} copies in all, got {total:,}.")
            pilots = min(pilots, total // self.settings)
            counts = share_evenly(total, (pilots, self.settings))
        states = torch.view_as_complex(
            torch.from_numpy(generator.normal(size=(pilots, self.dimension, 1, 2)))
        )
        return states / torch.linalg.vector_norm(states, dim=1, keepdim=True), counts

    def lost_contrast(self, pilots: Tensor, received: Tensor) -> tuple[float, float]:
        """`estimate_epsilon`, given the frequencies that the pilots arrived with."""
        contrast = self.measure(pilots, 0.0).values - 1 / self.dimension
        kept, sent = (contrast * received).sum(dim=(1, 2)), contrast.square().sum(dim=(1, 2))
        without_each = (kept.sum() - kept) / (sent.sum() - sent)
        error = ((len(pilots) - 1) * without_each.var(correction=0)).sqrt()
        return float((1 - kept.sum() / sent.sum()).clamp(0, 1)), float(error)

    def _probabilities(self, factors: Tensor, epsilon: float) -> Tensor:
        if not self.channel.replaces:
            return populations(self.channel(factors @ factors.mH, epsilon), self.bases)
        if self.bases is None:
            sent = _squares(factors).sum(dim=-1)[:, None]
        else:
            sent = populations(factors @ factors.mH, self.bases)
        return (1 - epsilon) * sent + self._depolarizes * epsilon / self.dimension

    def _generator(self, seed: Seed | None) -> np.random.Generator:
        return self._random if seed is None else as_generator(seed)

    def _checked(self, factors: Tensor, epsilon: float) -> tuple[Tensor, float]:
        check_epsilon(epsilon)
        if np.ndim(epsilon):
            raise InputError(f"A transmission has one ε, got shape {tuple(np.shape(epsilon))}.")
        factors = torch.as_tensor(factors)
        if factors.ndim != 3 or factors.shape[1] != self.dimension:
            raise InputError(
                f"Factors must have shape (states, {self.dimension}, m), got {tuple(factors.shape)}."
            )
        factors = factors.to(torch.promote_types(factors.dtype, torch.float32))
        traces = _squares(factors.detach()).sum(dim=(1, 2))
        if len(wrong := (~((traces - 1).abs() < 1e-4)).nonzero()):
            state = int(wrong[0])
            raise InputError(f"State {state} has trace {traces[state]:g}, not 1. Normalise its factor.")
        return factors, float(epsilon)

    def _purifications(self, factors: Tensor, epsilon: float, copies: NDArray[np.int64] | None) -> list[Part]:
        rows = purification_angles(factors)
        # The gates of a user's Kraus operators are worked out for each ε. For the others it is an input.
        fixed = epsilon if epsilon > 0 and isinstance(self.channel, KrausChannel) else None
        if epsilon > 0 and fixed is None:
            rows = pad(rows, (0, 1), value=epsilon)
        states, shares = torch.arange(len(rows), device=rows.device), rows.new_ones(len(rows))
        kind = "sent" if epsilon > 0 else "purification"
        shots = [None] * self.settings if copies is None else copies.T
        return [
            Part(self._request(kind, k, rows, each, fixed), k, states, shares) for k, each in enumerate(shots)
        ]

    def _weighted_columns(self, factors: Tensor, epsilon: float) -> list[Part]:
        chances = (1 - epsilon) * _squares(factors).sum(dim=1)
        states, columns = chances.nonzero().T
        rows, shares = self._column_angles(factors, states, columns), chances[states, columns]
        levels = torch.arange(
            self.dimension if epsilon > 0 and self._depolarizes else 0, device=factors.device
        )
        flips, strays = self._level_angles(levels), rows.new_full(levels.shape, epsilon / self.dimension)
        parts = []
        for basis in range(self.settings):
            parts.append(Part(self._request("column", basis, rows), basis, states, shares))
            parts.append(Part(self._request("level", basis, flips), basis, None, strays))
        return parts

    def _dealt_columns(
        self, factors: Tensor, epsilon: float, copies: NDArray[np.int64], generator: np.random.Generator
    ) -> list[Part]:
        chances, device = _squares(factors.detach()).sum(dim=1).cpu().numpy(), factors.device
        replaced = generator.binomial(copies, epsilon)
        kept = generator.multinomial(
            copies - replaced, (chances / chances.sum(axis=1, keepdims=True))[:, None]
        )
        strays = generator.multinomial(
            replaced * self._depolarizes, np.full(self.dimension, 1 / self.dimension)
        )
        used = kept.any(axis=1)
        angles = self._column_angles(factors.detach(), *torch.from_numpy(used).to(device).nonzero().T)
        row_of = used.cumsum().reshape(used.shape) - 1
        parts = []
        for basis in range(self.settings):
            for kind, dealt in (("column", kept[:, basis]), ("level", strays[:, basis])):
                states, choices = dealt.nonzero()
                if kind == "column":
                    rows = angles[row_of[states, choices]]
                else:
                    rows = self._level_angles(torch.as_tensor(choices, device=device))
                shots = dealt[states, choices]
                request, shares = self._request(kind, basis, rows, shots), shots / copies[states, basis]
                parts.append(
                    Part(request, basis, torch.tensor(states, device=device), rows.new_tensor(shares))
                )
        return parts

    def _column_angles(self, factors: Tensor, states: Tensor, columns: Tensor) -> Tensor:
        return pure_state_angles(pad(factors[states, :, columns], (0, 2**self.qubits - self.dimension)))

    def _level_angles(self, levels: Tensor) -> Tensor:
        return pi * (levels[:, None] >> torch.arange(self.qubits, device=levels.device) & 1).double()

    def _request(
        self,
        kind: str,
        basis: int,
        rows: Tensor,
        shots: NDArray[np.int64] | None = None,
        epsilon: float | None = None,
    ) -> Request:
        if (kind, epsilon) not in self._experiments:
            circuit, inputs = _template(kind, self.channel, epsilon)
            # The flag of an erased copy is the top bit, which puts its outcome past the n levels.
            flag = [2 * self.qubits] * (self._erases and kind == "sent")
            measured, auxiliary = [*range(self.qubits), *flag], kind == "level"
            self._experiments[kind, epsilon] = [
                Experiment(self._turned(circuit, k), inputs, measured=measured, auxiliary=auxiliary)
                for k in range(self.settings)
            ]
        counts = None if shots is None else shots.tolist()
        return Request(self._experiments[kind, epsilon][basis], rows, rows.new_empty(0), counts)

    def _turned(self, circuit: QuantumCircuit, basis: int) -> QuantumCircuit:
        """The circuit, and then the change that takes each vector of a basis to its level."""
        if self.bases is None:
            return circuit
        spare = torch.eye(2**self.qubits - self.dimension)
        turned = circuit.copy()
        turned.unitary(torch.block_diag(self.bases[basis].mH, spare).numpy(force=True), range(self.qubits))
        return turned


def _template(
    kind: str, channel: LinkChannel, epsilon: float | None
) -> tuple[QuantumCircuit, Sequence[Parameter]]:
    qubits = channel.qubits
    if kind == "sent":
        return sent_template(channel, epsilon)
    if kind == "purification":
        circuit = preparation_template(channel.dimension)
    elif kind == "column":
        circuit = pure_state_template(qubits)
    else:
        circuit = QuantumCircuit(qubits, name="level")
        for qubit, angle in enumerate(ParameterVector("angle", qubits)):
            circuit.ry(angle, qubit)
    return circuit, circuit.parameters


def _squares(amplitudes: Tensor) -> Tensor:
    return (amplitudes * amplitudes.conj()).real
