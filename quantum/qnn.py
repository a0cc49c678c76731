"""Reads an `EstimatorQNN` or a `SamplerQNN` as an experiment."""

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Qubit
from qiskit_machine_learning.neural_networks import EstimatorQNN, SamplerQNN

from .backend import Backend
from .errors import InputError
from .experiment import Experiment, original_qubits
from .primitives.estimator import Estimator
from .primitives.sampler import Sampler

# `interpret` is called once for every outcome.
_MOST_MEASURED = 24


def translate(qnn: EstimatorQNN | SamplerQNN) -> tuple[Experiment, list[int] | None]:
    """The experiment and, unless they are the same, the flat position in the QNN's output of each output."""
    if not isinstance(qnn, EstimatorQNN | SamplerQNN):
        raise InputError(f"Expected an EstimatorQNN or a SamplerQNN, got {type(qnn).__name__}.")
    roles = (qnn.circuit, qnn.input_params or (), qnn.weight_params or ())
    if isinstance(qnn, EstimatorQNN):
        return Experiment(*roles, observables=qnn.observables), None
    bits_of = _outcome_bits(qnn.circuit)
    if len(bits_of) > _MOST_MEASURED:
        raise InputError(
            f"A SamplerQNN may measure up to {_MOST_MEASURED} qubits, and this one measures {len(bits_of)}; "
            "measure fewer, or use observables."
        )
    outcomes, interpret = [0], qnn.interpret or int
    for bits in bits_of.values():
        outcomes += [outcome | bits for outcome in outcomes]
    keys = np.array([interpret(outcome) for outcome in outcomes], dtype=np.int64).reshape(len(outcomes), -1)
    shape = tuple(qnn.output_shape)
    if keys.shape[1] != len(shape) or (keys >= shape).any() or (-keys > shape).any():
        raise InputError(f"The QNN's outcomes, after `interpret`, do not fit its output shape {shape}.")
    bins = np.arange(np.prod(shape)).reshape(shape)[tuple(keys.T)].tolist()
    unchanged = shape == (len(bins),) and bins == list(range(len(bins)))
    return Experiment(*roles, measured=bits_of), None if unchanged else bins


def own_backend(qnn: EstimatorQNN | SamplerQNN) -> Backend | None:
    """The backend of the QNN's primitive, if that is one of ours."""
    primitive = qnn.estimator if isinstance(qnn, EstimatorQNN) else qnn.sampler
    return primitive.backend if isinstance(primitive, Estimator | Sampler) else None


def _outcome_bits(circuit: QuantumCircuit) -> dict[int, int]:
    """For each measured qubit, the bits of the outcome that it sets."""
    qubit_of: dict[int, int] = {}
    used_later: set[Qubit] = set()
    for instruction in reversed(circuit.data):
        if instruction.name not in ("measure", "barrier"):
            used_later.update(instruction.qubits)
        elif instruction.clbits and (clbit := circuit.find_bit(instruction.clbits[0]).index) not in qubit_of:
            qubit_of[clbit] = circuit.find_bit(instruction.qubits[0]).index
            if instruction.qubits[0] in used_later:
                raise InputError(
                    f"Bit {clbit} of this SamplerQNN is measured in mid-circuit, and only final measurements "
                    "are read; copy the qubit to a fresh one with a CX, and measure that."
                )
    if not qubit_of or qubit_of == {qubit: qubit for qubit in range(circuit.num_qubits)}:
        qubit_of = dict(enumerate(original_qubits(circuit)))
    bits_of: dict[int, int] = {}
    for clbit, qubit in sorted(qubit_of.items()):
        bits_of[qubit] = bits_of.get(qubit, 0) | 1 << clbit
    return bits_of
