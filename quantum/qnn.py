"""Reads an `EstimatorQNN` or a `SamplerQNN` as an experiment."""

import numpy as np
from qiskit import QuantumCircuit
from qiskit_machine_learning.neural_networks import EstimatorQNN, SamplerQNN

from .backend import Backend
from .branches import with_bits_on_qubits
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
    roles = (qnn.input_params or (), qnn.weight_params or ())
    if isinstance(qnn, EstimatorQNN):
        return Experiment(qnn.circuit, *roles, observables=qnn.observables), None
    circuit, bits_of = _outcome_bits(qnn.circuit)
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
    return Experiment(circuit, *roles, measured=bits_of), None if unchanged else bins


def own_backend(qnn: EstimatorQNN | SamplerQNN) -> Backend | None:
    """The backend of the QNN's primitive, if that is one of ours."""
    primitive = qnn.estimator if isinstance(qnn, EstimatorQNN) else qnn.sampler
    return primitive.backend if isinstance(primitive, Estimator | Sampler) else None


def _outcome_bits(circuit: QuantumCircuit) -> tuple[QuantumCircuit, dict[int, int]]:
    """The circuit to run, and for each qubit that is read at its end the bits of the outcome that it sets."""
    widened, qubit_of = with_bits_on_qubits(circuit)
    # If a register has this name, the QNN reads no other.
    if register := next((each for each in circuit.cregs if each.name == "meas"), None):
        places = enumerate(circuit.find_bit(bit).index for bit in register)
        qubit_of = {place: qubit_of[clbit] for place, clbit in places if clbit in qubit_of}
    if not qubit_of or qubit_of == {qubit: qubit for qubit in range(circuit.num_qubits)}:
        qubit_of = dict(enumerate(original_qubits(circuit)))
    bits_of: dict[int, int] = {}
    for clbit, qubit in sorted(qubit_of.items()):
        bits_of[qubit] = bits_of.get(qubit, 0) | 1 << clbit
    return widened if max(bits_of) >= circuit.num_qubits else circuit, bits_of
