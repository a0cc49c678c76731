"""From an architecture to its Qiskit circuit, and OpenQASM 3 in both directions."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from qiskit import QuantumCircuit, qasm3
from qiskit.circuit import Barrier, Gate, Parameter, ParameterVector

from rholink.quantum import ansatz, embedding
from rholink.quantum.circuit_size import check_size
from rholink.quantum.errors import InputError

from .settings import MAX_QUBITS, OWN_ANSATZ, QNNArchitecture

MAX_QASM_BYTES = 100_000


class Parts(NamedTuple):
    circuit: QuantumCircuit
    inputs: list[Parameter]
    weights: list[Parameter]


def build_circuit(architecture: QNNArchitecture, *, entangled: bool = True) -> Parts:
    """The embedding, then the ansatz. Unless `entangled`, gates on several qubits are left out."""
    features = embedding(architecture.embedding, architecture.qubits)
    trainable = build_ansatz(architecture)
    if not entangled:
        features, trainable = _one_qubit_gates(features), _one_qubit_gates(trainable)
    return Parts(features.compose(trainable), list(features.parameters), list(trainable.parameters))


def read_own_circuit(source: QuantumCircuit | Path | str) -> str:
    """A user's ansatz, given as a circuit or an OpenQASM 3 file, as checked text."""
    if isinstance(source, QuantumCircuit):
        check_size(source)
        # Numbered names keep the weights in order, and are valid in OpenQASM whatever they were before.
        names = [Parameter(f"w{index:06}") for index in range(source.num_parameters)]
        try:
            text = qasm3.dumps(source.assign_parameters(names))
        except qasm3.QASM3ExporterError as error:
            raise InputError(f"The circuit cannot be saved as OpenQASM 3: {error}") from error
    else:
        try:
            with Path(source).open(encoding="utf-8-sig") as file:
                text = file.read(MAX_QASM_BYTES + 1)
        except (OSError, UnicodeDecodeError) as error:
            raise InputError(f"Cannot read the circuit {source} as OpenQASM 3 text: {error}") from error
    _parse(text)
    return text


def own_circuit_qubits(qasm: str) -> int:
    return _parse(qasm).num_qubits


def with_own_circuit(architecture: QNNArchitecture, qasm: str) -> QNNArchitecture:
    return replace(architecture, ansatz=OWN_ANSATZ, qasm=qasm, qubits=own_circuit_qubits(qasm))


def export_qasm(parts: Parts, weights: list[float]) -> str:
    """The trained circuit with its measurements. The embedding's angles are the inputs x0, x1, …"""
    digits = len(str(len(parts.inputs) - 1))
    inputs = {old: Parameter(f"x{index:0{digits}}") for index, old in enumerate(parts.inputs)}
    circuit = parts.circuit.assign_parameters(inputs | dict(zip(parts.weights, weights, strict=True)))
    circuit.measure_all()
    return qasm3.dumps(circuit)


def build_ansatz(architecture: QNNArchitecture) -> QuantumCircuit:
    qubits, layers = architecture.qubits, architecture.layers
    if architecture.qasm is None:
        return ansatz(architecture.ansatz, qubits, layers, seed=architecture.ansatz_seed)
    layer = _parse(architecture.qasm)
    if layer.num_qubits != qubits:
        raise InputError(f"The circuit has {layer.num_qubits} qubits, but {qubits} were asked for.")
    check_size(layer, repeats=layers)
    each = layer.num_parameters
    weights = ParameterVector("w", each * layers)
    circuit = QuantumCircuit(qubits)
    for start in range(0, len(weights), each):
        circuit.compose(layer.assign_parameters(weights[start : start + each]), inplace=True)
    return circuit


@lru_cache(maxsize=8)
def _parse(text: str) -> QuantumCircuit:
    if len(text) > MAX_QASM_BYTES:
        raise InputError(
            f"The circuit is over {MAX_QASM_BYTES:,} characters of OpenQASM; give one layer of it."
        )
    # The parser is slow to load, and most models have no circuit of their own.
    import qiskit_qasm3_import

    from .qasm_limits import checked_program

    try:
        loaded = qiskit_qasm3_import.convert(checked_program(text))
    except InputError:
        raise
    except Exception as error:  # The parser and the importer share no error class.
        reason = " ".join(str(error).split()) or "a syntax error"
        raise InputError(f"The circuit is not OpenQASM 3 that Qiskit can read: {reason}") from error
    if not 2 <= loaded.num_qubits <= MAX_QUBITS:
        raise InputError(f"The circuit must have 2 to {MAX_QUBITS} qubits, and has {loaded.num_qubits}.")
    circuit = QuantumCircuit(loaded.num_qubits)
    for step in loaded.data:
        if isinstance(step.operation, Gate):
            circuit.append(step.operation, [loaded.find_bit(qubit).index for qubit in step.qubits])
        elif not isinstance(step.operation, Barrier):
            raise InputError(f"An ansatz holds only gates; remove {step.operation.name!r} from the circuit.")
    if not circuit.num_parameters:
        raise InputError("The circuit has nothing to train; declare its weights as `input float[64] NAME;`.")
    return circuit


def _one_qubit_gates(circuit: QuantumCircuit) -> QuantumCircuit:
    kept = circuit.copy_empty_like()
    for step in circuit.data:
        if len(step.qubits) == 1:
            kept.append(step)
    return kept
