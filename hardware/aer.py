"""Qiskit Aer as a device.

Aer evolves each row's state once and gives its outcome probabilities; the shots are drawn from those.
Aer's own sampler does the same, but takes one shot count for all rows and replays shots across seeds.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import psutil
import torch
from numpy.typing import NDArray
from qiskit import QuantumCircuit
from qiskit.circuit import Gate
from qiskit_aer import AerSimulator
from qiskit_aer.library import SaveProbabilities

from rholink.quantum.backend import Plan
from rholink.quantum.errors import InputError

from .device import Batch, Counts, Template
from .noise import Noise

# Bounds on one call to Aer, which keeps every row's circuit and result, and cannot be interrupted.
_MAX_ROWS_PER_CALL = 256
_MAX_AMPLITUDES_PER_CALL = 2**23


@dataclass(frozen=True)
class _Compiled:
    """`columns` says which of the template's parameters each of the circuit's is."""

    circuit: QuantumCircuit
    columns: list[int]
    readout: NDArray[np.float64]
    gates: int
    mixed: bool

    @property
    def amplitudes(self) -> int:
        return (4 if self.mixed else 2) ** self.circuit.num_qubits

    @property
    def memory_bytes(self) -> int:
        """The state, and four arrays of one number per outcome."""
        return 16 * self.amplitudes + 32 * 2 ** len(self.readout)


class AerDevice:
    def __init__(self, noise: Noise, *, seed: int = 0) -> None:
        if seed < 0:
            raise InputError(f"The seed must not be negative, got {seed}.")
        self._noise = noise
        self._generator = np.random.default_rng(seed)
        self._compiled: WeakKeyDictionary[Template, _Compiled] = WeakKeyDictionary()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_compiled"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _compiled=WeakKeyDictionary())

    @property
    def description(self) -> str:
        return f"simulated on Aer with {self._noise.description}"

    def plan(self, batches: Sequence[Batch]) -> Plan:
        compiled = [self._compile(batch.template) for batch in batches]
        return Plan(
            gates=sum(each.gates for each in compiled),
            memory_bytes=max((each.memory_bytes for each in compiled), default=0),
            executions=sum(int(batch.shots.sum()) for batch in batches),
        )

    def sample(self, batches: Sequence[Batch]) -> Iterator[Counts]:
        for batch in batches:
            _check_memory(self._compile(batch.template))
        for batch in batches:
            compiled = self._compile(batch.template)
            places = np.arange(len(compiled.readout))
            for probabilities, shots in zip(_simulate(compiled, batch.angles), batch.shots, strict=True):
                counts = self._generator.multinomial(shots, probabilities)
                seen = np.flatnonzero(counts)
                yield Counts((seen[:, None] >> places & 1).astype(np.uint8), counts[seen])

    def _compile(self, template: Template) -> _Compiled:
        if template not in self._compiled:
            noisy = self._noise.apply(template)
            circuit = noisy.circuit
            gates = sum(isinstance(step.operation, Gate) for step in circuit.data)
            mixed = not circuit.count_ops().keys().isdisjoint({"kraus", "reset"})
            circuit.append(SaveProbabilities(len(noisy.measured)), noisy.measured)
            column = {parameter: index for index, parameter in enumerate(template.circuit.parameters)}
            columns = [column[parameter] for parameter in circuit.parameters]
            self._compiled[template] = _Compiled(circuit, columns, noisy.readout, gates, mixed)
        return self._compiled[template]


def _check_memory(compiled: _Compiled) -> None:
    available = psutil.virtual_memory().available
    if compiled.memory_bytes > available:
        state = "density matrix" if compiled.mixed else "state vector"
        raise InputError(
            f"Aer needs {compiled.memory_bytes / 2**30:.3g} GiB for the {state} of "
            f"{compiled.circuit.num_qubits} qubits, and {available / 2**30:.3g} GiB are free. "
            f"Use fewer qubits{', or no noise' if compiled.mixed else ''}."
        )


def _simulate(compiled: _Compiled, angles: NDArray[np.float64]) -> Iterator[NDArray[np.float64]]:
    """Yields each row's outcome probabilities, readout error included."""
    simulator = AerSimulator(
        # Left to choose, Aer follows one random trajectory of a noisy circuit.
        method="density_matrix" if compiled.mixed else "statevector",
        max_parallel_threads=torch.get_num_threads(),
        max_parallel_experiments=0,
        shots=1,
    )
    step = min(_MAX_ROWS_PER_CALL, max(1, _MAX_AMPLITUDES_PER_CALL // compiled.amplitudes))
    for start in range(0, len(angles), step):
        rows = angles[start : start + step, compiled.columns]
        binds = dict(zip(compiled.circuit.parameters, rows.T.tolist(), strict=True))
        result = simulator.run(compiled.circuit, parameter_binds=[binds] if binds else None).result()
        if not result.success:
            raise RuntimeError(f"Aer failed: {result.status}")
        for row in range(len(rows)):
            yield _misread(result.data(row if binds else 0)["probabilities"], compiled.readout)


def _misread(probabilities: NDArray[np.float64], readout: NDArray[np.float64]) -> NDArray[np.float64]:
    for place, confusion in enumerate(readout):
        if confusion[0, 1] or confusion[1, 0]:
            probabilities = (confusion.T @ probabilities.reshape(-1, 2, 2**place)).ravel()
    probabilities = probabilities.clip(min=0)  # Rounding leaves a density matrix's zeros slightly negative.
    return probabilities / probabilities.sum()
