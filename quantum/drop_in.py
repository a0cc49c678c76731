"""Refuses a QNN whose own numbers the drop-in would not give."""

from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Operation
from qiskit.circuit.library import PauliEvolutionGate
from qiskit.primitives import StatevectorEstimator, StatevectorSampler
from qiskit.quantum_info import Operator
from qiskit_machine_learning.neural_networks import EstimatorQNN, SamplerQNN
from qiskit_machine_learning.primitives import QMLEstimator, QMLSampler

from .errors import InputError
from .wiring import custom_operations, has_own_matrix, inner_circuit

# These very classes: a subclass can add anything.
_CLEAN_PRIMITIVES = (StatevectorEstimator, StatevectorSampler, QMLEstimator, QMLSampler)
# Aer's options that change only how it samples or shares out its work, by the start of their names.
_HARMLESS_OPTIONS = (
    *("shots", "seed_simulator", "memory", "precision", "device", "executor", "enable_truncation"),
    *("max_parallel_", "max_memory_mb", "max_job_size", "max_shot_size", "statevector_", "fusion_"),
    *("blocking_", "batched_shots_", "shot_branching_", "cuStateVec_", "runtime_parameter_bind_"),
)
_EXACT_METHODS = ("statevector", "density_matrix", "matrix_product_state", "stabilizer", "tensor_network")


def require_clean_primitives(qnn: EstimatorQNN | SamplerQNN) -> None:
    """Refuses to put the exact engine, unasked, in the place of a device, a noise or an approximation."""
    role = "estimator" if isinstance(qnn, EstimatorQNN) else "sampler"
    own = getattr(qnn, role)
    for primitive in (own, getattr(qnn.gradient, f"_{role}", own)):
        if doubt := _doubt(primitive):
            raise InputError(
                f"This QNN runs on {type(primitive).__name__}, which {doubt}; "
                'say where it should run now, such as backend=get_backend("exact").'
            )


def _doubt(primitive: Any) -> str | None:
    if type(primitive) in _CLEAN_PRIMITIVES:
        return None
    # Only now, since Aer is slow to load.
    from qiskit_aer import AerSimulator
    from qiskit_aer.noise import NoiseModel
    from qiskit_aer.primitives import EstimatorV2, SamplerV2

    if type(primitive) not in (EstimatorV2, SamplerV2) or type(primitive._backend) is not AerSimulator:
        return "may be noisy or a device"
    defaults = AerSimulator._default_options()
    for name, value in {**primitive._backend.options, **primitive.options.run_options}.items():
        if not (
            name.startswith(_HARMLESS_OPTIONS)
            or value is None
            or (name == "method" and value in _EXACT_METHODS)
            or (name == "noise_model" and isinstance(value, NoiseModel) and value.is_ideal())
            or value == defaults.get(name)
        ):
            return f"may be noisy or approximate with its option '{name}'"
    return None


def require_faithful_definitions(circuit: QuantumCircuit) -> None:
    """A QNN's simulator applies a gate's matrix, and every backend here its definition."""
    for operation in custom_operations(circuit, _inner):
        if has_own_matrix(operation) and not _definition_is_matrix(operation):
            raise InputError(
                f"The gate '{operation.name}' has a matrix, which the QNN uses, and a definition that does "
                "something else; make them agree."
            )


def _inner(operation: Operation) -> QuantumCircuit | None:
    # An experiment refuses an evolution that its gates only approximate.
    if isinstance(operation, PauliEvolutionGate) or hasattr(operation, "__array__"):
        return None
    return inner_circuit(operation)


def _definition_is_matrix(operation: Operation) -> bool:
    holder = QuantumCircuit(operation.num_qubits)
    holder.append(operation, holder.qubits)
    # Two different functions of the parameters do not meet at a random point.
    values = np.random.default_rng(0).uniform(0.1, 1, holder.num_parameters)
    gate = holder.assign_parameters(values).data[0].operation
    if gate.definition is None:
        return True
    require_faithful_definitions(gate.definition)
    return Operator(gate).equiv(Operator(gate.definition), rtol=0, atol=1e-7)
