"""The circuits that Aer runs for a noisy circuit. Each kind gives exact outcome probabilities."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from qiskit import QuantumCircuit
from qiskit.circuit import CircuitInstruction, Instruction, Parameter, ParameterVector, Qubit
from qiskit_aer import AerSimulator
from qiskit_aer.library import SaveDensityMatrix, SaveProbabilities, SetStatevector

from rholink.hardware.device import Array
from rholink.hardware.noise import kraus
from rholink.hardware.noise.models import NoisyCircuit
from rholink.quantum.angles import Angles, Columns

from .superoperators import AerStep, Matrix, as_step, fuse, narrow, product, steps_of

# Bounds on one call to Aer, which keeps every row's circuit and result, and cannot be interrupted.
_MAX_ROWS_PER_CALL = 1024
_MAX_BYTES_PER_CALL = 2**27
_BYTES_PER_STEP = 2**11


class _Run:
    """Gives each gate angle a parameter of its own, since Aer evaluates expressions row by row in Python."""

    method: str
    qubits: int
    saved_bytes: int

    def __init__(self, steps: Sequence[AerStep], parameters: Sequence[Parameter]) -> None:
        columns = Columns(parameters, ())
        angles = [angle for step in steps if _varies(step) for angle in step.instruction().params]
        self._angles = Angles(columns, [columns.polynomial(angle) for angle in angles])
        self._parameters = ParameterVector("angle", len(angles))
        self._steps = steps

    @property
    def memory_bytes(self) -> int:
        """The state, and what is saved of it with its working copies."""
        return 16 * (4 if self.method == "density_matrix" else 2) ** self.qubits + 4 * self.saved_bytes

    def _evaluate(self, rows: Array) -> Array:
        values, none = torch.from_numpy(rows), torch.empty(0, dtype=torch.float64)
        return self._angles.evaluate(self._angles.columns.per_row(values, none), none).numpy()

    def _with_angles(self, angles: Sequence[Parameter | float]) -> Iterator[AerStep]:
        remaining = iter(angles)
        for step in self._steps:
            if _varies(step):
                gate = step.instruction()
                step = replace(step, action=gate.base_class(*(next(remaining) for _ in gate.params)))
            yield step

    def _saved(self, circuit: QuantumCircuit, angles: Array) -> Iterator[list[dict[str, Any]]]:
        """Yields what Aer saves for each row, some rows at a time."""
        columns = [parameter.index for parameter in circuit.parameters]
        row_bytes = self.memory_bytes + _BYTES_PER_STEP * len(circuit)
        step = min(_MAX_ROWS_PER_CALL, max(1, _MAX_BYTES_PER_CALL // row_bytes))
        for start in range(0, len(angles), step):
            rows = angles[start : start + step, columns]
            binds = dict(zip(circuit.parameters, rows.T.tolist(), strict=True))
            yield _simulate(circuit, self.method, binds) * (1 if binds else len(rows))


class PureRun(_Run):
    """A state vector, turned to one basis after another."""

    method = "statevector"

    def __init__(self, noisy: NoisyCircuit, bases: Sequence[str], parameters: Sequence[Parameter]) -> None:
        circuit = noisy.circuit
        place = {qubit: index for index, qubit in enumerate(circuit.qubits)}
        steps = [
            AerStep(tuple(place[qubit] for qubit in step.qubits), step.operation) for step in circuit.data
        ]
        super().__init__(steps, parameters)
        self.qubits, self.saved_bytes = circuit.num_qubits, 8 * 2 ** len(noisy.measured) * len(bases)
        self._bases = bases
        self._circuit = circuit = _circuit(self.qubits, self._with_angles(self._parameters))
        for basis in bases:
            change = circuit.copy_empty_like()
            for qubit, choices, letter in zip(noisy.measured, noisy.endings, basis, strict=True):
                change.compose(choices[letter], [qubit], inplace=True)
            circuit.compose(change, inplace=True)
            circuit.append(SaveProbabilities(len(basis), label=basis), noisy.measured)
            if basis != bases[-1]:
                circuit.compose(change.inverse(), inplace=True)
        circuit.global_phase = 0

    def probabilities(self, rows: Array) -> Array:
        """`(rows, bases, outcomes)`."""
        parts = self._saved(self._circuit, self._evaluate(rows))
        return np.array([[saved[basis] for basis in self._bases] for part in parts for saved in part])


class MixedRun(_Run):
    """A density matrix on a narrow register.

    A noisy change of basis cannot be undone for the next one. So a qubit that is read in several bases
    stays whole, and each basis is read from the saved state.
    """

    method = "density_matrix"

    def __init__(self, noisy: NoisyCircuit, bases: Sequence[str], parameters: Sequence[Parameter]) -> None:
        steps = steps_of(noisy.circuit, range(noisy.circuit.num_qubits))
        # For each whole qubit and basis: `(bit, column, row)`, what an entry adds to an outcome.
        self._populations: dict[int, list[Matrix]] = {}
        for qubit, choices, letters in zip(
            noisy.measured, noisy.endings, zip(*bases, strict=True), strict=True
        ):
            endings = {letter: steps_of(choices[letter], [qubit]) for letter in set(letters)}
            if len(endings) == 1:
                steps += endings[letters[0]]
            else:
                reads = {letter: product(each)[[0, 3]].reshape(2, 2, 2) for letter, each in endings.items()}
                self._populations[qubit] = [reads[letter] for letter in letters]
        register = narrow(fuse(steps), set(noisy.measured) - self._populations.keys(), self._populations)
        super().__init__(register.steps, parameters)
        self._register, self._bases = register, len(bases)
        self._kept = [*register.records, *register.whole.values()]
        self.qubits = register.width
        self.saved_bytes = 16 * 4 ** len(self._kept) + 8 * 2 ** len(noisy.measured) * len(bases)
        # The qubits in the order in which `_read` leaves them, and as an outcome has them, top bit first.
        pairs = list(register.records.values())[::-1]
        found = [
            *reversed(register.whole),
            *(qubit for side in (0, 1) for p in pairs for qubit in p[side:][:1]),
        ]
        self._axes = [0, *(1 + found.index(qubit) for qubit in reversed(noisy.measured))]

    def probabilities(self, rows: Array) -> Array:
        """`(rows, bases, outcomes)`."""
        angles = self._evaluate(rows)
        # Angles that all rows share, such as a trained model's weights, are multiplied out with the noise.
        shared = (angles == angles[0]).all(axis=0)
        given = [a if same else p for same, a, p in zip(shared, angles[0], self._parameters, strict=True)]
        steps = (
            as_step(step.action, step.qubits) if isinstance(step.action, Instruction) else step
            for step in self._with_angles(given)
        )
        circuit = _circuit(self.qubits, fuse(steps))
        circuit.append(SaveDensityMatrix(len(self._kept)), self._kept)
        parts = []
        for part in self._saved(circuit, angles):
            states = np.array([saved["density_matrix"].data for saved in part])
            parts.append(np.stack([self._read(states, basis) for basis in range(self._bases)], axis=1))
        return np.concatenate(parts)

    def _read(self, states: Matrix, basis: int) -> Array:
        rows = len(states)
        for qubit in reversed(self._register.whole):
            half = states.shape[-1] // 2
            halves = states.reshape(-1, 2, half, 2, half)
            states = np.einsum("bji,oirjc->obrc", self._populations[qubit][basis], halves)
        columns = 2 ** sum(len(pair) == 2 for pair in self._register.records.values())
        outcomes = states[..., :columns].real.reshape(rows, *[2] * (len(self._axes) - 1))
        return outcomes.transpose(self._axes).reshape(rows, -1)


def with_global_channel(noisy: NoisyCircuit) -> NoisyCircuit:
    """Adds a flag qubit, set with probability ε, that has every measured qubit fully depolarized."""
    circuit, flag = noisy.circuit.copy(), Qubit()
    circuit.add_bits([flag])
    circuit.ry(_flag_angle(noisy.global_epsilon), flag)
    operators = [np.kron(np.diag([1, 0]), np.eye(2)), *np.kron(np.diag([0, 1]), kraus.depolarizing(1, 1))]
    for qubit in noisy.measured:
        circuit.append(kraus.as_instruction(np.array(operators)), [qubit, flag])
    return replace(noisy, circuit=circuit, global_epsilon=0.0)


def depolarize_measured(probabilities: Array, epsilon: float) -> Array:
    """The same channel without a density matrix, for `(rows, outcomes)` of states that are already measured.

    The channel commutes with a perfect measurement. After that the qubits are classical, so a state vector
    of the probabilities' roots stands for them, and Aer can take one qubit at a time: where the flag is
    set, a fresh coin decides whether to flip it. Further qubits number the rows.
    """
    rows, outcomes = probabilities.shape
    bits, row_bits = outcomes.bit_length() - 1, (rows - 1).bit_length()
    flag, coin = row_bits + bits, row_bits + bits + 1
    state = np.zeros(2 ** (coin + 1))
    state[: rows * outcomes] = probabilities.ravel() / rows
    for qubit in range(bits):
        circuit = QuantumCircuit(coin + 1)
        circuit.append(SetStatevector(np.sqrt(state)), circuit.qubits, copy=False)
        if qubit == 0:
            circuit.ry(_flag_angle(epsilon), flag)
        circuit.h(coin)
        circuit.ccx(flag, coin, qubit)
        circuit.append(SaveProbabilities(coin + 1), circuit.qubits)
        (saved,) = _simulate(circuit, "statevector", {})
        state[: 2**coin] = saved["probabilities"].reshape(2, -1).sum(axis=0)
    return state.reshape(4, -1, outcomes).sum(axis=0)[:rows] * rows


def _flag_angle(epsilon: float) -> float:
    return 2 * math.asin(math.sqrt(epsilon))


def _varies(step: AerStep) -> bool:
    return isinstance(step.action, Instruction) and step.action.is_parameterized()


def _circuit(qubits: int, steps: Iterable[AerStep]) -> QuantumCircuit:
    circuit = QuantumCircuit(qubits)
    for step in steps:
        circuit._append(CircuitInstruction(step.instruction(), [circuit.qubits[q] for q in step.qubits]))
    return circuit


def _simulate(
    circuit: QuantumCircuit, method: str, binds: dict[Parameter, list[float]]
) -> list[dict[str, Any]]:
    simulator = AerSimulator(
        method=method,  # Left to choose, Aer follows one random trajectory of a noisy circuit.
        fusion_enable=method == "statevector",
        max_parallel_threads=torch.get_num_threads(),
        max_parallel_experiments=0,
        shots=1,
    )
    result = simulator.run(circuit, parameter_binds=[binds] if binds else None).result()
    if not result.success:
        raise RuntimeError(f"Aer failed: {result.status}")
    return [each.data.to_dict() for each in result.results]
