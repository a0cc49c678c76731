"""Circuits from Qiskit's library, with its default arguments, and the designs of its tutorials."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import ParameterVector
from qiskit.circuit import library as lib
from qiskit.quantum_info import SparsePauliOp, random_unitary
from qiskit.transpiler import Target

Builder = Callable[[int], QuantumCircuit]
_PEER_GATES = ["rx", "ry", "rz", "p", "h", "cx", "cz", "swap", "cry", "rzz", "rxx"]


def in_gates(circuit: QuantumCircuit, gates: list[str]) -> QuantumCircuit:
    """Matrices stay as they are."""
    target = Target.from_configuration(gates)
    target.add_instruction(lib.UnitaryGate, name="unitary")
    return transpile(circuit, target=target, optimization_level=0, qubits_initially_zero=False)


def _ry(qubits: int) -> QuantumCircuit:
    circuit = QuantumCircuit(qubits)
    for qubit, angle in enumerate(ParameterVector("x", qubits)):
        circuit.ry(angle, qubit)
    return circuit


def _ising(qubits: int, *, ring: bool = False) -> SparsePauliOp:
    pairs = [("ZZ", [qubit, (qubit + 1) % qubits], 1) for qubit in range(qubits - (not ring))]
    return SparsePauliOp.from_sparse_list(pairs, qubits)


def _hamiltonian_ansatz(qubits: int) -> QuantumCircuit:
    field = SparsePauliOp.from_sparse_list([("X", [qubit], 1) for qubit in range(qubits)], qubits)
    return lib.hamiltonian_variational_ansatz([_ising(qubits), field])


def _qcnn(qubits: int, *, pooling: str = "gates") -> QuantumCircuit:
    """Convolution and pooling until the last qubit is left. Pooling may measure, or defer its measurement."""
    circuit, alive = QuantumCircuit(qubits, qubits * (pooling == "measured")), list(range(qubits))
    weights = iter(ParameterVector("w", 12 * qubits))

    def block(first: int, second: int) -> None:
        circuit.rz(-np.pi / 2, second)
        circuit.cx(second, first)
        circuit.rz(next(weights), first)
        circuit.ry(next(weights), second)
        circuit.cx(first, second)
        circuit.ry(next(weights), second)

    while (count := len(alive)) > 1:
        for place in [*range(0, count, 2), *range(1, count if count > 2 else 1, 2)]:
            block(first := alive[place], second := alive[(place + 1) % count])
            circuit.cx(second, first)
            circuit.rz(np.pi / 2, first)
        for source, sink in zip(alive[: count // 2], alive[count // 2 :], strict=True):
            if pooling == "gates":
                block(source, sink)
            elif pooling == "deferred":
                circuit.cry(next(weights), source, sink)
            else:
                circuit.measure(source, source)
                with circuit.if_test((circuit.clbits[source], 1)):
                    circuit.ry(next(weights), sink)
        alive = alive[count // 2 :]
    return circuit


def _around(qubits: int, middle: Callable[[QuantumCircuit], object], spare: int = 0) -> QuantumCircuit:
    circuit = QuantumCircuit(qubits + spare)
    circuit.compose(lib.real_amplitudes(qubits, parameter_prefix="a"), range(qubits), inplace=True)
    middle(circuit)
    return circuit.compose(lib.real_amplitudes(qubits, parameter_prefix="b"), range(qubits))


ZZ_LINEAR = partial(lib.zz_feature_map, entanglement="linear")
FEATURES: dict[str, Builder] = {
    "RY": _ry,
    "z": lib.z_feature_map,
    "zz": lib.zz_feature_map,
    "zz linear": ZZ_LINEAR,
    "zz circular": partial(lib.zz_feature_map, entanglement="circular"),
    "pauli Y, XZ linear": partial(lib.pauli_feature_map, paulis=["Y", "XZ"], entanglement="linear"),
}
ANSATZES: dict[str, Builder] = {
    "real_amplitudes": lib.real_amplitudes,
    "real_amplitudes × 1": partial(lib.real_amplitudes, reps=1),
    "real_amplitudes full": partial(lib.real_amplitudes, entanglement="full"),
    "real_amplitudes sca": partial(lib.real_amplitudes, entanglement="sca"),
    "efficient_su2": lib.efficient_su2,
    "efficient_su2 circular × 2": partial(lib.efficient_su2, entanglement="circular", reps=2),
    "efficient_su2 pairwise": partial(lib.efficient_su2, entanglement="pairwise"),
    "n_local ry, cz": lambda qubits: lib.n_local(qubits, "ry", "cz"),
    "n_local rx, crz linear": lambda qubits: lib.n_local(qubits, "rx", "crz", "linear"),
    "excitation_preserving": lib.excitation_preserving,
    "excitation_preserving linear": partial(lib.excitation_preserving, entanglement="linear"),
    "pauli_two_design": partial(lib.pauli_two_design, seed=1),
    "qaoa_ansatz, ring": lambda qubits: lib.qaoa_ansatz(_ising(qubits, ring=True)),
    "hamiltonian_variational_ansatz": _hamiltonian_ansatz,
    "QCNN": _qcnn,
    "QCNN with if_test": partial(_qcnn, pooling="measured"),
    "QFT between layers": lambda qubits: _around(qubits, lambda c: c.append(lib.QFTGate(qubits), c.qubits)),
    "UnitaryGate between layers": lambda qubits: _around(
        qubits, lambda c: c.unitary(random_unitary(2**8, seed=0), range(8))
    ),
    "reset between layers": lambda qubits: _around(qubits, lambda c: c.reset(1)),
}
# The peers get the same circuit without its measurements, which also spares Aer its shots.
_DEFERRED: dict[str, Builder] = {
    "QCNN with if_test": partial(_qcnn, pooling="deferred"),
    "reset between layers": lambda qubits: _around(qubits, lambda c: c.swap(1, qubits), spare=1),
}


@dataclass(frozen=True)
class LibraryCase:
    """The outputs are ⟨Z⟩ on the qubits in `read`, or else on all."""

    features: str
    ansatz: str
    qubits: int
    read: tuple[int, ...] = ()
    batch: int = 16

    def __str__(self) -> str:
        outputs = f", {len(self.read)} read" * bool(self.read)
        return f"{self.features} + {self.ansatz}, {self.qubits} qubits{outputs}"

    @property
    def outputs(self) -> tuple[int, ...]:
        return self.read or tuple(range(self.qubits))

    def written(self) -> tuple[QuantumCircuit, QuantumCircuit]:
        return FEATURES[self.features](self.qubits), ANSATZES[self.ansatz](self.qubits)

    def deferred(self) -> tuple[QuantumCircuit, QuantumCircuit]:
        return FEATURES[self.features](self.qubits), (ANSATZES | _DEFERRED)[self.ansatz](self.qubits)

    def circuits(self) -> tuple[QuantumCircuit, ...]:
        """In gates that every peer has."""
        return tuple(in_gates(part, _PEER_GATES) for part in self.deferred())

    def data(self) -> tuple[np.ndarray, ...]:
        """Inputs, weights and targets, in float32."""
        shapes = (self.batch, self.qubits), self.written()[1].num_parameters, (self.batch, len(self.outputs))
        rng = np.random.default_rng(0)
        return tuple(rng.uniform(-1, 1, shape).astype(np.float32) for shape in shapes)


CASES = [
    LibraryCase("zz", "real_amplitudes", 4),
    LibraryCase("z", "efficient_su2", 4),
    LibraryCase("zz", "excitation_preserving", 5),
    LibraryCase("pauli Y, XZ linear", "pauli_two_design", 6),
    LibraryCase("zz", "n_local ry, cz", 7),
    LibraryCase("z", "QCNN", 8, (7,)),
    LibraryCase("z", "QCNN with if_test", 8, (7,)),
    LibraryCase("RY", "UnitaryGate between layers", 8),
    LibraryCase("zz", "real_amplitudes full", 9),
    LibraryCase("RY", "QFT between layers", 9),
    LibraryCase("RY", "reset between layers", 10),
    LibraryCase("zz circular", "real_amplitudes sca", 11),
    LibraryCase("zz", "efficient_su2", 12),
    LibraryCase("RY", "qaoa_ansatz, ring", 12),
    LibraryCase("RY", "reset between layers", 14),
    LibraryCase("zz linear", "n_local rx, crz linear", 15),
    LibraryCase("z", "QCNN", 16, (15,)),
    LibraryCase("zz linear", "real_amplitudes", 18),
    LibraryCase("RY", "excitation_preserving linear", 24, (0, 12, 23)),
    LibraryCase("zz circular", "real_amplitudes × 1", 28, (0, 14, 27)),
    LibraryCase("z", "real_amplitudes sca", 30, (0, 15, 29)),
    LibraryCase("zz linear", "real_amplitudes × 1", 40),
    LibraryCase("RY", "efficient_su2 circular × 2", 40),
    LibraryCase("zz linear", "efficient_su2", 48, (0, 24, 47)),
    LibraryCase("pauli Y, XZ linear", "real_amplitudes × 1", 50, (0, 25, 49)),
    LibraryCase("RY", "hamiltonian_variational_ansatz", 56, (0, 28, 55)),
    LibraryCase("z", "pauli_two_design", 60, (0, 30, 59)),
    LibraryCase("RY", "n_local rx, crz linear", 64, (0, 32, 63)),
    LibraryCase("zz linear", "efficient_su2 pairwise", 72, (0, 36, 71)),
    LibraryCase("RY", "qaoa_ansatz, ring", 80, (0, 40, 79)),
    LibraryCase("z", "real_amplitudes", 100),
    LibraryCase("z", "efficient_su2", 100, (0, 50, 99)),
]
