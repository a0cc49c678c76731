"""A device for the stand-in to hide: a real calibration's errors, and coherent ones that it does not show.

It is built from Aer's channels and simulated with NumPy, and shares no code with the fit.
"""

import functools
import itertools
from collections import defaultdict
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import CircuitInstruction, Instruction
from qiskit.circuit.library import CPhaseGate, RZGate
from qiskit.quantum_info import Kraus, Operator, SparsePauliOp, SuperOp, average_gate_fidelity
from qiskit_aer.noise import depolarizing_error, thermal_relaxation_error
from qiskit_ibm_runtime.models import BackendProperties
from scipy.linalg import expm
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, reverse_cuthill_mckee

from tests.ibm_stand_in.simulate import matrix_of

_DETUNING_HERTZ = 20e3
_ROWS_AT_ONCE = 16
_PAULIS = np.array([[[1, 0], [0, 1]], [[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])
_PAULI_PAIRS = np.array([np.kron(second, first) for first in _PAULIS for second in _PAULIS])

Step = tuple[np.ndarray, tuple[int, ...]]


class HiddenDevice:
    """Runs shallow circuits that measure at their end.

    Each gate is followed by a fixed random rotation of about `angle` radians for each of its qubits, then
    by relaxation, and by the depolarizing that makes up its calibrated error. Waiting qubits relax and are
    detuned. The calibration's ZZ acts all the time, and is applied with each layer of two-qubit gates.
    """

    def __init__(self, properties: dict[str, Any], angle: float, seed: int) -> None:
        self._properties, self._angle, self._seed = BackendProperties.from_dict(properties), angle, seed
        general = {each["name"]: each["value"] for each in properties["general"]}
        pairs = {tuple(sorted(each["qubits"])) for each in properties["gates"] if each["gate"] == "cz"}
        self._zz_hertz = {
            (a, b): 1e9 * general.get(f"zz_{a}{b}", general.get(f"zz_{b}{a}", 0)) for a, b in sorted(pairs)
        }
        self._after = functools.cache(self._gate_error)

    def sample(
        self, circuit: QuantumCircuit, rows: np.ndarray, shots: int, generator: np.random.Generator
    ) -> np.ndarray:
        """`(rows, shots, classical bits)`, as the stand-in's `sampler`."""
        bits = np.zeros((len(rows), shots, circuit.num_clbits), bool)
        reads = [step for step in circuit.data if step.name == "measure"]
        bit_of = {_qubits(circuit, step)[0]: circuit.find_bit(step.clbits[0]).index for step in reads}
        for qubits, chances in chances_of(self.with_errors(circuit), rows).items():
            outcomes = np.array([generator.choice(len(each), shots, p=each) for each in chances])
            for place, qubit in enumerate(qubits):
                true, known = outcomes >> place & 1, self._properties.qubit_property(qubit)
                misread = np.take([known["prob_meas1_prep0"][0], known["prob_meas0_prep1"][0]], true)
                bits[..., bit_of[qubit]] = true ^ (generator.random(true.shape) < misread)
        return bits

    def with_errors(self, circuit: QuantumCircuit) -> QuantumCircuit:
        """Without its measurements."""
        noisy, uncoupled_seconds = circuit.copy_empty_like(), 0.0
        used = {qubit for step in circuit.data for qubit in _qubits(circuit, step)}
        for layer in _layers(circuit):
            pulses = {_qubits(circuit, step): step.name for step in layer if step.name != "rz"}
            busy = {q: self._properties.gate_length(name, on) for on, name in pulses.items() for q in on}
            seconds = max(busy.values(), default=0)
            uncoupled_seconds += seconds
            for step in layer:
                noisy.append(step)
            for on, name in pulses.items():
                noisy.append(self._after(name, tuple(sorted(on))), sorted(on))
            for qubit in sorted(used):
                if wait := seconds - busy.get(qubit, 0):
                    hertz = _DETUNING_HERTZ * np.random.default_rng([self._seed, qubit]).normal()
                    noisy.append(RZGate(2 * np.pi * hertz * wait), [qubit])
                    noisy.append(Kraus(self._relaxation(qubit, wait)).to_instruction(), [qubit])
            if any(len(on) == 2 for on in pulses):
                # These commute. In the order of the chain, every light cone would hold all of them.
                couplers = [pair for pair in self._zz_hertz if used >= set(pair)]
                for pair in sorted(couplers, key=lambda pair: set(pair) not in map(set, pulses)):
                    noisy.append(CPhaseGate(-2 * np.pi * self._zz_hertz[pair] * uncoupled_seconds), pair)
                uncoupled_seconds = 0.0
        return noisy

    def _gate_error(self, name: str, qubits: tuple[int, ...]) -> Instruction:
        width, seconds = len(qubits), self._properties.gate_length(name, qubits)
        relaxation = functools.reduce(SuperOp.expand, [self._relaxation(each, seconds) for each in qubits])
        rest = self._properties.gate_error(name, qubits) - (1 - average_gate_fidelity(relaxation))
        flips = depolarizing_error(min(1, max(rest, 0) / (1 - 2**-width)), width)
        strings = ["".join(each) for each in itertools.product("IXYZ", repeat=width)][1:]
        angles = np.random.default_rng([self._seed, *name.encode(), *qubits]).normal(size=len(strings))
        angles *= self._angle * np.sqrt(width / len(strings))
        turn = Operator(expm(-0.5j * SparsePauliOp(strings, angles).to_matrix()))
        return Kraus(SuperOp(turn).compose(relaxation).compose(SuperOp(flips))).to_instruction()

    def _relaxation(self, qubit: int, seconds: float) -> SuperOp:
        t1, t2 = self._properties.t1(qubit), self._properties.t2(qubit)
        return SuperOp(thermal_relaxation_error(t1, min(t2, 2 * t1), seconds))


def chances_of(noisy: QuantumCircuit, rows: np.ndarray) -> dict[tuple[int, ...], np.ndarray]:
    """For each connected part, `(rows, outcomes)`, exactly. Its first qubit is an outcome's lowest bit."""
    steps = _fused(noisy, rows)
    pairs = np.array([(on[0], on[-1]) for _, on in steps])
    graph = csr_array((np.ones(len(pairs)), pairs.T), shape=(noisy.num_qubits,) * 2)
    labels, parts, chances = connected_components(graph)[1], defaultdict(list), {}
    for qubit in reverse_cuthill_mckee(graph).tolist():
        if qubit in pairs:
            parts[labels[qubit]].append(qubit)
    for qubits in parts.values():
        batches = [
            _swept([(matrix[start : start + _ROWS_AT_ONCE], on) for matrix, on in steps], qubits)
            for start in range(0, len(rows), _ROWS_AT_ONCE)
        ]
        whole = np.concatenate(batches).clip(min=0)
        chances[tuple(qubits)] = whole / whole.sum(axis=1, keepdims=True)
    return chances


def _qubits(circuit: QuantumCircuit, step: CircuitInstruction) -> tuple[int, ...]:
    return tuple(circuit.find_bit(qubit).index for qubit in step.qubits)


def _layers(circuit: QuantumCircuit) -> list[list[CircuitInstruction]]:
    """Each pulse as late as it can be. An RZ takes no time, and goes before the next pulse."""
    to_end, layers = defaultdict(int), defaultdict(list)
    for step in reversed(circuit.data):
        if step.name not in ("measure", "barrier"):
            place = max(to_end[qubit] for qubit in step.qubits) + (step.name != "rz")
            to_end.update(dict.fromkeys(step.qubits, place))
            layers[place].insert(0, step)
    return [layers[place] for place in sorted(layers, reverse=True)]


def _fused(noisy: QuantumCircuit, rows: np.ndarray) -> list[Step]:
    """Pauli transfer matrices for each row. Those of one qubit are folded into its next step on two."""
    column = {parameter: index for index, parameter in enumerate(noisy.parameters)}
    identity = np.tile(np.eye(4), (len(rows), 1, 1))
    pending, steps = dict[int, np.ndarray](), list[Step]()
    for step in noisy.data:
        on = _qubits(noisy, step)
        kraus = step.params if step.name == "kraus" else [matrix_of(step, rows, column)]
        before = [pending.pop(qubit, identity) for qubit in on]
        if len(on) == 1:
            pending[on[0]] = _transfer(kraus, _PAULIS) @ before[0]
        else:
            both = np.einsum("rab,rcd->racbd", *before).reshape(-1, 16, 16)
            steps.append((_transfer(kraus, _PAULI_PAIRS) @ both, on))
    return steps + [(matrix, (qubit,)) for qubit, matrix in pending.items()]


def _transfer(kraus: list[np.ndarray], paulis: np.ndarray) -> np.ndarray:
    images = sum(each[..., None, :, :] @ paulis @ each.conj().mT[..., None, :, :] for each in kraus)
    return np.einsum("aij,...bji->...ab", paulis, images).real / paulis.shape[1]


def _swept(steps: list[Step], qubits: list[int]) -> np.ndarray:
    """Reads each qubit as soon as its light cone has run, so that few are unread at once."""
    rows = len(steps[0][0])
    state, unread = np.ones((rows, 1)), list[int]()
    for qubit in qubits:
        reached, cone, later = {qubit}, list[Step](), list[Step]()
        for step in reversed(steps):
            (later if reached.isdisjoint(step[1]) else cone).insert(0, step)
            if not reached.isdisjoint(step[1]):
                reached.update(step[1])
        steps = later
        for matrix, on in [*cone, (np.array([[1, 0, 0, 1], [1, 0, 0, -1]]) / 2, (qubit,))]:
            for fresh in (each for each in on if each not in unread):
                state, unread = state[..., None] * [1, 0, 0, 1], [*unread, fresh]
            state = np.moveaxis(state, [2 + unread.index(each) for each in on], range(-len(on), 0))
            unread = [each for each in unread if each not in on] + list(on)
            state = (state.reshape(rows, -1, 4 ** len(on)) @ matrix.mT).reshape(*state.shape[:-1], -1)
        unread.pop()
        state = np.moveaxis(state, -1, 1).reshape(rows, -1, *[4] * len(unread))
    return state
