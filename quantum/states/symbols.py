"""`SymbolLink`: whole numbers → levels, or Pauli operators on Bell pairs → a channel → whole numbers."""

from math import isqrt, log2, pi

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from scipy.linalg import hadamard
from scipy.special import ndtri, xlogy

from rholink.quantum.backend import Backend, Request
from rholink.quantum.errors import InputError
from rholink.quantum.experiment import Experiment

from .channel_names import DEPOLARIZING
from .channels import check_epsilon
from .dealing import NO_CIRCUIT, ShotDealer, Symbols, SymbolTransmission, Transitions, pilot_symbols
from .families import ChannelLike, DephasingChannel, DepolarizingChannel, ErasureChannel, get_channel
from .outcomes import Seed, as_generator

MAX_SYMBOLS = 1024
_MAX_LEVELS = 256
_CAPACITY_STEPS, _CAPACITY_GAP = 20_000, 1e-9
_DRAWS_AT_ONCE = 2**20


class SymbolLink:
    """Sends one symbol on each copy. The received symbol `symbols`, one past the last, is a lost copy.

    Args:
        entangled: Without it, a symbol is one of the n levels. With it, the ends share log₂ n Bell pairs
            for each copy, and symbol x + n·z is the Pauli operator ZᶻXˣ on the sender's halves.
        dephase_pairs: Takes the pairs' coherence away first, as a control that leaves no entanglement.

    Attributes:
        drawn: Whether circuits apply the channel as a random choice for each copy. Any other channel acts
            as gates, with ancillas.
    """

    def __init__(
        self,
        dimension: int,
        channel: ChannelLike = DEPOLARIZING,
        entangled: bool = False,
        *,
        dephase_pairs: bool = False,
    ) -> None:
        self.channel = get_channel(channel, dimension)
        self.dimension, self.entangled, self.dephase_pairs = dimension, entangled, dephase_pairs
        self.symbols = dimension**2 if entangled else dimension
        self.pairs = self.channel.qubits if entangled else 0
        if entangled and dimension != 2**self.pairs:
            raise InputError(f"Bell pairs need n to be a power of two, got n = {dimension}.")
        if dephase_pairs and not entangled:
            raise InputError("Only an entangled link has pairs to dephase.")
        if not 2 <= dimension <= _MAX_LEVELS or self.symbols > MAX_SYMBOLS:
            most = isqrt(MAX_SYMBOLS) if entangled else _MAX_LEVELS
            raise InputError(f"This link's symbols take 2 to {most} levels, got {dimension:,}.")
        self.drawn = isinstance(self.channel, DepolarizingChannel | DephasingChannel | ErasureChannel)
        self._experiments: dict[float | None, Experiment] = {}

    def transitions(self, epsilon: float) -> Transitions:
        """P(received | sent), `(symbols, symbols + 1)`."""
        check_epsilon(epsilon)
        if self.entangled:
            symbols = np.arange(self.symbols)
            arrived = self._pauli_errors(epsilon)[symbols[:, None] ^ symbols]
        else:
            levels = torch.diag_embed(torch.eye(self.dimension, dtype=torch.float64))
            arrived = self.channel(levels, epsilon).diagonal(dim1=1, dim2=2).real.numpy()
        lost = epsilon if isinstance(self.channel, ErasureChannel) else 0.0
        return np.column_stack([np.where(arrived > 1e-15, arrived, 0), np.full(self.symbols, lost)])

    def information(self, epsilon: float) -> float:
        """The bits on a copy when all symbols are equally likely."""
        return information_of(self.transitions(epsilon))[0]

    def dispersion(self, epsilon: float) -> float:
        """The variance of that information, in bits², which sets the limit for a finite block."""
        return information_of(self.transitions(epsilon))[1]

    def capacity(self, epsilon: float) -> float:
        """The most bits on a copy with these symbols, by Blahut and Arimoto. Other states may carry more."""
        transitions, prior = self.transitions(epsilon), np.full(self.symbols, 1 / self.symbols)
        for _ in range(_CAPACITY_STEPS):
            gains = xlogy(transitions, _ratios(transitions, prior)).sum(axis=1)
            if gains.max() - (reached := prior @ gains) < _CAPACITY_GAP:
                break
            prior = prior * np.exp(gains) / (prior @ np.exp(gains))
        return max(0.0, float(reached / np.log(2)))

    def usable_bits(self, epsilon: float, copies: int, error: float = 0.01) -> float:
        """What the best code carries on these symbols at this block error, in the normal approximation."""
        information, dispersion = information_of(self.transitions(epsilon))
        bits = copies * information + (copies * dispersion) ** 0.5 * float(ndtri(error))
        # Erasure lacks the third term (Polyanskiy, Poor and Verdú, 2010).
        bits += 0 if isinstance(self.channel, ErasureChannel) else log2(copies) / 2
        return max(0.0, min(bits, copies * information))

    def send(
        self, symbols: ArrayLike, epsilon: float, seed: Seed = 0, *, backend: Backend | None = None
    ) -> Symbols:
        """What arrives of each symbol: from circuits on a backend, or else in closed form."""
        if backend is None:
            return _draw(self.transitions(epsilon), self.checked(symbols), as_generator(seed))
        transmission = self.circuits(symbols, epsilon, seed)
        return transmission.received(backend.run(transmission.requests))[0]

    def circuits(
        self, symbols: ArrayLike, epsilon: float, seed: Seed = 0, *, pilots: int = 0
    ) -> SymbolTransmission:
        """The few distinct circuits, each with a shot for every copy that needs it.

        Args:
            pilots: How many known symbols go too, around the channel, to measure the backend's own errors.
        """
        random, sent = as_generator(seed), self.checked(symbols)
        transitions, known = self.transitions(epsilon), pilot_symbols(pilots, self.symbols)
        if self.drawn:
            # The sender's operator times the channel's is again one of the sender's.
            choices = _draw(transitions, sent, random)
            groups: list[tuple[Symbols, float | None]] = [(np.concatenate([choices.ravel(), known]), None)]
        else:
            phases = random.integers(self.dimension, size=sent.shape, dtype=np.int16) * self.dephase_pairs
            choices = sent ^ phases * np.int16(self.dimension)
            groups = [(choices.ravel(), float(epsilon)), (known, None)]
        requests, rows = list[Request](), []
        for group, strength in groups:
            shots = np.bincount(group, minlength=self.symbols)[: self.symbols]
            numbers = sum(len(each.inputs) for each in requests) + (shots > 0).cumsum() - 1
            rows.append(np.append(numbers, NO_CIRCUIT).astype(np.int16)[group])
            requests += [self._request(shots, strength)] if shots.any() else []
        dealer = ShotDealer(np.concatenate(rows), sent.shape, self.symbols, int(random.integers(2**62)))
        return SymbolTransmission(requests, dealer)

    def checked(self, symbols: ArrayLike, *, received: bool = False) -> Symbols:
        values, last = np.asarray(symbols), self.symbols - (not received)
        whole = values.dtype.kind in "iu" or (values.dtype.kind == "f" and (values == values.round()).all())
        if not whole or values.min(initial=0) < 0 or values.max(initial=0) > last:
            kind = "an entangled" if self.entangled else "a plain"
            raise InputError(f"The symbols of {kind} link must be whole numbers from 0 to {last}.")
        return values.astype(np.int16, copy=False)

    def _pauli_errors(self, epsilon: float) -> NDArray[np.float64]:
        """How likely the Bell measurement finds each Pauli operator on top of the sender's."""
        n, levels = self.dimension, np.arange(self.dimension)
        units = torch.eye(n * n, dtype=torch.float64).reshape(n, n, n, n)
        images, signs = self.channel(units, epsilon).numpy(), hadamard(n)
        rows, columns, flips = levels[:, None], levels, levels[:, None, None]
        kept = images[rows, columns, rows ^ flips, columns ^ flips]
        errors = np.einsum("zi,xij,zj->zx", signs, kept, signs).real / n**2
        return np.tile(errors.mean(axis=0), n) if self.dephase_pairs else errors.ravel()

    def _request(self, shots: NDArray[np.int64], epsilon: float | None) -> Request:
        """A row for each symbol that has shots. With an ε, the channel's gates are part of the circuit."""
        if epsilon not in self._experiments:
            self._experiments[epsilon] = self._experiment(epsilon)
        experiment = self._experiments[epsilon]
        bits = np.flatnonzero(shots)[:, None] >> np.arange(len(experiment.inputs)) & 1
        rows = torch.from_numpy(pi * bits)
        return Request(experiment, rows, rows.new_empty(0), shots[shots > 0].tolist())

    def _experiment(self, epsilon: float | None) -> Experiment:
        qubits = self.channel.qubits
        sender, receiver = range(qubits), range(qubits, qubits + self.pairs)
        channel = QuantumCircuit(qubits) if epsilon is None else self.channel.circuit(epsilon)
        circuit = QuantumCircuit(channel.num_qubits + self.pairs, name="symbol")
        angles = ParameterVector("angle", qubits + self.pairs)
        if self.entangled:
            circuit.h(sender)
            circuit.cx(sender, receiver)
            circuit.barrier()  # Or a compiler could cancel the pairs against the Bell measurement.
        for qubit in sender:
            circuit.rx(angles[qubit], qubit)
            if self.entangled:
                circuit.rz(angles[qubits + qubit], qubit)
        circuit.compose(channel, [*sender, *range(qubits + self.pairs, circuit.num_qubits)], inplace=True)
        if self.entangled:
            circuit.barrier()
            circuit.cx(sender, receiver)
            circuit.h(sender)
        return Experiment(circuit, angles, measured=[*receiver, *sender])


def information_of(transitions: Transitions) -> tuple[float, float]:
    """The mean in bits, and the variance, of the information on a copy, for equally likely symbols."""
    prior = np.full(len(transitions), 1 / len(transitions))
    bits, chances = np.log2(_ratios(transitions, prior)), prior[:, None] * transitions
    mean = float((chances * bits).sum())
    return max(0.0, mean), float((chances * (bits - mean) ** 2).sum())


def _ratios(transitions: Transitions, prior: NDArray[np.float64]) -> Transitions:
    """P(received | sent) / P(received), and 1 for what never happens."""
    return np.divide(transitions, prior @ transitions, out=np.ones_like(transitions), where=transitions > 0)


def _draw(transitions: Transitions, sent: Symbols, random: np.random.Generator) -> Symbols:
    """One search serves all rows: row x of the cumulative probabilities is shifted to lie from x to x + 1."""
    edges = transitions.cumsum(axis=1)
    edges = (edges / edges[:, -1:] + np.arange(len(edges))[:, None]).ravel()
    flat, received = sent.ravel(), np.empty(sent.size, np.int16)
    for start in range(0, sent.size, _DRAWS_AT_ONCE):
        part = flat[start : start + _DRAWS_AT_ONCE]
        places = edges.searchsorted(part + random.random(len(part)) * (1 - 1e-12), side="right")
        received[start : start + len(part)] = places % transitions.shape[1]
    return received.reshape(sent.shape)
