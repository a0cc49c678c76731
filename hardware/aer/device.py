"""Qiskit Aer as a device.

Aer evolves each distinct row's state once and gives its outcome probabilities; the shots are drawn from
those. Aer's own sampler does the same, but takes one shot count for all rows and replays shots across seeds.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray
from qiskit.circuit import Gate

from rholink.hardware.device import Array, Batch, Counts, Readout, Template
from rholink.hardware.noise.models import Noise
from rholink.hardware.shots.settings import mix_bits
from rholink.quantum.backend import Plan
from rholink.quantum.conditions import has_branches
from rholink.quantum.errors import check_seed
from rholink.quantum.memory import require

from .fresh_qubits import on_fresh_qubits
from .runs import MixedRun, PureRun, depolarize_measured, with_global_channel

# Rows are simulated and sampled together, up to this many probabilities.
_WINDOW_NUMBERS = 2**20
# Up to this width, a density matrix costs less than Aer's overhead for a row.
_CHEAP_QUBITS = 5


class AerProgram:
    """A template with its noise, ready for Aer."""

    def __init__(self, template: Template, noise: Noise) -> None:
        noisy, bases, parameters = noise.apply(template), template.bases, template.circuit.parameters
        self.gates = sum(isinstance(step.operation, Gate) for step in noisy.circuit.data)
        self.readout = None if (noisy.readout == np.eye(2)).all() else Readout(noisy.readout)
        self.numbers_per_row = len(bases) * 2 ** len(noisy.measured)
        mixed, branches = noisy.mixed, template.source is not None and has_branches(template.source)
        # A density matrix reuses the qubits that hold measured bits, and a state vector needs them all.
        if (mixed or branches) and (pure := on_fresh_qubits(noisy)):
            mixed = pure.circuit.num_qubits >= 2 * MixedRun(noisy, bases[:1], parameters).qubits
            noisy = noisy if mixed else pure
        if noisy.global_epsilon and (mixed or noisy.circuit.num_qubits < _CHEAP_QUBITS):
            noisy, mixed = with_global_channel(noisy), True
        self._epsilon = noisy.global_epsilon
        self._runs = [(MixedRun if mixed else PureRun)(noisy, bases, parameters)]
        if mixed and len(bases) > 1 and self._runs[0].qubits > _CHEAP_QUBITS:
            # With one basis each qubit can be measured early, which may pay for a run per basis.
            first = MixedRun(noisy, bases[:1], parameters)
            if len(bases) * 4**first.qubits < 4 ** self._runs[0].qubits:
                self._runs = [first, *(MixedRun(noisy, [basis], parameters) for basis in bases[1:])]
        self._state = "density matrix" if mixed else "state vector"
        self._qubits = noisy.circuit.num_qubits

    @property
    def memory_bytes(self) -> int:
        # Aer holds several copies of a state that it is given.
        channel = 512 * self.numbers_per_row if self._epsilon else 0
        return max(channel, *(run.memory_bytes for run in self._runs))

    def check_memory(self) -> None:
        cure = "use fewer qubits" + (", or no noise" if self._state == "density matrix" else "")
        require(self.memory_bytes, f"On Aer, the {self._state} of {self._qubits} qubits", cure)

    def probabilities(self, angles: Array) -> Array:
        """`(rows, bases, outcomes)`, readout error included. Rows that repeat are simulated once."""
        places: dict[bytes, int] = {}
        rows = np.array([places.setdefault(row.tobytes(), len(places)) for row in angles])
        distinct = np.empty((len(places), angles.shape[1]))
        distinct[rows] = angles
        by_basis = np.concatenate([run.probabilities(distinct) for run in self._runs], axis=1)
        flat = by_basis.reshape(-1, by_basis.shape[-1])
        if self._epsilon:
            flat = depolarize_measured(flat, self._epsilon)
        if self.readout:
            flat = mix_bits(flat, self.readout.confusion[None])
        flat = flat.clip(min=0)  # Rounding leaves a density matrix's zeros slightly negative.
        return (flat / flat.sum(axis=1, keepdims=True)).reshape(by_basis.shape)[rows]


class AerDevice:
    def __init__(self, noise: Noise, *, seed: int = 0) -> None:
        check_seed(seed)
        self._noise = noise
        self._generator = np.random.default_rng(seed)
        self._compiled: WeakKeyDictionary[Template, AerProgram] = WeakKeyDictionary()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_compiled"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _compiled=WeakKeyDictionary())

    @property
    def description(self) -> str:
        return f"simulated on Aer with {self._noise.description}"

    def plan(self, batches: Sequence[Batch]) -> Plan:
        simulations = [self._compile(batch.template) for batch in batches]
        return Plan(
            gates=sum(simulation.gates for simulation in simulations),
            memory_bytes=max((simulation.memory_bytes for simulation in simulations), default=0),
            executions=sum(int(batch.shots.sum()) * len(batch.template.bases) for batch in batches),
        )

    def sample(self, batches: Sequence[Batch]) -> Iterator[Counts]:
        return self.sample_with(self._generator, batches)

    def sample_with(self, generator: np.random.Generator, batches: Sequence[Batch]) -> Iterator[Counts]:
        for batch in batches:
            self._compile(batch.template).check_memory()
        for batch in batches:
            simulation = self._compile(batch.template)
            window = max(1, _WINDOW_NUMBERS // simulation.numbers_per_row)
            for start in range(0, len(batch.shots), window):
                probabilities = simulation.probabilities(batch.angles[start : start + window])
                drawn = generator.multinomial(batch.shots[start : start + window, None], probabilities)
                yield from _as_counts(drawn.reshape(-1, drawn.shape[-1]), simulation.readout)

    def _compile(self, template: Template) -> AerProgram:
        if template not in self._compiled:
            self._compiled[template] = AerProgram(template, self._noise)
        return self._compiled[template]


def _as_counts(histograms: NDArray[np.int64], readout: Readout | None) -> Iterator[Counts]:
    rows, outcomes = np.nonzero(histograms)
    width = histograms.shape[1].bit_length() - 1
    bits = np.unpackbits(outcomes.astype("<u8")[:, None].view(np.uint8), 1, count=width, bitorder="little")
    counts = histograms[rows, outcomes]
    for start, stop in itertools.pairwise(rows.searchsorted(np.arange(len(histograms) + 1)).tolist()):
        yield Counts(bits[start:stop], counts[start:stop], readout)
