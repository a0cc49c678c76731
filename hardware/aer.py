"""Qiskit Aer as a device.

Aer evolves each row's state once and gives its outcome probabilities; the shots are drawn from those.
Aer's own sampler does the same, but takes one shot count for all rows and replays shots across seeds.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import psutil
import torch
from numpy.typing import NDArray
from qiskit.circuit import Gate, Qubit
from qiskit.quantum_info import SuperOp
from qiskit_aer import AerSimulator
from qiskit_aer.library import SaveDensityMatrix, SaveProbabilities

from rholink.quantum.backend import Plan
from rholink.quantum.errors import InputError

from . import kraus
from .device import Array, Batch, Counts, Readout, Template
from .noise import Noise, NoisyCircuit

# Bounds on one call to Aer, which keeps every row's circuit and result, and cannot be interrupted.
_MAX_ROWS_PER_CALL = 256
_MAX_BYTES_PER_CALL = 2**27


class _Simulation:
    """A template with its noise, ready for Aer. One evolution of a row serves all the bases."""

    def __init__(self, template: Template, noise: Noise) -> None:
        self.noisy = noisy = noise.apply(template)
        if noisy.global_epsilon:
            self.noisy = noisy = _with_global_channel(noisy)
        self.bases = template.bases
        self.circuit = circuit = noisy.circuit.copy()
        self.gates = sum(isinstance(step.operation, Gate) for step in circuit.data)
        self.amplitudes = (4 if noisy.mixed else 2) ** circuit.num_qubits
        column = {parameter: index for index, parameter in enumerate(template.circuit.parameters)}
        self.columns = [column[parameter] for parameter in circuit.parameters]
        width = len(noisy.measured)

        # A noisy change of basis cannot be undone for the next one, so each acts on a saved state.
        self.saves_state = noisy.mixed and len(self.bases) > 1
        if self.saves_state:
            circuit.append(SaveDensityMatrix(width), noisy.measured)
            self.saved_bytes = 16 * 4**width
            # Rows 0 and 3 of a superoperator give the populations.
            self.populations = [
                {letter: SuperOp(ending).data[[0, 3]].reshape(2, 2, 2) for letter, ending in choices.items()}
                for choices in noisy.endings
            ]
            return
        self.saved_bytes = 8 * 2**width * len(self.bases)
        for basis in self.bases:
            change = circuit.copy_empty_like()
            for qubit, choices, letter in zip(noisy.measured, noisy.endings, basis, strict=True):
                change.compose(choices[letter], [qubit], inplace=True)
            circuit.compose(change, inplace=True)
            circuit.append(SaveProbabilities(width, label=basis), noisy.measured)
            if basis != self.bases[-1]:
                circuit.compose(change.inverse(), inplace=True)
        circuit.global_phase = 0

    @property
    def memory_bytes(self) -> int:
        """The state, and what is saved of it with its working copies."""
        return 16 * self.amplitudes + 4 * self.saved_bytes

    def check_memory(self) -> None:
        available = psutil.virtual_memory().available
        if self.memory_bytes > available:
            state, cure = ("density matrix", ", or no noise") if self.noisy.mixed else ("state vector", "")
            raise InputError(
                f"Aer needs {Decimal(self.memory_bytes) / 2**30:.3g} GiB for the {state} of "
                f"{self.circuit.num_qubits} qubits, and {available / 2**30:.3g} GiB are free. "
                f"Use fewer qubits{cure}."
            )

    def probabilities(self, angles: Array) -> Iterator[Array]:
        """Yields the outcome probabilities of each row in each basis, readout error included."""
        simulator = AerSimulator(
            # Left to choose, Aer follows one random trajectory of a noisy circuit.
            method="density_matrix" if self.noisy.mixed else "statevector",
            max_parallel_threads=torch.get_num_threads(),
            max_parallel_experiments=0,
            shots=1,
        )
        step = min(_MAX_ROWS_PER_CALL, max(1, _MAX_BYTES_PER_CALL // self.memory_bytes))
        for start in range(0, len(angles), step):
            rows = angles[start : start + step, self.columns]
            binds = dict(zip(self.circuit.parameters, rows.T.tolist(), strict=True))
            result = simulator.run(self.circuit, parameter_binds=[binds] if binds else None).result()
            if not result.success:
                raise RuntimeError(f"Aer failed: {result.status}")
            for row in range(len(rows)):
                saved = result.data(row if binds else 0)
                for basis in self.bases:
                    ideal = (
                        self._read(saved["density_matrix"].data, basis) if self.saves_state else saved[basis]
                    )
                    yield _misread(ideal, self.noisy.readout)

    def _read(self, density_matrix: NDArray[np.complex128], basis: str) -> Array:
        """Turns one qubit after another, from the top one down, into a bit of the outcome."""
        state = density_matrix[None]
        for choices, letter in zip(self.populations[::-1], basis[::-1], strict=True):
            half = state.shape[-1] // 2
            halves = state.reshape(-1, 2, half, 2, half)
            state = np.einsum("bji,oirjc->obrc", choices[letter], halves).reshape(-1, half, half)
        return state.real.ravel()


class AerDevice:
    def __init__(self, noise: Noise, *, seed: int = 0) -> None:
        if seed < 0:
            raise InputError(f"The seed must not be negative, got {seed}.")
        self._noise = noise
        self._generator = np.random.default_rng(seed)
        self._compiled: WeakKeyDictionary[Template, _Simulation] = WeakKeyDictionary()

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
        for batch in batches:
            self._compile(batch.template).check_memory()
        for batch in batches:
            places = np.arange(len(batch.template.measured))
            confusion = self._compile(batch.template).noisy.readout
            readout = None if (confusion == np.eye(2)).all() else Readout(confusion)
            distributions = self._compile(batch.template).probabilities(batch.angles)
            repeats = batch.shots.repeat(len(batch.template.bases))
            for probabilities, shots in zip(distributions, repeats, strict=True):
                counts = self._generator.multinomial(shots, probabilities)
                seen = np.flatnonzero(counts)
                yield Counts((seen[:, None] >> places & 1).astype(np.uint8), counts[seen], readout)

    def _compile(self, template: Template) -> _Simulation:
        if template not in self._compiled:
            self._compiled[template] = _Simulation(template, self._noise)
        return self._compiled[template]


def _misread(probabilities: Array, readout: Array) -> Array:
    for place, confusion in enumerate(readout):
        if confusion[0, 1] or confusion[1, 0]:
            probabilities = (confusion.T @ probabilities.reshape(-1, 2, 2**place)).ravel()
    probabilities = probabilities.clip(min=0)  # Rounding leaves a density matrix's zeros slightly negative.
    return probabilities / probabilities.sum()


def _with_global_channel(noisy: NoisyCircuit) -> NoisyCircuit:
    """A flag qubit, set with probability ε, has every measured qubit fully depolarized."""
    circuit, flag = noisy.circuit.copy(), Qubit()
    circuit.add_bits([flag])
    circuit.ry(2 * np.arcsin(np.sqrt(noisy.global_epsilon)), flag)
    operators = [np.kron(np.diag([1, 0]), np.eye(2)), *np.kron(np.diag([0, 1]), kraus.depolarizing(1, 1))]
    for qubit in noisy.measured:
        circuit.append(kraus.as_instruction(np.array(operators)), [qubit, flag])
    return replace(noisy, circuit=circuit, global_epsilon=0.0)
